#include "math/shape.h"

#include <fmt/format.h>

#include "utils/error.h"

namespace paddle {

Shape::Shape(std::span<const int64_t> lengths) : rank_(static_cast<int>(lengths.size())) {
  require(rank_ <= kMostAxes, "a tensor has {} axes; the limit is {}", rank_, kMostAxes);
  for (int axis = 0; axis < rank_; ++axis) {
    lengths_[axis] = lengths[axis];
    if (axis > 0) cols_ *= lengths[axis];
  }
}

Shape Shape::withRows(int64_t rows) const {
  Shape shape = *this;
  shape.lengths_[0] = rows;
  shape.rank_ = std::max(rank_, 1);
  return shape;
}

std::string Shape::toString() const {
  return fmt::format("[{}]", fmt::join(lengths_.begin(), lengths_.begin() + rank_, ", "));
}

}  // namespace paddle
