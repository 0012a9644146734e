#pragma once

// The shape rules of the layers on tensors. A config's shapes may have free lengths; the same rules
// run again on those of each batch, and for each eager call.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "math/strided.h"

namespace paddle {

using Lengths = std::vector<int64_t>;
/// A length that only the batch decides.
constexpr int64_t kFreeLength = -1;

Lengths lengthsOf(const Shape& shape);
std::string textOfLengths(const Lengths& lengths);
/// Free if any of them is. An Error if it is past the limit.
int64_t productOf(std::span<const int64_t> lengths);
/// The shape of a rule's result; an Error if no tensor can have it.
Shape shapeOfTensor(const Lengths& lengths);
/// An axis from 0 on, of one that may count from the end.
int axisAmong(int64_t axis, int64_t rank);

/// `wanted`, with its one free length, if any, worked out for `count` values.
Lengths fittedTo(int64_t count, Lengths wanted);

Lengths broadcastLengths(const std::vector<Lengths>& operands);
Lengths transposedLengths(const Lengths& input, std::span<const int> axes);
Lengths concatenatedLengths(const std::vector<Lengths>& parts, int axis);
Lengths gatheredLengths(const Lengths& source, const Lengths& ids, int axis);
/// No axes means all of them.
Lengths reducedLengths(const Lengths& input, std::span<const int> axes, bool keepsAxes);

/// As a slice of Python: the ends may count from the back, and lie outside the axis.
struct AxisSlice {
  struct Places {
    int64_t first, count;
  };
  Places placesIn(int64_t length) const;

  int axis;
  int64_t start, end, step;

  auto operator<=>(const AxisSlice&) const = default;
};
Lengths slicedLengths(const Lengths& input, std::span<const AxisSlice> slices);
/// Of slices whose axes count from 0.
StridedView slicedView(const Tensor& input, std::span<const AxisSlice> slices);

/// A product of stacks of matrices, in which a vector counts as a matrix of one row or column.
struct MatmulShapes {
  MatmulShapes(const Lengths& x, const Lengths& y, bool transposesX, bool transposesY);

  bool keepsFirstAxisOf(const Lengths& x) const {
    return x.size() == stack.size() + 2 && (x.size() > 2 || !transposesLeft);
  }

  Lengths left, right;  ///< as they are stored, with at least two axes
  bool transposesLeft, transposesRight;
  Lengths stack;  ///< the leading axes of both, broadcast
  int64_t rows, cols;
  Lengths output;
};

}  // namespace paddle
