#pragma once

// What a mapper works with. It needs no protobuf header.

#include <functional>
#include <set>

#include "convert/graph/builder.h"
#include "utils/error.h"

namespace onnx {
class AttributeProto;
class NodeProto;
}  // namespace onnx

namespace paddle::convert::onnx_reader {

class Scope;
class Translation;

/// The most tensors in a sequence.
constexpr int64_t kLongestSequence = 4096;

/// A tensor of the file. It becomes a weight or a constant when a node first reads it.
struct Stored {
  std::string name;
  Tensor data;
  bool isWeight = false;
  Value value;
};

/// A sequence of tensors exists only while the model is read.
struct Sequence {
  struct Piece {
    Value value;           ///< null for what the earlier steps of a loop appended
    bool isStack = false;  ///< it holds any number of the tensors, along its first axis
  };
  std::vector<Piece> pieces;
};

/// What a name stands for: one of these, or none for an absent input.
struct Operand {
  explicit operator bool() const { return value || stored || sequence; }

  Value value;
  std::shared_ptr<Stored> stored;
  std::shared_ptr<const Sequence> sequence;
};
using Operands = std::vector<Operand>;

/// One node. It notes what its mapper reads, so that nothing is dropped unseen.
class Operation {
 public:
  Operation(const onnx::NodeProto& node, const Scope& scope, Translation& translation);

  int64_t opset() const;
  const std::string& name() const { return name_; }
  int inputCount() const { return static_cast<int>(inputs_.size()); }
  int outputCount() const;

  bool hasInput(int index) const { return index < inputCount() && inputs_[index]; }
  const Operand& operand(int index);
  Value input(int index);
  /// Null if it is absent.
  Value optionalInput(int index) { return hasInput(index) ? input(index) : nullptr; }
  Values inputs();
  /// The values of an input if the file decides them, and otherwise no tensor.
  Tensor dataOf(int index);
  /// Of an input that the file must decide.
  Lengths knownIntegers(int index);
  std::vector<double> knownNumbers(int index);
  double knownNumber(int index);
  /// The elements of a vector of integers, which may follow from free lengths.
  Values lengthsIn(int index);

  bool has(const std::string& name) const { return attributes_.contains(name); }
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {});
  bool flag(const std::string& name, bool fallback = false);
  double number(const std::string& name, std::optional<double> fallback = {});
  std::string text(const std::string& name, std::optional<std::string> fallback = {});
  /// One of `choices`; by default the first.
  std::string choice(const std::string& name, const std::vector<std::string>& choices);
  Lengths integers(const std::string& name, std::optional<Lengths> fallback = {});
  std::vector<double> numbers(const std::string& name);
  std::vector<std::string> texts(const std::string& name);
  Tensor tensor(const std::string& name);
  /// For an attribute that cannot change the outputs.
  void ignore(const std::string& name) { unreadAttributes_.erase(name); }
  /// An attribute before opset `since`, and an input from then on. Empty if it is absent.
  Lengths integersOrInput(const std::string& name, int index, int64_t since);
  /// Adds the nodes of the graph in an attribute.
  Operands runGraph(const std::string& name, const Operands& arguments);

  Value add(const std::string& op, Values inputs, Attributes attributes = {}) {
    return builder.add(op, std::move(inputs), std::move(attributes));
  }
  Value valueOf(const Operand& operand);
  /// The node's one output as a tensor of the file, the same one each time that the node is read.
  Operand store(const Tensor& data, bool isCopy);
  /// A weight made from the values of an input; made once for each such tensor and `role`. Nodes
  /// share it only if it is trained: each norm keeps statistics of its own.
  Value weightFrom(int index, const std::string& role, const WeightInfo& info,
                   const std::function<Tensor(const Tensor&)>& make);
  /// If `length` is the fixed batch size that the model declares, and that is being made free, the
  /// free length. Otherwise null.
  Value freedBatch(const Value& length) const;
  /// Before a table or a copy of this many values is made, which the file does not hold.
  void countMadeValues(int64_t count);
  void warn(const std::string& text);

  /// Notes what is not supported. The mapper goes on, so that one error can list it all.
  void refuse(const std::string& problem);
  /// The same, for each input and attribute that the mapper has left unread.
  void refuseUnread();

  Builder& builder;

 private:
  const onnx::AttributeProto* attribute(const std::string& name, int type, bool isOptional);

  const onnx::NodeProto& node_;
  const Scope& scope_;
  Translation& translation_;
  std::string name_;
  Operands inputs_;
  std::map<std::string, const onnx::AttributeProto*> attributes_;
  std::set<int> unreadInputs_;
  std::set<std::string> unreadAttributes_;
};

/// A mapper may give fewer outputs than its node names, as long as nothing reads the others.
struct Outputs {
  Outputs(Value value) : operands{{std::move(value)}} {}
  Outputs(Operand operand) : operands{std::move(operand)} {}
  Outputs(Operands operands) : operands(std::move(operands)) {}
  Outputs(const Values& values);

  Operands operands;
};

using Mapper = std::function<Outputs(Operation&)>;

/// Returns true, so that a file can register its mappers in the initialiser of a constant.
bool addMappers(std::initializer_list<std::pair<const char*, Mapper>> mappers);
/// Null if the operator has none.
const Mapper* findMapper(const std::string& type);

}  // namespace paddle::convert::onnx_reader
