#include "gserver/layers/cost/cost.h"

namespace paddle {
namespace {

using E = const Expr&;

/// The sum of the squared differences, with no factor 1/2. The memo is what both formulas read.
class SquareError final : public Cost<std::vector<Operand>> {
 public:
  static void infer(Inference& layer) {
    inferCost(layer);
    layer.dense(kLabel);
    layer.expectSize(kLabel, layer.inputs[kPrediction].size,
                     fmt::format("as the prediction '{}' has", layer.inputName(kPrediction)));
  }

  using Cost::Cost;

  std::vector<Operand> forward(Forward& call) const override {
    static const Formula kCost =
        Formula::of([](E guess, E label, E weight) { return weight * square(guess - label); });
    std::vector<Operand> operands = {call[kPrediction], call[kLabel], weightOf(call), 2 * coeff()};
    map(kCost, operands, {sumPerRow(call.newOutput(1))});
    return operands;
  }

  void backward(const std::vector<Operand>& operands, Backward& call) const override {
    static const Formula kSlope = Formula::of(
        [](E guess, E label, E weight, E scale) { return scale * weight * (guess - label); });
    if (call.wants(kPrediction)) map(kSlope, operands, {call.gradient(kPrediction)});
  }
};

const bool kRegistered = registerLayer({
    .name = "square_error",
    .help = "Inputs: prediction, target, and perhaps a weight. The sum of squared differences, "
            "with no factor 1/2.",
    .fewestInputs = 2,
    .mostInputs = 3,
    .fields = {"coeff"},
    .role = LayerType::Role::Cost,
    .infer = SquareError::infer,
    .lower = lowerTo<SquareError>,
});

}  // namespace
}  // namespace paddle
