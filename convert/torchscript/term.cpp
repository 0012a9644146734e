#include "convert/torchscript/term.h"

#include <algorithm>

#include "convert/graph/constants.h"
#include "utils/error.h"

namespace paddle::convert::script {
namespace {

bool areBools(const Term& a, const Term& b) {
  return a.type() == DType::Bool && b.type() == DType::Bool;
}

}  // namespace

Value Term::valueIn(Builder& builder) const {
  if (!literal_) return value_;
  return literalType_ == DType::Int64 ? builder.integer(static_cast<int64_t>(*literal_))
                                      : builder.number(*literal_);
}

Term Term::apply(const std::string& op, const Terms& others, Attributes attributes) const {
  return applyAll(op, others, std::move(attributes)).front();
}

Terms Term::applyAll(const std::string& op, const Terms& others, Attributes attributes) const {
  require(value_ != nullptr, "a tensor is missing");
  Values inputs = {value_};
  for (const Term& other : others) inputs.push_back(other.valueIn(*builder_));
  Terms outputs;
  for (Value& output : builder_->addAll(op, std::move(inputs), std::move(attributes))) {
    outputs.emplace_back(*builder_, std::move(output));
  }
  return outputs;
}

Term Term::as(DType wanted) const {
  return wanted == type() ? *this : apply("cast", {}, {{"to", nameOfType(wanted)}});
}

Term Term::length(int64_t axis) const { return apply("length", {}, {{"axis", axis}}); }

Terms Term::lengths() const {
  Terms all;
  for (int axis = 0; axis < rank(); ++axis) all.push_back(length(axis));
  return all;
}

Term Term::count(const Lengths& axes) const {
  Term product(*builder_, builder_->integer(1));
  for (const int64_t axis : axes) product = product * length(axis);
  return product;
}

Term Term::places(int64_t axis) const {
  return length(axis).range().withRank(rank() - axisAmong(axis, rank()));
}

Term Term::range() const {
  return Term(*builder_, builder_->integer(0)).apply("range", {*this, 1});
}

Term Term::flattened(int64_t first, int64_t last) const {
  return apply("flatten", {}, {{"first", first}, {"last", last}});
}

Term Term::unflattened(int64_t axis, const Terms& parts) const {
  Terms all = lengths();
  all.insert(all.erase(all.begin() + axisAmong(axis, rank())), parts.begin(), parts.end());
  return reshaped(all);
}

Term Term::squeezed(int64_t axis) const { return apply("squeeze", {}, {{"axes", Lengths{axis}}}); }

Term Term::unsqueezed(int64_t axis) const {
  return apply("unsqueeze", {}, {{"axes", Lengths{axis}}});
}

Term Term::withRank(int wanted) const {
  return apply("unsqueeze", {}, {{"axes", axesBetween(rank(), wanted)}});
}

Term Term::swapped(int64_t a, int64_t b) const {
  Lengths axes = axesBetween(0, rank());
  std::swap(axes[axisAmong(a, rank())], axes[axisAmong(b, rank())]);
  return transposed(axes);
}

Term Term::moved(int64_t from, int64_t to) const {
  Lengths axes = axesBetween(0, rank());
  axes.erase(axes.begin() + axisAmong(from, rank()));
  axes.insert(axes.begin() + axisAmong(to, rank()), axisAmong(from, rank()));
  return transposed(axes);
}

Term Term::sliced(int64_t axis, const Term& start, const Term& end, int64_t step) const {
  return apply("slice", {start, end}, {{"axis", axis}, {"step", step}});
}

Term Term::gathered(int64_t axis, const Term& ids) const {
  return apply("gather", {ids}, {{"axis", axis}});
}

Term Term::reduced(const std::string& op, const Lengths& axes, bool keepsAxes) const {
  return rank() == 0 ? *this : apply(op, {}, {{"axes", axes}, {"keep", int64_t{keepsAxes}}});
}

Terms promoted(Terms operands) {
  Builder* builder = nullptr;
  DType type = DType::Bool;
  for (const Term& operand : operands) {
    require(operand.exists(), "a tensor is missing");
    if (operand.builder_ != nullptr) builder = operand.builder_;
    if (type != DType::Float32 && operand.type() != DType::Bool) type = operand.type();
  }
  require(builder != nullptr, "it is given no tensor");
  for (Term& operand : operands) operand = Term(*builder, operand.valueIn(*builder)).as(type);
  return operands;
}

Term combine(const std::string& op, Terms operands, Attributes attributes) {
  const Terms alike = promoted(std::move(operands));
  return alike.front().apply(op, Terms(alike.begin() + 1, alike.end()), std::move(attributes));
}

Term where(const Term& condition, const Term& a, const Term& b) {
  const Term test = condition.bools();
  const Terms choices = a.value() || b.value() ? promoted({a, b}) : Terms{a, b};
  return test.apply("where", choices);
}

Term operator+(const Term& a, const Term& b) {
  return combine(areBools(a, b) ? "or" : "add", {a, b});
}
Term operator-(const Term& a, const Term& b) { return combine("subtract", {a, b}); }

Term operator*(const Term& a, const Term& b) {
  return combine(areBools(a, b) ? "and" : "multiply", {a, b});
}

Term operator/(const Term& a, const Term& b) {
  const Terms alike = promoted({a, b});
  return alike[0].floats().apply("divide", {alike[1].floats()});
}

}  // namespace paddle::convert::script
