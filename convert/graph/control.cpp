// The Builder's branches and loops.

#include <algorithm>

#include "convert/graph/builder_state.h"
#include "convert/graph/constants.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

/// The most steps that are written out: of any loop, of one whose shapes are steady, and of one
/// that only computes with free lengths.
constexpr int64_t kLongestWrittenOut = 100'000;
constexpr int64_t kLongestSteady = 256;
constexpr int64_t kLongestOnLengths = 64;

void requireScalar(const Value& value, DType type, std::string_view what) {
  require(!value || (value->type == type && value->rank() == 0), "{} is {}; expected {}[]", what,
          value ? describe(*value) : "", nameOfType(type));
}

void requireAlike(const Value& a, const Value& b, std::string_view what) {
  require(a->type == b->type && a->rank() == b->rank(),
          "{} {} and {}; expected one type and one rank", what, describe(*a), describe(*b));
}

/// Frees the lengths in which they differ. False if there was none to free.
bool widen(Lengths& dims, const Lengths& other) {
  const Lengths before = dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != other[axis]) dims[axis] = kFreeLength;
  }
  return dims != before;
}

bool isAlwaysTrue(const Value& condition) { return !condition || knownInteger(condition) == 1; }

void appendTo(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

Builder::State::InnerBlock::InnerBlock(State& state) : state_(state), name_(state.name) {
  require(state.scopes.size() <= kDeepestBlock, "blocks are nested deeper than the limit of {}",
          kDeepestBlock);
  state.spend(1);
  state.scopes.push_back({++state.scopesOpened});
}

Builder::State::InnerBlock::~InnerBlock() {
  state_.scopes.pop_back();
  state_.name = std::move(name_);
}

Block Builder::State::InnerBlock::close(Values inputs, Values outputs) {
  return {std::move(inputs), std::move(state_.scopes.back().block.nodes), std::move(outputs)};
}

Values Builder::addIf(const Value& condition, const std::function<Values()>& whenTrue,
                      const std::function<Values()>& whenFalse) {
  State& state = *state_;
  const std::string place = fmt::format("node '{}', if", state.name);
  inContext(place, [&] {
    state.operandOf(condition);
    requireScalar(condition, DType::Bool, "the condition");
  });
  if (const auto known = knownInteger(condition)) return *known != 0 ? whenTrue() : whenFalse();

  std::vector<Block> blocks;
  std::vector<std::vector<Lengths>> dims;
  for (const auto* branch : {&whenTrue, &whenFalse}) {
    State::InnerBlock block(state);
    Values outputs = (*branch)();
    dims.emplace_back();
    for (Value& output : outputs) {
      output = state.shared(output);
      dims.back().push_back(inContext(place, [&] { return state.operandOf(output).dims; }));
    }
    blocks.push_back(block.close({}, std::move(outputs)));
  }

  const Values first = std::exchange(blocks[0].outputs, {});
  const Values second = std::exchange(blocks[1].outputs, {});
  require(first.size() == second.size(), "{}: the branches give {} and {} values", place,
          first.size(), second.size());
  Node node{"if", {condition}, {}, std::move(blocks)};
  Values results = first;
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i] == second[i]) continue;
    requireAlike(first[i], second[i], place + ": the branches give");
    widen(dims[0][i], dims[1][i]);
    results[i] = node.outputs.emplace_back(state.make(first[i]->type, dims[0][i]));
    node.blocks[0].outputs.push_back(first[i]);
    node.blocks[1].outputs.push_back(second[i]);
  }
  if (!node.outputs.empty()) state.append(std::move(node));
  return results;
}

bool Builder::State::isOfShapes(const Value& value) const {
  return !value || value->isConstant() || (!value->weight && facts.at(value).isOfShapes);
}

Builder::Step Builder::State::stepOf(const Loop& loop, const Value& index, const Values& carried) {
  spend(1 + std::ssize(carried));
  const std::string outer = name;
  Step step = loop.body(index, carried);
  name = outer;
  inContext(fmt::format("node '{}', loop", name), [&] {
    require(step.carried.size() == carried.size(), "a step hands on {} values; expected {}",
            step.carried.size(), carried.size());
    requireScalar(step.goesOn, DType::Bool, "the condition");
    if (step.goesOn) operandOf(step.goesOn);
    for (const Value& value : step.carried) operandOf(value);
    for (const Value& value : step.stacked) operandOf(value);
  });
  return step;
}

/// Nothing unless constants decide that there are steps, and how many. The nodes of an attempt that
/// is given up lead to no output.
std::optional<Values> Builder::State::writtenOut(const Loop& loop, int64_t mostSteps,
                                                 bool takesTensors) {
  const std::optional<int64_t> count = knownInteger(loop.count);
  if (loop.count && !count) return {};
  Step step{loop.condition, loop.carried};
  std::vector<Values> stacks;
  int64_t index = 0;
  for (;; ++index) {
    for (const Values* values : {&step.carried, &step.stacked}) {
      const auto isCheap = [&](const Value& value) {
        return index <= kLongestOnLengths ? isOfShapes(value) : value->isConstant();
      };
      if (!takesTensors && !std::ranges::all_of(*values, isCheap)) return {};
    }
    if ((count && index >= *count) || knownInteger(step.goesOn) == 0) break;
    if (!isAlwaysTrue(step.goesOn) || index == mostSteps) return {};
    step = stepOf(loop, builder.integer(index), step.carried);
    stacks.resize(step.stacked.size());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(step.stacked[i]);
  }
  if (index == 0) return {};
  for (Values& parts : stacks) step.carried.push_back(builder.add("stack", std::move(parts)));
  return step.carried;
}

/// Builds the body until what it assumes of the carried values holds for the next step too.
Values Builder::State::kept(const Loop& loop) {
  enum class Changes : uint8_t { Maybe, No, Yes };
  const std::string place = fmt::format("node '{}', loop", name);
  std::vector<Changes> changes(loop.carried.size(), Changes::Maybe);
  std::vector<Lengths> dims;
  for (const Value& value : loop.carried) dims.push_back(operandOf(value).dims);

  Node node;
  Step step;
  for (bool isSteady = false; !isSteady;) {
    InnerBlock block(*this);
    Values inputs = {make(DType::Int64, {})}, carried = loop.carried;
    for (size_t i = 0; i < carried.size(); ++i) {
      if (changes[i] != Changes::No) carried[i] = make(carried[i]->type, dims[i]);
    }
    step = stepOf(loop, inputs[0], carried);
    Values outputs = {step.goesOn ? step.goesOn : builder.boolean(true)};
    node = {"loop", {loop.count, isAlwaysTrue(loop.condition) ? nullptr : loop.condition}};
    isSteady = true;
    for (size_t i = 0; i < carried.size(); ++i) {
      requireAlike(carried[i], step.carried[i], place + ": a step takes and hands on");
      const bool isSame = shared(step.carried[i]) == shared(carried[i]);
      if (changes[i] == (isSame ? Changes::Maybe : Changes::No)) {
        changes[i] = isSame ? Changes::No : Changes::Yes;
        isSteady = false;
      }
      if (isSame && changes[i] == Changes::No) continue;
      if (widen(dims[i], operandOf(step.carried[i]).dims)) isSteady = false;
      node.inputs.push_back(loop.carried[i]);
      inputs.push_back(carried[i]);
      outputs.push_back(step.carried[i]);
    }
    appendTo(outputs, step.stacked);
    node.blocks.push_back(block.close(std::move(inputs), std::move(outputs)));
  }

  Values results = loop.carried;
  const std::optional<int64_t> count = knownInteger(loop.count);
  if ((count && *count <= 0) || knownInteger(loop.condition) == 0) {
    for (const Value& value : step.stacked) {
      Lengths none = {0};
      for (const int64_t length : value->dims) none.push_back(std::max<int64_t>(length, 0));
      results.push_back(builder.constant(Tensor::empty(cpu(), shapeOfTensor(none), value->type)));
    }
    return results;
  }
  const bool runsToCount = isAlwaysTrue(loop.condition) && isAlwaysTrue(step.goesOn);
  require(loop.count || !isAlwaysTrue(step.goesOn), "{}: it never ends", place);
  for (size_t i = 0; i < results.size(); ++i) {
    if (changes[i] == Changes::No) continue;
    results[i] = node.outputs.emplace_back(make(results[i]->type, dims[i]));
  }
  for (const Value& value : step.stacked) {
    Lengths all = value->dims;
    all.insert(all.begin(), runsToCount ? count.value_or(kFreeLength) : kFreeLength);
    inContext(place, [&] { shapeOfTensor(all); });
    results.push_back(node.outputs.emplace_back(make(value->type, all)));
  }
  append(std::move(node));
  return results;
}

Values Builder::addLoop(const Value& count, const Value& condition, const Values& carried,
                        const Body& body) {
  State& state = *state_;
  inContext(fmt::format("node '{}', loop", state.name), [&] {
    requireScalar(count, DType::Int64, "the count");
    requireScalar(condition, DType::Bool, "the condition");
    if (count) state.operandOf(count);
    if (condition) state.operandOf(condition);
    for (const Value& value : carried) state.operandOf(value);
  });
  const State::Loop loop{count, condition, carried, body};
  // A count past the limit is the stand-in for none, of a loop that its condition ends.
  const int64_t steps = knownInteger(count).value_or(0);
  if (state.unrollsLoops && (steps <= kLongestSteady || steps > kLongestWrittenOut)) {
    if (const auto results = state.writtenOut(loop, kLongestSteady, true)) return *results;
  }
  if (const auto results = state.writtenOut(loop, kLongestWrittenOut, false)) return *results;

  const int64_t freeBefore = state.freeValues;
  Values results;
  try {
    results = state.kept(loop);
  } catch (const Error&) {
    // Steps that differ in rank, or that need their index, are sound when written out.
    const int64_t most = steps > 0 && steps <= kLongestWrittenOut ? steps : kLongestSteady;
    if (const auto written = state.writtenOut(loop, most, true)) return *written;
    throw;
  }
  if (!state.unrollsLoops || state.freeValues == freeBefore) return results;
  return state.writtenOut(loop, kLongestWrittenOut, true).value_or(results);
}

void Builder::replay(const Node& node, std::map<Value, Value>& known) {
  const auto found = [&](std::span<const Value> values) {
    Values here;
    for (const Value& value : values) {
      const auto place = known.find(value);
      here.push_back(place == known.end() ? value : place->second);
      if (here.back() && here.back()->weight) state_->weightNames.try_emplace(here.back()->name);
    }
    return here;
  };
  const auto run = [&](const Block& block, const Values& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) known[block.inputs[i]] = inputs[i];
    for (const Node& inner : block.nodes) replay(inner, known);
    return found(block.outputs);
  };

  setName(node.name);
  const Values inputs = found(node.inputs);
  Values outputs;
  if (node.op == "if") {
    outputs = addIf(
        inputs[0], [&] { return run(node.blocks[0], {}); },
        [&] { return run(node.blocks[1], {}); });
  } else if (node.op == "loop") {
    outputs.assign(inputs.begin() + 2, inputs.end());
    const bool runs = knownInteger(inputs[0]).value_or(1) > 0 && knownInteger(inputs[1]) != 0;
    if (runs || node.outputs.size() > outputs.size()) {
      outputs = addLoop(inputs[0], inputs[1], outputs, [&](const Value& index, Values carried) {
        const auto count = std::ssize(carried);
        carried.insert(carried.begin(), index);
        const Values given = run(node.blocks[0], carried);
        const auto stacked = given.begin() + 1 + count;
        return Step{given[0], {given.begin() + 1, stacked}, {stacked, given.end()}};
      });
    }
  } else {
    outputs = addAll(node.op, inputs, node.attributes);
  }
  require(outputs.size() == node.outputs.size(), "node '{}', {}: it has {} outputs; expected {}",
          node.name, node.op, node.outputs.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) known[node.outputs[i]] = outputs[i];
}

}  // namespace paddle::convert
