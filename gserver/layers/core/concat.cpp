#include "gserver/layers/core/projections.h"
#include "gserver/layers/definition.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// The inputs side by side. For images of one size that stacks their channels.
class Concat final : public LayerWith<NoMemo> {
 public:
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

/// PaddlePaddle v0.11 adds an identity projection to concat2 without regard for the rows: the whole
/// batch's values run on from the projection's place in the first row. Its models learnt that, so
/// it is kept. The operands are the concatenation with zeros in that place, and the projection's
/// input.
class RunOn final : public LayerWith<int64_t> {
 public:
  explicit RunOn(int64_t start) : start_(start) {}

  int64_t forward(Forward& call) const override {
    const Tensor& output = call.outputOver(0);
    copy(call[0], output);
    copy(call[1], addTo(run(output, call[1].cols())));
    return call[1].cols();
  }

  void backward(const int64_t& width, Backward& call) const override {
    if (call.wants(0)) copy(call.outputGradient, call.gradient(0));
    if (call.wants(1)) copy(run(call.outputGradient, width), call.gradient(1));
  }

 private:
  Tensor run(const Tensor& whole, int64_t width) const {
    const int64_t start = std::min(start_, whole.size());
    const Tensor values =
        whole.reshaped({whole.size()}).rowRange(start, start + whole.rows() * width);
    return values.reshaped({whole.rows(), width});
  }

  int64_t start_;
};

class Zeros final : public ForwardOnlyLayer {
 public:
  void forward(Forward& call) const override { fill(call.newOutput(call[0].cols()), 0); }
};

bool runsOn(const Inference& layer, int input) {
  return layer.inputCount() > 1 && layer.config.inputs(input).proj_conf().type() == "identity";
}

void inferProjectedConcat(Inference& layer) {
  for (int i = 0; i < layer.inputCount(); ++i) {
    const int64_t size = ownSizeOfProjection(layer, i);
    require(size > 0, "the projection of '{}' has no size; expected one of at least 1",
            layer.inputName(i));
    inferProjection(layer, i, size);
    layer.output.size += size;
    if (!runsOn(layer, i)) continue;
    warnOnce(fmt::format(
        "layer '{}': as in PaddlePaddle v0.11, its identity projection of '{}' mixes up "
        "the rows of a batch; in a new model, give the projection offset=0",
        layer.config.name(), layer.inputName(i)));
  }
  if (layer.config.has_bias_parameter_name()) layer.config.set_bias_size(layer.output.size);
}

ValueId lowerProjectedConcat(const Inference& layer, Lowering& graph) {
  auto step = std::make_shared<Concat>();
  std::vector<ValueId> parts;
  std::vector<std::pair<int64_t, ValueId>> runningOn;
  int64_t start = 0;
  for (int i = 0; i < layer.inputCount(); ++i) {
    parts.push_back(projectionOf(layer, i).lower(layer, i, graph));
    if (runsOn(layer, i)) {
      runningOn.emplace_back(start, parts.back());
      parts.back() = graph.add(std::make_shared<Zeros>(), {parts.back()});
    }
    step->append(ownSizeOfProjection(layer, i));
    start += ownSizeOfProjection(layer, i);
  }
  ValueId whole = graph.add(step, std::move(parts));
  for (const auto& [place, part] : runningOn)
    whole = graph.add(std::make_shared<RunOn>(place), {whole, part});
  return whole;
}

const bool kProjectedRegistered = registerLayer({
    .name = "concat2",
    .help = "The projections of the inputs side by side. Each `proj_conf` must have a size, given "
            "or of its own. As in PaddlePaddle v0.11, an `identity` projection here mixes up the "
            "rows of a batch, with a warning; `identity_offset` does not.",
    .mostInputs = kAnyNumber,
    .fields = {"proj_conf", "bias_size"},
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = inferProjectedConcat,
    .lower = lowerProjectedConcat,
});

}  // namespace
}  // namespace paddle
