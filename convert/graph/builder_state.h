#pragma once

// What the Builder's own files share.

#include <set>
#include <unordered_map>

#include "convert/graph/builder.h"
#include "convert/graph/operators.h"

namespace paddle::convert {

struct Builder::State {
  /// The most elements of a tensor whose elements are followed one by one.
  static constexpr int64_t kMostFollowed = 32;

  /// What is known of a value that is neither a constant nor a weight.
  struct Facts {
    Call::Operand operand;
    int64_t scope = 0;
    bool isOfShapes = false;  ///< lengths and constants alone decide it
    Tensor values;            ///< of a small filled tensor, and of what is computed from one
    Values elements;          ///< of a small tensor that was put together from scalars
    Value transposed;         ///< if it is a transpose: of what, and by which axes
    Lengths axes;
  };

  struct Scope {
    int64_t id = 0;
    Block block;
    std::unordered_map<std::string, Values> made;
  };

  /// While it lives, nodes go into a new block.
  class InnerBlock {
   public:
    explicit InnerBlock(State& state);
    ~InnerBlock();
    InnerBlock(const InnerBlock&) = delete;
    Block close(Values inputs, Values outputs);

   private:
    State& state_;
    std::string name_;
  };

  explicit State(Builder& builder) : builder(builder) {}

  // builder.cpp
  void spend(int64_t steps, int64_t elements = 0);
  /// An Error for a value that the current block cannot see.
  Call::Operand operandOf(const Value& value) const;
  /// A new value of the current block. Each kFreeLength gets a symbol of its own.
  Value make(DType type, Lengths dims);
  /// The one constant with these values, if it is small; any other value as it is.
  Value shared(const Value& value);
  Values addChecked(const Operator& op, const Call& call);
  Values emit(const Call& call);
  void append(Node node);

  // simplify.cpp; each gives nothing where it does not apply
  Value simplified(const Call& call);
  Value withoutCuts(const Call& call);
  Value withScaledLengths(const Call& call);
  Value ofLengths(const Call& call);
  Value ofNeutral(const Call& call);
  int64_t symbolOf(const Call& call);
  Tensor knownValues(const Value& value) const;
  Tensor evaluated(const Operator& op, const Call& call);
  bool staysFilled(const Call& call, const Tensor& values) const;
  Values knownElements(const Value& value);
  Values followed(const Operator& op, const Call& call);

  // control.cpp
  struct Loop {
    const Value &count, &condition;
    const Values& carried;
    const Body& body;
  };
  bool isOfShapes(const Value& value) const;
  Step stepOf(const Loop& loop, const Value& index, const Values& carried);
  std::optional<Values> writtenOut(const Loop& loop, int64_t mostSteps, bool takesTensors);
  Values kept(const Loop& loop);

  Builder& builder;
  Graph graph;
  std::vector<Scope> scopes{1};
  Symbols symbols;
  std::unordered_map<Value, Facts> facts;
  std::unordered_map<std::string, Value> smallConstants;
  std::unordered_map<std::string, int64_t> weightNames;  ///< and the last suffix of each
  std::set<std::string> inputNames, outputNames;
  std::string name;
  bool unrollsLoops = false;
  int64_t scopesOpened = 0, nodes = 0, stepsSpent = 0, elementsSpent = 0, freeValues = 0;
};

/// Also the outputs of `if` and `loop` that nothing needs.
void removeDeadCode(Block& body);

}  // namespace paddle::convert
