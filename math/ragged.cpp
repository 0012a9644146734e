#include "math/ragged.h"

#include <algorithm>

#include "utils/error.h"

namespace paddle {

Ragged::Ragged(const std::vector<int64_t>& offsets) {
  require(!offsets.empty() && offsets.front() == 0 && std::ranges::is_sorted(offsets),
          "sequence offsets must start at 0 and never decrease");
  const Tensor onHost = Tensor::of(offsets);
  shared_ = std::make_shared<const Shared>(Shared{onHost, onHost, onHost.host<const int64_t>()});
}

Ragged Ragged::to(Device& device) const {
  if (!shared_ || &onDevice().device() == &device) return *this;
  Shared moved = *shared_;
  moved.onDevice = moved.onHost.to(device);
  return Ragged(std::move(moved));
}

Ragged Ragged::first(int64_t count) const {
  if (count == this->count()) return *this;
  Shared shorter = *shared_;
  shorter.onHost = shorter.onHost.rowRange(0, count + 1);
  shorter.onDevice = shorter.onDevice.rowRange(0, count + 1);
  shorter.offsets = shorter.offsets.first(count + 1);
  shorter.sampleStarts.clear();
  return Ragged(std::move(shorter));
}

Ragged Ragged::withSampleStarts(std::vector<int64_t> starts) const {
  Shared grouped = *shared_;
  grouped.sampleStarts = std::move(starts);
  return Ragged(std::move(grouped));
}

Ragged Ragged::withGrid(std::vector<int64_t> extents) const {
  Shared gridded = *shared_;
  gridded.grid = std::move(extents);
  return Ragged(std::move(gridded));
}

}  // namespace paddle
