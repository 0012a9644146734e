// `tensor_elementwise`: an Elementwise step where the shapes allow, so that passes can fuse it.

#include <cmath>

#include "gserver/layers/tensor/functions.h"
#include "gserver/layers/tensor/tensor_form.h"

namespace paddle {
namespace {

using Kind = ValueShape::Kind;
using Gives = TensorFunction::Gives;

/// The output as a matrix, [rows, channels x pixels], for an operand that varies along one run of
/// axes only.
struct AxisRun {
  int64_t rows, channels, pixels;

  bool operator==(const AxisRun&) const = default;
};

std::optional<AxisRun> runOf(Lengths operand, const Lengths& output) {
  operand.insert(operand.begin(), output.size() - operand.size(), 1);
  size_t begin = 0;
  size_t end = operand.size();
  while (end > 0 && operand[end - 1] == 1) --end;
  while (begin < end && operand[begin] == 1) ++begin;
  const std::span all(output);
  const std::span run = all.subspan(begin, end - begin);
  if (!std::equal(run.begin(), run.end(), operand.begin() + begin)) return std::nullopt;
  return AxisRun{productOf(all.first(begin)), productOf(run), productOf(all.subspan(end))};
}

struct BroadcastMemo {
  std::vector<Shape> shapes;  ///< of the function's operands
  /// Those, repeated where `map` cannot spread them, and then the output.
  std::vector<Operand> operands;
  Shape output, matrix;
  Channels channels;
};

class Broadcasting final : public TensorLayer<BroadcastMemo> {
 public:
  explicit Broadcasting(const Inference& layer)
      : TensorLayer(layer),
        function_(tensorFunctions().get(layer.config.tensor().function())),
        numbers_(layer.config.tensor().values().begin(), layer.config.tensor().values().end()),
        firstInput_(layer.config.reversed() ? static_cast<int>(numbers_.size()) : 0) {
    require(layer.inputCount() + std::ssize(numbers_) == function_.arity,
            "it has {} inputs and {} values; expected {} in all", layer.inputCount(),
            numbers_.size(), function_.arity);
    Kind kind = form_.sharedKind();
    require(kind != Kind::Ids || function_.onIds, "its inputs hold ids; expected floats");
    const auto isWhole = [](double x) { return x == std::trunc(x) && std::abs(x) < 0x1p63; };
    require(kind != Kind::Ids || std::ranges::all_of(numbers_, isWhole),
            "its inputs hold ids; expected whole numbers as values");
    if (!function_.onIds || function_.gives != Gives::Same) kind = Kind::Dense;
    if (function_.gives == Gives::Ids) kind = Kind::Ids;
    const Lengths output = broadcastLengths(form_.inputDims());
    form_.setOutput(output, kind, form_.firstAlignedWith(output));
  }

  static ValueId lower(const Inference& layer, Lowering& graph) {
    const auto step = std::make_shared<Broadcasting>(layer);
    std::vector<ValueId> operands = step->form_.operands(graph);
    if (auto rule = step->fusableRule(operands)) {
      return graph.add(std::make_shared<Elementwise>(std::move(*rule)), std::move(operands));
    }
    step->compile();
    return graph.add(step, std::move(operands));
  }

  bool hasGradient() const override {
    return TensorLayer::hasGradient() && function_.gives != Gives::Truths;
  }

  BroadcastMemo forward(Forward& call) const override {
    const std::vector<Tensor> given = operandsOf(call);
    std::vector<Lengths> lengths;
    lengths.reserve(given.size());
    BroadcastMemo memo;
    for (const Tensor& operand : given) {
      lengths.push_back(lengthsOf(memo.shapes.emplace_back(operand.shape())));
    }
    memo.output = shapeOfTensor(broadcastLengths(lengths));
    const bool holdsIds = given.front().type() == DType::Int64;
    spread(given, !holdsIds && function_.rule, memo);

    Tensor output;
    if (holdsIds) {
      output = applyFunction(*function_.onIds, tensorsOf(memo), memo.output);
    } else if (function_.library) {
      output = applyFunction(*function_.library, tensorsOf(memo), memo.output);
    } else {
      output = Tensor::empty(call.device(), memo.output);
      const Operand& result = memo.operands.emplace_back(output.reshaped(memo.matrix));
      if (output.size() > 0) map(*forward_, memo.operands, {result.tensor}, memo.channels);
      for (int i = 0; i <= function_.arity; ++i) {
        if (!backward_->reads(i)) memo.operands[i].tensor = {};
      }
    }
    form_.write(call,
                convertedTo(form_.kind() == Kind::Ids ? DType::Int64 : DType::Float32, output));
    return memo;
  }

  void backward(const BroadcastMemo& memo, Backward& call) const override {
    static const Formula kProduct = Formula::of([](const Expr& a, const Expr& b) { return a * b; });
    if (memo.output.size() == 0) return;
    const Tensor g = reshapedWhole(call.outputGradient, memo.matrix);
    std::vector<Result> results(function_.arity, Target());
    std::vector<std::pair<int, Tensor>> unsummed;
    for (int input = 0; input < std::ssize(call.gradients); ++input) {
      const int i = firstInput_ + input;
      const Spread spread = memo.operands[i].spread;
      if (!call.wants(input)) continue;
      if (spread == Spread::Element && memo.shapes[i].size() != g.size()) {
        results[i] = unsummed.emplace_back(input, Tensor::empty(g.device(), g.shape())).second;
      } else {
        results[i] = Result(call.gradient(input), spread);
      }
      if (!function_.library) continue;
      map(kProduct, {g, applyFunction(*function_.library, tensorsOf(memo), g.shape(), i)},
          {results[i]});
    }
    if (function_.rule) {
      std::vector<Operand> operands = memo.operands;
      operands.emplace_back(g);
      map(*backward_, operands, results, memo.channels);
    }
    for (const auto& [input, each] : unsummed) {
      const Shape& shape = memo.shapes[firstInput_ + input];
      copy(reducedTo(shape, each.reshaped(memo.output), AxisReduction::Sum),
           gradientIn(shape, call, input));
    }
  }

 private:
  void compile() {
    if (!function_.rule) return;
    const int count = function_.arity;
    const Exprs x = Expr::inputs(0, count);
    forward_.emplace(Exprs{function_.rule->value(x)});
    backward_.emplace(function_.rule->gradients(x, Expr::input(count), Expr::input(count + 1)));
  }

  /// There is one if each input has the output's rows, or is a weight for its channels. The first
  /// of a rule's operands must have the rows, so this may rotate `operands`.
  std::optional<ElementwiseRule> fusableRule(std::vector<ValueId>& operands) const {
    if (!function_.rule || form_.sharedKind() != Kind::Dense || !hasGradient()) return std::nullopt;
    ElementwiseRule rule{.name = function_.rule->name, .steps = function_.rule->steps};
    const Lengths& output = form_.outputDims();
    for (const TensorForm::Input& input : form_.inputs()) {
      rule.operands.push_back(input.isWeight ? Spread::Channel : Spread::Element);
      if (input.dims == output && input.isRowByRow()) continue;
      const auto run = runOf(input.dims, output);
      const bool isForChannels =
          input.isWeight && run && output.front() == kFreeLength &&
          (run->channels == 1 || run->channels * run->pixels == form_.width());
      if (!isForChannels || (rule.channels != 0 && rule.channels != run->channels)) {
        return std::nullopt;
      }
      rule.channels = run->channels;
    }
    const auto shift = std::ranges::find(rule.operands, Spread::Element) - rule.operands.begin();
    std::ranges::rotate(rule.operands, rule.operands.begin() + shift);
    std::ranges::rotate(operands, operands.begin() + shift);

    const auto allOperands = [shift, numbers = numbers_, first = firstInput_](Exprs x) {
      std::ranges::rotate(x, x.end() - shift);
      Exprs all;
      for (const double number : numbers) all.emplace_back(static_cast<float>(number));
      all.insert(all.begin() + first, x.begin(), x.end());
      return all;
    };
    const ElementwiseRule* whole = &*function_.rule;
    rule.value = [=](const Exprs& x) { return whole->value(allOperands(x)); };
    rule.gradients = [=, first = firstInput_](const Exprs& x, const Expr& y, const Expr& g) {
      const Exprs all = whole->gradients(allOperands(x), y, g);
      Exprs own(all.begin() + first, all.begin() + first + std::ssize(x));
      std::ranges::rotate(own, own.begin() + shift);
      return own;
    };
    return rule;
  }

  std::vector<Tensor> operandsOf(const Forward& call) const {
    std::vector<Tensor> all;
    for (const double number : numbers_) {
      const Tensor value = call[0].type() == DType::Int64
                               ? Tensor::of(std::vector{static_cast<int64_t>(number)})
                               : Tensor::of(std::vector{static_cast<float>(number)});
      all.push_back(value.to(call.device()));
    }
    for (int i = 0; i < std::ssize(call.operands); ++i) {
      all.insert(all.begin() + firstInput_ + i, form_.read(call, i));
    }
    return all;
  }

  /// The first operand that varies along one run of axes decides how `map` sees the output.
  static void spread(const std::vector<Tensor>& given, bool isFormula, BroadcastMemo& memo) {
    const int64_t count = memo.output.size();
    std::optional<AxisRun> chosen;
    for (const Tensor& operand : given) {
      Operand& next = memo.operands.emplace_back(operand);
      if (operand.size() == count) continue;
      const auto run = runOf(lengthsOf(operand.shape()), lengthsOf(memo.output));
      if (operand.size() == 1) {
        next.spread = Spread::Single;
      } else if (isFormula && run && chosen.value_or(*run) == *run) {
        chosen = run;
        next.spread = run->rows == 1 ? Spread::Row : Spread::Channel;
      } else {
        next.tensor = packedCopy(broadcastView(operand, memo.output));
      }
    }
    memo.matrix = {memo.output.rows(), memo.output.cols()};
    if (chosen && chosen->rows == 1) memo.matrix = {chosen->channels, chosen->pixels};
    if (chosen && chosen->rows != 1) {
      memo.matrix = {chosen->rows, chosen->channels * chosen->pixels};
      memo.channels = {chosen->channels, 1};
    }
    for (Operand& operand : memo.operands) {
      if (operand.spread == Spread::Element) operand.tensor = operand.tensor.reshaped(memo.matrix);
    }
  }

  static std::vector<Tensor> tensorsOf(const BroadcastMemo& memo) {
    std::vector<Tensor> tensors(memo.operands.size());
    std::ranges::transform(memo.operands, tensors.begin(), &Operand::tensor);
    return tensors;
  }

  const TensorFunction& function_;
  std::vector<double> numbers_;
  int firstInput_;  // among the function's operands
  std::optional<Formula> forward_, backward_;
};

const bool kBroadcastingRegistered = registerTensorLayer<Broadcasting>({
    .name = "tensor_elementwise",
    .help = "`tensor.function` of the inputs, broadcast as in NumPy, and then of the numbers in "
            "`tensor.values`; with `reversed` the numbers come first. [Layers on "
            "tensors](tensor-layers.md) lists the functions.",
    .mostInputs = 3,
    .fields = {"reversed"},
    .lower = Broadcasting::lower,
});

}  // namespace
}  // namespace paddle
