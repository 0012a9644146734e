#pragma once

#include "convert/graph/builder.h"

namespace paddle::convert::script {

class Term;
using Terms = std::vector<Term>;

/// A value of the graph that is being built, on which mappers can write formulas.
class Term {
 public:
  Term() = default;  ///< an input that is absent
  Term(Builder& builder, Value value) : builder_(&builder), value_(std::move(value)) {}
  /// A literal can only be an operand beside other terms.
  template <class T>
  requires std::is_arithmetic_v<T> Term(T literal)
      : literal_(static_cast<double>(literal)),
        literalType_(std::is_integral_v<T> ? DType::Int64 : DType::Float32) {}

  bool exists() const { return value_ || literal_; }
  const Value& value() const { return value_; }
  DType type() const { return value_ ? value_->type : literalType_; }
  int rank() const { return value_->rank(); }
  /// kFreeLength, unless it is known.
  int64_t knownLength(int64_t axis) const { return value_->dims[axisAmong(axis, rank())]; }

  /// The operator, with this as its first input.
  Term apply(const std::string& op, const Terms& others = {}, Attributes attributes = {}) const;
  Terms applyAll(const std::string& op, const Terms& others, Attributes attributes) const;

  Term as(DType type) const;
  Term floats() const { return as(DType::Float32); }
  Term bools() const { return as(DType::Bool); }
  Term length(int64_t axis) const;
  Terms lengths() const;
  /// The product of the lengths of these axes.
  Term count(const Lengths& axes) const;
  /// 0, 1, ... along an axis, in a shape that broadcasts with this one.
  Term places(int64_t axis) const;
  /// Of a length: 0, 1, ... below it.
  Term range() const;

  Term reshaped(const Terms& lengths) const { return apply("reshape", lengths); }
  Term expanded(const Terms& lengths) const { return apply("expand", lengths); }
  Term flattened(int64_t first, int64_t last) const;
  Term unflattened(int64_t axis, const Terms& lengths) const;
  Term squeezed(int64_t axis) const;
  Term unsqueezed(int64_t axis) const;
  /// With more axes of length 1 at the end.
  Term withRank(int rank) const;
  Term transposed(const Lengths& axes) const { return apply("transpose", {}, {{"axes", axes}}); }
  Term swapped(int64_t a, int64_t b) const;
  Term moved(int64_t from, int64_t to) const;
  Term sliced(int64_t axis, const Term& start, const Term& end, int64_t step = 1) const;
  Term gathered(int64_t axis, const Term& ids) const;
  /// No axes means all of them.
  Term reduced(const std::string& op, const Lengths& axes, bool keepsAxes = false) const;

  friend Terms promoted(Terms operands);

 private:
  Value valueIn(Builder& builder) const;

  Builder* builder_ = nullptr;
  Value value_;
  std::optional<double> literal_;
  DType literalType_ = DType::Int64;
};

/// All in the widest of their types.
Terms promoted(Terms operands);
/// An operator on operands of any types, which are promoted.
Term combine(const std::string& op, Terms operands, Attributes attributes = {});
Term where(const Term& condition, const Term& a, const Term& b);

Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
/// Always gives floats.
Term operator/(const Term& a, const Term& b);
inline Term operator-(const Term& x) { return x.apply("negative"); }
inline Term operator<(const Term& a, const Term& b) { return combine("less", {a, b}); }
inline Term operator>(const Term& a, const Term& b) { return combine("greater", {a, b}); }
inline Term equal(const Term& a, const Term& b) { return combine("equal", {a, b}); }

}  // namespace paddle::convert::script
