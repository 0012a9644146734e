// The layer types of branches and loops.

#include "gserver/control/steps.h"
#include "gserver/layers/tensor/input_roles.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

using Kind = ValueShape::Kind;
using Input = TensorForm::Input;

/// Hands one input of a control layer on, in the rows that an output of given dims has. A second
/// operand is not read; but if that needs a gradient, the plan gives the output one.
class HandOver final : public TensorLayer<NoMemo> {
 public:
  /// `dims` has as many axes as the input, or a 1 in front of those.
  HandOver(const Inference& layer, int input, Lengths dims, Kind kind, bool keepsSequences)
      : HandOver(withOnlyInput(layer, input), std::move(dims), kind, keepsSequences) {}

  const ValueShape& shape() const { return shape_; }
  Reach reach() const override { return Reach::Batch; }

  NoMemo forward(Forward& call) const override {
    const Tensor value = form_.read(call, 0);
    const Lengths& dims = form_.outputDims();
    Lengths lengths = lengthsOf(value.shape());
    lengths.insert(lengths.begin(), dims.size() - lengths.size(), 1);
    if (!std::ranges::equal(dims, lengths, [](int64_t a, int64_t b) { return a < 0 || a == b; })) {
      fail("a value has the shape {}; expected {}", textOfLengths(lengths), textOfLengths(dims));
    }
    form_.write(call, value.reshaped(Shape(lengths)));
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    if (!call.wants(0)) return;
    copy(call.outputGradient, gradientIn(call.outputGradient.shape(), call, 0));
  }

 private:
  HandOver(Inference alone, Lengths dims, Kind kind, bool keepsSequences) : TensorLayer(alone) {
    form_.setOutput(std::move(dims), kind, keepsSequences ? 0 : -1);
    form_.describe(alone);
    shape_ = alone.output;
  }

  ValueShape shape_;
};

using HandOverPtr = std::shared_ptr<const HandOver>;

HandOverPtr handOver(const Inference& layer, int input, Lengths dims, Kind kind,
                     bool keepsSequences) {
  return std::make_shared<HandOver>(layer, input, std::move(dims), kind, keepsSequences);
}

Kind sharedKind(const Inference& layer, const TensorForm& form, int one, int other) {
  const Kind a = form.inputs()[one].shape.kind;
  const Kind b = form.inputs()[other].shape.kind;
  require(a == b || a == Kind::Unknown || b == Kind::Unknown,
          "inputs '{}' and '{}' hold floats and ids; expected one kind", layer.inputName(one),
          layer.inputName(other));
  return a == Kind::Unknown ? b : a;
}

void expectOneValue(const TensorForm& form, std::optional<int> input, std::string_view what) {
  if (!input) return;
  const Lengths& dims = form.inputs()[*input].dims;
  require(std::ranges::all_of(dims, [](int64_t length) { return std::abs(length) == 1; }),
          "{} has the dims {}; expected one value for the whole batch", what, textOfLengths(dims));
}

/// The end of a shape rule. The outputs after the first are named by their numbers.
void describeOutputs(const TensorForm& form, const std::vector<ValueShape>& outputs,
                     Inference& layer) {
  form.describe(layer);
  layer.output = outputs.front();
  if (layer.output.kind != Kind::Dense && layer.config.size() > 0) {
    layer.output.size = layer.givenSize();
  }
  for (size_t i = 1; i < outputs.size(); ++i) layer.moreOutputs[std::to_string(i)] = outputs[i];
}

ValueId addWithOutputs(const LayerPtr& step, std::vector<ValueId> operands, Lowering& graph) {
  const ValueId first = graph.add(step, std::move(operands));
  for (int i = 1; i < step->outputCount(); ++i) graph.nameOutput(std::to_string(i), first + i);
  return first;
}

class IfLayer {
 public:
  explicit IfLayer(const Inference& layer)
      : form_(layer), values_(layer.inputCount()), count_(layer.inputCount() / 2) {
    require(layer.inputCount() % 2 == 1,
            "it has {} inputs; expected a condition, and as many values for each branch",
            layer.inputCount());
    expectOneValue(form_, 0, "the condition");
    for (int i = 1; i <= count_; ++i) join(layer, i, i + count_);
  }

  void describe(Inference& layer) const { describeOutputs(form_, outputs_, layer); }

  ValueId lower(Lowering& graph) const {
    std::vector<ValueId> operands = form_.operands(graph);
    for (size_t i = 1; i < operands.size(); ++i) operands[i] = graph.add(values_[i], {operands[i]});
    return addWithOutputs(std::make_shared<Branch>(count_), std::move(operands), graph);
  }

 private:
  void join(const Inference& layer, int ifTrue, int ifFalse) {
    const Lengths& one = form_.inputs()[ifTrue].dims;
    const Lengths& other = form_.inputs()[ifFalse].dims;
    Lengths dims = one;
    for (size_t axis = 0; axis < std::min(one.size(), other.size()); ++axis) {
      if (one[axis] != other[axis]) dims[axis] = kFreeLength;
    }
    require(one.size() == other.size() && std::ranges::count(dims, kFreeLength) <= 1,
            "its branches give {} and {}; expected shapes that differ at most in the one length "
            "that is then free",
            textOfLengths(one), textOfLengths(other));
    const Kind kind = sharedKind(layer, form_, ifTrue, ifFalse);
    const auto make = [&](bool keepsSequences) {
      for (const int i : {ifTrue, ifFalse})
        values_[i] = handOver(layer, i, dims, kind, keepsSequences);
      return std::pair(values_[ifTrue]->shape(), values_[ifFalse]->shape());
    };
    auto [first, second] = make(true);
    if (first.sequenceLevels != second.sequenceLevels) std::tie(first, second) = make(false);
    first.size = std::max(first.size, second.size);  // the range of ids
    first.sequenceLevels = std::min(first.sequenceLevels, second.sequenceLevels);
    outputs_.push_back(first);
  }

  TensorForm form_;
  std::vector<HandOverPtr> values_;  // for each input but the first
  std::vector<ValueShape> outputs_;
  int count_;
};

class StateLayer {
 public:
  explicit StateLayer(const Inference& layer) : form_(layer) {
    const Input& initial = form_.inputs().front();
    const auto& given = layer.config.tensor().dims();
    const Lengths dims = given.empty() ? initial.dims : Lengths(given.begin(), given.end());
    fittedTo(std::max<int64_t>(productOf(dims), 0), dims);
    require(dims.size() == initial.dims.size(), "its dims are {}; expected as many axes as in {}",
            textOfLengths(dims), textOfLengths(initial.dims));
    initial_ = handOver(layer, 0, dims, initial.shape.kind, true);
  }

  void describe(Inference& layer) const { describeOutputs(form_, {initial_->shape()}, layer); }

  ValueId lower(Lowering& graph) const {
    return graph.add(std::make_shared<LoopInput>(false, initial_->hasGradient()),
                     {graph.add(initial_, form_.operands(graph))});
  }

 private:
  TensorForm form_;
  HandOverPtr initial_;
};

class FirstIndex final : public ForwardOnlyLayer {
 public:
  void forward(Forward& call) const override { call.output = {rowNumbersOn(call.device(), 0, 1)}; }
};

class WhileLayer {
 public:
  explicit WhileLayer(const Inference& layer)
      : form_(layer),
        roles_(layer, 0, {"index", "state", "next", "stacked", "count", "condition", "goes_on"}),
        values_(layer.inputCount()) {
    const std::vector<int>& states = roles_.all("state");
    const std::vector<int>& next = roles_.all("next");
    const auto& steps = layer.config.tensor().steps();
    require(steps.size() <= 1, "it has {} steps; expected one number at most", steps.size());
    wiring_ = {.label = fmt::format("loop '{}'", layer.config.name()),
               .states = static_cast<int>(states.size()),
               .hasIndex = roles_.only("index").has_value(),
               .hasCount = roles_.only("count").has_value(),
               .hasCondition = roles_.only("condition").has_value(),
               .hasGoesOn = roles_.only("goes_on").has_value()};
    if (!steps.empty()) wiring_.fixedCount = steps[0];
    checkRoles();

    for (size_t i = 0; i < states.size(); ++i) addState(layer, states[i], next[i]);
    for (const int input : roles_.all("stacked")) addStack(layer, input);
    for (const int input : roles_.all("goes_on")) {
      const Input& value = form_.inputs()[input];
      values_[input] = handOver(layer, input, value.dims, value.shape.kind, false);
    }
  }

  void describe(Inference& layer) const { describeOutputs(form_, outputs_, layer); }

  ValueId lower(Lowering& graph) const {
    const std::vector<ValueId> inputs = form_.operands(graph);
    std::vector<ValueId> operands;
    for (const char* role : {"state", "index", "count", "condition"}) {
      for (const int input : roles_.all(role)) operands.push_back(inputs[input]);
    }
    // With no steps the first state is the last, and needs its gradient whatever the next does.
    for (size_t state = 0; const int input : roles_.all("next")) {
      operands.push_back(graph.add(values_[input], {inputs[input], operands[state++]}));
    }
    for (const char* role : {"stacked", "goes_on"}) {
      for (const int input : roles_.all(role)) {
        operands.push_back(graph.add(values_[input], {inputs[input]}));
      }
    }
    return addWithOutputs(std::make_shared<While>(wiring_), std::move(operands), graph);
  }

 private:
  void checkRoles() const {
    require(std::ssize(roles_.all("next")) == wiring_.states,
            "it has {} states and {} next values; expected as many", wiring_.states,
            roles_.all("next").size());
    require(wiring_.states > 0 || (wiring_.hasIndex && !roles_.all("stacked").empty()),
            "it has no state; expected one, or else an index and a value to stack");
    require(wiring_.fixedCount || wiring_.hasCount || wiring_.hasGoesOn,
            "nothing ends it; expected `tensor.steps`, a count or goes_on");
    const int64_t count = wiring_.fixedCount.value_or(0);
    require(count >= 0 && (count <= kMostLoopSteps || wiring_.hasCount || wiring_.hasGoesOn),
            "it has {} steps; expected 0 to {}", count, kMostLoopSteps);
    for (const char* role : {"count", "condition", "goes_on"}) {
      expectOneValue(form_, roles_.only(role), role);
    }
  }

  void addState(const Inference& layer, int state, int next) {
    const Input& own = form_.inputs()[state];
    const Lengths& given = form_.inputs()[next].dims;
    const auto agree = [](int64_t a, int64_t b) {
      return a == b || a == kFreeLength || b == kFreeLength;
    };
    require(std::ranges::equal(own.dims, given, agree),
            "the state '{}' has the dims {}, and its next value {}; expected equal ones",
            layer.inputName(state), textOfLengths(own.dims), textOfLengths(given));
    const Kind kind = sharedKind(layer, form_, state, next);
    values_[next] = handOver(layer, next, own.dims, kind, own.shape.sequenceLevels != 0);
    const ValueShape& made = values_[next]->shape();
    require(kind != Kind::Dense || made.size == own.shape.size,
            "it reads the state '{}' in the dims {}; expected those that the state has",
            layer.inputName(state), textOfLengths(own.dims));
    require(made.sequenceLevels == own.shape.sequenceLevels ||
                std::min(made.sequenceLevels, own.shape.sequenceLevels) < 0,
            "the state '{}' has sequences, and its next value has others or none",
            layer.inputName(state));
    outputs_.emplace_back(own.shape).size = std::max(made.size, own.shape.size);
  }

  /// Each step's part is a stack of one, so that the rows of all steps make the whole.
  void addStack(const Inference& layer, int input) {
    const Input& value = form_.inputs()[input];
    Lengths dims = value.dims;
    dims.insert(dims.begin(), 1);
    require(std::ssize(dims) <= Shape::kMostAxes, "the stack of '{}' has {} axes; the limit is {}",
            layer.inputName(input), dims.size(), Shape::kMostAxes);
    values_[input] = handOver(layer, input, dims, value.shape.kind, false);
    const ValueShape& shape = outputs_.emplace_back(values_[input]->shape());
    const bool holdsIds = shape.kind == Kind::Ids;
    wiring_.emptyStacks.emplace_back(holdsIds ? Shape{0} : Shape{0, shape.size},
                                     holdsIds ? DType::Int64 : DType::Float32);
  }

  TensorForm form_;
  InputRoles roles_;
  While::Wiring wiring_;
  std::vector<HandOverPtr> values_;  // for each input that is an output of the block
  std::vector<ValueShape> outputs_;
};

template <class Rule>
bool registerControlLayer(LayerType type) {
  type.fields.emplace_back("dims");
  type.infer = [](Inference& layer) { Rule(layer).describe(layer); };
  type.lower = [](const Inference& layer, Lowering& graph) { return Rule(layer).lower(graph); };
  return registerLayer(type);
}

const bool kIf = registerControlLayer<IfLayer>({
    .name = "tensor_if",
    .help = "A [branch](control-flow.md). Inputs: a condition of one value, some values if that is "
            "not 0, and as many if it is. Layers that lead only to the values not chosen do not "
            "run. The outputs after the first are named `1`, `2` and so on.",
    .fewestInputs = 3,
    .mostInputs = kAnyNumber,
});

const bool kState = registerControlLayer<StateLayer>({
    .name = "tensor_loop_state",
    .help = "What a `tensor_while` carries from step to step. Its input is the value at the first "
            "step. `tensor.dims` may free a length of it, which can then change.",
    .fields = {"tensor"},
});

const bool kIndex = registerLayer({
    .name = "tensor_loop_index",
    .help = "The number of the present step of a `tensor_while`, from 0, as one id. Its input is "
            "any layer from before the loop, and is not read. `size` (1) is the id's range.",
    .infer =
        [](Inference& layer) {
          layer.accepts[0] = {.sparse = true, .anyWidth = true};
          layer.output = {.size = layer.config.size() > 0 ? layer.givenSize() : 1,
                          .kind = Kind::Ids};
        },
    .lower =
        [](const Inference& /*layer*/, Lowering& graph) {
          return graph.add(std::make_shared<LoopInput>(true, false),
                           {graph.add(std::make_shared<FirstIndex>(), {graph.input(0)})});
        },
});

const bool kWhile = registerControlLayer<WhileLayer>({
    .name = "tensor_while",
    .help = "Ends a [loop](control-flow.md), whose body is the layers since its first state or "
            "index. `user_arg` has a word for each input: `index`, `state`, `next` (one for each "
            "state), `stacked`, `count`, `condition` (tested before the first step) or `goes_on` "
            "(after each). `tensor.steps` is a fixed count. The outputs are the last states and "
            "then the stacks; those after the first are named `1`, `2` and so on.",
    .fewestInputs = 2,
    .mostInputs = kAnyNumber,
    .fields = {"tensor", "user_arg"},
});

}  // namespace
}  // namespace paddle
