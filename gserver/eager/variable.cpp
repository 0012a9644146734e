#include "gserver/eager/variable.h"

#include "proto/parameter_config.pb.h"
#include "utils/error.h"

namespace paddle::eager {
namespace {

void expectLike(const Variable& variable, const Tensor& values, std::string_view what) {
  require(values.shape() == variable.shape() && values.type() == variable.type(),
          "the new {} is {} {}; expected {} {}", what, nameOf(values.type()),
          values.shape().toString(), nameOf(variable.type()), variable.shape().toString());
}

}  // namespace

Variable::Variable(Argument argument)
    : data(std::move(argument)), gradient(value().device(), matrix()) {}

Shape Variable::matrix() const {
  if (shape().rank() < 2) return {1, shape().size()};
  return {shape().rows(), shape().cols()};
}

const Tensor& Variable::ownValue() {
  if (!value().isSoleOwner()) data.value = value().clone();
  return value();
}

void Variable::setValue(const Tensor& values) {
  expectLike(*this, values, "value");
  data.value = values.clone();
}

void Variable::setGradient(const Tensor& values) {
  require(type() == DType::Float32, "a tensor of {} has no gradient", nameOf(type()));
  expectLike(*this, values, "gradient");
  gradient = Gradient(values.clone().reshaped(matrix()), Write::Add);
  hasHadGradient = true;
}

Tensor Variable::copyOfGradient() const {
  if (!hasHadGradient) return {};
  // Rows that wait go on waiting, or a sparse update would become a dense one.
  Gradient waiting = gradient;
  Gradient sum(value().device(), matrix());
  sum.absorb(waiting);
  return sum.take().reshaped(shape());
}

void Variable::clearGradient() { gradient = Gradient(value().device(), matrix()); }

Weight::Weight(const Tensor& value, const ParameterConfig& config)
    : Variable({value.clone()}), attributes(std::make_shared<const ParameterConfig>(config)) {
  require(type() == DType::Float32, "a parameter is given {}; expected floats", nameOf(type()));
  stopsGradient = config.is_static();
  name = config.name();
  isPersistable = true;
}

const char* nameOf(DType type) {
  if (type == DType::Float32) return "float32";
  return type == DType::Int64 ? "int64" : "bool";
}

std::string describeShapes(const Variables& variables) {
  constexpr size_t kMostShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(variables.size(), kMostShown); ++i) {
    const Variable& variable = *variables[i];
    if (i > 0) text += i + 1 == variables.size() ? " and " : ", ";
    if (variable.type() != DType::Float32) text += fmt::format("{} ", nameOf(variable.type()));
    text += variable.shape().toString();
  }
  return variables.size() > kMostShown ? text + " and more" : text;
}

}  // namespace paddle::eager
