// Branches, loops, and the sequences of tensors that loops fill.

#include <algorithm>

#include "convert/onnx/idioms.h"

namespace paddle::convert::onnx_reader {
namespace {

using Pieces = std::vector<Sequence::Piece>;

Operand sequenceOf(Pieces pieces) {
  require(std::ssize(pieces) <= kLongestSequence, "a sequence has more than {} tensors",
          kLongestSequence);
  return {.sequence = std::make_shared<Sequence>(Sequence{std::move(pieces)})};
}

Operand sequenceOf(const Values& tensors) {
  Pieces pieces;
  for (const Value& tensor : tensors) pieces.push_back({tensor});
  return sequenceOf(std::move(pieces));
}

const Pieces& piecesOf(const Operand& operand) {
  require(operand.sequence != nullptr, "found a tensor; expected a sequence");
  return operand.sequence->pieces;
}

/// Of input 0, which is read and not only appended to.
const Pieces& wholeSequence(Operation& op) {
  const Pieces& pieces = piecesOf(op.operand(0));
  require(std::ranges::all_of(pieces, [](const auto& piece) { return piece.value != nullptr; }),
          "a loop may only append to a sequence that it carries");
  return pieces;
}

bool hasStack(const Pieces& pieces) {
  return std::ranges::any_of(pieces, &Sequence::Piece::isStack);
}

/// All the tensors, along a new first axis.
Value stackOf(Operation& op, const Pieces& pieces) {
  require(!pieces.empty(), "the sequence is empty");
  Values parts;
  for (const auto& [value, isStack] : pieces) {
    parts.push_back(isStack ? value : unsqueezed(op, value, {0}));
  }
  return parts.size() == 1 ? parts[0] : op.add("concat", parts, {{"axis", int64_t{0}}});
}

/// The place that input `index` names, which may be up to `spare` past the last.
int64_t placeIn(Operation& op, const Pieces& pieces, int index, int64_t spare) {
  const Lengths given = op.knownIntegers(index);
  const int64_t count = std::ssize(pieces);
  require(!hasStack(pieces), "the length of the sequence is not fixed");
  require(given.size() == 1 && given[0] >= -count && given[0] < count + spare,
          "the position is {}, in a sequence of {}", textOfLengths(given), count);
  return given[0] < 0 ? given[0] + count : given[0];
}

Operand sequenceEmpty(Operation& op) {
  op.ignore("dtype");
  return sequenceOf(Pieces{});
}

Operand sequenceConstruct(Operation& op) { return sequenceOf(op.inputs()); }

Operand sequenceInsert(Operation& op) {
  Pieces pieces = op.hasInput(2) ? wholeSequence(op) : piecesOf(op.operand(0));
  const int64_t place = op.hasInput(2) ? placeIn(op, pieces, 2, 1) : std::ssize(pieces);
  pieces.insert(pieces.begin() + place, {op.input(1)});
  return sequenceOf(std::move(pieces));
}

Operand sequenceErase(Operation& op) {
  Pieces pieces = wholeSequence(op);
  require(!pieces.empty() && !hasStack(pieces), "the sequence is empty, or of no fixed length");
  pieces.erase(op.hasInput(1) ? pieces.begin() + placeIn(op, pieces, 1, 0) : pieces.end() - 1);
  return sequenceOf(std::move(pieces));
}

Value sequenceAt(Operation& op) {
  const Pieces& pieces = wholeSequence(op);
  if (op.dataOf(1) && !hasStack(pieces)) return pieces[placeIn(op, pieces, 1, 0)].value;
  return gathered(op, stackOf(op, pieces), 0, scalarOf(op, op.input(1)));
}

Value sequenceLength(Operation& op) {
  const Pieces& pieces = wholeSequence(op);
  return hasStack(pieces) ? op.builder.length(stackOf(op, pieces), 0)
                          : op.builder.integer(std::ssize(pieces));
}

Operand splitToSequence(Operation& op) {
  const Value x = op.input(0);
  const int64_t axis = axisAmong(op.integer("axis", 0), x->rank());
  const bool keeps = op.flag("keepdims", true);
  if (!op.hasInput(1)) {
    const Value stack = moved(op, x, axis, 0);
    return sequenceOf(Pieces{{keeps ? unsqueezed(op, stack, {axis + 1}) : stack, true}});
  }
  if (op.input(1)->rank() > 0) return sequenceOf(partsOf(op, x, axis, op.lengthsIn(1)));
  const int64_t each = op.knownIntegers(1)[0];
  const int64_t whole = fixedLength(x, axis);
  require(each > 0 && whole / each <= kLongestSequence,
          "parts of {} out of {} do not make 1 to {} tensors", each, whole, kLongestSequence);
  Lengths lengths(whole / each, each);
  if (whole % each != 0) lengths.push_back(whole % each);
  return sequenceOf(partsOf(op, x, axis, op.builder.integers(lengths)));
}

Value concatFromSequence(Operation& op) {
  const Pieces& pieces = wholeSequence(op);
  const int64_t axis = op.integer("axis");
  if (op.flag("new_axis")) return moved(op, stackOf(op, pieces), 0, axis);
  require(!pieces.empty(), "the sequence is empty");
  Values parts;
  for (const auto& [value, isStack] : pieces) {
    const int own = axisAmong(axis, value->rank() - (isStack ? 1 : 0));
    parts.push_back(isStack ? flattened(op, moved(op, value, 0, own), own, own + 1) : value);
  }
  return op.add("concat", parts, {{"axis", axis}});
}

Values valuesOf(Operation& op, std::span<const Operand> operands) {
  Values values;
  for (const Operand& operand : operands) values.push_back(op.valueOf(operand));
  return values;
}

Outputs branch(Operation& op) {
  const Value condition = scalarOf(op, op.input(0));
  require(condition->type == DType::Bool, "the condition is not bool");
  if (condition->isConstant()) {
    const bool holds = condition->data.host<const bool>()[0];
    op.ignore(holds ? "else_branch" : "then_branch");
    return op.runGraph(holds ? "then_branch" : "else_branch", {});
  }
  return op.builder.addIf(
      condition, [&] { return valuesOf(op, op.runGraph("then_branch", {})); },
      [&] { return valuesOf(op, op.runGraph("else_branch", {})); });
}

/// A sequence that a loop carries becomes one of the values that it stacks.
class Loop {
 public:
  explicit Loop(Operation& op) : op_(op), condition_(scalarOf(op, op.optionalInput(1))) {
    for (int i = 2; i < op.inputCount(); ++i) initial_.push_back(op.operand(i));
    appended_.assign(initial_.size(), -1);
  }

  Operands run() {
    Value count = scalarOf(op_, op_.optionalInput(0));
    if (condition_ && count && knownInteger(count) == INT64_MAX) count = nullptr;
    require(count || condition_, "it has neither a count nor a condition, so it never ends");
    Values carried;
    for (const Operand& operand : initial_) {
      if (!operand.sequence) carried.push_back(op_.valueOf(operand));
    }
    const Values results = op_.builder.addLoop(
        count, condition_, carried,
        [&](const Value& index, const Values& values) { return step(index, values); });
    op_.ignore("body");  // a loop of no steps need not read it

    auto last = results.begin();
    auto stacked = results.begin() + std::ssize(carried);
    Operands outputs;
    for (size_t i = 0; i < initial_.size(); ++i) {
      if (!initial_[i].sequence) {
        outputs.push_back({*last++});
        continue;
      }
      Pieces pieces = piecesOf(initial_[i]);
      if (appended_[i] > 0) {
        pieces.push_back({flattened(op_, *stacked++, 0, appended_[i] > 1 ? 1 : 0), true});
      }
      outputs.push_back(sequenceOf(std::move(pieces)));
    }
    for (; stacked != results.end(); ++stacked) outputs.push_back({*stacked});
    return outputs;
  }

 private:
  Builder::Step step(const Value& index, const Values& carried) {
    Operands arguments = {{index}, {op_.builder.boolean(true)}};
    auto next = carried.begin();
    for (const Operand& operand : initial_) {
      arguments.push_back(operand.sequence ? sequenceOf(Pieces(1)) : Operand{*next++});
    }
    const Operands results = op_.runGraph("body", arguments);
    require(results.size() > initial_.size(), "the body has {} outputs; expected at least {}",
            results.size(), initial_.size() + 1);
    Builder::Step step;
    if (condition_) step.goesOn = scalarOf(op_, op_.valueOf(results[0]));
    for (size_t i = 0; i < initial_.size(); ++i) {
      if (!initial_[i].sequence) {
        step.carried.push_back(op_.valueOf(results[i + 1]));
      } else if (const Value added = appendedTo(i, piecesOf(results[i + 1]))) {
        step.stacked.push_back(added);
      }
    }
    for (const Value& value : valuesOf(op_, std::span(results).subspan(initial_.size() + 1))) {
      step.stacked.push_back(value);
    }
    return step;
  }

  /// The one tensor that a step adds to a sequence, or a stack of several, or null for none.
  Value appendedTo(size_t index, const Pieces& pieces) {
    const auto isEarlier = [](const Sequence::Piece& piece) { return !piece.value; };
    require(
        !pieces.empty() && isEarlier(pieces[0]) && std::ranges::count_if(pieces, isEarlier) == 1,
        "a loop may only append to a sequence that it carries");
    const Pieces added(pieces.begin() + 1, pieces.end());
    const int64_t count = hasStack(added) ? kLongestSequence : std::ssize(added);
    require(appended_[index] < 0 || appended_[index] == count,
            "its steps append different numbers of tensors to a sequence");
    appended_[index] = count;
    if (count == 0) return nullptr;
    return count == 1 ? added[0].value : stackOf(op_, added);
  }

  Operation& op_;
  Value condition_;
  Operands initial_;
  Lengths appended_;  ///< how many tensors each step adds to each sequence; -1 before the first
};

Operands loop(Operation& op) { return Loop(op).run(); }

Values scan(Operation& op) {
  require(op.opset() >= 9, "Scan of opset 8 is not supported");
  Values states = op.inputs();
  const int64_t count = op.integer("num_scan_inputs");
  require(count >= 1 && count <= std::ssize(states), "num_scan_inputs is {}; expected 1 to {}",
          count, states.size());
  Values scanned(states.end() - count, states.end());
  states.resize(states.size() - count);
  const auto listOf = [&](const char* name, size_t size) {
    Lengths values = op.integers(name, Lengths(size, 0));
    require(values.size() == size, "{} has {} values; expected {}", name, values.size(), size);
    return values;
  };
  const Lengths axes = listOf("scan_input_axes", count);
  const Lengths directions = listOf("scan_input_directions", count);
  for (int64_t i = 0; i < count; ++i) {
    scanned[i] = moved(op, scanned[i], axes[i], 0);
    if (directions[i] != 0) scanned[i] = flipped(op, scanned[i], 0);
  }
  const auto step = [&](const Value& index, const Values& carried) {
    Operands arguments = Outputs(carried).operands;
    for (const Value& input : scanned) arguments.push_back({gathered(op, input, 0, index)});
    const Values results = valuesOf(op, op.runGraph("body", arguments));
    require(results.size() >= carried.size(), "the body has {} outputs; expected at least {}",
            results.size(), carried.size());
    const auto middle = results.begin() + std::ssize(carried);
    return Builder::Step{nullptr, {results.begin(), middle}, {middle, results.end()}};
  };
  Values results = op.builder.addLoop(op.builder.length(scanned[0], 0), nullptr, states, step);
  const std::span<Value> stacked = std::span(results).subspan(states.size());
  const Lengths outputAxes = listOf("scan_output_axes", stacked.size());
  const Lengths outputDirections = listOf("scan_output_directions", stacked.size());
  for (size_t i = 0; i < stacked.size(); ++i) {
    if (outputDirections[i] != 0) stacked[i] = flipped(op, stacked[i], 0);
    stacked[i] = moved(op, stacked[i], 0, outputAxes[i]);
  }
  return results;
}

const bool kControlRegistered = addMappers({
    {"ConcatFromSequence", concatFromSequence},
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
    {"SequenceAt", sequenceAt},
    {"SequenceConstruct", sequenceConstruct},
    {"SequenceEmpty", sequenceEmpty},
    {"SequenceErase", sequenceErase},
    {"SequenceInsert", sequenceInsert},
    {"SequenceLength", sequenceLength},
    {"SplitToSequence", splitToSequence},
});

}  // namespace
}  // namespace paddle::convert::onnx_reader
