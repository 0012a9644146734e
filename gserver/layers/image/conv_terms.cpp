#include "gserver/layers/image/conv_terms.h"

#include "gserver/layers/image/conv_steps.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// `Term` is a ProjectionConfig or an OperatorConfig.
template <class Term>
ConvShape shapeOf(const Term& term) {
  return {term.conv_conf(), term.num_filters(), {.isTransposed = term.type() == "convt"}};
}

template <class Term>
ConvShape inferTerm(const Inference& layer, int input, Term& term) {
  return inferConvShape(layer, input, *term.mutable_conv_conf(), term.num_filters(),
                        {.isTransposed = term.type() == "convt"});
}

int64_t sizeOfProjection(const Inference& layer, int input) {
  ProjectionConfig draft = layer.config.inputs(input).proj_conf();
  return inferTerm(layer, input, draft).output().size();
}

void inferConvProjection(Inference& layer, int input, int64_t /*outputSize*/) {
  ProjectionConfig& config = *layer.config.mutable_inputs(input)->mutable_proj_conf();
  layer.weights[input] = inferTerm(layer, input, config).weight();
}

ValueId lowerConvProjection(const Inference& layer, int input, Lowering& graph) {
  return addConvolution(shapeOf(layer.config.inputs(input).proj_conf()), graph.input(input),
                        graph.weight(input), graph);
}

int64_t inferConvOperator(Inference& layer, OperatorConfig& config) {
  const ConvShape shape = inferTerm(layer, config.input_indices(0), config);
  layer.dense(config.input_indices(1));
  layer.expectSize(config.input_indices(1), shape.weight().size,
                   "the values of one image's filters");
  return shape.output().size();
}

ValueId lowerConvOperator(const Inference& /*layer*/, const OperatorConfig& config,
                          Lowering& graph) {
  return addRowConvolution(shapeOf(config), graph.input(config.input_indices(0)),
                           graph.input(config.input_indices(1)), graph);
}

int64_t filtersOfProjections(const LayerConfig& config) {
  int64_t filters = 0;
  for (const LayerInputConfig& input : config.inputs()) {
    const ProjectionConfig& projection = input.proj_conf();
    if (projection.type() == "conv" || projection.type() == "convt") {
      filters += projection.num_filters();
    }
  }
  return filters;
}

}  // namespace

ProjectionType convProjection(bool isTransposed) {
  return {
      .help = isTransposed ? "What `exconvt` computes from `conv_conf` and `num_filters`."
                           : "What `exconv` computes from `conv_conf` and `num_filters`. As the "
                             "first term it gives its layer [a bias for each "
                             "filter](images.md#as-projections-and-operators).",
      .infer = inferConvProjection,
      .lower = lowerConvProjection,
      .sizeFromShape = sizeOfProjection,
  };
}

OperatorType convOperator(bool isTransposed) {
  return {
      .help = isTransposed
                  ? "As `conv`, transposed. A row of filters is [channel][filter][y][x]."
                  : "Each image of the first input, convolved as `conv_conf` describes with the "
                    "`num_filters` filters in that row of the second, [filter][channel][y][x].",
      .infer = inferConvOperator,
      .lower = lowerConvOperator,
  };
}

void inferBiasOfTerms(Inference& layer) {
  LayerConfig& config = layer.config;
  int64_t size = layer.output.size;
  if (config.inputs(0).proj_conf().type() == "conv") {
    if (!config.has_shared_biases()) config.set_shared_biases(true);
    if (config.shared_biases()) size = filtersOfProjections(config);
  } else if (config.shared_biases()) {
    warnOnce(fmt::format(
        "layer '{}': shared_biases has no effect unless the first term is a conv projection",
        config.name()));
  }
  layer.bias = ParameterSpec::matrix(1, size, {{0, 0}});
  if (config.has_bias_parameter_name()) config.set_bias_size(size);
}

void checkBiasOfTerms(const Inference& layer) {
  require(!layer.config.has_bias_parameter_name() || layer.output.size % layer.bias->size == 0,
          "its bias has a value for each of its projections' {} filters, and its size is {}; "
          "expected a multiple, so leave the bias out, or add it in an addto layer",
          layer.bias->size, layer.output.size);
}

}  // namespace paddle
