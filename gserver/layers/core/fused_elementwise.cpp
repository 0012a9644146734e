// fused_elemwise_activation: a sum or product and a function of one value, in either order.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gserver/layers/activations.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "math/contiguous.h"

namespace paddle {
namespace {

using E = const Expr&;
using X = const Exprs&;
using Dims = std::vector<int64_t>;

/// In dims, the length that the batch decides.
constexpr int64_t kFree = -1;

std::string textOf(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

/// Leaves a free length out.
int64_t productOf(std::span<const int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, [](int64_t product, int64_t length) {
    return length == kFree ? product : checkedProduct({product, length});
  });
}

/// How the operands line up: the large one is [before, shared, after], and the small one [shared].
struct Alignment {
  int64_t before, shared, after;
};

/// The shapes that the two inputs are read in.
class OperandShapes {
 public:
  explicit OperandShapes(const Inference& layer)
      : axis_(layer.config.has_axis() ? layer.config.axis() : -1) {
    require(axis_ >= -1, "axis is {}; expected -1, or an axis counted from 0", axis_);
    for (const int i : {0, 1}) {
      const auto& given = layer.config.inputs(i).dims();
      names_[i] = layer.inputName(i);
      dims_[i] =
          given.empty() ? Dims{kFree, layer.dense(i).size} : Dims(given.begin(), given.end());
      require(std::ranges::count(dims_[i], kFree) <= 1 && std::ranges::min(dims_[i]) >= kFree,
              "input '{}' has the dims {}; expected lengths, of which one may be -1", names_[i],
              textOf(dims_[i]));
    }
    large_ = isSmaller(dims_[0], dims_[1]) ? 1 : 0;
    align(dims_[large_], dims_[1 - large_]);
    const int64_t size = layer.dense(0).size;
    const int64_t stated = productOf(dims_[0]);
    areAlwaysEqual_ = dims_[0] == dims_[1] && size == layer.dense(1).size &&
                      std::ranges::count(dims_[0], kFree) == 1 && stated > 0 && size % stated == 0;
  }

  int large() const { return large_; }
  /// Then they need only have as many rows.
  bool areAlwaysEqual() const { return areAlwaysEqual_; }

  /// For a batch in which they have so many values.
  Alignment alignFor(int64_t largeCount, int64_t smallCount) const {
    return align(dimsFor(large_, largeCount), dimsFor(1 - large_, smallCount));
  }

 private:
  /// A free length counts as more than 1, and as equal to any other.
  static bool isSmaller(const Dims& x, const Dims& y) {
    if (x.size() != y.size()) return x.size() < y.size();
    return !std::ranges::equal(
        x, y, [](int64_t a, int64_t b) { return b == kFree ? a != 1 : a == kFree || a >= b; });
  }

  Dims dimsFor(int operand, int64_t count) const {
    Dims dims = dims_[operand];
    const int64_t stated = productOf(dims);
    std::ranges::replace(dims, kFree, stated == 0 ? 0 : count / stated);
    require(productOf(dims) == count, "input '{}' has {} values, which do not fill its dims, {}",
            names_[operand], count, textOf(dims_[operand]));
    return dims;
  }

  Alignment align(const Dims& large, const Dims& small) const {
    if (large == small) return {1, productOf(large), 1};
    const size_t axis = axis_ == -1 ? large.size() - small.size() : axis_;
    std::span kept(small);
    while (!kept.empty() && kept.back() == 1) kept = kept.first(kept.size() - 1);
    if (kept.empty()) return {1, 1, productOf(large)};
    const std::span whole(large);
    const auto agree = [](int64_t a, int64_t b) { return a == b || a == kFree || b == kFree; };
    require(axis + kept.size() <= whole.size() &&
                std::ranges::equal(kept, whole.subspan(axis, kept.size()), agree),
            "input '{}' has the shape {}; expected, but for 1s at its end, the lengths that '{}' "
            "has from axis {} on, whose shape is {}",
            names_[1 - large_], textOf(small), names_[large_], axis, textOf(large));
    return {productOf(whole.first(axis)), productOf(kept),
            productOf(whole.subspan(axis + kept.size()))};
  }

  int axis_;
  std::array<std::string, 2> names_;
  std::array<Dims, 2> dims_;
  int large_ = 0;
  bool areAlwaysEqual_ = false;
};

/// The matrix, and the spread over it, by which `map` repeats the small operand.
struct Repetition {
  explicit Repetition(const Alignment& lengths) {
    const auto [before, shared, after] = lengths;
    if (shared == 1 || before * after == 1) {
      matrix = {1, before * shared * after};
      spread = shared == 1 ? Spread::Single : Spread::Element;
    } else if (before == 1) {
      matrix = {shared, after};
      spread = Spread::Row;
    } else {
      matrix = {before, shared * after};
      channels = {shared, 1};
    }
  }

  Shape matrix;
  Spread spread = Spread::Channel;
  Channels channels;
};

struct BroadcastMemo {
  Repetition repetition;
  std::vector<Operand> operands;  ///< and then the output; empty where no gradient reads them
};

/// Applies a rule of two operands: the large one, and then the small one.
class Broadcast final : public LayerWith<BroadcastMemo> {
 public:
  Broadcast(OperandShapes shapes, const ElementwiseRule& rule)
      : shapes_(std::move(shapes)), value_({rule.value(Expr::inputs(0, 2))}) {
    for (const Expr& one : rule.gradients(Expr::inputs(0, 2), Expr::input(2), Expr::input(3))) {
      gradients_.emplace_back(Exprs{one});
    }
  }

  bool worksRowByRow() const override { return false; }

  BroadcastMemo forward(Forward& call) const override {
    const Repetition repetition(shapes_.alignFor(call[0].size(), call[1].size()));
    call.output = call.operands.front().with(Tensor::empty(call.device(), call[0].shape()));
    const Tensor output = call.output.value.reshaped(repetition.matrix);
    std::vector<Operand> operands = {packed(call[0]).reshaped(repetition.matrix),
                                     {packed(call[1]), repetition.spread}};
    map(value_, operands, {output}, repetition.channels);
    operands.emplace_back(output);
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (!gradients_[0].reads(i) && !gradients_[1].reads(i)) operands[i].tensor = {};
    }
    return {repetition, operands};
  }

  void backward(const BroadcastMemo& memo, Backward& call) const override {
    if (call.outputGradient.size() == 0) return;
    std::vector<Operand> operands = memo.operands;
    operands.emplace_back(packed(call.outputGradient).reshaped(memo.repetition.matrix));
    for (const int i : {0, 1}) {
      if (!call.wants(i)) continue;
      produce(call.gradient(i), [&](const Tensor& gradient) {
        map(gradients_[i], operands, {Result(gradient, operands[i].spread)},
            memo.repetition.channels);
      });
    }
  }

 private:
  OperandShapes shapes_;
  Formula value_;
  std::vector<Formula> gradients_;
};

std::optional<ElementwiseRule> binaryNamed(const std::string& name) {
  if (name == "elementwise_add") return ElementwiseRule::sum();
  if (name == "elementwise_mul") return ElementwiseRule::product();
  return {};
}

std::optional<ElementwiseRule> unaryNamed(const std::string& name, float scale) {
  if (name == "relu" || name == "tanh" || name == "sigmoid") {
    return dynamic_cast<const Elementwise&>(*activationNamed(name)).rule();
  }
  if (name != "scale") return {};
  return ElementwiseRule{name,
                         {Spread::Element},
                         [=](X x) { return scale * x[0]; },
                         [=](X, E, E g) { return Exprs{scale * g}; }};
}

/// The same function, with its two operands in the other order.
ElementwiseRule swapped(const ElementwiseRule& rule) {
  const auto reversed = [](X pair) { return Exprs{pair[1], pair[0]}; };
  ElementwiseRule result = rule;
  result.leader = 1 - rule.leader;
  result.value = [=](X x) { return rule.value(reversed(x)); };
  result.gradients = [=](X x, E y, E g) { return reversed(rule.gradients(reversed(x), y, g)); };
  return result;
}

struct Functors {
  explicit Functors(const LayerConfig& config) {
    const auto& names = config.functor_list();
    if (names.size() == 2) {
      isUnaryOuter = !binaryNamed(names[0]);
      binary = binaryNamed(names[isUnaryOuter ? 1 : 0]);
      unary = unaryNamed(names[isUnaryOuter ? 0 : 1], static_cast<float>(config.scale()));
    }
    require(binary && unary,
            "functor_list is [{}]; expected elementwise_add or elementwise_mul, and one of scale, "
            "relu, tanh and sigmoid, the outer function first",
            fmt::join(names, ", "));
  }

  /// Of x and y.
  ElementwiseRule whole() const {
    return isUnaryOuter ? *ElementwiseRule::join(*binary, *unary, 0)
                        : swapped(*ElementwiseRule::join(*unary, *binary, 1));
  }

  std::optional<ElementwiseRule> binary, unary;
  bool isUnaryOuter = false;
};

void inferFused(Inference& layer) {
  const LayerConfig& config = layer.config;
  const Functors functors(config);
  require(std::isfinite(config.scale()), "scale is {}; expected a finite number", config.scale());
  const auto shapeOf = [&](int input) {
    ValueShape shape = layer.dense(input);
    shape.kind = ValueShape::Kind::Dense;
    shape.widthVaries = false;
    return shape;
  };
  layer.output = shapeOf(OperandShapes(layer).large());
  if (config.save_intermediate_out()) {
    layer.moreOutputs["intermediate"] = functors.isUnaryOuter ? layer.output : shapeOf(1);
  }
}

ValueId lowerFused(const Inference& layer, Lowering& graph) {
  const Functors functors(layer.config);
  const OperandShapes shapes(layer);
  const auto combine = [&](const ElementwiseRule& rule, ValueId y) {
    const ValueId x = graph.input(0);
    if (shapes.areAlwaysEqual()) return graph.add(std::make_shared<Elementwise>(rule), {x, y});
    if (shapes.large() == 0) return graph.add(std::make_shared<Broadcast>(shapes, rule), {x, y});
    return graph.add(std::make_shared<Broadcast>(shapes, swapped(rule)), {y, x});
  };
  if (!layer.config.save_intermediate_out()) return combine(functors.whole(), graph.input(1));

  // Two steps, which the plan joins again where nothing else reads what is between them.
  const auto unary = std::make_shared<Elementwise>(*functors.unary);
  const ValueId between = functors.isUnaryOuter ? combine(*functors.binary, graph.input(1))
                                                : graph.add(unary, {graph.input(1)});
  graph.nameOutput("intermediate", between);
  return functors.isUnaryOuter ? graph.add(unary, {between}) : combine(*functors.binary, between);
}

const bool kFusedElementwiseRegistered = registerLayer({
    .name = "fused_elemwise_activation",
    .help = "Inputs: x and y. `functor_list` is [B, U] for B(x, U(y)), or [U, B] for U(B(x, y)). B "
            "is `elementwise_add` or `elementwise_mul`; U is `relu`, `tanh`, `sigmoid` or `scale`, "
            "which multiplies by the field of that name (0). Each input is read in its `dims`, by "
            "default [-1, size], and the smaller is [repeated](text-matching.md#broadcasting) by "
            "`axis` (-1). With `save_intermediate_out` (true), the inner function's result is the "
            "further output `intermediate`.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"functor_list", "scale", "axis", "save_intermediate_out", "dims"},
    .hasActivation = true,
    .infer = inferFused,
    .lower = lowerFused,
});

}  // namespace
}  // namespace paddle
