#include "math/gates.h"

#include <glog/logging.h>

#include "math/kernels/gates.h"
#include "math/launch.h"

namespace paddle {
namespace {

/// Checks a step's tensors against its gates, and gives them to a kernel.
class GateStep {
 public:
  GateStep(CellSquashes squashes, const Tensor& gates, int blocks)
      : squashes_(squashes), gates_(gates), units_(gates.cols() / blocks) {
    CHECK_EQ(units_ * blocks, gates.cols());
  }

  FloatRows state(const Tensor& state) const {
    CHECK(!state || (state.rows() == gates_.rows() && state.cols() == units_));
    return rowsOf(state, gates_.device());
  }

  OptionalRow row(const Tensor& values, int blocks) const {
    CHECK(!values || (values.size() == blocks * units_ && values.isContiguous()));
    return {gates_.device().data<float>(values)};
  }

  template <class Kernel, class... Fields>
  void run(const Fields&... fields) const {
    Device& device = gates_.device();
    launch(device, units_, gates_.size() / units_ * 2,
           Kernel{squashes_, gates_.rows(), units_, rowsOf(gates_, device), fields...});
  }

 private:
  CellSquashes squashes_;
  const Tensor& gates_;
  int64_t units_;
};

}  // namespace

void lstmForward(CellSquashes squashes, const LstmWeights& weights, const Tensor& gates,
                 const Tensor& cellBefore, const Tensor& cell, const Tensor& output) {
  const GateStep step(squashes, gates, 4);
  step.run<LstmForward>(step.state(cellBefore), step.state(cell), step.state(output),
                        step.row(weights.bias, 4), step.row(weights.peepholes, 3));
}

void lstmBackward(CellSquashes squashes, const LstmWeights& weights, const Tensor& gates,
                  const Tensor& cellBefore, const Tensor& outputGradient,
                  const Tensor& cellGradient, const LstmWeights& sums) {
  const GateStep step(squashes, gates, 4);
  step.run<LstmBackward>(step.state(cellBefore), step.state(outputGradient),
                         step.state(cellGradient), step.row(weights.peepholes, 3),
                         step.row(sums.bias, 4), step.row(sums.peepholes, 3));
}

void gruGatesForward(CellSquashes squashes, const Tensor& bias, const Tensor& gates,
                     const Tensor& before, const Tensor& reset) {
  const GateStep step(squashes, gates, 3);
  step.run<GruGatesForward>(step.state(before), step.state(reset), step.row(bias, 3));
}

void gruOutputForward(CellSquashes squashes, const Tensor& bias, const Tensor& gates,
                      const Tensor& before, const Tensor& output) {
  const GateStep step(squashes, gates, 3);
  step.run<GruOutputForward>(step.state(before), step.state(output), step.row(bias, 3));
}

void gruOutputBackward(CellSquashes squashes, const Tensor& gates, const Tensor& before,
                       const Tensor& outputGradient, const Tensor& beforeSums,
                       const Tensor& biasSums) {
  const GateStep step(squashes, gates, 3);
  step.run<GruOutputBackward>(step.state(before), step.state(outputGradient),
                              step.state(beforeSums), step.row(biasSums, 3));
}

void gruGatesBackward(CellSquashes squashes, const Tensor& gates, const Tensor& before,
                      const Tensor& resetGradient, const Tensor& beforeSums,
                      const Tensor& biasSums) {
  const GateStep step(squashes, gates, 3);
  step.run<GruGatesBackward>(step.state(before), step.state(resetGradient), step.state(beforeSums),
                             step.row(biasSums, 3));
}

}  // namespace paddle
