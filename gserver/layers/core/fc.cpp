#include "gserver/layers/core/sparse_weight_product.h"
#include "gserver/layers/definition.h"

namespace paddle {
namespace {

void inferFc(Inference& layer) {
  layer.output.size = layer.givenSize();
  for (int i = 0; i < layer.inputCount(); ++i) {
    layer.accepts[i].sparse = true;
    layer.weights[i] = ParameterSpec::matrix(layer.dense(i).size, layer.output.size);
  }
}

ValueId lowerFc(const Inference& layer, Lowering& graph) {
  return graph.sum(layer.inputCount(), [&](int i) { return addProductWithWeight(i, graph); });
}

const bool kFcRegistered = registerLayer({
    .name = "fc",
    .help = "The sum of each input, dense or sparse, times its own weight, [input size, `size`].",
    .aliases = {"mkldnn_fc"},
    .mostInputs = kAnyNumber,
    .bias = LayerType::Bias::ByDefault,
    .hasActivation = true,
    .infer = inferFc,
    .lower = lowerFc,
});

}  // namespace
}  // namespace paddle
