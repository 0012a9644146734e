#include "math/ragged.h"

#include <algorithm>

#include "utils/error.h"

namespace paddle {

Ragged::Ragged(const std::vector<int64_t>& offsets) : host_(Tensor::of(offsets)), onDevice_(host_) {
  require(!offsets.empty() && offsets.front() == 0 && std::ranges::is_sorted(offsets),
          "sequence offsets must start at 0 and never decrease");
}

Ragged Ragged::to(Device& device) const {
  Ragged moved = *this;
  moved.onDevice_ = onDevice_.to(device);
  return moved;
}

}  // namespace paddle
