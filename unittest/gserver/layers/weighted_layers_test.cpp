// The projections and the layers with weights, against values worked out by hand.

#include "gserver/machines/model_builder.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/layers/support.h"

namespace paddle::test {
namespace {

using Values = std::vector<float>;

/// A network whose parameters have the given values.
struct PresetNetwork : NeuralNetwork {
  PresetNetwork(const std::string& model, const std::map<std::string, Values>& values)
      : NeuralNetwork(parseModel(model)) {
    for (const auto& [name, own] : values) {
      parameterNamed(*this, name).value().copyFrom(Tensor::of(own));
    }
  }
};

Values outputOf(NeuralNetwork& network, const Arguments& inputs, PassType pass = PassType::Test) {
  return network.forward(inputs, pass).front().value.toVector<float>();
}

std::string refusalOf(const std::string& model) {
  return errorOf([&] { completeModel(parseModel(model)); });
}

TEST(Projections, TableSkipsMinusOneAndAddsUpRepeatedIds) {
  PresetNetwork network(data("word", 3) + R"(
      layers { name: "y" type: "mixed" size: 2 inputs { proj_conf { type: "table" } } })",
                        {{"_y.w0", {1, 2, 3, 4, 5, 6}}});
  EXPECT_THAT(outputOf(network, {ids({2, -1, 2})}, PassType::Train), ElementsAre(5, 6, 0, 0, 5, 6));
  network.setOutputGrad({dense(3, {1, 2, 10, 20, 100, 200}).value});
  network.backward();
  EXPECT_THAT(parameterNamed(network, "_y.w0").gradient().sum().toVector<float>(),
              ElementsAre(0, 0, 0, 0, 101, 202));
  EXPECT_THAT(errorOf([&] { outputOf(network, {ids({3})}); }), HasSubstr("3"));
  EXPECT_THAT(errorOf([&] {
                outputOf(network, {dense(1, {1, 0, 0})});
              }),
              HasSubstr("expected ids"));
}

TEST(Projections, StandSideBySideInConcat2) {
  PresetNetwork network(data("x", 3) + R"(layers { name: "y" type: "concat2"
      inputs { proj_conf { type: "identity" } }
      inputs { proj_conf { type: "dot_mul" } }
      inputs { proj_conf { type: "scaling" } }
      inputs { proj_conf { type: "identity_offset" offset: 1 output_size: 1 } }
      inputs { proj_conf { type: "slice" slices { end: 1 } slices { start: 2 end: 3 } } } })",
                        {{"_y.w1", {10, 20, 30}}, {"_y.w2", {-2}}});
  const Values want = {1, 0, 3, 10, 0, 90, -2, 0, -6, 0, 1, 3};
  EXPECT_EQ(outputOf(network, {dense(1, {1, 0, 3})}), want);
  EXPECT_EQ(outputOf(network, {sparseRows(3, {0, 2}, {2, 0}, {3, 1})}), want);
}

TEST(Projections, OnlyIdentityRunsOnAcrossTheRowsOfConcat2) {
  const auto outputFor = [](const std::string& type) {
    PresetNetwork network(data("x", 2) + R"(layers { name: "y" type: "concat2"
        inputs { proj_conf { type: "scaling" } }
        inputs { proj_conf { type: ")" +
                              type + R"(" output_size: 2 } } })",
                          {{"_y.w0", {10}}});
    return outputOf(network, {dense(2, {1, 2, 3, 4})});
  };
  EXPECT_THAT(outputFor("identity_offset"), ElementsAre(10, 20, 1, 2, 30, 40, 3, 4));
  EXPECT_THAT(outputFor("identity"), ElementsAre(10, 20, 1, 2, 33, 44, 0, 0));
}

TEST(Projections, TransFcReadsItsWeightsGradientAcrossTheRowsOfConcat2) {
  PresetNetwork network(data("x", 1) + R"(layers { name: "y" type: "concat2"
      inputs { proj_conf { type: "trans_fc" output_size: 1 } }
      inputs { proj_conf { type: "identity_offset" } } })",
                        {{"_y.w0", {3}}});
  EXPECT_THAT(network.forward({dense(2, {1, 10})}, PassType::Train)[0].value.toVector<float>(),
              ElementsAre(3, 1, 30, 10));
  network.setOutputGrad({dense(2, {1, 2, 3, 4}).value});
  network.backward();
  EXPECT_THAT(parameterNamed(network, "_y.w0").gradient().sum().toVector<float>(), ElementsAre(21));
}

TEST(Mixed, AddsOperatorsToProjectionsAndKeepsTheSequencesOfItsFirstInput) {
  PresetNetwork network(data("a", 2) + data("b", 2) + R"(layers { type: "mixed"
      inputs { input_layer_name: "a" }
      inputs { input_layer_name: "b" proj_conf { type: "identity" } }
      inputs { input_layer_name: "b" }
      operator_confs { type: "dot_mul" input_indices: [0, 2] dotmul_scale: 10 } })",
                        {});
  Argument a = dense(1, {1, 2});
  a.sequences = Ragged({0, 1});
  const Argument y = network.forward({a, dense(1, {3, 4})}, PassType::Test).front();
  EXPECT_THAT(y.value.toVector<float>(), ElementsAre(33, 84));
  EXPECT_EQ(y.sequenceLevels(), 1);
}

TEST(WeightedLayers, RefuseWhatCannotWork) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {R"(type: "mixed" inputs { proj_conf { type: "table" } })", "it has no size"},
      {R"(type: "mixed" size: 3 inputs { proj_conf { type: "identity" } })",
       "has size 4; expected the layer's size, 3"},
      {R"(type: "mixed" size: 3 inputs { proj_conf { type: "identity_offset" offset: 2 } })",
       "expected at least 3 columns from the offset 2"},
      {R"(type: "mixed" inputs { proj_conf { type: "identity_offset" offset: 4 } })",
       "the offset 4"},
      {R"(type: "mixed" inputs { proj_conf { type: "slice" slices { start: 1 end: 5 } } })",
       "from column 1 to 5"},
      {R"(type: "mixed" inputs { proj_conf { type: "slice" } })", "takes no columns"},
      {R"(type: "mixed" operator_confs { type: "dot_mul" input_indices: [0] })", "expected 2"},
      {R"(type: "mixed" operator_confs { type: "dot_mul" input_indices: [0, 1] })",
       "the input index 1"},
      {R"(type: "mixed" size: 3 operator_confs { type: "dot_mul" input_indices: [0, 0] })",
       "the operator on 'x' has size 4"},
      {R"(type: "mixed" input: ["x", "z"] operator_confs { type: "dot_mul" input_indices: [0, 1] })",
       "input 'z' has size 2; expected 4"},
      {R"(type: "mixed" input: ["x", "z"] operator_confs { type: "dot_mul" input_indices: [0, 0] })",
       "input 'z' has no proj_conf"},
      {R"(type: "concat2" inputs { proj_conf { type: "fc" } })", "of 'x' has no size"},
      {R"(type: "prelu" partial_sum: 3)", "expected a divisor"},
      {R"(type: "prelu" partial_sum: 0)", "expected a divisor"},
      {R"(type: "data_norm" data_norm_strategy: "mean")", "data_norm_strategy is 'mean'"},
      {R"(type: "factorization_machine")", "no factor_size"},
      {R"(type: "selective_fc" size: 4)", "and then the selection"},
      {R"(type: "selective_fc" size: 4 input: ["x", "z"])", "input 'z' has size 2; expected 4"},
      {R"(type: "selective_fc" size: 2 input: ["x", "z"] drop_rate: 2)", "drop_rate is 2"},
  };
  for (const auto& [layer, message] : mistakes) {
    EXPECT_THAT(refusalOf(data("z", 2) + data("x", 4) + "layers { " + layer + " }"),
                HasSubstr(message));
  }
}

TEST(ColumnWeights, GiveTheirFormulas) {
  const auto outputFor = [](const std::string& fields,
                            const std::map<std::string, Values>& values) {
    PresetNetwork network(data("x", 4) + "layers { name: 'y' " + fields + " }", values);
    return outputOf(network, {dense(1, {-1, 2, -3, -4})});
  };
  EXPECT_THAT(outputFor("type: 'scale_shift'", {{"_y.w0", {2}}, {"_y.wbias", {1}}}),
              ElementsAre(-1, 5, -5, -7));
  EXPECT_THAT(outputFor("type: 'prelu' partial_sum: 2", {{"_y.w0", {0.5, 10}}}),
              ElementsAre(-0.5, 2, -30, -40));

  const std::map<std::string, Values> statistics = {
      {"_y.w0", {1, 1, 1, 0, 2, 2, 2, 3, 5, 5, 5, 0, 4, 4, 4, 1, 0.5, 0.5, 0.5, 8}}};
  EXPECT_THAT(outputFor("type: 'data_norm'", statistics), ElementsAre(-24, -12, -32, -4));
  EXPECT_THAT(outputFor("type: 'data_norm' data_norm_strategy: 'min-max'", statistics),
              ElementsAre(-4, 2, -8, -12));
  EXPECT_THAT(outputFor("type: 'data_norm' data_norm_strategy: 'decimal-scaling'", statistics),
              ElementsAre(-0.5, 1, -1.5, -32));
}

TEST(ColumnWeights, ScaleShiftSendsItsGradientThroughTheUpdatedWeight) {
  PresetNetwork network(input("x", "size: 1") + R"(layers { name: "y" type: "scale_shift" })",
                        {{"_x.wbias", {0}}, {"_y.w0", {2}}, {"_y.wbias", {0}}});
  EXPECT_THAT(outputOf(network, {dense(1, {3})}, PassType::Train), ElementsAre(6));
  network.setOutputGrad({dense(1, {10}).value});
  std::vector<float> gradients;
  network.backward([&](Parameter& parameter) {
    gradients.push_back(parameter.gradient().sum().toVector<float>().front());
    parameter.value().copyFrom(Tensor::of(Values{5}));
  });
  EXPECT_THAT(gradients, ElementsAre(10, 30, 50));
}

TEST(TensorLayer, StoresOneMatrixAfterAnother) {
  PresetNetwork network(data("a", 2) + data("b", 3) +
                            R"(layers { name: "y" type: "tensor" size: 2 input: ["a", "b"] })",
                        {{"_y.w0", {1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 1, 0}}, {"_y.wbias", {0.5, 0}}});
  EXPECT_THAT(outputOf(network, {dense(1, {1, 10}), dense(1, {1, 2, 0})}), ElementsAre(145.5, 20));
}

TEST(FactorizationMachine, SumsOverPairsOfDenseOrSparseValues) {
  PresetNetwork network(
      data("x", 3) + R"(layers { name: "y" type: "factorization_machine" factor_size: 2 })",
      {{"_y.w0", {1, 2, 3, 4, 5, 6}}});
  // The factors' products are 11, 17 and 39.
  EXPECT_THAT(outputOf(network, {dense(2, {1, 2, 3, 0, 7, 0})}), ElementsAre(22 + 51 + 234, 0));
  EXPECT_THAT(outputOf(network, {sparseRows(3, {0, 0, 2}, {2, 0}, {3, 2})}),
              ElementsAre(0, 6 * 17));
  EXPECT_THAT(outputOf(network, {sparseRows(3, {0, 2}, {1, 2})}), ElementsAre(39));
  EXPECT_THAT(outputOf(network, {sparseRows(3, {0, 0}, {})}), ElementsAre(0));
}

/// Its columns are a + 10 b, 2 a + 20 b and 3 a + 30 b + 100.
PresetNetwork selectiveFc(const std::string& fields) {
  return PresetNetwork(
      data("a", 1) + data("b", 1) + data("select", 3) +
          R"(layers { name: "y" type: "selective_fc" size: 3 input: ["a", "b", "select"] )" +
          fields + "}",
      {{"_y.w0", {1, 2, 3}}, {"_y.w1", {10, 20, 30}}, {"_y.wbias", {0, 0, 100}}});
}

TEST(SelectiveFc, SumsItsInputsInTheOrderOfTheSelection) {
  auto network = selectiveFc("");
  const auto outputFor = [&](const Argument& selection) {
    return outputOf(network, {dense(2, {1, 2}), dense(2, {1, 0}), selection});
  };
  EXPECT_THAT(outputFor(sparseRows(3, {0, 2, 4}, {2, 0, 0, 1}, {9, 9, 9, 9})),
              ElementsAre(133, 11, 2, 4));
  EXPECT_THAT(errorOf([&] {
                outputFor(sparseRows(3, {0, 1, 4}, {2, 0, 1, 2}));
              }),
              HasSubstr("row 1 of the batch selects 3 columns; expected 1"));
  EXPECT_THAT(errorOf([&] {
                outputFor(sparseRows(3, {0, 0, 0}, {}));
              }),
              HasSubstr("selects no columns"));
  EXPECT_THAT(errorOf([&] { outputFor(ids({0, 1})); }), HasSubstr("expected sparse rows"));
}

TEST(SelectiveFc, GeneratesSparseRowsWithASoftmaxEachAndNoDropout) {
  auto network =
      selectiveFc("selective_fc_pass_generation: true active_type: 'softmax' drop_rate: 0.5");
  const Arguments inputs = {dense(3, {std::log(3.F), 1, 1}), dense(3, {0, 0, 0}),
                            sparseRows(3, {0, 2, 2, 3}, {1, 0, 2})};
  const SparseRows y = network.forward(inputs, PassType::Test).front().sparse;
  ASSERT_TRUE(y);
  EXPECT_TRUE(allClose(toDense(y), Tensor::of(Values{0.25, 0.75, 0, 0, 0, 0, 0, 0, 1})));
}

}  // namespace
}  // namespace paddle::test
