#include "convert/lower/lower.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "convert/graph/builder.h"
#include "gserver/machines/neural_network.h"
#include "gserver/machines/plan_survey.h"
#include "math/tensor_math.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

using ::testing::ElementsAre;
using Floats = std::vector<float>;
using Function = std::function<Value(Builder&, const Values&)>;
using Tensors = std::vector<Tensor>;

class Lower : public ::testing::Test {
 protected:
  int64_t draw(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }
  Lengths draws(size_t count, int64_t least, int64_t most) {
    Lengths all(count);
    for (int64_t& one : all) one = draw(least, most);
    return all;
  }
  Tensor floats(const Lengths& dims, float least = -1, float most = 1) {
    Floats all(productOf(dims));
    for (float& one : all) one = std::uniform_real_distribution(least, most)(random_);
    return Tensor::of(all).reshaped(Shape(dims));
  }
  Tensor ids(const Lengths& dims, int64_t least, int64_t most) {
    return Tensor::of(draws(productOf(dims), least, most)).reshaped(Shape(dims));
  }
  Value weight(Builder& b, const Lengths& dims, float least = -1) {
    return b.weight("w", dims, floats(dims, least));
  }

 private:
  std::mt19937 random_{11};  // NOLINT(bugprone-random-generator-seed): runs are to repeat
};

/// Each input has a free first axis.
Graph graphOf(const Tensors& inputs, const Function& function, double lossWeight = 0) {
  Builder b;
  Values x;
  for (const Tensor& input : inputs) {
    Lengths dims = lengthsOf(input.shape());
    if (!dims.empty()) dims[0] = kFreeLength;
    x.push_back(
        b.input(fmt::format("x{}", x.size()), input.type(), dims, lengthsOf(input.shape())));
  }
  b.output("y", function(b, x), lossWeight);
  return b.finish();
}

Floats floatsOf(const Tensor& tensor) {
  return convertedTo(DType::Float32, tensor.clone()).toVector<float>();
}

struct Runner {
  explicit Runner(const LoweredModel& model) : network(model.config) {
    for (const auto& parameter : network.getParameters()) {
      parameter->value().copyFrom(model.values.at(parameter->name()));
    }
  }

  Arguments run(const Tensors& inputs, PassType pass = PassType::Test) {
    Arguments arguments;
    for (const Tensor& input : inputs) {
      const auto size = int64_t(network.config().layers(int(arguments.size())).size());
      arguments.push_back(
          {input.type() == DType::Int64
               ? input.reshaped({input.size()})
               : convertedTo(DType::Float32, input).reshaped({input.size() / size, size})});
    }
    return network.forward(arguments, pass);
  }

  NeuralNetwork network;
};

bool takesAnyBatch(const LoweredModel& model) {
  return std::ranges::count(model.config.layers(0).port().dims(), kFreeLength) > 0;
}

std::vector<std::string> layersOf(const LoweredModel& model) {
  std::vector<std::string> all;
  for (const LayerConfig& layer : model.config.layers()) {
    all.push_back(layer.type() + (layer.has_active_type() ? " " + layer.active_type() : ""));
  }
  return all;
}

void expectClose(const Tensor& got, const Floats& want) {
  float largest = 1e-3F;
  for (const float one : want) largest = std::max(largest, std::abs(one));
  EXPECT_THAT(floatsOf(got), ::testing::Pointwise(::testing::FloatNear(2e-5F * largest), want));
}

/// Both for a batch of any size, and for just these shapes.
void expectGives(const Graph& graph, const Tensors& inputs, const Floats& want,
                 bool isFree = true) {
  SCOPED_TRACE(textOf(graph));
  const LoweredModel model = lower(graph);
  EXPECT_EQ(takesAnyBatch(model), isFree);
  expectClose(Runner(model).run(inputs).front().value, want);
  expectClose(Runner(lowerFor(graph, graph.exampleDims)).run(inputs).front().value, want);
}

/// The builder evaluates a function of constants with code of its own.
void expectAsEvaluated(const Tensors& inputs, const Function& function, bool isFree = true) {
  Builder b;
  Values constants;
  for (const Tensor& input : inputs) constants.push_back(b.constant(input));
  const Value want = function(b, constants);
  ASSERT_TRUE(want->data);
  expectGives(graphOf(inputs, function), inputs, floatsOf(want->data), isFree);
}

Function call(const std::string& op, const Attributes& attributes = {}) {
  return [=](Builder& b, const Values& x) { return b.add(op, x, attributes); };
}

Attributes onAxis(int64_t axis) { return {{"axis", axis}}; }

void forEachPlace(const Lengths& dims, const std::function<void(const Lengths&)>& visit) {
  Lengths at(dims.size());
  for (int64_t i = 0; i < productOf(dims); ++i) {
    int64_t rest = i;
    for (size_t axis = dims.size(); axis-- > 0; rest /= dims[axis]) at[axis] = rest % dims[axis];
    visit(at);
  }
}

/// Null outside the tensor.
float* valueAt(const Tensor& tensor, const Lengths& at) {
  int64_t index = 0;
  for (int axis = 0; axis < std::ssize(at); ++axis) {
    if (at[axis] < 0 || at[axis] >= tensor.shape()[axis]) return nullptr;
    index = index * tensor.shape()[axis] + at[axis];
  }
  return &tensor.host<float>()[index];
}

Floats tabulated(const Lengths& dims, const std::function<double(Lengths)>& value) {
  Floats all;
  forEachPlace(dims, [&](const Lengths& at) { all.push_back(float(value(at))); });
  return all;
}

Lengths joined(Lengths first, const Lengths& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Lengths outputDims(const Graph& graph) {
  Lengths dims = graph.body.outputs[0]->dims;
  dims[0] = graph.exampleDims[0][0];
  return dims;
}

TEST_F(Lower, FunctionsOfEachElement) {
  for (const char* op :
       {"negative", "abs",  "sign",      "square", "floor", "ceil",      "round", "detach",
        "exp",      "sin",  "cos",       "erf",    "relu",  "sigmoid",   "tanh",  "softplus",
        "softsign", "gelu", "gelu_tanh", "silu",   "mish",  "hard_swish"}) {
    for (const float reach : {0.1F, 8.F})
      expectAsEvaluated({floats({4, 9}, -reach, reach)}, call(op));
  }
  for (const char* op : {"sqrt", "reciprocal", "log"}) {
    expectAsEvaluated({floats({4}, 0.1F, 3)}, call(op));
  }
  for (const std::string op :
       {"add", "subtract", "multiply", "divide", "floor_divide", "truncate_divide", "modulo",
        "maximum", "minimum", "less", "less_equal", "greater", "greater_equal", "equal",
        "not_equal", "leaky_relu", "elu"}) {
    const Tensor x = floats({4, 3, 5}, -4, 4);
    expectAsEvaluated({x, floats({4, 3, 5}, 0.5F, 2)}, call(op));
    expectAsEvaluated({x, floats({4, 1, 5}, -2, -0.5F)}, call(op));
    for (const Lengths& dims : {Lengths{}, Lengths{5}, Lengths{3, 1}}) {
      const Tensor other = floats(dims, 0.5F, 2);
      expectAsEvaluated({x}, [&](Builder& b, const Values& in) {
        return b.add(op, {in[0], b.constant(other)});
      });
    }
    expectAsEvaluated({floats({4, 2}, 1, 2)}, [&](Builder& b, const Values& in) {
      return b.add(op, {b.number(-3), in[0]});
    });
  }
  expectAsEvaluated({floats({4, 3}, 0.1F, 2), floats({4, 1})}, call("power"));
  expectAsEvaluated({floats({4, 3}, -9, 9)}, [](Builder& b, const Values& x) {
    return b.add("clip", {x[0], b.number(0), b.number(6)});
  });
}

TEST_F(Lower, IdsAndBools) {
  for (const char* op : {"add", "multiply", "floor_divide", "truncate_divide", "modulo", "less"}) {
    expectAsEvaluated({ids({4, 6}, -9, 9), ids({4, 1}, -4, -1)}, call(op));
  }
  expectAsEvaluated({ids({4, 3}, -2, 2), floats({4, 3}, -3, 3)}, [](Builder& b, const Values& x) {
    const Value isSet = b.add("cast", {x[0]}, {{"to", "bool"}});
    const Value isLow = b.add("not", {b.add("greater", {x[1], b.number(0)})});
    const Value test = b.add("or", {b.add("and", {isSet, isLow}), b.add("not", {isSet})});
    return b.add("where", {test, b.integer(7), b.add("cast", {x[1]}, {{"to", "int64"}})});
  });
  expectAsEvaluated({ids({4, 2}, 0, 5)}, [](Builder& b, const Values& x) {
    const Value large = b.constant(Tensor::of(Lengths{INT64_MAX - 9, -(int64_t{1} << 40) - 1}));
    return b.add("modulo", {b.add("add", {x[0], large}), b.integer(1000)});
  });
  expectAsEvaluated({convertedTo(DType::Bool, convertedTo(DType::Float32, ids({5}, 0, 1)))},
                    call("not"));
  expectAsEvaluated({floats({})}, call("exp"), false);
}

TEST_F(Lower, MovesAndReductions) {
  const Tensor x = floats({4, 3, 5});
  for (const int64_t axis : {0, 1, 2}) {
    for (const char* op : {"concat", "stack"}) {
      expectAsEvaluated({x, floats({4, 3, 5})}, call(op, onAxis(axis)));
    }
    for (const char* op : {"sum", "mean", "max", "min"}) {
      expectAsEvaluated({x}, call(op, {{"axes", Lengths{axis}}}));
    }
    expectAsEvaluated({x}, call("cumsum", onAxis(axis)));
    expectAsEvaluated({ids({4, 3, 2}, -5, 5)}, call("cumsum", onAxis(axis)));
    expectAsEvaluated({x, ids({4, 2, 4}, -3, 2)}, call("gather_elements", onAxis(axis)));
    expectAsEvaluated({x}, [&](Builder& b, const Values& in) {
      return b.add("gather", {in[0], b.integer(-1)}, onAxis(axis));
    });
    expectAsEvaluated({x}, [&](Builder& b, const Values& in) {
      const Value ids = b.constant(Tensor::of(Lengths{0, -1, 0, 0}).reshaped({2, 2}));
      return b.add("gather", {in[0], ids}, onAxis(axis));
    });
    expectAsEvaluated({x}, [&](Builder& b, const Values& in) {
      return b.add("slice", {in[0]}, {{"axis", axis}, {"step", int64_t{-2}}});
    });
  }
  expectAsEvaluated({x}, call("transpose", {{"axes", Lengths{2, 0, 1}}}));
  expectAsEvaluated({floats({4, 3, 2, 5})}, call("mean", {{"axes", Lengths{2, 3}}}));
  expectAsEvaluated({ids({4, 1, 5}, -9, 9)}, [](Builder& b, const Values& in) {
    return b.add("expand", {in[0], b.integer(2), b.integer(1), b.integer(3), b.integer(1)});
  });
}

TEST_F(Lower, WhatDependsOnTheBatchFollowsIt) {
  const Tensor row = floats({1, 3});
  const Function function = [&](Builder& b, const Values& x) {
    const Value size = b.length(x[0], 0);
    const Value twice = b.add("multiply", {size, b.integer(2)});
    const Value rows = b.add("expand", {b.constant(row), twice, b.integer(3)});
    const Value both =
        b.add("concat", {b.add("reshape", {rows, size, b.integer(-1)}), x[0]}, onAxis(1));
    const Value count = b.add("cast", {twice}, {{"to", "float32"}});
    const Value share = b.add("divide", {both, b.add("cast", {size}, {{"to", "float32"}})});
    return b.add("add", {share, b.add("reciprocal", {count})});
  };
  Runner runner(lower(graphOf({floats({4, 2})}, function)));
  for (const int64_t size : {1, 5}) {
    const Tensor x = floats({size, 2});
    Builder b;
    expectClose(runner.run({x}).front().value, floatsOf(function(b, {b.constant(x)})->data));
  }
}

TEST_F(Lower, AModelThatTellsBatchesApartIsForItsExample) {
  for (const int64_t bound : {1, 10, 1000}) {
    const Function function = [&](Builder& b, const Values& x) {
      return b.addIf(
          b.add("greater", {b.length(x[0], 0), b.integer(bound)}),
          [&] { return Values{b.add("exp", x)}; }, [&] { return Values{b.add("sin", x)}; })[0];
    };
    expectAsEvaluated({floats({4, 2})}, function, false);
  }
}

TEST_F(Lower, ABranchForOneBatchSizeIsNotMissed) {
  for (const int64_t special : {1, 3, 4}) {
    const Function function = [&](Builder& b, const Values& x) {
      const auto times = [&](double factor) {
        return Values{b.add("multiply", {x[0], b.number(factor)})};
      };
      return b.addIf(
          b.add("equal", {b.length(x[0], 0), b.integer(special)}), [&] { return times(2); },
          [&] { return times(3); })[0];
    };
    expectAsEvaluated({floats({4, 2})}, function, false);
  }
}

TEST_F(Lower, ANumberThatSomeBatchSizesShareIsNoConstant) {
  for (const std::string op : {"modulo", "equal"}) {
    const Function function = [&](Builder& b, const Values& x) {
      const Value number = b.add(op, {b.length(x[0], 0), b.integer(3)});
      return b.add("add", {x[0], b.add("cast", {number}, {{"to", "float32"}})});
    };
    expectAsEvaluated({floats({2, 2})}, function, false);
  }
}

TEST_F(Lower, PadsSoftmaxesAndTopK) {
  const auto expectOfLine = [](const Floats& line, const Function& function, const Floats& want) {
    const Tensor x = Tensor::of(line).reshaped({1, std::ssize(line), 1});
    expectGives(graphOf({x}, function), {x}, want);
  };
  const auto pad = [](const char* mode) {
    return [=](Builder& b, const Values& x) {
      return b.add("pad", {x[0], b.integer(2), b.integer(1)},
                   {{"axes", Lengths{1}}, {"mode", mode}, {"value", 9.0}});
    };
  };
  expectOfLine({1, 2, 3}, pad("constant"), {9, 9, 1, 2, 3, 9});
  expectOfLine({1, 2, 3}, pad("reflect"), {3, 2, 1, 2, 3, 2});
  expectOfLine({1, 2, 3}, pad("edge"), {1, 1, 1, 2, 3, 3});
  expectOfLine({1, 2, 3}, pad("wrap"), {2, 3, 1, 2, 3, 1});
  expectOfLine({0, std::log(3.F)}, call("softmax", onAxis(1)), {0.25, 0.75});
  expectOfLine({-200, 100}, call("log_softmax", onAxis(1)), {-300, 0});
  expectOfLine({1, 5, 5, 0}, call("argmax", onAxis(1)), {1});
  expectOfLine({1, 5, 5, 0}, call("argmin", onAxis(1)), {3});
  for (const int output : {0, 1}) {
    const Function top = [&](Builder& b, const Values& x) {
      return b.addAll("top_k", x, {{"axis", int64_t{1}}, {"k", int64_t{3}}})[output];
    };
    expectOfLine({2, 5, 0, 5}, top, output == 0 ? Floats{5, 5, 2} : Floats{1, 3, 0});
  }

  const auto resize = [](int64_t length, const char* mode, const char* coordinates,
                         const char* rounding = "floor") {
    return [=](Builder& b, const Values& x) {
      return b.add("resize",
                   {b.add("transpose", x, {{"axes", Lengths{0, 2, 1}}}), b.integer(length)},
                   {{"mode", mode}, {"coordinates", coordinates}, {"rounding", rounding}});
    };
  };
  expectOfLine({0, 4}, resize(4, "linear", "half_pixel"), {0, 1, 3, 4});
  expectOfLine({0, 3}, resize(4, "linear", "align_corners"), {0, 1, 2, 3});
  expectOfLine({0, 4}, resize(4, "linear", "asymmetric"), {0, 2, 4, 4});
  expectOfLine({1, 4}, resize(1, "linear", "pytorch_half_pixel"), {1});
  expectOfLine({0, 32, 0}, resize(5, "cubic", "align_corners"), {0, 19, 32, 19, 0});
  expectOfLine({1, 2}, resize(5, "nearest", "asymmetric"), {1, 1, 1, 2, 2});
  expectOfLine({1, 2}, resize(5, "nearest", "asymmetric", "ceil"), {1, 2, 2, 2, 2});
  expectOfLine({1, 2}, resize(3, "nearest", "half_pixel", "round_prefer_floor"), {1, 1, 2});
  expectOfLine({1, 2}, resize(3, "nearest", "half_pixel", "round_prefer_ceil"), {1, 2, 2});
}

TEST_F(Lower, Convolutions) {
  for (int trial = 0; trial < 120; ++trial) {
    const bool isTransposed = trial % 2 == 1;
    const size_t axes = draw(1, 3);
    const int64_t groups = draw(1, 2), ins = draw(1, 2), outs = draw(1, 3);
    const Lengths kernel = draws(axes, 1, 3), strides = draws(axes, 1, 3);
    const Lengths dilations = draws(axes, 1, draw(1, 2));
    Lengths pads = draws(2 * axes, 0, 2);
    if (trial % 4 < 2) std::copy_n(pads.begin(), axes, pads.begin() + axes);
    Attributes attributes = {
        {"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"groups", groups}};
    if (isTransposed) attributes.set("output_padding", draws(axes, 0, draw(0, 2)));
    const Tensor x = floats(joined({2, groups * ins}, draws(axes, 5, 6)));
    const Tensor w = floats(
        joined(isTransposed ? Lengths{groups * ins, outs} : Lengths{groups * outs, ins}, kernel));
    const Tensor bias = floats({groups * outs});
    const Graph graph = graphOf({x}, [&](Builder& b, const Values& in) {
      Value filters = b.weight("w", lengthsOf(w.shape()), w);
      if (trial % 5 == 0) filters = b.add("negative", {b.add("negative", {filters})});
      return b.add(isTransposed ? "conv_transpose" : "conv",
                   {in[0], filters, b.weight("b", {bias.size()}, bias)}, attributes);
    });

    const Lengths dims = outputDims(graph);
    const Tensor y = Tensor::of(tabulated(dims, [&](Lengths at) {
                       return bias.host<float>()[at[1]];
                     })).reshaped(Shape(dims));
    const Tensor &small = isTransposed ? x : y, &large = isTransposed ? y : x;
    const int64_t together = small.shape()[1] / groups, others = w.shape()[1];
    forEachPlace(lengthsOf(small.shape()), [&](const Lengths& at) {
      forEachPlace(joined({1, others}, kernel), [&](Lengths tap) {
        Lengths under = {at[0], at[1] / together * others + tap[1]};
        for (size_t i = 0; i < axes; ++i) {
          under.push_back(at[i + 2] * strides[i] - pads[i] + tap[i + 2] * dilations[i]);
        }
        tap[0] = at[1];
        float *one = valueAt(small, at), *other = valueAt(large, under);
        if (other == nullptr) return;
        *(isTransposed ? other : one) += *valueAt(w, tap) * *(isTransposed ? one : other);
      });
    });
    expectGives(graph, {x}, floatsOf(y));
  }
}

TEST_F(Lower, Pools) {
  for (int trial = 0; trial < 150; ++trial) {
    const size_t axes = draw(1, 3);
    const Lengths kernel = draws(axes, 2, 4), strides = draws(axes, 1, 3);
    const Lengths dilations = draws(axes, 1, trial % 5 == 0 ? 2 : 1);
    Lengths pads;
    for (size_t i = 0; i < 2 * axes; ++i) pads.push_back(draw(0, kernel[i % axes] - 1));
    if (trial % 2 == 0) std::copy_n(pads.begin(), axes, pads.begin() + axes);
    const bool isMax = trial % 3 == 0;
    const int64_t countsPads = trial % 3 / 2;
    const Tensor x = floats(joined({2, 2}, draws(axes, 7, 8)));
    const Graph graph =
        graphOf({x}, call(isMax ? "max_pool" : "average_pool", {{"kernel", kernel},
                                                                {"strides", strides},
                                                                {"dilations", dilations},
                                                                {"pads", pads},
                                                                {"ceil", draw(0, 1)},
                                                                {"counts_pads", countsPads}}));
    const Floats want = tabulated(outputDims(graph), [&](const Lengths& at) {
      double sum = 0, count = 0, most = -9;
      forEachPlace(kernel, [&](const Lengths& tap) {
        Lengths under = at;
        bool isInPads = countsPads != 0;
        for (size_t i = 0; i < axes; ++i) {
          under[i + 2] = at[i + 2] * strides[i] - pads[i] + tap[i] * dilations[i];
          isInPads = isInPads && under[i + 2] < x.shape()[int(i) + 2] + pads[axes + i];
        }
        const float* value = valueAt(x, under);
        if (value != nullptr || isInPads) ++count;
        if (value == nullptr) return;
        sum += *value;
        most = std::max<double>(most, *value);
      });
      return isMax ? most : sum / count;
    });
    expectGives(graph, {x}, want);
  }
}

TEST_F(Lower, AdaptivePools) {
  for (int trial = 0; trial < 12; ++trial) {
    const bool isMax = trial % 2 == 0;
    const size_t axes = trial % 3 + 1;
    const Lengths from = draws(axes, 1, 7), to = draws(axes, 1, 4);
    const Tensor x = floats(joined({2, 3}, from));
    const Graph graph = graphOf({x}, [&](Builder& b, Values in) {
      for (const int64_t length : to) in.push_back(b.integer(length));
      return b.add(isMax ? "adaptive_max_pool" : "adaptive_average_pool", in);
    });
    const Floats want = tabulated(outputDims(graph), [&](const Lengths& at) {
      Floats bin;
      forEachPlace(from, [&](const Lengths& pixel) {
        for (size_t i = 0; i < axes; ++i) {
          if ((pixel[i] + 1) * to[i] <= at[i + 2] * from[i]) return;
          if (pixel[i] * to[i] >= (at[i + 2] + 1) * from[i]) return;
        }
        bin.push_back(*valueAt(x, joined({at[0], at[1]}, pixel)));
      });
      const double sum = std::accumulate(bin.begin(), bin.end(), 0.0);
      return isMax ? std::ranges::max(bin) : sum / double(bin.size());
    });
    expectGives(graph, {x}, want);
  }
}

TEST_F(Lower, Norms) {
  for (const Lengths& dims : {Lengths{4, 5}, Lengths{4, 5, 3}, Lengths{4, 5, 2, 3}}) {
    const Tensor x = floats(dims, -3, 3);
    const Tensors terms = {floats({5}), floats({5}), floats({5}), floats({5}, 0.5F, 2)};
    for (int computed = 0; computed <= 4; ++computed) {
      const Graph graph = graphOf({x}, [&](Builder& b, Values in) {
        for (const Tensor& term : terms) in.push_back(b.weight("w", {5}, term));
        if (computed > 0) in[computed] = b.add("detach", {in[computed]});
        return b.add("batch_norm", in, {{"epsilon", 0.25}});
      });
      expectGives(graph, {x}, tabulated(dims, [&](const Lengths& at) {
                    const auto term = [&](int i) { return *valueAt(terms[i], {at[1]}); };
                    return (*valueAt(x, at) - term(2)) / std::sqrt(term(3) + 0.25) * term(0) +
                           term(1);
                  }));
    }

    const Attributes lrn = {{"size", int64_t{4}}, {"alpha", 0.8}, {"beta", 0.6}, {"k", 2.0}};
    expectGives(graphOf({x}, call("lrn", lrn)), {x}, tabulated(dims, [&](Lengths at) {
                  const float own = *valueAt(x, at);
                  double sum = 0;
                  at[1] -= 1;
                  for (int i = 0; i < 4; ++i, ++at[1]) {
                    if (const float* other = valueAt(x, at)) sum += *other * *other;
                  }
                  return own * std::pow(2 + 0.8 * sum / 4, -0.6);
                }));

    const int64_t width = dims.back();
    const Tensor shift = floats({width});
    const Graph graph = graphOf({x}, [&](Builder& b, const Values& in) {
      return b.add("layer_norm", {in[0], nullptr, b.weight("b", {width}, shift)},
                   {{"epsilon", 0.5}});
    });
    expectGives(graph, {x}, tabulated(dims, [&](const Lengths& at) {
                  const float* row = valueAt(x, at) - at.back();
                  const double mean = std::accumulate(row, row + width, 0.0) / double(width);
                  const double squares = std::inner_product(row, row + width, row, 0.0);
                  return (row[at.back()] - mean) /
                             std::sqrt(squares / double(width) - mean * mean + 0.5) +
                         *valueAt(shift, {at.back()});
                }));
  }
}

TEST_F(Lower, AWeightMayServeInSeveralShapes) {
  const Tensor table = floats({6, 4});
  const Tensor words = Tensor::of(Lengths{0, 5, -1, 2, -6, 2}).reshaped({3, 2});
  const Graph graph = graphOf({words}, [&](Builder& b, const Values& in) {
    const Value w = b.weight("table", {6, 4}, table);
    const Value rows = b.add("gather", {w, in[0]}, onAxis(0));
    return b.add("linear", {rows, b.add("reshape", {w, b.integer(4), b.integer(6)})});
  });
  expectGives(graph, {words}, tabulated({3, 2, 6}, [&](const Lengths& at) {
                const int64_t word = (words.host<int64_t>()[at[0] * 2 + at[1]] + 6) % 6;
                double sum = 0;
                for (int64_t i = 0; i < 4; ++i) {
                  sum += *valueAt(table, {word, i}) * table.host<float>()[i * 6 + at[2]];
                }
                return sum;
              }));
  EXPECT_EQ(lower(graph).config.parameters_size(), 1);
}

TEST_F(Lower, AResidualNetworkIsOrdinaryLayers) {
  const LoweredModel model = lower(graphOf({floats({1, 4, 6, 6})}, [&](Builder& b, Values x) {
    b.setName("/block@1/conv");
    Value y = b.add("conv", {x[0], weight(b, {4, 4, 3, 3})}, {{"pads", Lengths{1, 1, 1, 1}}});
    y = b.add("batch_norm",
              {y, weight(b, {4}), weight(b, {4}), weight(b, {4}), weight(b, {4}, 0.5F)});
    y = b.add("clip", {y, b.number(0), b.number(6)});
    y = b.add("relu", {b.add("add", {y, x[0]})});
    y = b.add("leaky_relu", {y, weight(b, {4, 1, 1})});
    y = b.add("adaptive_average_pool", {y, b.integer(1), b.integer(1)});
    y = b.add("reshape", {y, b.length(y, 0), b.integer(-1)});
    return b.add("softmax", {b.add("linear", {y, weight(b, {4, 3}), weight(b, {3})})});
  }));
  EXPECT_THAT(layersOf(model), ElementsAre("data", "exconv", "batch_norm relu6", "addto relu",
                                           "prelu", "pool", "fc softmax"));
  EXPECT_EQ(model.config.layers(1).name(), "block_1/conv");
  EXPECT_THAT(model.config.layers().rbegin()->port().dims(), ElementsAre(-1, 3));
}

TEST_F(Lower, APlanIsSurveyedInTheShapesOfThePorts) {
  const Graph graph = graphOf({ids({4, 5}, 0, 9)}, call("cast", {{"to", "float32"}}));
  const auto valuesOfOutput = [](const LoweredModel& model) {
    const Arguments batch = simplestBatch(model.config, 2);
    EXPECT_TRUE(batch.front().holdsIds());
    return surveyPlan(model.config, batch, PassType::Test, true).steps.back().output.size();
  };
  EXPECT_EQ(valuesOfOutput(lower(graph)), 2 * 5);
  EXPECT_EQ(valuesOfOutput(lowerFor(graph, graph.exampleDims)), 4 * 5);
}

TEST_F(Lower, AValueWithOtherReadersKeepsItsActivationApart) {
  const Tensor x = floats({3, 2});
  expectAsEvaluated({x}, [](Builder& b, const Values& in) {
    const Value sum = b.add("add", {in[0], b.add("exp", in)});
    const Value same = b.add("unsqueeze", {sum}, {{"axes", Lengths{1}}});
    return b.add("concat",
                 {b.add("flatten", {b.add("tanh", {same})}, {{"first", int64_t{1}}}), sum},
                 onAxis(1));
  });
}

Value isBelow(Builder& b, const Value& x, double limit) {
  return b.add("less", {b.add("sum", {x}), b.number(limit)});
}

Tensor rowsOf(const Floats& values, int64_t width) {
  return Tensor::of(values).reshaped({std::ssize(values) / width, width});
}

TEST_F(Lower, ABranchFollowsTheData) {
  const Function function = [](Builder& b, const Values& x) {
    const Values chosen = b.addIf(
        isBelow(b, x[0], 0),
        [&] {
          return Values{b.add("relu", x), b.integer(7), b.number(5)};
        },
        [&] {
          const Values inner = b.addIf(
              isBelow(b, x[0], 10), [&] { return x; }, [&] { return Values{b.add("sqrt", x)}; });
          return Values{inner[0], b.length(x[0], 0), b.add("max", x)};
        });
    const Value factor = b.add("cast", {chosen[1]}, {{"to", "float32"}});
    return b.add("add", {b.add("multiply", {chosen[0], factor}), chosen[2]});
  };
  for (const Floats& x : {Floats{1, -4, 0}, Floats{1, 4, 0}, Floats{1, 4, 9}}) {
    expectAsEvaluated({rowsOf(x, 1)}, function);
  }
}

/// Adds the step's number to x while their sum is below 20. Gives what it carries and stacks.
Values counted(Builder& b, const Value& x, const Value& count) {
  return b.addLoop(count, isBelow(b, x, 20), {x, b.integer(0)},
                   [&](const Value& index, const Values& carried) {
                     const Value step = b.add("cast", {index}, {{"to", "float32"}});
                     const Value next = b.add("add", {b.add("relu", {carried[0]}), step});
                     const Value steps = b.add("add", {carried[1], b.integer(1)});
                     return Builder::Step{isBelow(b, next, 20), {next, steps}, {}};
                   });
}

TEST_F(Lower, ALoopEndsAtItsCountOrItsCondition) {
  const auto sum = [](Builder& b, const Values& results) {
    return b.add("add", {results[0], b.add("cast", {results[1]}, {{"to", "float32"}})});
  };
  for (const Floats& x : {Floats{-1, 2, 3, 4}, Floats{9, 9, 9, 9}}) {
    for (const int64_t count : {int64_t{2}, INT64_MAX}) {
      expectAsEvaluated({rowsOf(x, 2)}, [&](Builder& b, const Values& in) {
        return sum(b, counted(b, in[0], b.integer(count)));
      });
    }
    expectAsEvaluated({rowsOf(x, 2), ids({}, 3, 3)}, [&](Builder& b, const Values& in) {
      return sum(b, counted(b, in[0], in[1]));
    });
  }
}

TEST_F(Lower, ALongLoopStacksItsSteps) {
  const Tensor x = floats({3, 2});
  const Graph graph = graphOf({x}, [](Builder& b, const Values& in) {
    return b.addLoop(b.integer(300), nullptr, in, [&](const Value&, const Values& carried) {
      return Builder::Step{nullptr, {b.add("negative", carried)}, carried};
    })[1];
  });
  EXPECT_THAT(layersOf(lower(graph)), ::testing::Contains("tensor_while"));
  expectGives(graph, {x}, tabulated({300, 3, 2}, [&](const Lengths& at) {
                return *valueAt(x, {at[1], at[2]}) * (at[0] % 2 == 0 ? 1 : -1);
              }));
}

TEST_F(Lower, TheDataMayDecideOneLength) {
  const Function function = [](Builder& b, const Values& x) {
    const Value none = b.constant(Tensor::empty(cpu(), {0, 2}));
    const Values results =
        b.addLoop(nullptr, b.boolean(true), {x[0], none}, [&](const Value&, const Values& carried) {
          const Value next = b.add("add", {carried[0], carried[0]});
          const Value grown = b.add("concat", {carried[1], next}, onAxis(0));
          return Builder::Step{isBelow(b, next, 10), {next, grown}, {b.add("sum", {next})}};
        });
    return b.add("add", {results[1], b.add("unsqueeze", {results[2]}, {{"axes", Lengths{1}}})});
  };
  const Tensor x = rowsOf({1, 2}, 2);
  expectGives(graphOf({x}, function), {x}, {8, 10, 16, 20});
}

TEST_F(Lower, ARecurrentLayerGivesItsStepsAndItsLastState) {
  const Tensors inputs = {floats({3, 4, 1}), floats({3, 1}), Tensor::of(Lengths{4, 0, 2})};
  const auto graphFor = [&](size_t output) {
    return graphOf(inputs, [&](Builder& b, const Values& x) {
      const Values operands = {b.add("transpose", {x[0]}, {{"axes", Lengths{1, 0, 2}}}),
                               b.weight("w", {1, 1}, rowsOf({0.5F}, 1)),
                               b.weight("b", {1}, Tensor::of(Floats{0.25F})),
                               x[1],
                               nullptr,
                               x[2]};
      return b.addAll("recurrent", operands, {{"reversed", int64_t{1}}})[output];
    });
  };
  Floats steps(12);
  Floats last = floatsOf(inputs[1]);
  for (int64_t sample = 0; sample < 3; ++sample) {
    for (int64_t step = inputs[2].host<int64_t>()[sample] - 1; step >= 0; --step) {
      steps[step * 3 + sample] = last[sample] =
          std::tanh(*valueAt(inputs[0], {sample, step, 0}) + 0.5F * last[sample] + 0.25F);
    }
  }
  expectGives(graphFor(0), inputs, steps);
  expectGives(graphFor(1), inputs, last);
}

TEST_F(Lower, EachOutputHasAPortOfItsOwn) {
  Builder b;
  const Value x = b.input("x", DType::Float32, {kFreeLength}, {3});
  const Value y = b.add("exp", {x});
  b.output("x", x);
  b.output("one", y);
  b.output("two", y);
  b.output("fixed", b.integer(7));
  const LoweredModel model = lower(b.finish());
  std::vector<std::string> ports;
  for (const LayerConfig& layer : model.config.layers()) {
    if (layer.has_port()) ports.push_back(layer.port().name());
  }
  EXPECT_THAT(ports, ::testing::UnorderedElementsAre("x", "x", "one", "two", "fixed"));
  const Arguments outputs = Runner(model).run({Tensor::of(Floats{0, 0})});
  expectClose(outputs[0].value, {0, 0});
  expectClose(outputs[2].value, {1, 1});
  EXPECT_THAT(outputs[3].value.toVector<int64_t>(), ElementsAre(7));
}

TEST_F(Lower, DropoutScalesInTrainingOnly) {
  const Tensor x = Tensor::of(Floats(400, 3)).reshaped({2, 200});
  const Graph graph = graphOf({x}, call("dropout", {{"rate", 0.25}}));
  expectGives(graph, {x}, floatsOf(x));
  const Floats y = floatsOf(Runner(lower(graph)).run({x}, PassType::Train).front().value);
  EXPECT_THAT(y, ::testing::Each(::testing::AnyOf(0, ::testing::FloatEq(4))));
  EXPECT_NEAR(double(std::ranges::count(y, 0.F)), 100, 35);
}

TEST_F(Lower, EachSampleCostsTheLossOfTheSource) {
  const Tensors inputs = {Tensor::zeros(cpu(), {4, 1}), Tensor::of(Lengths{0, 0, 0, 1})};
  const Function meanLoss = [](Builder& b, const Values& x) {
    const Value scores = b.add("add", {x[0], b.weight("b", {2}, Tensor::zeros(cpu(), {2}))});
    return b.add("divide", {b.add("sum", {b.add("cross_entropy", {scores, x[1]})}),
                            b.add("cast", {b.length(x[0], 0)}, {{"to", "float32"}})});
  };
  const Graph graph = graphOf(inputs, meanLoss, 2);
  EXPECT_TRUE(takesAnyBatch(lower(graph)));
  for (const LoweredModel& model : {lower(graph), lowerFor(graph, graph.exampleDims)}) {
    Runner runner(model);
    expectClose(runner.run(inputs, PassType::Train).front().value, Floats(4, std::log(2.F)));
    runner.network.backward();
    expectClose(runner.network.getParameters().front()->gradient().sum(), {-2, 2});
  }
}

}  // namespace
}  // namespace paddle::convert
