#include "gserver/layers/definition.h"

namespace paddle {
namespace {

void inferAddTo(Inference& layer) {
  ValueShape& output = layer.output;
  output.size = layer.inputs.front().size;
  for (int i = 0; i < layer.inputCount(); ++i) {
    const ValueShape& input = layer.dense(i);
    layer.expectSize(i, output.size, fmt::format("as '{}' has", layer.inputName(0)));
    if (input.channels > 0) output.channels = input.channels;
    // As in v0.11, the sides of a mixed layer, which has no channels, go no further.
    if (input.channels > 0 && input.height > 0) {
      output.height = input.height;
      output.width = input.width;
      output.depth = input.depth;
    }
  }
}

ValueId lowerAddTo(const Inference& layer, Lowering& graph) {
  return graph.sum(layer.inputCount(), [&](int i) { return graph.input(i); });
}

const bool kAddtoRegistered = registerLayer({
    .name = "addto",
    .help = "The sum of inputs of one size.",
    .aliases = {"mkldnn_addto"},
    .mostInputs = kAnyNumber,
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = inferAddTo,
    .lower = lowerAddTo,
});

}  // namespace
}  // namespace paddle
