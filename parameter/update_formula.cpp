#include "parameter/update_formula.h"

#include <glog/logging.h>

#include <algorithm>

#include "math/cpu/threads.h"
#include "math/device.h"
#include "math/indexing.h"
#include "math/lanes.h"
#include "math/row_moves.h"
#include "math/table_rows.h"

namespace paddle {
namespace {

/// So many rows, and the table's cache lines that they come from, fit in the second-level cache. On
/// a GPU a tile only bounds the memory.
int64_t rowsPerTile(const Device& device, int64_t width) {
  constexpr int64_t kFloatsOnGpu = 1 << 24;
  if (device.isGpu()) return std::max<int64_t>(kFloatsOnGpu / width, 1);
  constexpr int64_t kFloats = 8192;
  constexpr int64_t kMostRows = 1024;
  return std::clamp<int64_t>(kFloats / width, 1, kMostRows);
}

}  // namespace

int UpdateBuilder::inputFor(const Input& input) {
  const auto isSame = [&](const Input& known) {
    return known.kind == input.kind && known.name == input.name && input.kind != Kind::Scalar;
  };
  const auto index = static_cast<int>(std::ranges::find_if(inputs_, isSame) - inputs_.begin());
  if (index == std::ssize(inputs_)) inputs_.push_back(input);
  inputs_[index].isWritten = inputs_[index].isWritten || input.isWritten;
  return index;
}

Expr UpdateBuilder::read(const std::string& name) {
  if (name == update_tensor::kGradient) return Expr::input(inputFor({Kind::Gradient}));
  return Expr::input(inputFor({Kind::Elements, name}));
}

Expr UpdateBuilder::write(const std::string& name, const Expr& value) {
  elements_.inputs.push_back(inputFor({.kind = Kind::Elements, .name = name, .isWritten = true}));
  return elements_.values.emplace_back(value);
}

Expr UpdateBuilder::scalar(Scalar compute) {
  return Expr::input(inputFor({.kind = Kind::Scalar, .compute = std::move(compute)}));
}

Expr UpdateBuilder::addRowMean(const std::string& name, const Expr& term) {
  rowSums_.values.push_back(term * scalar([](const Tick& tick) { return 1.0 / tick.rowWidth; }));
  rowSums_.inputs.push_back(inputFor({.kind = Kind::RowValues, .name = name, .isWritten = true}));
  return Expr::input(rowSums_.inputs.back());
}

Expr UpdateBuilder::age(const std::string& stamp, int64_t Tick::*clock) {
  return Expr::input(inputFor({.kind = Kind::Stamps, .name = stamp, .clock = clock}));
}

UpdateFormula::UpdateFormula(UpdateBuilder parts)
    : parts_(std::move(parts)), formula_(parts_.elements_.values) {
  if (!parts_.rowSums_.values.empty()) rowSums_.emplace(parts_.rowSums_.values);
}

std::vector<std::string> UpdateFormula::tensorNames() const {
  std::vector<std::string> names;
  for (const auto& [name, width] : tensorWidths(1)) names.push_back(name);
  if (std::ranges::count(parts_.inputs_, Kind::Gradient, &UpdateBuilder::Input::kind) > 0) {
    names.emplace_back(update_tensor::kGradient);
  }
  return names;
}

std::map<std::string, int64_t> UpdateFormula::tensorWidths(int64_t width) const {
  std::map<std::string, int64_t> widths;
  for (const auto& input : parts_.inputs_) {
    if (!input.name.empty()) widths[input.name] = input.kind == Kind::Elements ? width : 1;
  }
  return widths;
}

/// An operand for each input, with 0 for all but the scalars.
std::vector<Operand> UpdateFormula::numbersFor(const Tick& tick) const {
  std::vector<Operand> operands;
  operands.reserve(parts_.inputs_.size());
  for (const auto& input : parts_.inputs_) {
    operands.emplace_back(input.kind == Kind::Scalar ? static_cast<float>(input.compute(tick)) : 0);
  }
  return operands;
}

void UpdateFormula::evaluate(const std::vector<Operand>& operands) const {
  std::vector<Result> results;
  results.reserve(parts_.elements_.inputs.size());
  for (const int i : parts_.rowSums_.inputs)
    results.push_back(sumPerRow(addTo(operands[i].tensor)));
  if (rowSums_) map(*rowSums_, operands, results);
  results.clear();
  for (const int i : parts_.elements_.inputs) results.emplace_back(operands[i].tensor);
  map(formula_, operands, results);
}

std::vector<Operand> UpdateFormula::operandsFor(const NamedTensors& tensors,
                                                const Tick& tick) const {
  const auto found = tensors.find(update_tensor::kGradient);
  const Tensor gradient = found == tensors.end() ? Tensor() : found->second;
  std::vector<Operand> operands = numbersFor(tick);
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto& input = parts_.inputs_[i];
    CHECK(input.kind != Kind::Stamps);
    if (input.kind == Kind::Elements) operands[i] = tensors.at(input.name);
    if (input.kind == Kind::RowValues) operands[i] = perRow(tensors.at(input.name));
    if (input.kind == Kind::Gradient && gradient) operands[i] = gradient;
  }
  return operands;
}

void UpdateFormula::run(const NamedTensors& tensors, const Tick& tick) const {
  evaluate(operandsFor(tensors, tick));
}

void UpdateFormula::run(const NamedTensors& tensors, const TransposedProduct& gradient,
                        const Tick& tick) const {
  const std::vector<Operand> whole = operandsFor(tensors, tick);
  std::vector<Tensor> stored;
  for (const Operand& operand : whole) {
    if (operand.tensor) stored.push_back(operand.tensor);
  }
  gradient.forEachBlock(stored, [&](int64_t first, const Tensor& rows) {
    std::vector<Operand> operands = whole;
    for (size_t i = 0; i < operands.size(); ++i) {
      Tensor& tensor = operands[i].tensor;
      if (tensor) tensor = tensor.rowRange(first, first + rows.rows());
      if (parts_.inputs_[i].kind == Kind::Gradient) operands[i] = rows;
    }
    evaluate(operands);
  });
}

void UpdateFormula::runOnRows(const NamedTensors& tensors, const Tensor& rows,
                              const Tensor& gradient, const Tick& tick) const {
  const Tensor& values = tensors.at(update_tensor::kValue);
  const int64_t count = rows ? rows.rows() : values.rows();
  const int64_t tileRows = rowsPerTile(values.device(), values.cols());
  const int lanes =
      std::min(mostLanes(values.device()), threadsFor(count * values.cols() * std::ssize(tensors)));
  runLanes(lanes, [&](int lane) {
    std::vector<Operand> operands = numbersFor(tick);
    const int64_t last = count * (lane + 1) / lanes;
    for (int64_t begin = count * lane / lanes; begin < last; begin += tileRows) {
      const int64_t end = std::min(begin + tileRows, last);
      runTile(tensors, rows ? rows.rowRange(begin, end) : rowNumbersOn(values.device(), begin, end),
              gradient ? gradient.rowRange(begin, end) : Tensor(), tick, operands);
    }
  });
}

/// `operands` brings the scalars, and the memory of the tile before, which was no smaller.
void UpdateFormula::runTile(const NamedTensors& tensors, const Tensor& rows, const Tensor& gradient,
                            const Tick& tick, std::vector<Operand>& operands) const {
  std::vector<FieldTile> read;
  std::vector<FieldTile> written;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto& input = parts_.inputs_[i];
    if (input.kind == Kind::Gradient && gradient) operands[i] = gradient;
    if (input.name.empty()) continue;
    const Tensor& stored = tensors.at(input.name);
    if (input.kind == Kind::Stamps) {
      operands[i] = perRow(renewStamps(stored, rows, static_cast<uint32_t>(tick.*input.clock)));
      continue;
    }
    const Tensor& before = operands[i].tensor;
    operands[i] = {before ? before.rowRange(0, rows.rows())
                          : Tensor::empty(stored.device(), {rows.rows(), stored.cols()}),
                   input.kind == Kind::Elements ? Spread::Element : Spread::Row};
    if (formula_.reads(static_cast<int>(i))) read.push_back({stored, operands[i].tensor});
    if (input.isWritten) written.push_back({stored, operands[i].tensor});
  }
  takeOutRows(read, rows);
  evaluate(operands);
  putBackRows(written, rows);
}

}  // namespace paddle
