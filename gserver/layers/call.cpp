#include "gserver/layers/call.h"

namespace paddle {

const Tensor& Forward::newOutput(int64_t width) {
  const Argument& first = operands.front();
  output = first.with(Tensor::empty(device(), {first.rows(), width}));
  return output.value;
}

const Tensor& Forward::outputOver(int operand) {
  const Tensor& input = (*this)[operand];
  if (!input.isSoleOwner() || !input.isContiguous()) return newOutput(input.cols());
  output = operands.front().with(input);
  return output.value;
}

Target Backward::gradient(int operand) {
  return wants(operand) ? gradients[operand]->next() : Target();
}

Target Backward::gradientOverOutput(int operand) {
  if (wants(operand) && !gradients[operand]->hasMemory() && outputGradient.isSoleOwner()) {
    *gradients[operand] = Gradient(outputGradient);
  }
  return gradient(operand);
}

}  // namespace paddle
