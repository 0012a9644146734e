#include "parameter/row_window.h"

#include "parameter/parameter_file.h"
#include "parameter/row_table.h"
#include "parameter/tensor_bytes.h"
#include "proto/parameter_config.pb.h"
#include "utils/error.h"

namespace paddle {

Tensor RowWindow::rowsOf(const Tensor& ids) const {
  std::vector<int64_t> rows = ids.toVector<int64_t>();
  for (int64_t& id : rows) {
    if (id == -1) continue;
    const int64_t row = keys.find(Key::ofNumber(id));
    if (row == KeyIndex::kAbsent) fail("row {} of the table was not fetched for this batch", id);
    id = row;
  }
  return Tensor::of(rows).to(ids.device());
}

void makeWindow(Parameter& parameter, Device& device) {
  if (parameter.config().has_growth()) {
    parameter.makeGrowingTable(device);
  } else {
    parameter.makeTable(device, 0, 1);
  }
  parameter.table()->window = std::make_shared<RowWindow>();
}

RowWindow* windowOf(const Parameter& parameter) {
  return parameter.table() != nullptr ? parameter.table()->window.get() : nullptr;
}

TableKeeper* keeperOf(const Parameter& parameter) {
  const RowWindow* window = windowOf(parameter);
  if (window == nullptr) return nullptr;
  require(window->keeper != nullptr, "{} is kept on servers, but has no updater to reach them",
          describeParameter(parameter.name()));
  return window->keeper;
}

Shape wholeShapeOf(const Parameter& parameter) {
  TableKeeper* keeper = keeperOf(parameter);
  return keeper != nullptr ? parameter.shape().withRows(keeper->rows()) : parameter.shape();
}

bool takesValues(const Parameter& parameter) {
  const TableKeeper* keeper = keeperOf(parameter);
  return keeper == nullptr || keeper->takesValues();
}

FloatSource wholeValuesOf(const Parameter& parameter) {
  TableKeeper* keeper = keeperOf(parameter);
  return keeper != nullptr ? keeper->values() : sourceOf(parameter.value());
}

void setWholeValues(Parameter& parameter, const FloatSource& values) {
  TableKeeper* keeper = keeperOf(parameter);
  if (keeper == nullptr) return fillInPieces(parameter.value(), values);
  if (keeper->takesValues()) keeper->setValues(values);
}

void editWhole(Parameter& parameter, const std::function<void()>& edit) {
  TableKeeper* keeper = keeperOf(parameter);
  if (keeper == nullptr) return edit();
  if (!keeper->takesValues()) return;
  parameter.resizeTable(keeper->rows());
  fillInPieces(parameter.value(), keeper->values());
  edit();
  keeper->setValues(sourceOf(parameter.value()));

  // A new table, since one that shrinks keeps its memory.
  const std::shared_ptr<RowWindow> window = parameter.table()->window;
  parameter.makeTable(parameter.value().device(), 0, 1);
  parameter.table()->window = window;
}

}  // namespace paddle
