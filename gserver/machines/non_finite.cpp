#include "gserver/machines/non_finite.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "gserver/machines/frame.h"
#include "gserver/machines/layer_names.h"
#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "math/transfers.h"
#include "proto/model_config.pb.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

bool isBroken(const Argument& argument) {
  const Tensor& floats = argument.isDense() ? argument.value : argument.sparse.values;
  return floats && !allFinite(floats);
}

/// Fails if one of its operands, a node's outputs, is broken.
class FiniteCheck final : public ForwardOnlyLayer {
 public:
  FiniteCheck(std::string layer, std::vector<const Parameter*> parameters)
      : layer_(std::move(layer)), parameters_(std::move(parameters)) {}

  bool worksRowByRow() const override { return false; }

  void forward(Forward& call) const override {
    const ExpectedWaits toLook;
    if (std::ranges::none_of(call.operands, isBroken)) return;
    std::string text = layer_ + " is the first whose output holds a NaN or an infinity";
    for (const Parameter* parameter : parameters_) {
      if (allFinite(parameter->value())) continue;
      text += fmt::format("; so does its parameter '{}'", parameter->name());
    }
    throw TracedError(call.stepRows == nullptr ? text : text + "\n" + layerStackTrace());
  }

 private:
  std::string layer_;

  std::vector<const Parameter*> parameters_;
};

void addChecks(Graph& graph, const ModelConfig& model) {
  for (Graph::Node& node : std::exchange(graph.nodes, {})) {
    for (Graph& block : node.blocks) addChecks(block, model);
    std::vector<ValueId> outputs(node.layer->outputCount());
    std::iota(outputs.begin(), outputs.end(), node.output);
    std::vector<const Parameter*> parameters;
    for (const ValueId operand : node.operands) {
      if (const Parameter* parameter = graph.values[operand].parameter)
        parameters.push_back(parameter);
    }
    const std::vector<int> sources = node.sources;
    graph.nodes.push_back(std::move(node));
    if (sources.empty()) continue;  // it only joins what its blocks have checked
    graph.addNode(std::make_shared<FiniteCheck>(describe(model.layers(sources.front())),
                                                std::move(parameters)),
                  outputs, sources);
  }
}

}  // namespace

std::optional<std::string> describeNonFinite(const ModelConfig& model, Graph graph,
                                             const Arguments& inputs, PassType pass,
                                             const Random& random) {
  for (int i = 0; i < model.input_layer_names_size(); ++i) {
    if (isBroken(inputs[i])) {
      return fmt::format("the data of layer '{}' holds a NaN or an infinity",
                         model.input_layer_names(i));
    }
  }
  addChecks(graph, model);
  Profile unused;
  const FlushDenormals flush;
  try {
    const Frame frame(std::make_shared<Plan>(std::move(graph), model, unused), inputs,
                      {.pass = pass, .random = random});
  } catch (const TracedError& first) {
    return first.what();
  }
  return std::nullopt;
}

}  // namespace paddle
