#include "gserver/layers/core/projections.h"
#include "gserver/layers/core/run_on.h"
#include "gserver/layers/definition.h"

namespace paddle {
namespace {

/// The inputs side by side. For images of one size that stacks their channels.
class Concat final : public LayerWith<NoMemo> {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    const ValueShape& first = layer.inputs.front();
    bool stacksImages = first.height > 0;
    for (int i = 0; i < layer.inputCount(); ++i) {
      const ValueShape& input = layer.dense(i);
      layer.output.size += input.size;
      stacksImages = stacksImages && input.height == first.height && input.width == first.width;
    }
    if (!stacksImages) return;
    layer.output.height = first.height;
    layer.output.width = first.width;
    layer.output.channels = layer.output.size / (first.height * first.width);
  }

  /// Adds room for one more operand.
  void append(int64_t size) { starts_.push_back(starts_.back() + size); }
  int64_t startOf(int operand) const { return starts_[operand]; }

  NoMemo forward(Forward& call) const override {
    const Tensor& output = call.newOutput(starts_.back());
    for (int i = 0; i < std::ssize(call.operands); ++i) copy(call[i], part(output, i));
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    for (int i = 0; i < std::ssize(call.gradients); ++i) {
      if (call.wants(i)) copy(part(call.outputGradient, i), call.gradient(i));
    }
  }

 private:
  Tensor part(const Tensor& whole, int input) const {
    return whole.columnRange(starts_[input], starts_[input + 1]);
  }

  std::vector<int64_t> starts_ = {0};
};

ValueId lowerConcat(const Inference& layer, Lowering& graph) {
  auto step = std::make_shared<Concat>();
  std::vector<ValueId> parts;
  for (int i = 0; i < layer.inputCount(); ++i) {
    step->append(layer.inputs[i].size);
    parts.push_back(graph.input(i));
  }
  return graph.add(step, std::move(parts));
}

const bool kRegistered = registerLayer({
    .name = "concat",
    .help = "The inputs side by side; for images of one size, their channels stacked.",
    .aliases = {"mkldnn_concat"},
    .mostInputs = kAnyNumber,
    .hasActivation = true,
    .infer = Concat::infer,
    .lower = lowerConcat,
});

void inferProjectedConcat(Inference& layer) {
  for (int i = 0; i < layer.inputCount(); ++i) {
    const int64_t size = ownSizeOfProjection(layer, i);
    require(size > 0, "the projection of '{}' has no size; expected one of at least 1",
            layer.inputName(i));
    inferProjection(layer, i, size);
    layer.output.size += size;
    if (runsOn(layer, i)) warnOfRunningOn(layer, i);
  }
  if (layer.config.has_bias_parameter_name()) layer.config.set_bias_size(layer.output.size);
}

ValueId lowerProjectedConcat(const Inference& layer, Lowering& graph) {
  auto step = std::make_shared<Concat>();
  std::vector<ValueId> parts;
  for (int i = 0; i < layer.inputCount(); ++i) {
    step->append(ownSizeOfProjection(layer, i));
    parts.push_back(
        (runsOn(layer, i) ? addPlaceholder : projectionOf(layer, i).lower)(layer, i, graph));
  }
  ValueId whole = graph.add(step, std::move(parts));
  for (int i = 0; i < layer.inputCount(); ++i) {
    if (runsOn(layer, i)) whole = addRunningOn(layer, i, step->startOf(i), whole, graph);
  }
  return whole;
}

const bool kProjectedRegistered = registerLayer({
    .name = "concat2",
    .help = "The projections of the inputs side by side. Each `proj_conf` must have a size, given "
            "or of its own. `identity` and `trans_fc` keep [two "
            "faults](coming-from-v1.md#oddities-that-are-kept) here, and warn.",
    .mostInputs = kAnyNumber,
    .fields = {"proj_conf", "bias_size"},
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = inferProjectedConcat,
    .lower = lowerProjectedConcat,
});

}  // namespace
}  // namespace paddle
