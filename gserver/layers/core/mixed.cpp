#include <algorithm>

#include "gserver/layers/core/operators.h"
#include "gserver/layers/core/projections.h"
#include "gserver/layers/image/conv_terms.h"

namespace paddle {
namespace {

/// The projection of an input, or an operator and its first operand.
struct Term {
  int input;
  const OperatorConfig* operation = nullptr;
};

/// In the order of the inputs. Each input that is no operand has a projection.
std::vector<Term> termsOf(const LayerConfig& config) {
  std::vector<Term> terms;
  std::vector<bool> isOperand(config.inputs_size());
  for (const OperatorConfig& operation : config.operator_confs()) {
    terms.push_back({operation.input_indices(0), &operation});
    for (const int input : operation.input_indices()) isOperand[input] = true;
  }
  for (int input = 0; input < config.inputs_size(); ++input) {
    if (!isOperand[input]) terms.push_back({input});
  }
  std::ranges::stable_sort(terms, {}, &Term::input);
  return terms;
}

/// The size of a layer that is given none; 0 if no term knows it.
int64_t impliedSize(const Inference& layer) {
  const auto& operators = layer.config.operator_confs();
  if (!operators.empty()) return static_cast<int64_t>(operators[0].output_size());
  int64_t lastResort = 0;
  for (int input = 0; input < layer.inputCount(); ++input) {
    const int64_t size = ownSizeOfProjection(layer, input);
    if (size > 0 && !projectionOf(layer, input).yieldsSize) return size;
    if (lastResort == 0) lastResort = size;
  }
  return lastResort;
}

/// The first convolution gives the sum its height and width. As in v0.11 it has no channels, so a
/// batch norm that is given none normalises each value by itself.
void inferSides(Inference& layer, const std::vector<Term>& terms) {
  const auto takeFrom = [&](const auto& term) {
    if (term.type() != "conv" && term.type() != "convt") return false;
    const ConvConfig& conv = term.conv_conf();
    layer.output.height = term.type() == "convt" ? conv.img_size_y() : conv.output_y();
    layer.output.width = term.type() == "convt" ? conv.img_size() : conv.output_x();
    return true;
  };
  for (const auto& [input, operation] : terms) {
    const ProjectionConfig& projection = layer.config.inputs(input).proj_conf();
    if (operation != nullptr ? takeFrom(*operation) : takeFrom(projection)) return;
  }
}

void inferMixed(Inference& layer) {
  LayerConfig& config = layer.config;
  for (OperatorConfig& operation : *config.mutable_operator_confs())
    inferOperator(layer, operation);
  if (config.size() == 0) config.set_size(impliedSize(layer));
  const int64_t size = layer.output.size = layer.givenSize();
  const std::vector<Term> terms = termsOf(config);
  for (const auto& [input, operation] : terms) {
    if (operation == nullptr) {
      inferProjection(layer, input, size);
    } else {
      require(operation->output_size() == size,
              "the operator on '{}' has size {}; expected the layer's size, {}",
              layer.inputName(input), operation->output_size(), size);
    }
  }
  layer.output.sequenceLevels = layer.inputs[terms.front().input].sequenceLevels;
  inferSides(layer, terms);
  inferBiasOfTerms(layer);
}

ValueId lowerMixed(const Inference& layer, Lowering& graph) {
  checkBiasOfTerms(layer);
  const std::vector<Term> terms = termsOf(layer.config);
  return graph.sum(static_cast<int>(terms.size()), [&](int i) {
    const auto& [input, operation] = terms[i];
    if (operation == nullptr) return projectionOf(layer, input).lower(layer, input, graph);
    return operatorTypes().get(operation->type()).lower(layer, *operation, graph);
  });
}

const bool kMixedRegistered = registerLayer({
    .name = "mixed",
    .help = "The sum of projections and operators. Each input has a `proj_conf`, or is among the "
            "`input_indices` of one of `operator_confs`. `size` may be left out where a term has "
            "one.",
    .mostInputs = kAnyNumber,
    .fields = {"proj_conf", "operator_confs", "bias_size", "shared_biases"},
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = inferMixed,
    .lower = lowerMixed,
});

}  // namespace
}  // namespace paddle
