#pragma once

// The table behind the Builder: for each operator, a shape rule and its value for constants.

#include <span>

#include "convert/graph/graph.h"

namespace paddle::convert {

/// Inside the builder a free length is a symbol, below kFreeLength, so that it can be told again
/// in other values. A symbol stands for a number times a product of lengths that nobody knows.
/// kFreeLength is a length of which nothing is known at all.
class Symbols {
 public:
  int64_t fresh();
  int64_t product(std::span<const int64_t> lengths);
  /// kFreeLength, unless it is known to leave no remainder.
  int64_t quotient(int64_t dividend, int64_t divisor);

 private:
  using Term = std::pair<int64_t, Lengths>;  // the number, and the unknowns in order
  Term termOf(int64_t length) const;
  int64_t lengthOf(const Term& term);

  std::vector<Term> terms_;
  std::map<Term, int64_t> symbols_;
};

/// With kFreeLength for each symbol.
Lengths withoutSymbols(Lengths dims);
/// Of two lengths that must be equal, the better known. `what` names them in the Error.
int64_t agreed(int64_t found, int64_t expected, std::string_view what);
Lengths broadcastDims(const Lengths& a, const Lengths& b);

/// What a shape rule sees of a node, and what it makes of it. Each function that reads an input or
/// an attribute checks it, and the attributes that were read are the ones that the node keeps.
struct Call {
  struct Operand {
    Lengths dims;                  ///< with symbols
    int64_t symbol = kFreeLength;  ///< of its value, if that is a free length
  };
  struct Result {
    DType type;
    Lengths dims;
  };

  bool has(size_t input) const { return inputs[input] != nullptr; }
  const Lengths& dims(size_t input) const;
  DType type(size_t input) const;
  const Lengths& typed(size_t input, DType type) const;
  const Lengths& floats(size_t input) const { return typed(input, DType::Float32); }
  /// An input that may be absent, and otherwise has this shape.
  void optional(size_t input, const Lengths& dims, std::string_view what,
                DType type = DType::Float32) const;
  /// Of an int64 of rank 0; nothing unless it is a constant.
  std::optional<int64_t> scalar(size_t input) const;
  /// The same for one that cannot be negative, with a symbol for one that is not constant.
  int64_t length(size_t input) const;

  int64_t integer(const std::string& name, int64_t least, std::optional<int64_t> fallback = {});
  bool flag(const std::string& name);
  double number(const std::string& name, std::optional<double> fallback = {});
  /// The first choice is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices);
  Lengths integers(const std::string& name, size_t count, int64_t least,
                   std::optional<int64_t> fallback = {});
  int axis(size_t rank, std::optional<int64_t> fallback = {}, const std::string& name = "axis");
  /// None is given twice.
  std::vector<int> axes(size_t rank, std::optional<Lengths> fallback = {});

  void gives(DType type, Lengths dims) { results.push_back({type, std::move(dims)}); }

  std::string op;
  Values inputs;
  Attributes given;
  Symbols& symbols;
  std::vector<Operand> operands;
  Attributes attributes;
  std::vector<Result> results;
};

/// The values of a call's inputs; none for one that is absent.
using Tensors = std::vector<Tensor>;

struct Operator {
  static constexpr size_t kAny = -1;
  enum class Kind : uint8_t {
    Other,
    Elementwise,
    Moves,  ///< each element of the result is one of the first input
    Joins,  ///< or of any input
  };

  size_t leastInputs, mostInputs;  ///< those left out are added as null, unless it takes any number
  void (*rule)(Call& call);
  /// Null if the engine computes it even for constants. The result has at least one element.
  Tensor (*evaluate)(const Call& call, const Tensors& inputs) = nullptr;
  Kind kind = Kind::Other;
};

using Operators = std::map<std::string, Operator, std::less<>>;
void addElementwiseOperators(Operators& table);
void addShapeOperators(Operators& table);
void addAxisOperators(Operators& table);
void addLayerOperators(Operators& table);

const Operator& operatorNamed(const std::string& name);

/// A shape as the lengths before an axis, its own, and those after it.
struct AroundAxis {
  AroundAxis(const Lengths& dims, int64_t axis);
  int64_t outer, length, inner;
};

}  // namespace paddle::convert
