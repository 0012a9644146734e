#include "convert/onnx/translation.h"

#include <algorithm>
#include <cmath>

namespace paddle::convert::onnx_reader {
namespace {

/// Loops and calls of functions read a node many times. Each of its names and attributes counts.
constexpr int64_t kMostWork = 8 * kMostNodes;

bool looksLikeWeight(const Tensor& data, bool isSetting) {
  constexpr int64_t kLongestSetting = 2 * Shape::kMostAxes;
  constexpr float kMasked = 1e30F;  // attention masks hold minus infinity or the lowest float
  if (data.type() != DType::Float32 || data.shape().rank() == 0 || data.size() == 0) return false;
  if (isSetting && data.size() <= kLongestSetting) return false;
  return std::ranges::all_of(data.host<const float>(),
                             [](float value) { return std::abs(value) < kMasked; });
}

}  // namespace

Scope::Scope(const Call& call, const Scope* outer, int depth)
    : call_(call), outer_(outer), depth_(depth) {
  require(depth <= kDeepestBlock, "graphs and functions are nested more than {} deep",
          kDeepestBlock);
}

void Scope::bind(const std::string& name, Operand operand) {
  if (name.empty()) return;
  require(operands_.emplace(name, std::move(operand)).second, "'{}' is defined twice", name);
}

void Scope::bindMissing(const onnx::NodeProto& node, int index) {
  missing_[node.output(index)] = {&node, index};
}

Operand Scope::find(const std::string& name) const {
  if (name.empty()) return {};
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->operands_.find(name); found != scope->operands_.end()) {
      return found->second;
    }
    if (const auto found = scope->missing_.find(name); found != scope->missing_.end()) {
      const auto [node, index] = found->second;
      fail("it reads '{}', but output {} of node '{}' ({}) is not supported", name, index,
           sourceName(*node), node->op_type());
    }
  }
  fail("it reads '{}', which is no input, initializer or output of an earlier node", name);
}

AttributesByName Scope::attributesOf(const onnx::NodeProto& node) const {
  AttributesByName attributes;
  for (const onnx::AttributeProto& own : node.attribute()) {
    const onnx::AttributeProto* attribute = &own;
    if (!own.ref_attr_name().empty()) {
      const auto found = call_.attributes.find(own.ref_attr_name());
      if (found == call_.attributes.end()) continue;
      attribute = found->second;
    }
    require(attributes.emplace(own.name(), attribute).second, "the attribute '{}' is given twice",
            own.name());
  }
  return attributes;
}

std::vector<const onnx::ValueInfoProto*> inputsOf(const onnx::GraphProto& graph) {
  std::set<std::string_view> initialized;
  for (const onnx::TensorProto& tensor : graph.initializer()) initialized.insert(tensor.name());
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!initialized.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

Operands Translation::runModel(const onnx::GraphProto& graph, const Operands& arguments) {
  const Call call{survey.opset};
  Operands outputs;
  try {
    outputs = runGraph(graph, Scope(call, nullptr, -1), arguments);
  } catch (const Error&) {
    if (refusals.empty()) throw;  // else it may only follow from what was refused
  }
  throwRefusals();
  return outputs;
}

void Translation::throwRefusals() const {
  std::vector<std::string> lines;
  for (const auto& [what, nodes] : refusals) {
    std::string& line = lines.emplace_back(
        fmt::format("node '{}' ({}): {}", *nodes.begin(), what.first, what.second));
    if (nodes.size() > 1) line += fmt::format(" (and in {} more)", nodes.size() - 1);
  }
  require(lines.empty(), "{}", fmt::join(lines, "\n"));
}

Operands Translation::runGraph(const onnx::GraphProto& graph, const Scope& outer,
                               const Operands& arguments) {
  require(graph.sparse_initializer().empty(), "sparse initializers are not supported");
  countWork(1 + graph.input_size() + graph.initializer_size() + graph.output_size());
  Scope scope(outer.call(), &outer, outer.depth() + 1);
  const std::vector<const onnx::ValueInfoProto*> inputs = inputsOf(graph);
  require(inputs.size() == arguments.size(), "it has {} inputs; expected {}", inputs.size(),
          arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) scope.bind(inputs[i]->name(), arguments[i]);
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    scope.bind(tensor.name(), store(&tensor, tensor.name(), tensors.read(tensor), true));
  }
  for (const onnx::NodeProto& node : graph.node()) runNode(node, scope);
  Operands outputs;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    outputs.push_back(inContext("an output", [&] { return scope.find(output.name()); }));
    require(static_cast<bool>(outputs.back()), "the output '{}' has no value", output.name());
  }
  return outputs;
}

void Translation::runNode(const onnx::NodeProto& node, Scope& scope) {
  inContext(fmt::format("node '{}' ({})", sourceName(node), node.op_type()), [&] {
    countWork(1 + node.input_size() + node.output_size() + node.attribute_size());
    Operands outputs;
    if (const Function* function = survey.functionOf(node)) {
      outputs = runFunction(*function, node, scope);
    } else {
      const Mapper* mapper = findMapper(node.op_type());
      require(mapper != nullptr, "the operator is not supported");
      require(scope.call().opset > 0, "the model does not say which opset it uses");
      Operation operation(node, scope, *this);
      builder.setName(operation.name());
      outputs = (*mapper)(operation).operands;
      operation.refuseUnread();
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (i < std::ssize(outputs)) {
        scope.bind(node.output(i), outputs[i]);
      } else {
        scope.bindMissing(node, i);
      }
    }
  });
}

Operands Translation::runFunction(const Function& function, const onnx::NodeProto& node,
                                  const Scope& caller) {
  const onnx::FunctionProto& proto = *function.proto;
  require(node.input_size() <= proto.input_size(), "it has {} inputs; the function takes {}",
          node.input_size(), proto.input_size());
  countWork(proto.input_size() + proto.output_size() + std::ssize(function.defaults));
  Call call{function.opset, caller.attributesOf(node)};
  for (const onnx::AttributeProto& fallback : function.defaults) {
    call.attributes.emplace(fallback.name(), &fallback);
  }
  Scope scope(call, nullptr, caller.depth() + 1);
  for (int i = 0; i < proto.input_size(); ++i) {
    scope.bind(proto.input(i), i < node.input_size() ? caller.find(node.input(i)) : Operand{});
  }
  for (const onnx::NodeProto& inner : proto.node()) runNode(inner, scope);
  Operands outputs;
  for (const std::string& name : proto.output()) outputs.push_back(scope.find(name));
  return outputs;
}

void Translation::countWork(int64_t amount) {
  require((work_ += amount) <= kMostWork,
          "with its functions and loops written out, the model is past the limit of {} nodes",
          kMostNodes);
}

Operand Translation::store(const void* origin, const std::string& name, const Tensor& data,
                           bool mayBeWeight) {
  std::shared_ptr<Stored>& stored = stored_[{origin, data.address()}];
  if (!stored) {
    const bool isWeight = mayBeWeight && !survey.isRecurrentWeight(name) &&
                          looksLikeWeight(data, survey.isSetting(name));
    stored = std::make_shared<Stored>(Stored{name, data, isWeight});
  }
  return {.stored = stored};
}

Value Translation::valueOf(const Operand& operand) {
  require(!operand.sequence, "found a sequence; expected a tensor");
  if (!operand.stored) return operand.value;
  auto& [name, data, isWeight, value] = *operand.stored;
  if (!value) {
    value = isWeight ? builder.weight(name, lengthsOf(data.shape()), data) : builder.constant(data);
  }
  return value;
}

}  // namespace paddle::convert::onnx_reader
