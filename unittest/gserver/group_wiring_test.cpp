#include "gserver/dataproviders/model_inputs.h"
#include "gserver/evaluators/evaluator.h"
#include "gserver/machines/model_builder.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

constexpr const char* kLoop = R"(
    layers { name: "x" type: "data" size: 12 height: 2 width: 3 }
    layers { name: "seed" type: "fc" size: 4 }
    layers { name: "state" type: "fc" size: 4 input: ["row", "before", "all"] }
    layers { name: "cost" type: "sum_cost" }
    layers { name: "guess" type: "fc" size: 2 input: "states" }
    sub_models {
      name: "loop" layer_names: ["state", "cost"]
      in_links { layer_name: "x" link_name: "row" }
      memories { layer_name: "state" link_name: "before" boot_bias_parameter_name: "b" }
      memories { link_name: "all" boot_layer_name: "seed" }
      out_links { layer_name: "cost" link_name: "costs" }
      out_links { layer_name: "state" link_name: "states" }
    })";

constexpr const char* kSearch = R"(
    layers { name: "x" type: "data" size: 3 }
    layers { name: "next" type: "fc" size: 5 input: "all" }
    layers { name: "token" type: "maxid" }
    layers { name: "end" type: "eos_id" eos_id: 1 }
    sub_models {
      name: "search" layer_names: ["next", "token", "end"]
      memories { link_name: "all" boot_layer_name: "x" }
      out_links { layer_name: "token" link_name: "text" }
      generator { max_num_frames: 4 eos_layer_name: "end" beam_size: 3 }
    })";

/// Completes it, and checks that the result passes through the builder unchanged.
ModelConfig completed(const std::string& text) {
  ModelConfig model = completeModel(parseModel(text));
  EXPECT_EQ(completeModel(model).DebugString(), model.DebugString());
  return model;
}

std::vector<std::string> outline(const ModelConfig& model) {
  std::vector<std::string> lines;
  for (const LayerConfig& layer : model.layers()) {
    lines.push_back(fmt::format("{} {} {}", layer.name(), layer.type(), layer.size()));
  }
  return lines;
}

struct Mistake {
  std::string right;
  std::string wrong;
  std::string message;
};

void expectErrors(const std::string& text, const std::vector<Mistake>& mistakes) {
  for (const auto& [right, wrong, message] : mistakes) {
    const std::string changed = std::string(text).replace(text.find(right), right.size(), wrong);
    EXPECT_THAT(errorOf([&] { completeModel(parseModel(changed)); }), HasSubstr(message));
  }
}

/// Groups "g0", "g1", ... inside each other, each with an evaluator; the innermost's comes first.
std::string nested(int depth) {
  std::string layers = R"(layers { name: "in0" type: "data" size: 1 })";
  std::string rest;
  for (int i = depth - 1; i >= 0; --i) {
    const bool isInnermost = i == depth - 1;
    layers += fmt::format(R"(layers {{ name: "sum{}" type: "addto" input: "{}{}" }})", i,
                          isInnermost ? "in" : "out", i + 1);
    rest += fmt::format(R"(evaluators {{ name: "e{0}" type: "sum" input_layers: "sum{0}" }}
        sub_models {{ name: "g{0}" layer_names: ["sum{0}"{2}]
                      in_links {{ layer_name: "in{0}" link_name: "in{1}" }}
                      out_links {{ layer_name: "sum{0}" link_name: "out{0}" }} }})",
                        i, i + 1, isInnermost ? "" : fmt::format(R"(, "g{}")", i + 1));
  }
  return layers + rest + R"(evaluators { name: "top" type: "sum" input_layers: "out0" })";
}

TEST(GroupWiring, FillsInTheLayersOfAShortGroup) {
  const ModelConfig model = completed(kLoop);
  EXPECT_EQ(model.type(), "recurrent_nn");
  EXPECT_THAT(outline(model), ElementsAre("x data 12", "seed fc 4", "loop recurrent_layer_group 0",
                                          "row scatter_agent 12", "before agent 4", "all agent 4",
                                          "state fc 4", "cost sum_cost 1", "costs gather_agent 1",
                                          "states gather_agent 4", "guess fc 2"));
  EXPECT_EQ(model.layers(3).width(), 3);
  EXPECT_THAT(model.sub_models(0).layer_names(),
              ElementsAre("x", "seed", "loop", "costs", "states", "guess"));
  EXPECT_EQ(model.sub_models(1).memories(1).layer_name(), "all");
  EXPECT_EQ(model.parameters(2).name(), "b");
  EXPECT_THAT(model.parameters(2).dims(), ElementsAre(1, 4));
  EXPECT_THAT(model.output_layer_names(), ElementsAre("costs"));
}

TEST(GroupWiring, NamesEachMistake) {
  const std::string guess = R"(layers { name: "guess")";
  const std::string bias = R"(boot_bias_parameter_name: "b")";
  expectErrors(
      kLoop,
      {{R"("before", "all")", R"("before", "seed")", "'seed' is outside the group 'loop'"},
       {R"(input: "states")", R"(input: "state")", "'state' is inside the group 'loop'"},
       {R"(layer_name: "x")", R"(layer_name: "y")", "group 'loop': unknown layer 'y'"},
       {R"(link_name: "row")", R"(link_name: "")", "the link from 'x' has no link_name"},
       {R"(["state", "cost"])", R"(["state", "csot"])", "group 'loop': unknown layer 'csot'"},
       {R"(layers { name: "cost")", R"(layers { type: "addto" input: "x" } layers { name: "cost")",
        "comes before its layer 'cost'"},
       {R"(type: "sum_cost")", R"(type: "data" size: 1)", "it is inside group 'loop'"},
       {R"(type: "sum_cost")", R"(type: "agent" size: 1)", "is none of its memories"},
       {guess, R"(layers { name: "g" type: "recurrent_layer_group" })" + guess, "no sub-model"},
       {guess, R"(layers { name: "loop" type: "recurrent_layer_group" })" + guess, "it first"},
       {guess, R"(layers { type: "scatter_agent" size: 1 })" + guess, "none of a group's in_links"},
       {guess, R"(layers { name: "states" type: "gather_agent" size: 5 })" + guess, "makes it 4"},
       {bias, bias + " boot_with_const_id: 1", "memory 'before': it has 2 boots"},
       {bias, bias + R"( boot_bias_active_type: "tahn")", "did you mean 'tanh'"},
       {bias, R"(boot_bias_parameter_name: "_seed.w0")", "has size 48; this layer needs 4"},
       {bias, R"(boot_layer_name: "x")", "its size is 4, but its boot layer 'x' has size 12"},
       {bias, "boot_with_const_id: 4", "it starts with the id 4; expected 0 to 3"},
       {R"(link_name: "all")", R"(link_name: "all" layer_name: "cost")", "'cost' has size 1"},
       {R"(input: "states")", R"(inputs { input_layer_name: "x" input_layer_argument: "state" })",
        "has only one output, and none named 'state'"}});
}

TEST(GroupWiring, DoesNotFeedWhatIsGenerated) {
  const ModelConfig model = completed(kSearch);
  EXPECT_EQ(outline(model).back(), "text data 5");
  EXPECT_EQ(model.layers(4).beam_size(), 3);
  EXPECT_THAT(model.input_layer_names(), ElementsAre("x"));
  ModelConfig unlisted = model;
  unlisted.clear_input_layer_names();
  EXPECT_EQ(inputsByNetwork(unlisted).front().size(), 1);

  expectErrors(
      kSearch,
      {{"sub_models", R"(input_layer_names: "text" sub_models)", "but a group makes it"},
       {"beam_size: 3", "beam_size: 0", "beam_size is 0; expected 1 to 4096"},
       {"max_num_frames: 4", "", "max_num_frames is 0"},
       {R"(eos_layer_name: "end")", R"(eos_layer_name: "next")", "a layer that gives ids"},
       {"memories", R"(in_links { layer_name: "x" link_name: "y" } memories)", "only static"},
       {R"(boot_layer_name: "x")", R"(layer_name: "next")", "how many samples"}});
}

TEST(GroupWiring, ReportsOuterEvaluatorsFirstAndLimitsNesting) {
  EXPECT_THAT(makeCombinedEvaluator(completed(nested(3)))->getNames(),
              ElementsAre("top", "e0", "e1", "e2"));
  EXPECT_EQ(completed(nested(kDeepestGroups)).sub_models_size(), 1 + kDeepestGroups);
  EXPECT_THAT(errorOf([] { completed(nested(kDeepestGroups + 1)); }), HasSubstr("8 deep"));
  expectErrors(nested(2), {{R"(["sum1"])", R"(["sum1", "g0"])", "contain each other"}});
}

TEST(GroupWiring, KeepsAGroupInsideItsSubNetwork) {
  const ModelConfig model = completed(std::string(kLoop) + R"(type: "multi_nn"
      layers { name: "y" type: "data" size: 1 }
      evaluators { type: "sum" input_layers: "state" }
      sub_models { name: "a" layer_names: ["x", "seed", "loop", "guess"] }
      sub_models { name: "b" layer_names: "y" })");
  EXPECT_EQ(model.type(), "multi_nn");
  EXPECT_THAT(model.sub_models(1).output_layer_names(), ElementsAre("costs"));
  EXPECT_THAT(model.sub_models(3).evaluator_names(), ElementsAre("sum"));
  EXPECT_EQ(inputsByNetwork(model).size(), 2);
}

}  // namespace
}  // namespace paddle::test
