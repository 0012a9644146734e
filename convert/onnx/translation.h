#pragma once

#include <unordered_map>

#include "convert/onnx/operation.h"
#include "convert/onnx/survey.h"
#include "convert/onnx/tensors.h"

namespace paddle::convert::onnx_reader {

using AttributesByName = std::map<std::string, const onnx::AttributeProto*>;

/// What holds throughout the model's graph, or one call of a function.
struct Call {
  int64_t opset;
  AttributesByName attributes;
};

/// The names of one graph, and of those around it.
class Scope {
 public:
  Scope(const Call& call, const Scope* outer, int depth);

  const Call& call() const { return call_; }
  int depth() const { return depth_; }

  void bind(const std::string& name, Operand operand);
  /// For an output that the node's mapper did not give. It is an Error to read it.
  void bindMissing(const onnx::NodeProto& node, int index);
  /// Nothing for the empty name.
  Operand find(const std::string& name) const;
  /// With those of the call in the place of references to them.
  AttributesByName attributesOf(const onnx::NodeProto& node) const;

 private:
  const Call& call_;
  const Scope* outer_;
  int depth_;
  std::unordered_map<std::string, Operand> operands_;
  std::unordered_map<std::string, std::pair<const onnx::NodeProto*, int>> missing_;
};

/// One pass over a model, which hands each node to its mapper.
class Translation {
 public:
  Translation(const Survey& survey, Tensors& tensors) : survey(survey), tensors(tensors) {}

  /// The model's own graph. One Error lists all that the mappers refuse.
  Operands runModel(const onnx::GraphProto& graph, const Operands& arguments);
  /// There is an argument for each of `inputsOf(graph)`.
  Operands runGraph(const onnx::GraphProto& graph, const Scope& outer, const Operands& arguments);
  Value valueOf(const Operand& operand);
  /// `origin` is the part of the file that holds or copies the tensor.
  Operand store(const void* origin, const std::string& name, const Tensor& data, bool mayBeWeight);

  const Survey& survey;
  Tensors& tensors;
  Builder builder;
  /// By the address of their source, which is kept so that no other tensor gets that address.
  std::map<std::pair<const void*, std::string>, std::pair<Tensor, Value>> madeWeights;
  int64_t madeValues = 0;
  int64_t declaredBatch = 0;
  Value freedBatch;
  std::set<std::string> warnings;
  /// For an operator and what is not supported of it, the nodes.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> refusals;

 private:
  void runNode(const onnx::NodeProto& node, Scope& scope);
  Operands runFunction(const Function& function, const onnx::NodeProto& node, const Scope& caller);
  void throwRefusals() const;
  void countWork(int64_t amount);

  std::map<std::pair<const void*, const void*>, std::shared_ptr<Stored>> stored_;
  int64_t work_ = 0;
};

/// Those that no initializer gives a value.
std::vector<const onnx::ValueInfoProto*> inputsOf(const onnx::GraphProto& graph);

}  // namespace paddle::convert::onnx_reader
