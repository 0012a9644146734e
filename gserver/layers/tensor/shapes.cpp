#include "gserver/layers/tensor/shapes.h"

#include <fmt/format.h>

#include <algorithm>

#include "gserver/layers/inference.h"
#include "utils/error.h"

namespace paddle {
namespace {

bool canAgree(int64_t a, int64_t b) { return a == b || a == kFreeLength || b == kFreeLength; }

std::vector<bool> chosenAxes(std::span<const int> axes, size_t rank) {
  std::vector<bool> isChosen(rank);
  for (const int given : axes) {
    const int axis = axisAmong(given, static_cast<int64_t>(rank));
    require(!isChosen[axis], "axis {} is given twice", axis);
    isChosen[axis] = true;
  }
  return isChosen;
}

}  // namespace

Lengths lengthsOf(const Shape& shape) {
  Lengths lengths(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) lengths[axis] = shape[axis];
  return lengths;
}

std::string textOfLengths(const Lengths& lengths) {
  return fmt::format("[{}]", fmt::join(lengths, ", "));
}

int64_t productOf(std::span<const int64_t> lengths) {
  int64_t product = 1;
  for (const int64_t length : lengths) {
    if (length > 0) product = checkedProduct({product, length});
  }
  if (std::ranges::count(lengths, 0) > 0) return 0;
  return std::ranges::count(lengths, kFreeLength) > 0 ? kFreeLength : product;
}

Shape shapeOfTensor(const Lengths& lengths) {
  productOf(lengths);
  return Shape(lengths);
}

int axisAmong(int64_t axis, int64_t rank) {
  require(rank > 0, "the axis is {}, but the tensor has none", axis);
  require(axis >= -rank && axis < rank, "the axis is {}; expected {} to {}", axis, -rank, rank - 1);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Lengths fittedTo(int64_t count, Lengths wanted) {
  if (std::ssize(wanted) > Shape::kMostAxes || std::ranges::count(wanted, kFreeLength) > 1 ||
      std::ranges::any_of(wanted, [](int64_t length) { return length < kFreeLength; })) {
    fail("the shape is {}; expected up to {} lengths, of which one may be -1",
         textOfLengths(wanted), Shape::kMostAxes);
  }
  const auto free = std::ranges::find(wanted, kFreeLength);
  if (free != wanted.end()) *free = 1;
  const int64_t others = productOf(wanted);
  const bool fits = free == wanted.end() ? others == count : others > 0 && count % others == 0;
  if (free != wanted.end()) *free = fits ? count / others : kFreeLength;
  if (!fits) fail("{} values do not make the shape {}", count, textOfLengths(wanted));
  return wanted;
}

Lengths broadcastLengths(const std::vector<Lengths>& operands) {
  Lengths result;
  for (const Lengths& operand : operands) {
    if (operand.size() > result.size()) {
      result.insert(result.begin(), operand.size() - result.size(), 1);
    }
    auto known = result.end() - std::ssize(operand);
    for (const int64_t length : operand) {
      if (length != 1) {
        require(*known == 1 || canAgree(*known, length),
                "the lengths {} and {} meet; expected equal ones, or 1, from the last axis back",
                *known, length);
        if (*known == 1 || *known == kFreeLength) *known = length;
      }
      ++known;
    }
  }
  return result;
}

Lengths transposedLengths(const Lengths& input, std::span<const int> axes) {
  require(axes.size() == input.size(), "{} axes are given; expected each of the {}", axes.size(),
          input.size());
  chosenAxes(axes, input.size());
  Lengths result;
  for (const int axis : axes) result.push_back(input[axisAmong(axis, std::ssize(input))]);
  return result;
}

Lengths concatenatedLengths(const std::vector<Lengths>& parts, int axis) {
  Lengths result = parts.front();
  axis = axisAmong(axis, std::ssize(result));
  result[axis] = 0;
  for (const Lengths& part : parts) {
    bool fits = part.size() == result.size();
    for (int i = 0; fits && i < std::ssize(part); ++i) {
      fits = i == axis || canAgree(part[i], result[i]);
    }
    if (!fits) {
      fail("{} and {} differ in more than axis {}", textOfLengths(parts.front()),
           textOfLengths(part), axis);
    }
    const bool isFree = result[axis] == kFreeLength || part[axis] == kFreeLength;
    result[axis] = isFree ? kFreeLength : result[axis] + part[axis];
  }
  return result;
}

Lengths gatheredLengths(const Lengths& source, const Lengths& ids, int axis) {
  Lengths result = source;
  const auto place = result.erase(result.begin() + axisAmong(axis, std::ssize(source)));
  result.insert(place, ids.begin(), ids.end());
  return result;
}

Lengths reducedLengths(const Lengths& input, std::span<const int> axes, bool keepsAxes) {
  const std::vector<bool> isChosen = chosenAxes(axes, input.size());
  Lengths result;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const bool isReduced = axes.empty() || isChosen[axis];
    if (keepsAxes || !isReduced) result.push_back(isReduced ? 1 : input[axis]);
  }
  return result;
}

AxisSlice::Places AxisSlice::placesIn(int64_t length) const {
  const int64_t least = step > 0 ? 0 : -1;
  const auto inside = [&](int64_t place) {
    return std::clamp(place < 0 ? place + length : place, least, length + least);
  };
  const int64_t first = inside(start);
  const int64_t span = inside(end) - first;
  if (span == 0 || (span > 0) != (step > 0)) return {0, 0};
  return {first, (span + (step > 0 ? -1 : 1)) / step + 1};
}

Lengths slicedLengths(const Lengths& input, std::span<const AxisSlice> slices) {
  Lengths result = input;
  for (const AxisSlice& slice : slices) {
    require(slice.step != 0, "the step of a slice is 0");
    int64_t& length = result[axisAmong(slice.axis, std::ssize(input))];
    if (length != kFreeLength) length = slice.placesIn(length).count;
  }
  return result;
}

StridedView slicedView(const Tensor& input, std::span<const AxisSlice> slices) {
  StridedView view(input);
  for (const AxisSlice& slice : slices) {
    const auto [first, count] = slice.placesIn(view.shape()[slice.axis]);
    view = view.sliced(slice.axis, first, count, slice.step);
  }
  return view;
}

MatmulShapes::MatmulShapes(const Lengths& x, const Lengths& y, bool transposesX, bool transposesY)
    : left(x),
      right(y),
      transposesLeft(transposesX && x.size() > 1),
      transposesRight(transposesY && y.size() > 1) {
  require(!x.empty() && !y.empty(), "a factor has no axes; expected at least one");
  if (x.size() == 1) left.insert(left.begin(), 1);
  if (y.size() == 1) right.push_back(1);
  const int64_t inLeft = left.rbegin()[transposesLeft ? 1 : 0];
  const int64_t inRight = right.rbegin()[transposesRight ? 0 : 1];
  require(canAgree(inLeft, inRight), "the first factor has {} columns and the second {} rows",
          inLeft, inRight);
  rows = left.rbegin()[transposesLeft ? 0 : 1];
  cols = right.rbegin()[transposesRight ? 1 : 0];
  output = stack = broadcastLengths(
      {Lengths(left.begin(), left.end() - 2), Lengths(right.begin(), right.end() - 2)});
  if (x.size() > 1) output.push_back(rows);
  if (y.size() > 1) output.push_back(cols);
}

}  // namespace paddle
