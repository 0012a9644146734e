#include "gserver/dataproviders/sample_block.h"

#include <algorithm>

#include "parameter/key_index.h"
#include "utils/error.h"

namespace paddle {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

/// Appends the sequences of some samples to `target`, and returns their rows in the source.
Range copyNesting(const Nesting& source, Range items, Nesting& target) {
  for (size_t level = 0; level < source.size(); ++level) {
    const std::vector<int64_t>& offsets = source[level];
    const int64_t shift = target[level].back() - offsets[items.begin];
    for (int64_t i = items.begin; i < items.end; ++i)
      target[level].push_back(offsets[i + 1] + shift);
    items = {offsets[items.begin], offsets[items.end]};
  }
  return items;
}

using Column = SampleBlock::Column;

/// Some rows of one block's column.
struct Piece {
  const Column* column;
  Range rows;
};

Tensor join(const std::vector<Piece>& pieces, Tensor Column::*part) {
  const Tensor& first = pieces.front().column->*part;
  if (!first) return {};
  if (pieces.size() == 1) return first.rowRange(pieces[0].rows.begin, pieces[0].rows.end);

  int64_t total = 0;
  for (const Piece& piece : pieces) total += piece.rows.end - piece.rows.begin;
  Tensor joined = Tensor::empty(cpu(), first.shape().withRows(total), first.type());
  const int64_t rowBytes = joined.cols() * bytesOf(joined.type());
  auto* target = static_cast<std::byte*>(joined.address());
  for (const auto& [column, rows] : pieces) {
    const auto* source = static_cast<const std::byte*>((column->*part).address());
    target = std::copy(source + rows.begin * rowBytes, source + rows.end * rowBytes, target);
  }
  return joined;
}

/// Gives `joined`, whose rows are a copy of those of the pieces, a list of strings of its own.
void joinTexts(const std::vector<Piece>& pieces, Column& joined) {
  auto texts = std::make_shared<std::vector<std::string>>();
  texts->reserve(joined.rows.size());
  const std::span positions = joined.rows.host<int64_t>();
  for (const auto& [column, rows] : pieces) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      int64_t& position = positions[texts->size()];
      texts->push_back((*column->texts)[position]);
      position = std::ssize(*texts) - 1;
    }
  }
  joined.texts = std::move(texts);
}

Column gatherColumn(std::span<const SampleRun> runs, size_t slot) {
  const Column& first = runs.front().block->columns[slot];
  Nesting nesting(first.nesting.size(), {0});
  std::vector<Piece> pieces;
  pieces.reserve(runs.size());
  for (const SampleRun& run : runs) {
    const Column& column = run.block->columns[slot];
    pieces.push_back({&column, copyNesting(column.nesting, {run.begin, run.end}, nesting)});
  }
  Column joined{join(pieces, &Column::rows), std::move(nesting),
                join(pieces, &Column::sparseValues), first.sparseWidth, first.texts};
  if (joined.texts && pieces.size() > 1) joinTexts(pieces, joined);
  return joined;
}

Argument toArgument(const Column& column) {
  Argument slot{.texts = column.texts};
  std::span levels(column.nesting);
  if (column.sparseWidth == 0) {
    slot.value = column.rows;
  } else {
    slot.sparse = {Ragged(levels.back()), column.rows, column.sparseValues, column.sparseWidth};
    levels = levels.first(levels.size() - 1);
  }
  if (levels.size() == 1) slot.sequences = Ragged(levels[0]);
  if (levels.size() == 2) {
    std::vector<int64_t> firstRows = levels[0];
    for (int64_t& offset : firstRows) offset = levels[1][offset];
    slot.sequences = Ragged(firstRows);
    slot.subSequences = Ragged(levels[1]).withSampleStarts(levels[0]);
  }
  return slot;
}

/// Unlike Tensor::of, this never starts a team of threads, which a loader must not.
template <class T>
Tensor tensorOf(const std::vector<T>& values, const Shape& shape) {
  Tensor tensor = Tensor::empty(cpu(), shape, dtypeOf<T>());
  std::ranges::copy(values, tensor.host<T>().begin());
  return tensor;
}

}  // namespace

void appendSample(const SharedBlock& block, int64_t index, std::vector<SampleRun>& runs) {
  if (runs.empty() || runs.back().block != block || runs.back().end != index) {
    runs.push_back({block, index, index});
  }
  ++runs.back().end;
}

SampleBlock gather(std::span<const SampleRun> runs) {
  SampleBlock block;
  for (size_t slot = 0; slot < runs.front().block->columns.size(); ++slot) {
    block.columns.push_back(gatherColumn(runs, slot));
  }
  for (const auto& [source, begin, end] : runs) {
    block.weights.insert(block.weights.end(), source->weights.begin() + begin,
                         source->weights.begin() + end);
  }
  return block;
}

SampleBlock gather(std::span<const Sample> samples) {
  std::vector<SampleRun> runs;
  for (const auto& [block, index] : samples) appendSample(block, index, runs);
  return gather(runs);
}

Arguments toArguments(const SampleBlock& block) {
  Arguments slots(block.columns.size());
  std::ranges::transform(block.columns, slots.begin(), toArgument);
  return slots;
}

ColumnBuilder::ColumnBuilder(SlotType type)
    : type_(std::move(type)), nesting_(type_.sequenceLevels + (type_.isSparse() ? 1 : 0), {0}) {}

std::span<float> ColumnBuilder::addRow() {
  values_.resize(values_.size() + type_.dim);
  return std::span(values_).last(type_.dim);
}

void ColumnBuilder::addStringKey(std::string_view key) {
  Key::checkLength(key);
  ids_.push_back(std::ssize(texts_));
  texts_.emplace_back(key);
}

void ColumnBuilder::endSparseRow() {
  if (type_.refusesRepeatedColumns) {
    std::vector<int64_t> columns(ids_.begin() + nesting_.back().back(), ids_.end());
    std::ranges::sort(columns);
    const auto repeated = std::ranges::adjacent_find(columns);
    if (repeated != columns.end()) fail("column {} is listed twice; expected it once", *repeated);
  }
  endSequence(type_.sequenceLevels);
}

void ColumnBuilder::endSequence(int level) {
  const bool isLast = level + 1 == std::ssize(nesting_);
  nesting_[level].push_back(isLast ? storedRows() : std::ssize(nesting_[level + 1]) - 1);
}

void ColumnBuilder::truncate(int64_t samples) {
  int64_t items = samples;
  for (std::vector<int64_t>& offsets : nesting_) {
    offsets.resize(items + 1);
    items = offsets.back();
  }
  if (type_.kind == RowKind::Dense) return values_.resize(items * type_.dim);
  ids_.resize(items);
  if (type_.kind == RowKind::StringKey) texts_.resize(items);
  if (type_.kind == RowKind::SparseFloat) values_.resize(items);
}

SampleBlock::Column ColumnBuilder::finish() {
  const int64_t rows = storedRows();
  Column column{.rows = type_.kind == RowKind::Dense ? tensorOf(values_, {rows, type_.dim})
                                                     : tensorOf(ids_, {rows}),
                .nesting = nesting_,
                .sparseWidth = type_.isSparse() ? type_.dim : 0};
  if (type_.kind == RowKind::SparseFloat) column.sparseValues = tensorOf(values_, {rows, 1});
  if (type_.kind == RowKind::StringKey) {
    column.texts = std::make_shared<const std::vector<std::string>>(std::exchange(texts_, {}));
  }
  truncate(0);
  return column;
}

int64_t ColumnBuilder::storedRows() const {
  return type_.kind == RowKind::Dense ? std::ssize(values_) / type_.dim : std::ssize(ids_);
}

}  // namespace paddle
