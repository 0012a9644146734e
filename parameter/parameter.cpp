#include "parameter/parameter.h"

#include "math/cpu/threads.h"
#include "math/lanes.h"
#include "math/primitives.h"
#include "parameter/growing_table.h"
#include "parameter/row_table.h"
#include "parameter/row_window.h"
#include "parameter/tensor_bytes.h"
#include "parameter/weight_pattern.h"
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
    : config_(std::make_shared<const ParameterConfig>(config)) {
  if (config.is_sparse()) pattern_ = std::make_shared<WeightPattern>(config);
}

const std::string& Parameter::name() const { return config_->name(); }
bool Parameter::isStatic() const { return config_->is_static(); }

int64_t Parameter::size() const {
  return table_ ? value().size() : static_cast<int64_t>(config_->size());
}

Shape Parameter::shape() const {
  if (table_) return value().shape();
  if (config_->has_growth()) return {0, static_cast<int64_t>(config_->dims(1))};
  if (pattern_ && !pattern_->isCompacted()) return {1, size()};
  const auto rows = static_cast<int64_t>(config_->dims_size() == 2 ? config_->dims(0) : 1);
  return {rows, size() / rows};
}

const Tensor& Parameter::value() const { return table_ ? table_->values() : value_; }

void Parameter::setValueStorage(const Tensor& storage) {
  require(!growingTable_, "parameter '{}' is a table that grows, so it keeps its own storage",
          name());
  value_ = shapedFor(*this, storage);
  table_.reset();
}

void Parameter::setGradientStorage(const Tensor& storage) {
  gradient_ = Gradient(shapedFor(*this, storage));
}

void Parameter::makeTable(Device& device, int64_t rows, int64_t mostRows) {
  table_ = std::make_shared<RowTable>(device, rows, shape().cols(), mostRows);
  value_ = {};
  if (!gradient_.hasMemory()) gradient_ = Gradient(device, shape());
}

void Parameter::resizeTable(int64_t rows) {
  table_->resize(rows);
  gradient_ = Gradient(value().device(), shape());
}

void Parameter::makeGrowingTable(Device& device) {
  growingTable_ = std::make_shared<GrowingTable>(*this, device);
}

void Parameter::drawInitialValues(const Random& random, int64_t first,
                                  std::span<float> values) const {
  const auto mean = static_cast<float>(config_->initial_mean());
  const auto spread = static_cast<float>(config_->initial_std());
  const bool isUniform = config_->initial_strategy() == PARAMETER_INIT_UNIFORM;
  if (spread == 0) return std::fill(values.begin(), values.end(), mean);
  for (int64_t i = first; float& value : values) {
    value = mean + spread * (isUniform ? 2 * random.uniform(i) - 1 : random.normal(i));
    ++i;
  }
}

void Parameter::randomize(const Random& random) {
  const Random own = random.fork(name());
  if (TableKeeper* keeper = keeperOf(*this)) {
    if (keeper->takesValues()) keeper->draw(own);
    return;
  }
  if (growingTable_) return growingTable_->clear(own);
  if (pattern_) pattern_->draw(own.fork("pattern"));
  if (config_->initial_std() == 0)
    return fill(value(), static_cast<float>(config_->initial_mean()));

  constexpr int64_t kWorkPerDraw = 64;
  const Tensor all = inShortRows(value());
  const int lanes = std::min(mostLanes(all.device()), threadsFor(size() * kWorkPerDraw));
  runLanes(lanes, [&](int lane) {
    const int64_t begin = all.rows() * lane / lanes;
    fillInPieces(all.rowRange(begin, all.rows() * (lane + 1) / lanes),
                 [&](int64_t index, std::span<float> values) {
                   drawInitialValues(own, begin * all.cols() + index, values);
                 });
  });
}

void allocateFlat(const ParameterList& parameters, Device& device, bool withGradients) {
  std::vector<Parameter*> withoutValues;
  std::vector<Parameter*> trained;
  for (const auto& parameter : parameters) {
    if (parameter->config().has_growth() && parameter->growingTable() == nullptr) {
      parameter->makeGrowingTable(device);
    }
    if (!parameter->value()) withoutValues.push_back(parameter.get());
    if (withGradients && !parameter->isStatic() && !parameter->gradient().hasMemory() &&
        parameter->table() == nullptr) {
      trained.push_back(parameter.get());
    }
  }
  fill(carve(withoutValues, device, &Parameter::setValueStorage), 0);
  carve(trained, device, &Parameter::setGradientStorage);
}

}  // namespace paddle
