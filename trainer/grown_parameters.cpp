#include "trainer/grown_parameters.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>

#include "gserver/dataproviders/columns/fitted_file.h"
#include "parameter/row_window.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"

namespace paddle {
namespace {

/// Whether `now` has the ids of `before`, and more.
bool extends(const FittedSlot& now, const FittedSlot& before) {
  return now.size() > before.size() && before.token_size() > 0 &&
         now.token_size() > before.token_size() &&
         std::equal(before.token().begin(), before.token().end(), now.token().begin());
}

}  // namespace

GrownParameters::GrownParameters(const TrainerConfig& config, const std::filesystem::path& model)
    : network_(config.model_config()) {
  if (!config.data_config().extend_vocabulary()) return;
  const FittedColumns earlier = readFittedColumns(model).value_or(FittedColumns());
  for (const FittedSlot& now : config.data_config().fitted().slot()) {
    const FittedSlot* before = findSlot(earlier, now.slot().name());
    if (before != nullptr && extends(now, *before)) {
      extensions_.push_back({now.slot().name(), before->size(), now.size()});
    }
  }
}

bool GrownParameters::hasRowForEachId(const std::string& parameter, const std::string& slot) const {
  for (const LayerConfig& layer : network_.layers()) {
    for (const LayerInputConfig& input : layer.inputs()) {
      if (input.input_parameter_name() != parameter) continue;
      const std::string& type = input.has_proj_conf() ? input.proj_conf().type() : layer.type();
      if (type == "table" || type == "trans_fc" || type == "nce") return true;
      if (input.input_layer_name() == slot) return true;
    }
  }
  return false;
}

bool GrownParameters::add(const std::shared_ptr<Parameter>& parameter,
                          const ParameterConfig& stored) {
  const ParameterConfig& config = parameter->config();
  if (config.has_growth() || config.is_sparse() || stored.size() >= config.size()) return false;
  const int64_t rows = wholeShapeOf(*parameter).rows();
  const int64_t columns = parameter->shape().cols();
  const auto fits = [&](int64_t storedRows, int64_t storedColumns) {
    // A folder records no dims, and a bias may be recorded as a row or as a column.
    const bool isMatrix = stored.dims_size() == 2 && stored.dims(0) > 1 && stored.dims(1) > 1;
    if (storedRows * storedColumns != stored.size()) return false;
    if (isMatrix && stored.dims(0) != storedRows) return false;
    grown_.push_back({parameter, storedRows, storedColumns});
    return true;
  };
  for (const auto& [slot, before, after] : extensions_) {
    // In a square matrix only its use tells whether the rows or the columns are the ids.
    const bool byRows = rows == after && (columns != after || hasRowForEachId(config.name(), slot));
    if (byRows ? fits(before, columns) : columns == after && fits(rows, before)) return true;
    // A CRF has two rows for the ends of a sequence, and then one for each tag.
    if (columns == after && rows == after + 2 && fits(before + 2, before)) return true;
    // A layer from one vocabulary straight to the classes.
    for (const Extension& other : extensions_) {
      if (rows == after && columns == other.after && fits(before, other.before)) return true;
    }
  }
  return false;
}

LoadedRows GrownParameters::load(const StoredModel& model) const {
  if (grown_.empty()) return {};
  ParameterList stored;
  for (const auto& [parameter, rows, columns] : grown_) {
    ParameterConfig config;
    config.set_name(parameter->name());
    config.set_size(rows * columns);
    config.add_dims(rows);
    config.add_dims(columns);
    stored.push_back(std::make_shared<Parameter>(config));
  }
  allocateFlat(stored, cpu(), /*withGradients=*/false);
  model.load(stored);

  LoadedRows loaded;
  for (size_t i = 0; const auto& [parameter, rows, columns] : grown_) {
    editWhole(*parameter, [&whole = *parameter, &part = stored[i++]->value()] {
      whole.value().rowRange(0, part.rows()).columnRange(0, part.cols()).copyFrom(part);
    });
    loaded[parameter->name()] = rows;
    LOG(INFO) << fmt::format("Loaded and grown from {} x {} to {} x {}: {}", rows, columns,
                             wholeShapeOf(*parameter).rows(), parameter->shape().cols(),
                             parameter->name());
  }
  return loaded;
}

}  // namespace paddle
