#include "parameter/parameter.h"

#include "math/primitives.h"
#include "proto/parameter_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr int64_t kFloatsPerCacheLine = 16;

int64_t paddedSize(const Parameter& parameter) {
  return (parameter.size() + kFloatsPerCacheLine - 1) / kFloatsPerCacheLine * kFloatsPerCacheLine;
}

Tensor shapedFor(const Parameter& parameter, const Tensor& storage) {
  require(storage && storage.type() == DType::Float32 && storage.size() == parameter.size(),
          "parameter '{}': its storage has {} values; expected {} floats", parameter.name(),
          storage ? storage.size() : 0, parameter.size());
  return storage.reshaped(parameter.shape());
}

Tensor carve(const std::vector<Parameter*>& parameters, Device& device,
             void (Parameter::*bind)(const Tensor&)) {
  int64_t total = 0;
  for (const Parameter* parameter : parameters) total += paddedSize(*parameter);
  Tensor buffer = inContext("parameters", [&] { return Tensor::empty(device, {total}); });
  int64_t offset = 0;
  for (Parameter* parameter : parameters) {
    (parameter->*bind)(buffer.rowRange(offset, offset + parameter->size()));
    offset += paddedSize(*parameter);
  }
  return buffer;
}

}  // namespace

Parameter::Parameter(const ParameterConfig& config)
    : config_(std::make_shared<const ParameterConfig>(config)) {}

const std::string& Parameter::name() const { return config_->name(); }
int64_t Parameter::size() const { return static_cast<int64_t>(config_->size()); }
bool Parameter::isStatic() const { return config_->is_static(); }

Shape Parameter::shape() const {
  const auto rows = static_cast<int64_t>(config_->dims_size() == 2 ? config_->dims(0) : 1);
  return {rows, size() / rows};
}

void Parameter::setValueStorage(const Tensor& storage) { value_ = shapedFor(*this, storage); }

void Parameter::setGradientStorage(const Tensor& storage) {
  gradient_ = Gradient(shapedFor(*this, storage));
}

void Parameter::randomize(const Random& random) {
  const Random own = random.fork(name());
  const auto mean = static_cast<float>(config_->initial_mean());
  const auto spread = static_cast<float>(config_->initial_std());
  const bool isUniform = config_->initial_strategy() == PARAMETER_INIT_UNIFORM;
  std::vector<float> values(size());
  for (int64_t i = 0; i < size(); ++i) {
    values[i] = mean + spread * (isUniform ? 2 * own.uniform(i) - 1 : own.normal(i));
  }
  value_.copyFrom(Tensor::borrow(values.data(), shape()));
}

void allocateFlat(const ParameterList& parameters, Device& device, bool withGradients) {
  std::vector<Parameter*> withoutValues;
  std::vector<Parameter*> trained;
  for (const auto& parameter : parameters) {
    if (!parameter->value()) withoutValues.push_back(parameter.get());
    if (withGradients && !parameter->isStatic() && !parameter->gradient().hasMemory()) {
      trained.push_back(parameter.get());
    }
  }
  fill(carve(withoutValues, device, &Parameter::setValueStorage), 0);
  carve(trained, device, &Parameter::setGradientStorage);
}

}  // namespace paddle
