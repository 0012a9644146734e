#include "convert/onnx/operation.h"

#include <fmt/format.h>

#include <algorithm>

#include "convert/graph/constants.h"
#include "convert/onnx/translation.h"
#include "proto/import/onnx.pb.h"

namespace paddle::convert::onnx_reader {
namespace {

using onnx::AttributeProto;

std::map<std::string, Mapper>& allMappers() {
  static std::map<std::string, Mapper> mappers;
  return mappers;
}

/// Exporters number the tensors that they compute themselves.
bool isNumbered(const std::string& name) {
  return name.starts_with("onnx::") || name.starts_with("val_") ||
         name.find_first_not_of("0123456789") == std::string::npos;
}

}  // namespace

bool addMappers(std::initializer_list<std::pair<const char*, Mapper>> mappers) {
  allMappers().insert(mappers.begin(), mappers.end());
  return true;
}

const Mapper* findMapper(const std::string& type) {
  const auto found = allMappers().find(type);
  return found == allMappers().end() ? nullptr : &found->second;
}

Outputs::Outputs(const Values& values) {
  for (const Value& value : values) operands.push_back({value});
}

Operation::Operation(const onnx::NodeProto& node, const Scope& scope, Translation& translation)
    : builder(translation.builder),
      node_(node),
      scope_(scope),
      translation_(translation),
      name_(translation.survey.readableName(node)),
      attributes_(scope.attributesOf(node)) {
  for (const std::string& input : node.input()) {
    if (inputs_.emplace_back(scope.find(input))) unreadInputs_.insert(inputCount() - 1);
  }
  for (const auto& [name, attribute] : attributes_) unreadAttributes_.insert(name);
}

int64_t Operation::opset() const { return scope_.call().opset; }
int Operation::outputCount() const { return node_.output_size(); }

const Operand& Operation::operand(int index) {
  require(hasInput(index), "input {} is missing", index);
  unreadInputs_.erase(index);
  return inputs_[index];
}

Value Operation::input(int index) {
  const Operand& found = operand(index);
  if (Stored* stored = found.stored.get(); stored && !stored->value && isNumbered(stored->name)) {
    stored->name = name_ + (index == 2 || node_.op_type() == "Add" ? ".bias" : ".weight");
  }
  return valueOf(found);
}

Values Operation::inputs() {
  Values values = {input(0)};
  for (int i = 1; i < inputCount(); ++i) values.push_back(input(i));
  return values;
}

Value Operation::valueOf(const Operand& operand) { return translation_.valueOf(operand); }

Tensor Operation::dataOf(int index) {
  const Operand& found = operand(index);
  return found.stored ? found.stored->data : valueOf(found)->data;
}

Lengths Operation::knownIntegers(int index) {
  const Tensor data = dataOf(index);
  require(data && data.type() == DType::Int64, "input {} must be constant integers", index);
  return integersOf(data);
}

std::vector<double> Operation::knownNumbers(int index) {
  const Tensor data = dataOf(index);
  require(static_cast<bool>(data), "input {} must be a constant", index);
  return numbersOf(data);
}

double Operation::knownNumber(int index) {
  const std::vector<double> values = knownNumbers(index);
  require(values.size() == 1, "input {} has {} values; expected one", index, values.size());
  return values[0];
}

Values Operation::lengthsIn(int index) {
  const Value vector = input(index);
  require(vector->type == DType::Int64 && vector->rank() <= 1,
          "input {} must be a vector of integers", index);
  if (vector->rank() == 0) return {vector};
  require(vector->dims[0] <= kLongestSequence, "input {} has {} values; the limit is {}", index,
          vector->dims[0], kLongestSequence);
  return builder.elements(vector);
}

const AttributeProto* Operation::attribute(const std::string& name, int type, bool isOptional) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    require(isOptional, "the attribute '{}' is missing", name);
    return nullptr;
  }
  require(found->second->type() == type, "the attribute '{}' is {}; expected {}", name,
          AttributeProto::AttributeType_Name(found->second->type()),
          AttributeProto::AttributeType_Name(type));
  unreadAttributes_.erase(name);
  return found->second;
}

int64_t Operation::integer(const std::string& name, std::optional<int64_t> fallback) {
  const AttributeProto* found = attribute(name, AttributeProto::INT, fallback.has_value());
  return found ? found->i() : *fallback;
}

bool Operation::flag(const std::string& name, bool fallback) {
  const int64_t value = integer(name, fallback ? 1 : 0);
  require(value == 0 || value == 1, "{} is {}; expected 0 or 1", name, value);
  return value == 1;
}

double Operation::number(const std::string& name, std::optional<double> fallback) {
  const AttributeProto* found = attribute(name, AttributeProto::FLOAT, fallback.has_value());
  // By way of its shortest text, so that 1e-5 does not become 9.99999974e-6.
  return found ? std::strtod(fmt::to_string(found->f()).c_str(), nullptr) : *fallback;
}

std::string Operation::text(const std::string& name, std::optional<std::string> fallback) {
  const AttributeProto* found = attribute(name, AttributeProto::STRING, fallback.has_value());
  return found ? found->s() : *fallback;
}

std::string Operation::choice(const std::string& name, const std::vector<std::string>& choices) {
  std::string chosen = text(name, choices.front());
  if (std::ranges::count(choices, chosen) > 0) return chosen;
  refuse(fmt::format("{} is '{}'; expected one of {}", name, chosen, fmt::join(choices, ", ")));
  return choices.front();
}

Lengths Operation::integers(const std::string& name, std::optional<Lengths> fallback) {
  const AttributeProto* found = attribute(name, AttributeProto::INTS, fallback.has_value());
  return found ? Lengths(found->ints().begin(), found->ints().end()) : *fallback;
}

std::vector<double> Operation::numbers(const std::string& name) {
  const auto& values = attribute(name, AttributeProto::FLOATS, false)->floats();
  return {values.begin(), values.end()};
}

std::vector<std::string> Operation::texts(const std::string& name) {
  const auto& values = attribute(name, AttributeProto::STRINGS, false)->strings();
  return {values.begin(), values.end()};
}

Tensor Operation::tensor(const std::string& name) {
  return translation_.tensors.read(attribute(name, AttributeProto::TENSOR, false)->t());
}

Lengths Operation::integersOrInput(const std::string& name, int index, int64_t since) {
  if (opset() < since) return integers(name, Lengths{});
  return hasInput(index) ? knownIntegers(index) : Lengths{};
}

Operands Operation::runGraph(const std::string& name, const Operands& arguments) {
  const onnx::GraphProto& graph = attribute(name, AttributeProto::GRAPH, false)->g();
  Operands results =
      inContext(name, [&] { return translation_.runGraph(graph, scope_, arguments); });
  builder.setName(name_);
  return results;
}

Operand Operation::store(const Tensor& data, bool isCopy) {
  require(outputCount() == 1, "it has {} outputs; expected one", outputCount());
  if (isCopy) countMadeValues(data.size());
  const bool mayBeWeight = isCopy || (translation_.survey.storesWeightsInNodes && data.size() > 1);
  return translation_.store(&node_, node_.output(0), data, mayBeWeight);
}

Value Operation::weightFrom(int index, const std::string& role, const WeightInfo& info,
                            const std::function<Tensor(const Tensor&)>& make) {
  const Tensor source = dataOf(index);
  const std::string name = name_ + "." + role;
  const std::string owner = info.isTrained ? "" : sourceName(node_);
  auto& [keptSource, weight] = translation_.madeWeights[{source.address(), owner + role}];
  if (!weight) {
    if (!info.isTrained) countMadeValues(source.size());
    keptSource = source;
    const Tensor data = make(source);
    weight = builder.weight(name, lengthsOf(data.shape()), data, info);
  }
  return weight;
}

Value Operation::freedBatch(const Value& length) const {
  return knownInteger(length) == translation_.declaredBatch ? translation_.freedBatch : nullptr;
}

void Operation::countMadeValues(int64_t count) {
  constexpr int64_t kMost = 1 << 26;
  require((translation_.madeValues += count) <= kMost,
          "the tables and copies that the model needs are past the limit of {} values", kMost);
}

void Operation::warn(const std::string& text) { translation_.warnings.insert(text); }

void Operation::refuse(const std::string& problem) {
  translation_.refusals[{node_.op_type(), problem}].insert(sourceName(node_));
}

void Operation::refuseUnread() {
  for (const std::string& name : unreadAttributes_) {
    refuse(fmt::format("the attribute '{}' is not supported in opset {}", name, opset()));
  }
  for (const int index : unreadInputs_) {
    refuse(fmt::format("input {} is not supported in opset {}", index, opset()));
  }
}

}  // namespace paddle::convert::onnx_reader
