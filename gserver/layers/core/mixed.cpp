#include "gserver/layers/core/projections.h"
#include "gserver/layers/definition.h"

namespace paddle {
namespace {

const ProjectionType& projectionOf(const Inference& layer, int input) {
  const ProjectionConfig& projection = layer.config.inputs(input).proj_conf();
  require(projection.has_type(), "input '{}' has no proj_conf with a type", layer.inputName(input));
  return projectionTypes().get(projection.type());
}

void inferMixed(Inference& layer) {
  LayerConfig& config = layer.config;
  require(config.operator_confs().empty(), "it has operators, which this version cannot run");
  for (const LayerInputConfig& input : config.inputs()) {
    if (config.size() == 0) config.set_size(input.proj_conf().output_size());
  }
  const int64_t size = layer.output.size = layer.givenSize();
  for (int i = 0; i < layer.inputCount(); ++i) {
    projectionOf(layer, i).infer(layer, i, size);
    ProjectionConfig& projection = *config.mutable_inputs(i)->mutable_proj_conf();
    require(projection.output_size() == 0 || projection.output_size() == size,
            "the projection of '{}' has size {}; expected the layer's size, {}", layer.inputName(i),
            projection.output_size(), size);
    projection.set_name(fmt::format("_{}.w{}", config.name(), i));
    projection.set_input_size(layer.inputs[i].size);
    projection.set_output_size(size);
  }
  if (config.has_bias_parameter_name()) config.set_bias_size(size);
}

ValueId lowerMixed(const Inference& layer, Lowering& graph) {
  return graph.sum(layer.inputCount(),
                   [&](int i) { return projectionOf(layer, i).lower(layer, i, graph); });
}

const bool kRegistered = registerLayer({
    .name = "mixed",
    .help = "The sum of projections and operators.",
    .mostInputs = kAnyNumber,
    .fields = {"proj_conf", "bias_size"},
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = inferMixed,
    .lower = lowerMixed,
});

}  // namespace
}  // namespace paddle
