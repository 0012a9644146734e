#include "gserver/eager/trace.h"

#include "gserver/eager/tensor_operations.h"
#include "gserver/layers/elementwise.h"
#include "gserver/passes/passes.h"
#include "proto/trainer_config.pb.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using eager::Operation;
using eager::VariablePtr;
using eager::Variables;

/// Each step after the passes, with the values that it reads counted back from its own.
std::vector<std::string> tracedSteps(const ModelConfig& model) {
  const NeuralNetwork network(model);
  const ModelConfig& config = network.config();
  Graph graph = buildGraph(config, network.getParameters(),
                           {{&config.input_layer_names(0), ValueShape::Kind::Dense, 0, false},
                            {&config.input_layer_names(1), ValueShape::Kind::Ids, 0, false}},
                           {config.output_layer_names(0)});
  optimize(graph, cpu());
  std::vector<std::string> steps;
  for (const Graph::Node& node : graph.nodes) {
    const Layer& step = *node.layer;
    std::string& text = steps.emplace_back(typeid(step).name());
    if (const auto* each = dynamic_cast<const Elementwise*>(&step)) text += each->rule().name;
    for (const ValueId operand : node.operands) text += fmt::format(" {}", node.output - operand);
  }
  return steps;
}

VariablePtr call(const std::string& layer, const Variables& operands, int inputCount = 1) {
  std::vector<Operation::Input> inputs = {{"x"}, {"label"}};
  inputs.resize(inputCount);
  return Operation(parseModel(layer), inputs, {}, Operation::Outputs::LeadingAxes)
      .run(operands, true)
      .front();
}

VariablePtr weight(const Shape& shape) {
  return std::make_shared<eager::Weight>(randomTensor(shape, 1), ParameterConfig());
}

TEST(Trace, LowersToThePlanOfTheSameConfig) {
  const Variables w = {weight({16, 1, 3, 3}), weight({16}),   weight({64, 8}),
                       weight({8}),           weight({8, 3}), weight({3})};
  const auto net = [&](const Variables& in) -> Variables {
    VariablePtr x = call(R"(layers { type: "conv" num_filters: 16 conv { filter_size: 3 } })",
                         {in[0], w[0], w[1]});
    x = call(R"(layers { type: "pool" pool { size_x: 2 stride: 2 } })",
             {eager::elementwise("relu", {x})});
    x = call(R"(layers { type: "fc" size: 8 })", {eager::reshape(x, {-1, 64}), w[2], w[3]});
    x = call(R"(layers { type: "fc" size: 3 })", {eager::elementwise("tanh", {x}), w[4], w[5]});
    x = call(R"(layers { type: "cross_entropy" input: ["x", "label"] })",
             {eager::softmax(x, -1), in[1]}, 2);
    return {eager::reduce("mean", x, {}, false)};
  };
  const eager::Model traced =
      eager::trace(net,
                   {{"image", eager::variableOf(randomTensor({2, 1, 6, 6}, 2))},
                    {"label", eager::variableOf(ids({0, 2}).value)}},
                   [] { return eager::NamedVariables(); });
  EXPECT_EQ(tracedSteps(traced.config().model_config()), tracedSteps(parseModel(R"(
      layers { name: "image" type: "data" size: 36 height: 6 width: 6 }
      layers { name: "label" type: "data" size: 3 }
      layers { type: "conv" input: "image" num_filters: 16 conv { filter_size: 3 }
               active_type: "relu" }
      layers { type: "pool" pool { size_x: 2 stride: 2 } }
      layers { type: "fc" size: 8 active_type: "tanh" }
      layers { name: "guess" type: "fc" size: 3 active_type: "softmax" }
      layers { type: "cross_entropy" input: ["guess", "label"] })")));
}

}  // namespace
}  // namespace paddle::test
