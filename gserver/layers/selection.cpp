#include "gserver/layers/selection.h"

#include <algorithm>

#include "math/row_moves.h"

namespace paddle {
namespace {

void appendRange(std::vector<int64_t>& numbers, int64_t begin, int64_t end) {
  for (int64_t number = begin; number < end; ++number) numbers.push_back(number);
}

/// The offsets from `first` to `last`, counted from the first of them.
std::vector<int64_t> rebased(std::span<const int64_t> offsets, int64_t first, int64_t last) {
  std::vector<int64_t> part;
  for (int64_t i = first; i <= last; ++i) part.push_back(offsets[i] - offsets[first]);
  return part;
}

SparseRows takeSparse(const SparseRows& matrix, const Tensor& rows) {
  const std::span offsets = matrix.entries.offsets();
  std::vector<int64_t> entries;
  std::vector<int64_t> starts = {0};
  for (const int64_t row : rows.toVector<int64_t>()) {
    appendRange(entries, offsets[row], offsets[row + 1]);
    starts.push_back(std::ssize(entries));
  }
  const Tensor taken = rowNumbersOn(matrix.device(), entries);
  return {Ragged(starts).to(matrix.device()), takeRows(matrix.columns, taken),
          matrix.values ? takeRows(matrix.values, taken) : Tensor(), matrix.width};
}

SparseRows sparseRange(const SparseRows& matrix, int64_t begin, int64_t end) {
  const std::span offsets = matrix.entries.offsets();
  const auto within = [&](const Tensor& all) {
    return all ? all.rowRange(offsets[begin], offsets[end]) : Tensor();
  };
  return {Ragged(rebased(offsets, begin, end)).to(matrix.device()), within(matrix.columns),
          within(matrix.values), matrix.width};
}

Ragged withGridOf(const Ragged& source, const Ragged& sequences) {
  const std::span grid = source.grid();
  return grid.empty() ? sequences : sequences.withGrid({grid.begin(), grid.end()});
}

template <class Part>
Ragged stackLevel(const Arguments& parts, const Part& levelOf) {
  if (!levelOf(parts.front())) return {};
  std::vector<int64_t> all = {0};
  for (const Argument& part : parts) {
    const int64_t before = all.back();
    for (const int64_t end : levelOf(part).offsets().subspan(1)) all.push_back(before + end);
  }
  return withGridOf(levelOf(parts.front()), Ragged(all).to(parts.front().device()));
}

Ragged stackSubSequences(const Arguments& parts) {
  const Ragged all = stackLevel(parts, [](const Argument& part) { return part.subSequences; });
  if (!all) return {};
  std::vector<int64_t> starts = {0};
  for (const Argument& part : parts) {
    const int64_t before = starts.back();
    starts.pop_back();
    for (const int64_t start : subSequenceStarts(part)) starts.push_back(before + start);
  }
  return all.withSampleStarts(starts);
}

template <class Part>
Tensor stackTensors(const Arguments& parts, const Part& tensorOf) {
  if (!tensorOf(parts.front())) return {};
  std::vector<Tensor> tensors;
  for (const Argument& part : parts) tensors.push_back(tensorOf(part));
  return stackRows(tensors);
}

}  // namespace

Selection selectSamples(const Argument& batch, std::span<const int64_t> samples) {
  Device& device = batch.device();
  if (!batch.sequences) return {rowNumbersOn(device, {samples.begin(), samples.end()})};

  const std::span offsets = batch.sequences.offsets();
  const std::vector<int64_t> subStarts =
      batch.subSequences ? subSequenceStarts(batch) : std::vector<int64_t>();
  std::vector<int64_t> rows;
  std::vector<int64_t> ends = {0};
  std::vector<int64_t> subEnds = {0};
  std::vector<int64_t> takenStarts = {0};
  for (const int64_t sample : samples) {
    appendRange(rows, offsets[sample], offsets[sample + 1]);
    ends.push_back(std::ssize(rows));
    if (!batch.subSequences) continue;
    for (int64_t sub = subStarts[sample]; sub < subStarts[sample + 1]; ++sub) {
      subEnds.push_back(subEnds.back() + batch.subSequences.length(sub));
    }
    takenStarts.push_back(std::ssize(subEnds) - 1);
  }
  return {rowNumbersOn(device, rows), withGridOf(batch.sequences, Ragged(ends).to(device)),
          batch.subSequences ? Ragged(subEnds).withSampleStarts(takenStarts).to(device) : Ragged()};
}

Argument take(const Argument& batch, const Selection& selection) {
  Argument taken{{}, selection.sequences, selection.subSequences};
  if (batch.sparse) return taken.with(takeSparse(batch.sparse, selection.rows));
  return taken.with(takeRows(batch.value, selection.rows));
}

Argument rowRange(const Argument& batch, int64_t begin, int64_t end) {
  if (batch.sparse) return {.sparse = sparseRange(batch.sparse, begin, end)};
  return {batch.value.rowRange(begin, end)};
}

Argument firstSamples(const Argument& batch, int64_t count) {
  if (count == batch.samples()) return batch;
  if (!batch.sequences) return rowRange(batch, 0, count);
  Argument first = rowRange(batch, 0, batch.sequences.offsets()[count]);
  first.sequences = batch.sequences.first(count);
  if (batch.subSequences) {
    std::vector<int64_t> starts = subSequenceStarts(batch);
    starts.resize(count + 1);
    first.subSequences = batch.subSequences.first(starts.back()).withSampleStarts(starts);
  }
  return first;
}

Argument sampleRange(const Argument& batch, int64_t begin, int64_t end) {
  if (begin == 0) return firstSamples(batch, end);
  if (!batch.sequences) return rowRange(batch, begin, end);
  const std::span offsets = batch.sequences.offsets();
  Argument range = rowRange(batch, offsets[begin], offsets[end]);
  range.sequences =
      withGridOf(batch.sequences, Ragged(rebased(offsets, begin, end)).to(batch.device()));
  if (batch.subSequences) {
    const std::vector<int64_t> starts = subSequenceStarts(batch);
    range.subSequences = Ragged(rebased(batch.subSequences.offsets(), starts[begin], starts[end]))
                             .withSampleStarts(rebased(starts, begin, end))
                             .to(batch.device());
  }
  return range;
}

Argument stackSamples(const Arguments& parts) {
  using Part = const Argument&;
  return {stackTensors(parts, [](Part part) { return part.value; }),
          stackLevel(parts, [](Part part) { return part.sequences; }),
          stackSubSequences(parts),
          {stackLevel(parts, [](Part part) { return part.sparse.entries; }),
           stackTensors(parts, [](Part part) { return part.sparse.columns; }),
           stackTensors(parts, [](Part part) { return part.sparse.values; }),
           parts.front().sparse.width}};
}

std::vector<int64_t> subSequenceStarts(const Argument& nested) {
  const std::span given = nested.subSequences.sampleStarts();
  if (!given.empty()) return {given.begin(), given.end()};
  const std::span subOffsets = nested.subSequences.offsets();
  std::vector<int64_t> starts;
  for (const int64_t row : nested.sequences.offsets()) {
    starts.push_back(std::ranges::lower_bound(subOffsets, row) - subOffsets.begin());
  }
  starts.back() = nested.subSequences.count();
  return starts;
}

}  // namespace paddle
