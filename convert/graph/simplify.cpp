// What the Builder puts in the place of a node: a value that it has, or a constant.

#include <algorithm>
#include <numeric>

#include "convert/graph/builder_state.h"
#include "convert/graph/constants.h"

namespace paddle::convert {
namespace {

/// Evaluation makes no larger tensor out of smaller ones.
constexpr int64_t kLargestGrown = int64_t{1} << 24;
/// The values of a filled tensor are known up to this size.
constexpr int64_t kLargestFilled = 4096;

bool isAmong(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

int64_t sizeOf(const Lengths& dims) { return productOf(withoutSymbols(dims)); }

bool changesNothing(const Call& call) {
  const auto& [type, dims] = call.results.front();
  if (type != call.type(0) || dims != call.dims(0)) return false;
  if (isAmong(call.op, {"reshape", "expand", "flatten", "squeeze", "unsqueeze", "cast"})) {
    return true;
  }
  if (isAmong(call.op, {"floor", "ceil", "round", "detach"})) return type != DType::Float32;
  if (isAmong(call.op, {"sum", "mean", "max", "min"})) return dims.empty();
  if (call.op == "transpose") return std::ranges::is_sorted(call.attributes.integers("axes"));
  if (call.op == "slice") return call.attributes.integer("step") > 0;
  if (call.op == "concat") return call.inputs.size() == 1;
  if (call.op == "dropout") return call.attributes.number("rate") == 0;
  return call.op == "pad" &&
         std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                     [](const Value& amount) { return knownInteger(amount) == 0; });
}

/// The symbol of a free length, or a constant that could be a length.
int64_t asLength(const Call& call, size_t input) {
  if (call.type(input) != DType::Int64 || !call.dims(input).empty()) return kFreeLength;
  const std::optional<int64_t> known = knownInteger(call.inputs[input]);
  return known ? std::max(*known, kFreeLength) : call.operands[input].symbol;
}

Tensor placesFrom(int64_t first, const Lengths& dims) {
  Lengths places(productOf(dims));
  std::iota(places.begin(), places.end(), first);
  return tensorOfIntegers(places, dims);
}

}  // namespace

Value Builder::State::simplified(const Call& call) {
  if (changesNothing(call)) return call.inputs[0];
  if (call.op == "pad") return withoutCuts(call);
  if (call.op == "resize") return withScaledLengths(call);
  if (call.op == "transpose") {
    const auto found = facts.find(call.inputs[0]);
    if (found == facts.end() || !found->second.transposed) return nullptr;
    Lengths axes = call.attributes.integers("axes");
    for (int64_t& axis : axes) axis = found->second.axes[axis];
    return builder.add("transpose", {found->second.transposed}, {{"axes", axes}});
  }
  const Value known = ofLengths(call);
  return known ? known : ofNeutral(call);
}

/// A negative amount of a pad is a slice.
Value Builder::State::withoutCuts(const Call& call) {
  const Lengths axes = call.attributes.integers("axes");
  Values inputs = call.inputs;
  for (size_t i = 1; i < inputs.size(); ++i) {
    const int64_t amount = knownInteger(inputs[i]).value_or(0);
    if (amount >= 0) continue;
    const Value start = i % 2 == 1 ? builder.integer(-amount) : nullptr;
    const Value end = i % 2 == 1 ? nullptr : inputs[i];
    inputs[0] = builder.add("slice", {inputs[0], start, end}, {{"axis", axes[(i - 1) / 2]}});
    inputs[i] = builder.integer(0);
  }
  return inputs == call.inputs ? nullptr : builder.add("pad", inputs, call.attributes);
}

Value Builder::State::withScaledLengths(const Call& call) {
  const Lengths& dims = call.results.front().dims;
  Values inputs = call.inputs;
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!inputs[i] && dims[i + 1] >= 0) inputs[i] = builder.integer(dims[i + 1]);
  }
  return inputs == call.inputs ? nullptr : builder.add("resize", inputs, call.attributes);
}

int64_t Builder::State::symbolOf(const Call& call) {
  if (call.op == "length") return call.dims(0)[call.attributes.integer("axis")];
  if (call.op == "multiply") return symbols.product(Lengths{asLength(call, 0), asLength(call, 1)});
  if (isAmong(call.op, {"floor_divide", "truncate_divide"})) {
    return symbols.quotient(asLength(call, 0), asLength(call, 1));
  }
  return kFreeLength;
}

/// What holds whatever the free lengths are: each equals itself, and none is negative.
Value Builder::State::ofLengths(const Call& call) {
  if (const int64_t length = symbolOf(call); length >= 0) return builder.integer(length);
  if (call.op == "modulo" &&
      symbols.quotient(asLength(call, 0), asLength(call, 1)) != kFreeLength) {
    return builder.integer(0);
  }
  if (!isAmong(call.op, {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}) ||
      !call.results.front().dims.empty()) {
    return nullptr;
  }
  const int64_t a = call.operands[0].symbol, b = call.operands[1].symbol;
  if (a == kFreeLength && b == kFreeLength) return nullptr;
  const size_t free = a == kFreeLength ? 1 : 0;
  const std::optional<int64_t> other = knownInteger(call.inputs[1 - free]);
  const bool setsZeroAside = free == 0 ? isAmong(call.op, {"less", "greater_equal"})
                                       : isAmong(call.op, {"greater", "less_equal"});
  if (a != b && !(other && (*other < 0 || (*other == 0 && setsZeroAside)))) return nullptr;
  Values standIns = call.inputs;
  for (Value& input : standIns) {
    if (!input->isConstant()) input = builder.integer(0);
  }
  return builder.add(call.op, standIns);
}

/// Such as x + 0, and a choice by a constant.
Value Builder::State::ofNeutral(const Call& call) {
  const auto ifFits = [&](size_t input) {
    return call.dims(input) == call.results.front().dims ? call.inputs[input] : nullptr;
  };
  if (call.op == "where") {
    const std::optional<int64_t> condition = knownInteger(call.inputs[0]);
    return condition ? ifFits(*condition != 0 ? 1 : 2) : nullptr;
  }
  const bool commutes = isAmong(call.op, {"add", "multiply", "and", "or"});
  if (!commutes && !isAmong(call.op, {"subtract", "divide", "power"})) return nullptr;
  const double neutral = isAmong(call.op, {"add", "subtract", "or"}) ? 0 : 1;
  for (size_t side = commutes ? 0 : 1; side < 2; ++side) {
    const std::optional<double> known = knownNumber(call.inputs[side]);
    if (known == neutral) return ifFits(1 - side);
    if (known && call.type(0) == DType::Bool) return ifFits(side);
  }
  return nullptr;
}

Tensor Builder::State::knownValues(const Value& value) const {
  if (value->weight) return {};
  return value->data ? value->data : facts.at(value).values;
}

Tensor Builder::State::evaluated(const Operator& op, const Call& call) {
  const auto& [type, dims] = call.results.front();
  const int64_t size = sizeOf(dims);
  if (op.evaluate == nullptr || size < 0) return {};
  Tensors inputs;
  int64_t given = 0;
  for (const Value& input : call.inputs) {
    inputs.push_back(input ? knownValues(input) : Tensor());
    if (input && !inputs.back()) return {};
    given += inputs.back().size();
  }
  if (size > (call.op == "expand" ? kLargestFilled : std::max(given, kLargestGrown))) return {};
  const bool isView = isAmong(call.op, {"reshape", "flatten", "squeeze", "unsqueeze"});
  if (!isView) spend(0, op.kind == Operator::Kind::Other ? std::max(size, given) : size);
  return size == 0 ? Tensor::empty(cpu(), Shape(dims), type) : op.evaluate(call, inputs);
}

/// Once the inputs' shapes are put in, a constant length may be the batch's. Lowering can find it
/// in an `expand`, but not in a constant.
bool Builder::State::staysFilled(const Call& call, const Tensor& values) const {
  if (values.shape().rank() == 0 || values.size() == 0) return false;
  if (call.op == "expand") return unrollsLoops || values.type() == DType::Float32;
  return unrollsLoops && std::ranges::any_of(call.inputs, [](const Value& input) {
           return input && !input->isConstant();
         });
}

Values Builder::State::knownElements(const Value& value) {
  if (value->rank() == 0) return {value};
  if (value->weight) return {};
  const Tensor values = knownValues(value);
  if (!values) return facts.at(value).elements;
  Values elements;
  for (int64_t place = 0; values.size() <= kMostFollowed && place < values.size(); ++place) {
    elements.push_back(builder.constant(takenFrom(values, {place}, {})));
  }
  return elements;
}

/// Runs the operator on the places of its inputs' elements, to see where each ends up.
Values Builder::State::followed(const Operator& op, const Call& call) {
  using enum Operator::Kind;
  const Lengths& dims = call.results.front().dims;
  const int64_t size = sizeOf(dims);
  if (op.kind == Other || size < 1 || size > kMostFollowed) return {};
  if (op.kind == Elementwise && dims.empty()) return {};

  Values pool;
  Tensors places;
  for (const Value& input : call.inputs) {
    if (op.kind == Moves && !places.empty()) {
      if (input && !input->isConstant()) return {};
      places.push_back(input ? input->data : Tensor());
      continue;
    }
    const Values elements = knownElements(input);
    if (std::ssize(elements) != productOf(input->dims)) return {};
    places.push_back(placesFrom(std::ssize(pool), input->dims));
    pool.insert(pool.end(), elements.begin(), elements.end());
  }

  Values elements;
  if (op.kind != Elementwise) {
    for (const int64_t place : integersOf(op.evaluate(call, places))) {
      elements.push_back(pool[place]);
    }
    return elements;
  }
  std::vector<Values> operands(size);
  for (const Tensor& ofInput : places) {
    const Lengths spread = integersOf(broadcastTo(ofInput, dims));
    for (int64_t i = 0; i < size; ++i) operands[i].push_back(pool[spread[i]]);
  }
  for (Values& each : operands) {
    elements.push_back(builder.add(call.op, std::move(each), call.attributes));
  }
  return elements;
}

}  // namespace paddle::convert
