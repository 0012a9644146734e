#include "math/map.h"

#include <glog/logging.h>

#include "math/device.h"

namespace paddle {
namespace {

const Tensor& leadingTensor(const std::vector<Operand>& operands,
                            const std::vector<Result>& results) {
  for (const Operand& operand : operands) {
    if (operand.tensor && operand.spread == Spread::Element) return operand.tensor;
  }
  for (const Result& result : results) {
    if (result.target && result.spread == Spread::Element) return result.target.tensor;
  }
  LOG(FATAL) << "map needs a tensor with a value for each element";
}

/// Checks that `tensor` suits its spread, and returns the distance between its rows in the task.
int64_t rowStrideIn(const MapTask& task, const Tensor& tensor, Spread spread) {
  CHECK(tensor.type() == DType::Float32);
  const bool perElement = spread == Spread::Element;
  CHECK_EQ(tensor.size(), perElement ? task.rows * task.cols : task.valueCount(spread));
  if (tensor.isContiguous()) return perElement ? task.cols : 1;
  CHECK((perElement || spread == Spread::Row) && tensor.rows() == task.rows);
  return tensor.rowStride();
}

}  // namespace

void map(const Formula& formula, const std::vector<Operand>& operands,
         const std::vector<Result>& results, Channels channels) {
  const Program& program = formula.program();
  CHECK_GE(operands.size(), program.inputCount);
  CHECK_EQ(results.size(), program.outputCount);
  const Tensor& leader = leadingTensor(operands, results);
  if (leader.cols() == 0) return;
  Device& device = leader.device();

  MapTask task;
  task.rows = leader.rows();
  task.cols = leader.cols();
  task.channels = channels.count == 0 ? Channels{task.cols, task.cols} : channels;
  CHECK(task.cols % task.channels.count == 0 && task.channels.count % task.channels.block == 0);
  for (int i = 0; i < program.inputCount; ++i) {
    const auto& [tensor, value, spread] = operands[i];
    task.inputs[i] = {nullptr, 0, value, Spread::Single};
    if (!formula.reads(i) || (!tensor && spread == Spread::Single)) continue;
    CHECK(tensor) << "operand " << i << " is missing";
    task.inputs[i] = {device.data<float>(tensor), rowStrideIn(task, tensor, spread), 0, spread};
  }
  for (int i = 0; i < program.outputCount; ++i) {
    const auto& [target, spread, reduction] = results[i];
    CHECK(spread != Spread::Channel || reduction == Reduction::Sum);
    task.outputs[i] = {nullptr, 0, spread, reduction, target.write == Write::Add};
    if (!target) continue;
    task.outputs[i].data = device.data<float>(target.tensor);
    task.outputs[i].rowStride = rowStrideIn(task, target.tensor, spread);
  }
  device.map(program, task);
}

}  // namespace paddle
