#pragma once

#include <vector>

#include "math/formula.h"
#include "math/kernels/map.h"
#include "math/tensor.h"

namespace paddle {

/// What `map` reads for one input of the formula: a number, or a tensor spread over the elements.
struct Operand {
  Operand(float value) : value(value), spread(Spread::Single) {}
  Operand(Tensor tensor, Spread spread = Spread::Element)
      : tensor(std::move(tensor)), spread(spread) {}

  Tensor tensor;
  float value = 0;
  Spread spread;
};

/// What `map` does with one output of the formula. An empty target discards it.
struct Result {
  Result(Tensor tensor) : target(std::move(tensor)) {}
  Result(Target target, Spread spread = Spread::Element, Reduction reduction = Reduction::Sum)
      : target(std::move(target)), spread(spread), reduction(reduction) {}

  Target target;
  Spread spread = Spread::Element;
  Reduction reduction = Reduction::Sum;
};

inline Operand perRow(Tensor values) { return {std::move(values), Spread::Row}; }
inline Operand perChannel(Tensor values) { return {std::move(values), Spread::Channel}; }
inline Operand single(Tensor value) { return {std::move(value), Spread::Single}; }

inline Result sumPerRow(Target sums) { return {std::move(sums), Spread::Row}; }
inline Result sumPerChannel(Target sums) { return {std::move(sums), Spread::Channel}; }
inline Result sumOfAll(Target sum) { return {std::move(sum), Spread::Single}; }
inline Result maxPerRow(Tensor maxima) { return {std::move(maxima), Spread::Row, Reduction::Max}; }
inline Result maxOfAll(Tensor most) { return {std::move(most), Spread::Single, Reduction::Max}; }

/// Evaluates `formula` on every element, in one pass over memory, and stores or reduces each
/// output. The first tensor with a value for each element gives the rows and columns; without
/// `channels`, each column is a channel. An element-wise result may be one of the operands; a
/// reduced one not. A maximum skips NaNs.
/// Element-wise results that share a tensor are stored in order.
void map(const Formula& formula, const std::vector<Operand>& operands,
         const std::vector<Result>& results, Channels channels = {});

}  // namespace paddle
