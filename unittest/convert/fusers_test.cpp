#include "convert/fusers/fusers.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <random>
#include <set>

#include "convert/fusers/matcher.h"
#include "convert/graph/builder.h"
#include "convert/graph/rewrites.h"
#include "convert/lower/lower.h"
#include "gserver/machines/neural_network.h"

namespace paddle::convert {
namespace {

using testing::ElementsAre;
using Names = std::vector<std::string>;
using Floats = std::vector<float>;

constexpr int64_t kAny = kFreeLength;

Names operatorsOf(const Graph& graph) {
  Names ops;
  for (const Node& node : graph.body.nodes) ops.push_back(node.op);
  return ops;
}

Tensor drawn(const Lengths& dims, float least, float most) {
  static std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): runs are to repeat
  Floats all(productOf(dims));
  for (float& one : all) one = std::uniform_real_distribution(least, most)(random);
  return Tensor::of(all).reshaped(Shape(dims));
}

/// What the engine gives for a graph of one input.
Floats outputOf(const Graph& graph, const Tensor& x, PassType pass) {
  const LoweredModel model = lowerFor(graph, {lengthsOf(x.shape())});
  NeuralNetwork network(model.config);
  for (const auto& parameter : network.getParameters()) {
    parameter->value().copyFrom(model.values.at(parameter->name()));
  }
  const auto width = static_cast<int64_t>(network.config().layers(0).size());
  const Arguments inputs = {Argument{x.clone().reshaped({x.size() / width, width})}};
  return network.forward(inputs, pass).front().value.toVector<float>();
}

Builder* builder = nullptr;

/// Lets a test write a graph as a formula.
struct Term {
  Term(Value value) : value(std::move(value)) {}
  Term(double number) : value(builder->number(number)) {}
  Term(int number) : Term(static_cast<double>(number)) {}
  Value value;
};
using T = const Term&;

Term applied(const std::string& op, const std::vector<Term>& terms, const Attributes& given = {}) {
  Values inputs;
  for (const Term& term : terms) inputs.push_back(term.value);
  return builder->add(op, inputs, given);
}
Term operator+(const Term& a, const Term& b) { return applied("add", {a, b}); }
Term operator-(const Term& a, const Term& b) { return applied("subtract", {a, b}); }
Term operator*(const Term& a, const Term& b) { return applied("multiply", {a, b}); }
Term operator/(const Term& a, const Term& b) { return applied("divide", {a, b}); }
Term whole(int64_t value) { return builder->integer(value); }
Term lengthOf(const Term& x, int64_t axis) { return builder->length(x.value, axis); }
Term weight(const Lengths& dims) { return builder->weight("w", dims, drawn(dims, 0.5, 2)); }
Term perChannel() { return applied("unsqueeze", {weight({3})}, {{"axes", Lengths{1, 2}}}); }
Term mean(const Term& x, const Lengths& axes) {
  return applied("mean", {x}, {{"axes", axes}, {"keep", 1}});
}
Term choice(const Term& condition, const std::function<Term()>& whenTrue,
            const std::function<Term()>& whenFalse) {
  return builder->addIf(
      condition.value, [&] { return Values{whenTrue().value}; },
      [&] { return Values{whenFalse().value}; })[0];
}

using Formula = std::function<Term(const Term& x)>;

class Fusers : public testing::Test {
 protected:
  Graph graphOf(const Formula& formula) {
    Builder own;
    builder = &own;
    own.output("y", formula(own.input("x", DType::Float32, dims, example)).value);
    builder = nullptr;
    return own.finish();
  }

  /// The result has these operators, and computes the same.
  Graph expectFused(const Names& ops, const Formula& formula, PassType pass = PassType::Test) {
    const Graph plain = graphOf(formula);
    Graph fused = foldWeights(fuse(plain));
    SCOPED_TRACE(textOf(plain) + "became\n" + textOf(fused));
    EXPECT_EQ(operatorsOf(fused), ops);
    EXPECT_EQ(specialize(fused, {example}).body.outputs[0]->dims,
              specialize(plain, {example}).body.outputs[0]->dims);
    const Tensor x = drawn(example, -4, 4);
    EXPECT_THAT(outputOf(fused, x, pass),
                testing::Pointwise(testing::FloatNear(2e-4F), outputOf(plain, x, pass)));
    return fused;
  }

  /// And it is not fused if any one of its inner values is an output too.
  void expectFusedIfAlone(const std::string& op, const Formula& formula) {
    expectFused({op}, formula);
    const Graph plain = graphOf(formula);
    std::set<Value> ofData = {plain.body.inputs[0]};
    for (const Node& node : plain.body.nodes) {
      const auto isOfData = [&](const Value& input) { return ofData.contains(input); };
      if (&node == &plain.body.nodes.back() || std::ranges::none_of(node.inputs, isOfData))
        continue;
      ofData.insert(node.outputs[0]);
      Graph watched = plain;
      watched.body.outputs.push_back(node.outputs[0]);
      watched.outputNames.emplace_back("inner");
      const Graph fused = fuse(watched);
      const auto makesResult = [&](const Node& made) {
        return made.outputs[0] == fused.body.outputs[0];
      };
      const Node& last = *std::ranges::find_if(fused.body.nodes, makesResult);
      EXPECT_TRUE(last.op != op || last.inputs[0] != fused.body.inputs[0]) << textOf(fused);
    }
  }

  void expectLeft(const Formula& formula) {
    const Graph plain = graphOf(formula);
    EXPECT_EQ(textOf(fuse(plain)), textOf(plain));
  }

  Lengths dims = {kAny, 3, kAny, kAny}, example = {2, 3, 7, 10};
};

TEST_F(Fusers, GeluInAnyOrder) {
  const auto erf = [](const Term& x) { return applied("erf", {x}); };
  expectFusedIfAlone("gelu", [&](T x) { return x * (erf(x / 1.4142135) + 1) * 0.5; });
  expectFusedIfAlone("gelu", [&](T x) { return x * (0.5 * (1 + erf(0.707107 * x))); });
  expectFusedIfAlone("gelu", [&](T x) { return x / 2 * (1 + erf(x / 1.41421)); });
  expectLeft([&](T x) { return x / 2 * (1 + erf(x / 1.41)); });
  expectLeft([&](T x) { return x / 2 * (1 + erf(applied("abs", {x}) / 1.41421)); });
}

TEST_F(Fusers, GeluByTanh) {
  const auto gelu = [](const Term& x, const Term& inner) {
    return 0.5 * x * (1 + applied("tanh", {inner}));
  };
  const double slope = std::sqrt(2 / std::numbers::pi);
  expectFusedIfAlone("gelu_tanh", [&](T x) {
    return gelu(x, slope * (x + 0.044715 * applied("power", {x, 3})));
  });
  expectFusedIfAlone("gelu_tanh",
                     [&](T x) { return gelu(x, slope * (x + 0.044715 * (x * (x * x)))); });
  expectFusedIfAlone("gelu_tanh", [&](T x) { return gelu(x, x * slope * (1 + 0.044715 * x * x)); });
}

TEST_F(Fusers, GatedActivations) {
  expectFusedIfAlone("silu", [](T x) { return applied("sigmoid", {x}) * x; });
  expectFusedIfAlone("silu",
                     [](T x) { return x / (1 + applied("exp", {applied("negative", {x})})); });
  expectFusedIfAlone("mish", [](T x) { return x * applied("tanh", {applied("softplus", {x})}); });
  expectFusedIfAlone("hard_swish", [](T x) { return x * applied("clip", {x / 6 + 0.5, 0, 1}); });
  expectFusedIfAlone("hard_swish", [](T x) { return x * applied("clip", {x + 3, 0, 6}) / 6; });
  expectLeft([](T x) { return x * applied("clip", {x * 0.2 + 0.5, 0, 1}); });
  expectLeft([](T x) {
    const Term three = builder->constant(Tensor::of<float>({3}).reshaped({1, 1, 1, 1, 1}));
    return x * applied("clip", {x + three, 0, 6}) / 6;
  });
}

TEST_F(Fusers, AProductTakesItsBias) {
  dims.back() = 10;
  const auto product = [](const Term& x) {
    return applied("matmul",
                   {x, applied("transpose", {weight({7, 10})}, {{"axes", Lengths{1, 0}}})});
  };
  const Graph fused = expectFused({"linear"}, [&](T x) { return weight({1, 7}) + product(x); });
  EXPECT_THAT(fused.body.nodes[0].inputs[2]->dims, ElementsAre(7));
  expectFused({"linear", "add"}, [&](T x) { return product(x) + weight({7, 1}); });
  expectFused({"linear", "add"}, [&](T x) { return product(x) + weight({7}) + weight({7}); });
  expectFused({"linear", "add", "multiply"}, [&](T x) {
    const Term y = product(x);
    return (y + weight({7})) * y;
  });
  expectFusedIfAlone("conv", [](T x) {
    return applied("conv", {x, weight({3, 3, 2, 2})}) + perChannel();
  });
}

TEST_F(Fusers, ABatchNormTakesAScaleAndThenAShift) {
  const auto norm = [](const Term& x) {
    return applied("batch_norm", {x, Value(), Value(), weight({3}), weight({3})});
  };
  expectFused({"batch_norm"}, [&](T x) { return norm(x) * perChannel() + perChannel(); });
  expectFusedIfAlone("batch_norm", [&](T x) { return perChannel() * norm(x); });
  expectFused({"batch_norm", "multiply"},
              [&](T x) { return (norm(x) + perChannel()) * perChannel(); });
  expectLeft([&](T x) { return norm(x) * weight({3}); });
}

TEST_F(Fusers, ASpelledOutBatchNormKeepsItsStatisticsInTraining) {
  const auto deviation = [] { return applied("sqrt", {perChannel() + 0.25}); };
  const Formula divided = [&](T x) { return (x - perChannel()) / deviation(); };
  expectFusedIfAlone("batch_norm", divided);
  expectFused({"batch_norm"}, divided, PassType::Train);
  expectFused({"batch_norm"}, [&](T x) {
    return divided(x) * weight({1, 3, 1, 1}) + perChannel();
  });
  expectFusedIfAlone("batch_norm", [&](T x) {
    const Term gain = perChannel() * applied("reciprocal", {deviation()});
    return x * gain + (perChannel() - perChannel() * gain);
  });
  expectLeft([&](T x) { return (x - weight({7, 1})) / deviation(); });
}

TEST_F(Fusers, LayerNorm) {
  dims = {kAny, 3, 7, 10};
  const auto norm = [](const Term& x, const Lengths& axes, const Lengths& axesOfVariance) {
    const Term centred = x - mean(x, axes);
    return centred / applied("sqrt", {mean(applied("power", {centred, 2}), axesOfVariance) + 0.5});
  };
  expectFusedIfAlone("layer_norm", [&](T x) { return norm(x, {-1}, {3}); });
  expectFused({"layer_norm"}, [&](T x) {
    return norm(x, {2, 3}, {2, 3}) * weight({7, 10}) + weight({7, 10});
  });
  expectFused({"layer_norm", "multiply"}, [&](T x) {
    return norm(x, {2, 3}, {2, 3}) * perChannel();
  });
  expectFusedIfAlone("layer_norm", [](T x) {
    const Term centred = x - mean(x, {3});
    return weight({10}) * centred * applied("power", {mean(centred * centred, {3}) + 1e-5, -0.5});
  });
  expectLeft([&](T x) { return norm(x, {1}, {1}); });
  expectLeft([&](T x) { return norm(x, {3}, {2}); });
}

TEST_F(Fusers, AMeanKeepsTheAxesThatAReshapePutsBack) {
  const auto reshaped = [](int first, int second) {
    return [=](const Term& x) {
      const Term y = applied("mean", {x}, {{"axes", Lengths{2}}});
      return applied("reshape", {y, lengthOf(y, first), whole(3), whole(1), lengthOf(y, second)});
    };
  };
  expectFused({"mean"}, reshaped(0, 2));
  expectLeft(reshaped(2, 0));
}

TEST_F(Fusers, AReductionOverAFreeImageIsAPool) {
  expectFused({"adaptive_average_pool"}, [](T x) { return mean(x, {-1, -2}); });
  expectFused({"adaptive_max_pool", "flatten"}, [](T x) {
    return applied("max", {x}, {{"axes", Lengths{2, 3}}});
  });
  expectLeft([](T x) { return mean(x, {1, 2}); });
  expectLeft([](T x) { return mean(x, {2}); });
}

TEST_F(Fusers, BinsThatAreWrittenOutAreOnePool) {
  dims = {kAny, 3, 7, 10};
  const auto bins = [](const Term& x, int64_t axis, const Lengths& starts, const Lengths& ends) {
    std::vector<Term> parts;
    for (size_t i = 0; i < starts.size(); ++i) {
      const Term bin = applied("slice", {x, whole(starts[i]), whole(ends[i])}, {{"axis", axis}});
      parts.push_back(mean(bin, {axis}));
    }
    return applied("concat", parts, {{"axis", axis}});
  };
  expectFusedIfAlone("adaptive_average_pool", [&](T x) {
    return bins(bins(x, 2, {0, 2, 4}, {3, 5, 7}), 3, {0, 2, 5, 7}, {3, 5, 8, 10});
  });
  expectLeft([&](T x) { return bins(x, 2, {0, 2, 4}, {2, 4, 7}); });
  expectFused({"adaptive_average_pool", "adaptive_average_pool"}, [&](T x) {
    return bins(bins(x, 2, {0, 2, 4}, {3, 5, 7}), 2, {0, 1}, {2, 3});
  });
}

TEST_F(Fusers, AResizeNeedsNoArithmeticOnFreeLengths) {
  const auto scaled = [](const Term& x, int64_t axis, double factor) {
    const Term length = applied("cast", {lengthOf(x, axis)}, {{"to", "float32"}});
    return applied("cast", {applied("floor", {length * factor})}, {{"to", "int64"}});
  };
  expectFused({"resize"}, [](T x) {
    return applied("resize", {x, lengthOf(x, 2), whole(3) * lengthOf(x, 3)}, {{"mode", "linear"}});
  });
  expectFused({"resize"}, [&](T x) {
    return applied("resize", {x, scaled(x, 2, 1.7), scaled(x, 3, 0.5)},
                   {{"mode", "linear"}, {"scales", std::vector{1.7, 0.5}}});
  });
  expectLeft([&](T x) { return applied("resize", {x, scaled(x, 2, 1.7), scaled(x, 3, 2)}); });
  expectLeft([](T x) { return applied("resize", {x, lengthOf(x, 3), lengthOf(x, 2)}); });
}

TEST_F(Fusers, ACheckOfTheSizeAroundAResizeGoes) {
  const auto guarded = [](const std::string& op, int64_t height) {
    return [=](const Term& x) {
      const Term differs = choice(
          applied("not", {applied("equal", {lengthOf(x, 2), whole(height)})}),
          [] { return builder->boolean(true); },
          [&] {
            return applied("not_equal", {lengthOf(x, 3), whole(5)});
          });
      return choice(
          differs,
          [&] {
            return applied(op, {x, whole(4), whole(5)});
          },
          [&] { return x; });
    };
  };
  for (const Lengths& shape : {example, Lengths{2, 3, 4, 5}}) {
    example = shape;
    for (const char* op : {"resize", "adaptive_average_pool"}) expectFused({op}, guarded(op, 4));
  }
  expectLeft(guarded("resize", 3));
}

TEST_F(Fusers, ACheckAgainstAnotherImageGoes) {
  expectFused({"max_pool", "length", "length", "resize"}, [](const Term& x) {
    Term small = applied("max_pool", {x}, {{"kernel", Lengths{2, 2}}});
    const auto agree = [&](int axis) {
      return applied("equal", {lengthOf(x, axis), lengthOf(small, axis)});
    };
    return choice(
        choice(
            agree(2), [&] { return agree(3); }, [] { return builder->boolean(false); }),
        [&] { return small; },
        [&] {
          return applied("resize", {small, lengthOf(x, 2), lengthOf(x, 3)});
        });
  });
}

TEST_F(Fusers, ZerosAroundAnImageBecomePads) {
  const auto padded = [](const Term& x, Attributes given = {}) {
    if (!given.has("axes")) given.set("axes", Lengths{3, 2});
    return applied("pad", {x, whole(0), whole(1), whole(2), whole(1)}, given);
  };
  const auto conv = [](const Term& x) {
    return applied("conv", {x, weight({2, x.value->dims[1], 3, 3})},
                   {{"strides", Lengths{2, 2}}, {"pads", Lengths{0, 1, 1, 0}}});
  };
  const auto pool = [](const std::string& op, const Term& x) {
    return applied(op, {x}, {{"kernel", Lengths{3, 3}}});
  };
  expectFusedIfAlone("conv", [&](T x) { return conv(padded(x)); });
  expectFusedIfAlone("average_pool", [&](T x) { return pool("average_pool", padded(x)); });
  expectLeft([&](T x) { return pool("max_pool", padded(x)); });
  expectLeft([&](T x) { return conv(padded(x, {{"value", 1.0}})); });
  expectLeft([&](T x) { return conv(padded(x, {{"mode", "edge"}})); });
  expectLeft([&](T x) { return conv(padded(x, {{"axes", Lengths{1, 2}}})); });
}

Term repeated(const Term& x, const Formula& step) {
  return builder->addLoop(lengthOf(x, 0).value, nullptr, {x.value},
                          [&](const Value&, const Values& carried) {
                            return Builder::Step{nullptr, {step(carried[0]).value}};
                          })[0];
}

TEST_F(Fusers, WorkInsideABlockButMoveNothingIntoIt) {
  const Graph fused = fuse(graphOf(
      [](T x) { return repeated(x, [](const Term& y) { return y * applied("sigmoid", {y}); }); }));
  EXPECT_THAT(textOf(fused), testing::HasSubstr("= silu("));
  expectLeft([](const Term& x) {
    const Term gate = applied("sigmoid", {x});
    return repeated(x, [&](const Term& y) { return y + x * gate; });
  });
}

TEST_F(Fusers, APatternMayHoldALoop) {
  const Fuser repeatedSum = [](Match& match) -> std::optional<Node> {
    using namespace patterns;
    const Pattern count = anything(), start = anything(), sum = anything(), term = anything();
    if (!match.fits(op("loop", {count, absent(), start}, {},
                       {{.inputs = {anything(), sum}, .outputs = {1.0, sum + term}}}))) {
      return {};
    }
    const Value times = match.add("cast", {match[count]}, {{"to", "float32"}});
    return Node{"add", {match[start], match.add("multiply", {times, match[term]})}};
  };
  const auto opsWith = [&](const Formula& step) {
    return operatorsOf(
        applyFusers(graphOf([&](T x) { return repeated(x, step); }), {&repeatedSum, 1}));
  };
  EXPECT_THAT(opsWith([](T y) { return 2 + y; }), ElementsAre("length", "cast", "multiply", "add"));
  EXPECT_THAT(opsWith([](T y) { return y + y; }), ElementsAre("length", "loop"));
  EXPECT_THAT(opsWith([](T y) { return y + applied("sin", {y}); }), ElementsAre("length", "loop"));
}

TEST_F(Fusers, ALongChainIsFusedThroughout) {
  constexpr int kCount = 5000;
  const Graph chain = graphOf([](Term x) {
    for (int i = 0; i < kCount; ++i) x = x * applied("sigmoid", {x});
    return x;
  });
  EXPECT_EQ(operatorsOf(fuse(chain)), Names(kCount, "silu"));
}

}  // namespace
}  // namespace paddle::convert
