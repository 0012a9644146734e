#include "convert/graph/builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "convert/graph/builder_state.h"
#include "convert/graph/constants.h"
#include "math/tensor_math.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

/// The limits of the work for one graph, in calls and in elements of evaluated constants.
constexpr int64_t kMostSteps = 2 * kMostNodes;
constexpr int64_t kMostElements = int64_t{1} << 28;

template <class T>
void appendBytes(std::string& key, const T* values, size_t count) {
  key.append(reinterpret_cast<const char*>(&count), sizeof count);
  key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

/// Equal for calls that compute the same.
std::string keyOf(const Call& call) {
  std::string key = call.op + '\0';
  for (const Value& input : call.inputs) {
    const auto address = reinterpret_cast<uintptr_t>(input.get());
    appendBytes(key, &address, 1);
  }
  for (const auto& [name, attribute] : call.attributes.entries()) {
    key += name;
    std::visit(
        [&]<class T>(const T& held) {
          if constexpr (std::is_arithmetic_v<T>) {
            appendBytes(key, &held, 1);
          } else {
            appendBytes(key, held.data(), held.size());
          }
        },
        attribute);
  }
  return key;
}

std::string placeOf(const std::string& name, const Call& call) {
  constexpr size_t kMostShown = 6;
  std::vector<std::string> inputs;
  for (const Value& input : call.inputs) {
    if (inputs.size() == kMostShown) break;
    if (!input) continue;
    const bool isInteger = input->type == DType::Int64 && input->rank() == 0 && input->isConstant();
    inputs.push_back(isInteger ? std::to_string(*knownInteger(input)) : describe(*input));
  }
  return fmt::format("{}{}({})", name.empty() ? "" : fmt::format("node '{}', ", name), call.op,
                     fmt::join(inputs, ", "));
}

/// A checkpoint has a file for each parameter, and a source's names may hold any character.
std::string plainName(const std::string& name) {
  constexpr size_t kLongest = 200;
  std::string plain = name.substr(0, kLongest);
  const auto isOdd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; };
  std::ranges::replace_if(plain, isOdd, '_');
  return plain.empty() || plain.front() == '.' ? '_' + plain : plain;
}

void checkDims(const Lengths& dims, int64_t least) {
  if (dims.size() > Shape::kMostAxes ||
      std::ranges::any_of(dims, [&](int64_t length) { return length < least; })) {
    fail("the shape is {}; expected up to {} lengths, none negative", textOfLengths(dims),
         Shape::kMostAxes);
  }
  productOf(dims);
}

void applyRule(const Operator& op, Call& call) {
  const size_t count = call.inputs.size();
  require(count >= op.leastInputs, "it has {} inputs; expected at least {}", count, op.leastInputs);
  require(count <= op.mostInputs, "it has {} inputs; expected at most {}", count, op.mostInputs);
  if (op.mostInputs != Operator::kAny) call.inputs.resize(op.mostInputs);
  call.operands.resize(call.inputs.size());
  op.rule(call);
  for (const auto& [name, value] : call.given.entries()) {
    // A rule leaves these two out once they say nothing.
    const bool isSettled = (name == "same" && call.attributes.has("pads")) ||
                           (name == "scales" && call.op == "resize");
    require(call.attributes.has(name) || isSettled, "it has no attribute '{}'", name);
  }
  for (const Call::Result& result : call.results) checkDims(withoutSymbols(result.dims), -1);
}

}  // namespace

void Builder::State::spend(int64_t steps, int64_t elements) {
  require((stepsSpent += steps) <= kMostSteps,
          "evaluating the model takes more than the limit of {} steps", kMostSteps);
  require((elementsSpent += elements) <= kMostElements,
          "the model computes more than the limit of {} constant values", kMostElements);
}

Call::Operand Builder::State::operandOf(const Value& value) const {
  require(value != nullptr, "a value is missing");
  if (value->data || value->weight) return {value->dims};
  const auto found = facts.find(value);
  require(found != facts.end() && std::ranges::count(scopes, found->second.scope, &Scope::id) > 0,
          "'{}' is read outside the block that makes it", value->name);
  return found->second.operand;
}

Value Builder::State::make(DType type, Lengths dims) {
  Value value = std::make_shared<ValueInfo>(ValueInfo{name, type, withoutSymbols(dims)});
  if (std::ranges::count(value->dims, kFreeLength) > 0) ++freeValues;
  for (int64_t& length : dims) {
    if (length == kFreeLength) length = symbols.fresh();
  }
  facts[value] = {.operand = {std::move(dims)}, .scope = scopes.back().id};
  return value;
}

Value Builder::State::shared(const Value& value) {
  if (!value || !value->isConstant() || value->data.size() > kMostFollowed) return value;
  std::string key = nameOfType(value->type);
  appendBytes(key, value->dims.data(), value->dims.size());
  appendBytes(key, static_cast<const char*>(value->data.address()),
              value->data.size() * bytesOf(value->type));
  return smallConstants.try_emplace(std::move(key), value).first->second;
}

void Builder::State::append(Node node) {
  require(++nodes <= kMostNodes, "the model has more than the limit of {} nodes", kMostNodes);
  node.name = name;
  scopes.back().block.nodes.push_back(std::move(node));
}

Values Builder::State::emit(const Call& call) {
  const bool ofShapes =
      call.op == "length" ||
      std::ranges::all_of(call.inputs, [&](const Value& x) { return isOfShapes(x); });
  Values outputs;
  for (const auto& [type, dims] : call.results) outputs.push_back(make(type, dims));
  Facts& first = facts[outputs.front()];
  first.isOfShapes = ofShapes && outputs.front()->rank() <= 1 && call.op != "expand";
  first.operand.symbol = symbolOf(call);
  if (call.op == "transpose") {
    first.transposed = call.inputs[0];
    first.axes = call.attributes.integers("axes");
  }
  append({call.op, call.inputs, call.attributes, {}, outputs});
  return outputs;
}

Values Builder::State::addChecked(const Operator& op, const Call& call) {
  if (Value simpler = simplified(call)) return {std::move(simpler)};
  std::string key = keyOf(call);
  for (const Scope& scope : scopes) {
    if (const auto found = scope.made.find(key); found != scope.made.end()) return found->second;
  }

  const Tensor values = evaluated(op, call);
  if (values && !staysFilled(call, values)) return {builder.constant(values)};
  Values elements = values ? Values() : followed(op, call);
  if (!elements.empty() && call.results.front().dims.empty()) return elements;
  if (!elements.empty() && std::ranges::all_of(elements, &ValueInfo::isConstant)) {
    const Tensor all = builder.add("stack", elements)->data;
    return {builder.constant(all.reshaped(Shape(call.results.front().dims)))};
  }

  Values outputs = emit(call);
  facts[outputs.front()].values = values;
  facts[outputs.front()].elements = elements;
  if (call.op != "dropout") scopes.back().made.emplace(std::move(key), outputs);
  return outputs;
}

Builder::Builder() : state_(std::make_unique<State>(*this)) {}
Builder::~Builder() = default;

Value Builder::input(const std::string& name, DType type, Lengths dims, Lengths example) {
  return inContext(fmt::format("input '{}'", name), [&] {
    require(state_->inputNames.insert(name).second, "there are two of that name");
    checkDims(dims, kFreeLength);
    checkDims(example, 0);
    const auto fits = [](int64_t given, int64_t known) { return known < 0 || given == known; };
    require(std::ranges::equal(example, dims, fits), "the shape is {}; expected {}",
            textOfLengths(example), textOfLengths(dims));
    const std::string outer = std::exchange(state_->name, name);
    Value value = state_->make(type, dims);
    state_->name = outer;
    state_->facts[value].scope = state_->scopes.front().id;
    state_->scopes.front().block.inputs.push_back(value);
    state_->graph.exampleDims.push_back(std::move(example));
    return value;
  });
}

Value Builder::weight(const std::string& name, Lengths dims, Tensor data, WeightInfo info) {
  inContext(fmt::format("weight '{}'", name), [&] {
    checkDims(dims, 0);
    if (!data) return;
    require(data.type() == DType::Float32, "it holds {}; expected floats", nameOfType(data.type()));
    require(data.size() == productOf(dims), "it has {} values; expected those of the shape {}",
            data.size(), textOfLengths(dims));
    data = reshapedWhole(data, Shape(dims));
  });
  const std::string plain = plainName(name);
  std::string unique = plain;
  while (!state_->weightNames.try_emplace(unique, 0).second) {
    unique = fmt::format("{}_{}", plain, ++state_->weightNames[plain]);
  }
  return std::make_shared<ValueInfo>(
      ValueInfo{unique, DType::Float32, std::move(dims), std::move(data), info});
}

Value Builder::constant(Tensor data) {
  require(static_cast<bool>(data), "a constant has no values");
  if (!data.isContiguous()) data = data.clone();
  return state_->shared(std::make_shared<ValueInfo>(
      ValueInfo{data.size() > 1 ? state_->name : "", data.type(), lengthsOf(data.shape()), data}));
}

Value Builder::integer(int64_t value) { return constant(tensorOfIntegers({value}, {})); }
Value Builder::number(double value) { return constant(tensorOfNumbers({value}, {})); }
Value Builder::boolean(bool value) { return constant(tensorOfIntegers({value}, {}, DType::Bool)); }

Values Builder::integers(const Lengths& values) {
  Values all;
  for (const int64_t value : values) all.push_back(integer(value));
  return all;
}

void Builder::setName(std::string name) {
  constexpr size_t kLongest = 256;  // each node and value has a copy
  name.resize(std::min(name.size(), kLongest));
  state_->name = std::move(name);
}

Value Builder::add(const std::string& op, Values inputs, Attributes attributes) {
  return addAll(op, std::move(inputs), std::move(attributes)).front();
}

Values Builder::addAll(const std::string& op, Values inputs, Attributes attributes) {
  Call call{op, std::move(inputs), std::move(attributes), state_->symbols};
  try {
    state_->spend(1 + std::ssize(call.inputs) / Shape::kMostAxes);
    const Operator& known = operatorNamed(op);
    for (Value& input : call.inputs) {
      input = state_->shared(input);
      call.operands.push_back(input ? state_->operandOf(input) : Call::Operand());
    }
    applyRule(known, call);
    return state_->addChecked(known, call);
  } catch (const Error& error) {
    fail("{}: {}", placeOf(state_->name, call), error.what());
  }
}

Value Builder::length(const Value& x, int64_t axis) { return add("length", {x}, {{"axis", axis}}); }

Values Builder::lengths(const Value& x) {
  const auto rank = std::ssize(state_->operandOf(x).dims);
  Values all;
  for (int64_t axis = 0; axis < rank; ++axis) all.push_back(length(x, axis));
  return all;
}

Values Builder::elements(const Value& vector) {
  constexpr int64_t kLongest = 1 << 16;
  const Lengths dims = state_->operandOf(vector).dims;
  if (dims.empty()) return {vector};
  require(dims.size() == 1 && dims[0] >= 0 && dims[0] <= kLongest,
          "'{}' is {}; expected a vector of a known length, up to {}", vector->name,
          describe(*vector), kLongest);
  Values all = state_->knownElements(vector);
  while (std::ssize(all) < dims[0]) {
    all.push_back(add("gather", {vector, integer(std::ssize(all))}));
  }
  return all;
}

void Builder::unrollLoops() { state_->unrollsLoops = true; }

void Builder::output(const std::string& name, const Value& value, double lossWeight) {
  inContext(fmt::format("output '{}'", name), [&] {
    state_->operandOf(value);
    require(state_->outputNames.insert(name).second, "there are two of that name");
  });
  state_->scopes.front().block.outputs.push_back(value);
  state_->graph.outputNames.push_back(name);
  if (lossWeight != 0) state_->graph.losses[name] = lossWeight;
}

Graph Builder::finish() {
  Graph graph = std::move(state_->graph);
  graph.body = std::move(state_->scopes.front().block);
  state_ = std::make_unique<State>(*this);
  removeDeadCode(graph.body);
  return graph;
}

std::optional<int64_t> knownInteger(const Value& value) {
  if (!value || !value->isConstant() || value->data.size() != 1) return {};
  return integersOf(value->data).front();
}

std::optional<double> knownNumber(const Value& value) {
  if (!value || !value->isConstant() || value->data.size() != 1) return {};
  return numbersOf(value->data).front();
}

}  // namespace paddle::convert
