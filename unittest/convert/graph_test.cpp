#include <gmock/gmock.h>

#include <fstream>
#include <random>
#include <sstream>

#include "convert/graph/builder.h"
#include "convert/graph/constants.h"
#include "convert/graph/rewrites.h"
#include "convert/graph/stored_graph.h"
#include "gserver/eager/tensor_operations.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<std::string>;
using Step = Builder::Step;

constexpr int64_t kFree = kFreeLength;

auto failsWith(const std::string& text) { return testing::ThrowsMessage<Error>(HasSubstr(text)); }

Names opsOf(const Block& block) {
  Names ops;
  for (const Node& node : block.nodes) ops.push_back(node.op);
  return ops;
}

class GraphBuilder : public testing::Test {
 protected:
  Value input(const Lengths& dims, DType type = DType::Float32) {
    Lengths example = dims;
    std::ranges::replace(example, kFree, 6);
    return b.input(fmt::format("x{}", inputs_++), type, dims, example);
  }
  Value weight(const Lengths& dims) { return b.weight("w", dims, {}); }
  Value ids(const Lengths& values) { return b.constant(Tensor::of(values)); }
  Value with(const std::string& op, const Value& x, Values more, Attributes attributes = {}) {
    more.insert(more.begin(), x);
    return b.add(op, more, std::move(attributes));
  }
  /// As ONNX's Shape.
  Value shapeOf(const Value& x) { return b.add("stack", b.lengths(x)); }
  Graph giving(const Values& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) b.output(fmt::format("y{}", i), outputs[i]);
    return b.finish();
  }
  Value isPositive(const Value& x) { return b.add("greater", {b.add("sum", {x}), b.number(0)}); }
  Value repeated(const std::string& op, const Value& count, const Value& x) {
    return b.addLoop(count, nullptr, {x}, [&](const Value&, const Values& carried) {
      return Step{nullptr, {b.add(op, carried)}};
    })[0];
  }

  /// Of everything that a stored graph can hold. The fixture is this.
  Graph everything() {
    const Value x = input({kFree, 2, kFree, kFree});
    b.setName("stem");
    const Value kernel = b.weight("k", {2, 2, 3, 3}, {}, {false, 2, 0.5, 0.25});
    Value y = b.add("conv", {x, kernel}, {{"strides", Lengths{2, 2}}, {"same", "upper"}});
    y = b.add("resize", {y, nullptr, nullptr}, {{"scales", std::vector{2.0, 1.5}}});
    y = b.add("gather", {y, ids({1, 0, 1})}, {{"axis", 1}});
    y = b.addIf(
        isPositive(y), [&] { return Values{repeated("tanh", b.length(x, 0), y)}; },
        [&] { return Values{y}; })[0];
    b.output("y", y);
    b.output("loss", b.add("mean", {y}), 0.5);
    return b.finish();
  }

  Builder b;

 private:
  int inputs_ = 0;
};

TEST_F(GraphBuilder, RulesGiveTheShapesOfLayers) {
  const Value x = input({kFree, 4, 7, 10});
  const Attributes strided = {{"strides", Lengths{2, 3}}, {"pads", Lengths{1, 0, 1, 2}}};
  EXPECT_THAT(b.add("conv", {x, weight({6, 4, 3, 3})}, strided)->dims, ElementsAre(kFree, 6, 4, 4));
  EXPECT_THAT(b.add("conv_transpose", {x, weight({4, 5, 3, 3})}, strided)->dims,
              ElementsAre(kFree, 5, 13, 28));
  Attributes pool = {{"kernel", Lengths{2, 1}}, {"strides", Lengths{2, 2}}, {"ceil", 1}};
  EXPECT_THAT(b.add("max_pool", {x}, pool)->dims, ElementsAre(kFree, 4, 4, 5));
  const Values lstm =
      b.addAll("recurrent", {input({kFree, 3, 8}), weight({2, 8})}, {{"cell", "lstm"}});
  ASSERT_EQ(lstm.size(), 3);
  EXPECT_THAT(lstm[0]->dims, ElementsAre(kFree, 3, 2));
  EXPECT_THAT(lstm[2]->dims, ElementsAre(3, 2));
}

TEST_F(GraphBuilder, NodesHaveTheirDefaultsAndAxesFromZero) {
  EXPECT_THAT(textOf(giving({b.add("softmax", {b.add("mean", {input({2, 3})}, {{"keep", 7}})})})),
              HasSubstr("mean(x0, axes=[0, 1], keep=1)\n%1: float32[1, 1] = softmax(%0, axis=1)"));
}

TEST_F(GraphBuilder, SameBecomesPadsWithTheLengths) {
  const Graph graph = giving({b.add("conv", {input({1, 1, kFree}), weight({1, 1, 4})},
                                    {{"strides", Lengths{2}}, {"same", "lower"}})});
  EXPECT_FALSE(graph.body.nodes[0].attributes.has("pads"));
  const Node conv = specialize(graph, {{1, 1, 7}}).body.nodes[0];
  EXPECT_FALSE(conv.attributes.has("same"));
  EXPECT_THAT(conv.attributes.integers("pads"), ElementsAre(2, 1));
  EXPECT_THAT(conv.outputs[0]->dims, ElementsAre(1, 1, 4));
  EXPECT_THAT([&] { specialize(graph, {{1, 2, 7}}); }, failsWith("input 'x0': the shape is"));
}

TEST_F(GraphBuilder, ErrorsNameTheNodeAndWhatIsWrong) {
  const Value x = input({kFree, 4, 5});
  b.setName("fc");
  const auto adding = [&](const std::string& op, const Values& more, const Attributes& given = {}) {
    return [=, this] { with(op, x, more, given); };
  };
  EXPECT_THAT(adding("linear", {weight({6, 2})}),
              failsWith("node 'fc', linear(float32[-1, 4, 5], float32[6, 2]): the input's last "
                        "length is 5; expected 6"));
  EXPECT_THAT(adding("warp", {}), failsWith("no such operator"));
  EXPECT_THAT(adding("relu", {}, {{"slope", 1}}), failsWith("no attribute 'slope'"));
  EXPECT_THAT(adding("add", {b.integer(1)}), failsWith("holds int64; expected float32"));
  EXPECT_THAT(adding("add", {nullptr}), failsWith("input 1 is missing"));
  EXPECT_THAT(adding("gather", {ids({4})}, {{"axis", 1}}), failsWith("an id is 4"));
  EXPECT_THAT(adding("max_pool", {}, {{"kernel", Lengths{6}}}), failsWith("a window spans 6"));
  EXPECT_THAT(adding("expand", b.integers({1 << 30, 1 << 30, 4, 5})), failsWith("past the limit"));
  EXPECT_THAT([&] { b.add("modulo", b.integers({1, 0})); }, failsWith("by 0"));
}

TEST_F(GraphBuilder, ConstantsGetTheEnginesValues) {
  const std::vector<float> left = {-2.5, -1, 0.5, 3, 7, 2}, right = {2, -3, 1};
  for (const DType type : {DType::Float32, DType::Int64}) {
    const auto typed = [&](const std::vector<float>& values, const Lengths& dims) {
      return tensorOfNumbers({values.begin(), values.end()}, dims, type);
    };
    const Tensor x = typed(left, {2, 3}), y = typed(right, {3});
    const auto expectSame = [](const Value& found, const eager::VariablePtr& expected) {
      ASSERT_TRUE(found->isConstant());
      EXPECT_EQ(found->data.shape(), expected->shape());
      EXPECT_THAT(numbersOf(found->data),
                  testing::Pointwise(testing::DoubleNear(1e-5), numbersOf(expected->value())));
    };
    const eager::VariablePtr ofX = eager::variableOf(x), ofY = eager::variableOf(y);
    for (const char* op : {"add", "subtract", "multiply", "floor_divide", "modulo", "maximum",
                           "minimum", "less", "greater_equal", "not_equal"}) {
      SCOPED_TRACE(op);
      expectSame(b.add(op, {b.constant(x), b.constant(y)}), eager::elementwise(op, {ofX, ofY}));
    }
    for (const char* op : {"negative", "abs", "sign", "square", "floor", "ceil", "round"}) {
      SCOPED_TRACE(op);
      expectSame(b.add(op, {b.constant(x)}), eager::elementwise(op, {ofX}));
    }
    for (const int axis : {0, 1}) {
      for (const char* op : {"sum", "max", "min"}) {
        expectSame(b.add(op, {b.constant(x)}, {{"axes", Lengths{axis}}}),
                   eager::reduce(op, ofX, {axis}, false));
      }
      const Value places = ids({1, -2, 1});
      expectSame(b.add("gather", {b.constant(x), places}, {{"axis", axis}}),
                 eager::gather(ofX, eager::variableOf(places->data), axis));
      expectSame(b.add("concat", {b.constant(x), b.constant(x)}, {{"axis", axis}}),
                 eager::concat({ofX, ofX}, axis));
    }
  }
}

TEST_F(GraphBuilder, IntegersAreExact) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  EXPECT_EQ(knownInteger(b.add("add", b.integers({kLarge, 2}))), kLarge + 2);
  EXPECT_EQ(knownInteger(b.add("truncate_divide", b.integers({-7, 2}))), -3);
  EXPECT_EQ(knownInteger(b.add("power", b.integers({3, 39}))), 4052555153018976267);
  const Value range = b.add("range", b.integers({7, 0, -2}));
  EXPECT_THAT(integersOf(range->data), ElementsAre(7, 5, 3, 1));
  EXPECT_THAT(integersOf(b.add("cumsum", {range}, {{"axis", 0}})->data),
              ElementsAre(7, 12, 15, 16));
  const Value square = with("reshape", range, b.integers({2, -1}));
  const Value places = with("reshape", ids({1, 0}), b.integers({2, 1}));
  EXPECT_THAT(integersOf(b.add("gather_elements", {square, places}, {{"axis", 1}})->data),
              ElementsAre(5, 3));
}

TEST_F(GraphBuilder, SeesThroughVectorsOfLengths) {
  const Value x = input({kFree, 3, 4});
  EXPECT_EQ(knownInteger(b.add("gather", {shapeOf(x), b.integer(-1)})), 4);
  const Value batch = b.add("gather", {shapeOf(x), b.integer(0)});
  Value shape = b.add("concat", {b.add("unsqueeze", {batch}, {{"axes", Lengths{0}}}), ids({12})});
  // How PyTorch's exporter lets -1 stand for a length that stays.
  const Value ones = b.add("expand", b.integers({1, 2}));
  shape = b.add("where", {b.add("equal", {shape, b.add("negative", {ones})}), ones, shape});
  EXPECT_EQ(textOf(giving({with("reshape", x, b.elements(shape))})),
            "take x0: float32[-1, 3, 4]\n"
            "%0: int64[] = length(x0, axis=0)\n"
            "%1: float32[-1, 12] = reshape(x0, %0, 12)\n"
            "give %1\n");
}

TEST_F(GraphBuilder, KnowsWhatFreeLengthsCancelOutTo) {
  const Value x = input({kFree, kFree, 12});
  const Value y = b.add("linear", {b.add("relu", {x}), weight({12, 8})});
  const Value batch = b.length(x, 0), steps = b.length(x, 1);
  const Value heads =
      with("reshape", y, {b.add("multiply", {batch, b.integer(2)}), steps, b.integer(-1)});
  EXPECT_THAT(heads->dims, ElementsAre(kFree, kFree, 4));
  EXPECT_EQ(knownInteger(b.add("equal", {b.length(y, 1), steps})), 1);
  EXPECT_FALSE(b.add("equal", {batch, steps})->isConstant());
  EXPECT_FALSE(b.add("greater", {batch, b.integer(0)})->isConstant());
}

TEST_F(GraphBuilder, LeavesOutWhatChangesNothingOrIsThereAlready) {
  const Value x = input({kFree, 3, 4});
  const Attributes rotate = {{"axes", Lengths{1, 2, 0}}};
  EXPECT_EQ(
      b.add("transpose", {b.add("transpose", {b.add("transpose", {x}, rotate)}, rotate)}, rotate),
      x);
  EXPECT_EQ(with("reshape", x, b.integers({-1, 3, 4})), x);
  EXPECT_EQ(with("slice", x, b.integers({0, INT64_MAX}), {{"axis", 0}}), x);
  EXPECT_NE(b.add("slice", {x}, {{"axis", 1}, {"step", -1}}), x);
  EXPECT_EQ(with("multiply", x, {b.number(1)}), x);
  EXPECT_EQ(with("add", x, {b.number(2)}), with("add", x, {b.number(2)}));
  EXPECT_NE(b.add("dropout", {x}), b.add("dropout", {x}));
  const Value cut = with("pad", x, b.integers({-1, 2}), {{"axes", Lengths{2}}});
  EXPECT_THAT(cut->dims, ElementsAre(kFree, 3, 5));
  EXPECT_THAT(opsOf(giving({cut}).body), ElementsAre("slice", "pad"));
}

TEST_F(GraphBuilder, AFilledTensorKeepsItsLengthsButStillDecidesThings) {
  const Value x = input({kFree, 2});
  const Value ones = b.add("expand", {b.integer(1), b.length(x, 0)});
  const Value y = with("reshape", x, {b.integer(-1), b.add("sum", {ones})});
  const Graph graph = specialize(giving({b.add("negative", {ones}), y}), {{5, 2}});
  EXPECT_THAT(opsOf(graph.body), testing::UnorderedElementsAre("expand", "negative", "reshape"));
  EXPECT_THAT(graph.body.outputs[1]->dims, ElementsAre(2, 5));
}

TEST_F(GraphBuilder, BranchesKeepOnlyWhatDiffersAndIsUsed) {
  const Value x = input({kFree, 3});
  Value inner;
  const Values results = b.addIf(
      isPositive(x),
      [&] {
        return Values{x, inner = b.add("relu", {x}), b.add("exp", {x})};
      },
      [&] {
        return Values{x, b.add("relu", {x}), b.add("sin", {x})};
      });
  EXPECT_EQ(results[0], x);
  EXPECT_THAT([&] { b.add("tanh", {inner}); }, failsWith("outside the block"));
  const Node branch = giving({results[1]}).body.nodes.back();
  EXPECT_EQ(branch.outputs.size(), 1);
  EXPECT_THAT(opsOf(branch.blocks[1]), ElementsAre("relu"));
}

TEST_F(GraphBuilder, ShapesSettleABranch) {
  const Value x = input({kFree});
  const Graph graph = giving(b.addIf(
      b.add("less", {b.length(x, 0), b.integer(3)}), [&] { return Values{b.add("sin", {x})}; },
      [&] { return Values{b.add("cos", {x})}; }));
  EXPECT_THAT(opsOf(specialize(graph, {{2}}).body), ElementsAre("sin"));
  EXPECT_THAT(opsOf(specialize(graph, {{3}}).body), ElementsAre("cos"));
}

TEST_F(GraphBuilder, ALoopOfConstantsIsEvaluated) {
  const Values results =
      b.addLoop(nullptr, nullptr, {b.integer(1)}, [&](const Value& index, const Values& carried) {
        const Value next = b.add("multiply", {carried[0], b.integer(3)});
        return Step{b.add("less", {next, b.integer(50)}), {next}, {index}};
      });
  EXPECT_EQ(knownInteger(results[0]), 81);
  EXPECT_THAT(integersOf(results[1]->data), ElementsAre(0, 1, 2, 3));
}

TEST_F(GraphBuilder, ALoopOfTensorsStaysUntilTheShapesAreKnown) {
  const Value x = input({kFree, 2});
  const Graph graph = giving({repeated("tanh", b.length(x, 0), x)});
  EXPECT_THAT(opsOf(graph.body), ElementsAre("length", "loop"));
  EXPECT_THAT(opsOf(specialize(graph, {{3, 2}}).body), ElementsAre("tanh", "tanh", "tanh"));
  EXPECT_THAT(opsOf(specialize(graph, {{0, 2}}).body), ElementsAre());
  EXPECT_THAT(opsOf(specialize(graph, {{1000, 2}}).body), ElementsAre("loop"));
}

TEST_F(GraphBuilder, ACarriedLengthMayGrow) {
  const Value x = input({2, 3});
  const Values results =
      b.addLoop(b.integer(300), nullptr, {x, x, x}, [&](const Value&, const Values& carried) {
        const Value longer = b.add("concat", {carried[0], carried[1]});
        return Step{nullptr, {longer, carried[1], b.add("exp", {carried[2]})}, {carried[2]}};
      });
  EXPECT_THAT(results[0]->dims, ElementsAre(kFree, 3));
  EXPECT_EQ(results[1], x);
  EXPECT_THAT(results[3]->dims, ElementsAre(300, 2, 3));
  const Graph graph = giving({results[0]});
  EXPECT_THAT(opsOf(graph.body.nodes[0].blocks[0]), ElementsAre("concat"));
  EXPECT_THAT(specialize(graph, {{2, 3}}).body.outputs[0]->dims, ElementsAre(602, 3));
}

TEST_F(GraphBuilder, ALoopThatDataEndsRemains) {
  const Value x = input({kFree});
  const Values results = b.addLoop(nullptr, nullptr, {x}, [&](const Value&, const Values& carried) {
    const Value next = b.add("log", carried);
    return Step{isPositive(next), {next}, {next}};
  });
  Graph graph = giving(results);
  graph = specialize(graph, {{4}});
  EXPECT_THAT(opsOf(graph.body), ElementsAre("loop"));
  EXPECT_THAT(graph.body.outputs[1]->dims, ElementsAre(kFree, 4));
}

TEST_F(GraphBuilder, OnlyBlocksLeaveALengthToTheData) {
  const Value x = input({kFree});
  const Value end = b.add("argmax", {x}, {{"axis", int64_t{0}}});
  const Graph graph = giving({b.add("slice", {x, nullptr, end}, {{"axis", int64_t{0}}})});
  EXPECT_THAT([&] { specialize(graph, {{4}}); }, failsWith("depends on the values"));
}

TEST_F(GraphBuilder, RefusesWhatIsPastItsLimits) {
  const Value x = input({2});
  EXPECT_THAT([&] { repeated("tanh", nullptr, x); }, failsWith("never ends"));
  const Value condition = isPositive(x);
  const std::function<Values()> deeper = [&] { return b.addIf(condition, deeper, deeper); };
  EXPECT_THAT(deeper, failsWith("deeper than the limit"));
  EXPECT_FALSE(b.add("range", b.integers({0, int64_t{1} << 36, 1}))->isConstant());
}

TEST_F(GraphBuilder, FoldsOnlyWeightsWithOneReader) {
  const Value x = input({kFree, 3});
  const Attributes swap = {{"axes", Lengths{1, 0}}};
  const auto product = [&](const Value& w) {
    return b.add("matmul", {x, b.add("transpose", {w}, swap)});
  };
  const Value stored = b.weight("w", {2, 3}, Tensor::of<float>({1, 2, 3, 4, 5, 6}));
  const Value tied = weight({2, 3});
  const Graph graph = foldWeights(giving({product(b.add("multiply", {stored, b.number(2)})),
                                          product(weight({2, 3})), product(tied), tied}));
  const Values weights = weightsOf(graph);
  ASSERT_EQ(weights.size(), 3);
  EXPECT_EQ(weights[0]->name, "w");
  EXPECT_THAT(numbersOf(weights[0]->data), ElementsAre(2, 8, 4, 10, 6, 12));
  EXPECT_THAT(weights[1]->dims, ElementsAre(3, 2));
  EXPECT_FALSE(weights[1]->data);
  EXPECT_EQ(weights[2], tied);
  EXPECT_THAT(opsOf(graph.body), ElementsAre("matmul", "matmul", "transpose", "matmul"));
}

TEST_F(GraphBuilder, AGraphOfVersion1Loads) {
  const Graph graph = everything();
  std::stringstream fixture;
  fixture << std::ifstream(UNITTEST_DIR "/convert/graph_v1.bin").rdbuf();
  for (const std::string& bytes : {storeGraph(graph), fixture.str()}) {
    const Graph loaded = loadGraph(bytes);
    EXPECT_EQ(textOf(loaded), textOf(graph));
    EXPECT_EQ(loaded.outputNames, graph.outputNames);
    EXPECT_EQ(loaded.exampleDims, graph.exampleDims);
    EXPECT_EQ(loaded.losses, graph.losses);
    EXPECT_EQ(loaded.body.nodes[0].name, "stem");
    EXPECT_THAT(*weightsOf(loaded)[0]->weight, testing::FieldsAre(false, 2, 0.5, 0.25));
  }
}

TEST_F(GraphBuilder, ADamagedGraphIsAnErrorOrAGraph) {
  const std::string bytes = storeGraph(everything());
  EXPECT_THAT([&] { loadGraph(bytes + "\x08\x02"); }, failsWith("its version is 2"));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs are to repeat
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = bytes;
    damaged[random() % bytes.size()] = static_cast<char>(random() % 32);
    try {
      specialize(loadGraph(damaged), {{2, 2, 6, 6}});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace paddle::convert
