#include "gserver/dataproviders/sample_block.h"

#include <algorithm>

namespace paddle {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

/// Samples that follow each other in one block.
struct Run {
  const SampleBlock* block;
  Range samples;
};

std::vector<Run> runsOf(std::span<const Sample> samples) {
  std::vector<Run> runs;
  for (const auto& [block, index] : samples) {
    if (runs.empty() || runs.back().block != block.get() || runs.back().samples.end != index) {
      runs.push_back({block.get(), {index, index}});
    }
    ++runs.back().samples.end;
  }
  return runs;
}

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

SampleBlock::Column gatherColumn(const std::vector<Run>& runs, size_t slot) {
  const SampleBlock::Column& first = runs.front().block->columns[slot];
  Nesting nesting(first.nesting.size(), {0});
  std::vector<Range> rows;
  rows.reserve(runs.size());
  int64_t total = 0;
  for (const Run& run : runs) {
    rows.push_back(copyNesting(run.block->columns[slot].nesting, run.samples, nesting));
    total += rows.back().end - rows.back().begin;
  }
  if (runs.size() == 1)
    return {first.rows.rowRange(rows[0].begin, rows[0].end), std::move(nesting)};

  Tensor joined = Tensor::empty(cpu(), first.rows.shape().withRows(total), first.rows.type());
  const int64_t rowBytes = joined.cols() * bytesOf(joined.type());
  auto* target = static_cast<std::byte*>(joined.address());
  for (size_t i = 0; i < runs.size(); ++i) {
    const auto* source = static_cast<const std::byte*>(runs[i].block->columns[slot].rows.address());
    target = std::copy(source + rows[i].begin * rowBytes, source + rows[i].end * rowBytes, target);
  }
  return {std::move(joined), std::move(nesting)};
}

Argument toArgument(const SampleBlock::Column& column) {
  const Nesting& nesting = column.nesting;
  if (nesting.empty()) return {column.rows};
  if (nesting.size() == 1) return {column.rows, Ragged(nesting[0])};
  std::vector<int64_t> firstRows = nesting[0];
  for (int64_t& offset : firstRows) offset = nesting[1][offset];
  return {column.rows, Ragged(firstRows), Ragged(nesting[1])};
}

/// Unlike Tensor::of, this never starts a team of threads, which a loader must not.
template <class T>
Tensor tensorOf(const std::vector<T>& values, const Shape& shape) {
  Tensor tensor = Tensor::empty(cpu(), shape, dtypeOf<T>());
  std::ranges::copy(values, tensor.host<T>().begin());
  return tensor;
}

}  // namespace

SampleBlock gather(std::span<const Sample> samples) {
  const std::vector<Run> runs = runsOf(samples);
  SampleBlock block;
  for (size_t slot = 0; slot < runs.front().block->columns.size(); ++slot) {
    block.columns.push_back(gatherColumn(runs, slot));
  }
  for (const Sample& sample : samples) block.weights.push_back(sample.weight());
  return block;
}

Arguments toArguments(const SampleBlock& block) {
  Arguments slots(block.columns.size());
  std::ranges::transform(block.columns, slots.begin(), toArgument);
  return slots;
}

ColumnBuilder::ColumnBuilder(SlotType type)
    : type_(std::move(type)), nesting_(type_.sequenceLevels, {0}) {}

std::span<float> ColumnBuilder::addRow() {
  values_.resize(values_.size() + type_.dim);
  return std::span(values_).last(type_.dim);
}

void ColumnBuilder::endSequence(int level) {
  const bool isLast = level + 1 == type_.sequenceLevels;
  nesting_[level].push_back(isLast ? rows() : std::ssize(nesting_[level + 1]) - 1);
}

void ColumnBuilder::truncate(int64_t samples) {
  int64_t items = samples;
  for (std::vector<int64_t>& offsets : nesting_) {
    offsets.resize(items + 1);
    items = offsets.back();
  }
  if (type_.holdsIds) {
    ids_.resize(items);
  } else {
    values_.resize(items * type_.dim);
  }
}

SampleBlock::Column ColumnBuilder::finish() {
  SampleBlock::Column column{
      type_.holdsIds ? tensorOf(ids_, {rows()}) : tensorOf(values_, {rows(), type_.dim}), nesting_};
  truncate(0);
  return column;
}

int64_t ColumnBuilder::rows() const {
  return type_.holdsIds ? std::ssize(ids_) : std::ssize(values_) / type_.dim;
}

}  // namespace paddle
