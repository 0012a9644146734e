#pragma once

// The operators of PyTorch: what a mapper sees of a call, and the tables of mappers.

#include "convert/torchscript/memory.h"

namespace paddle::convert::script {

/// An exception of the program itself.
struct Raised {
  std::string message;
};

struct Arguments {
  Objects positional;
  std::vector<std::pair<std::string_view, Object>> keywords;
};

/// PyTorch's numbers for types.
constexpr int64_t kInt32 = 3, kInt64 = 4, kFloat32 = 6, kFloat64 = 7, kBool = 11;

/// What a mapper gives. A Term stands for a new tensor.
using Result = std::variant<Object, Term>;

/// An argument's place, its keyword, or both if that depends on the overload.
struct Key {
  Key(int place, const char* name = "") : place(place), name(name) {}
  Key(const char* name) : name(name) {}

  int place = -1;
  std::string_view name;
};

/// The arguments of an operator. One that the mapper never looks at makes the call unsupported.
/// An archive leaves out the last arguments if they have their defaults.
class Call {
 public:
  Call(Memory& memory, Arguments arguments);

  int count() const { return static_cast<int>(arguments_.positional.size()); }
  /// None if it is not given.
  Object operator[](Key key);
  bool has(Key key) { return !is<None>((*this)[key]); }
  /// The arguments from this place on do not change the result.
  void ignoreFrom(int place);
  void refuseUnread() const;
  bool hasTensors() const;

  /// Of a tensor or a number.
  Term term(Key key) { return memory.term((*this)[key]); }
  Term termOr(Key key, Term fallback) { return has(key) ? term(key) : std::move(fallback); }
  Term floats(Key key) { return term(key).floats(); }
  Term ids(Key key) { return term(key).as(DType::Int64); }
  Term weight(Key key) { return memory.weight((*this)[key]); }
  Term optionalWeight(Key key) { return has(key) ? weight(key) : Term(); }
  Term termOf(const Result& result);
  const View* view(Key key);
  /// Of a list; a single number counts as a list of one.
  Objects items(Key key);
  Terms terms(Key key);

  // These have to be known before the model runs.
  int64_t integer(Key key, std::optional<int64_t> fallback = {});
  double number(Key key, std::optional<double> fallback = {});
  bool flag(Key key, bool fallback = false) { return integer(key, fallback) != 0; }
  std::string_view text(Key key, std::optional<std::string_view> fallback = {});
  /// Empty for None.
  Lengths integers(Key key);
  /// One for each of `count` axes, or one for all.
  Lengths perAxis(Key key, size_t count, std::optional<int64_t> fallback = {});
  int axis(Key key, int rank, std::optional<int64_t> fallback = {});
  DType type(Key key, DType fallback);

  /// A new tensor. PyTorch lays out most results like their operands; `isPacked` is false for the
  /// others.
  Object tensor(const Term& term, bool isPacked = true);
  Object tuple(const Terms& terms, bool isPacked = true);

  Memory& memory;

 private:
  Arguments arguments_;
  std::vector<bool> wasRead_;  ///< the positional arguments, then the keywords
};

int64_t integerOf(Memory& memory, const Object& object);
double numberOf(Memory& memory, const Object& object);

using Mapper = std::function<Result(Call& call)>;
using Mappers = std::map<std::string, Mapper, std::less<>>;

/// Many names are in several tables, as `add` is.
struct Operators {
  Mappers containers;  ///< for a first argument that is a list, tuple, dict or string
  Mappers numbers;     ///< for arguments without a tensor
  Mappers tensors;     ///< each also serves its form in place, such as `relu_`
  Mappers others;      ///< such as views, whose forms in place would mean something else
};

void addContainerOperators(Operators& table);
void addNumberOperators(Operators& table);
void addElementwiseOperators(Operators& table);
void addViewOperators(Operators& table);
void addCopyingOperators(Operators& table);
void addReductionOperators(Operators& table);
void addImageOperators(Operators& table);
void addSequenceOperators(Operators& table);

/// `name` is that of an operator of aten or prim. Throws a Refusal if it is not supported.
Object applyOperator(Memory& memory, std::string_view name, Arguments arguments);

/// x times the transpose of a weight, as PyTorch keeps it, plus a bias that may be absent.
Term linear(const Term& x, const Term& weight, const Term& bias);

}  // namespace paddle::convert::script
