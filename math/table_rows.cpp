#include "math/table_rows.h"

#include <glog/logging.h>

#include <limits>

#include "math/contiguous.h"
#include "math/cpu/row_numbers.h"
#include "math/kernels/sorted_rows.h"
#include "math/kernels/table_rows.h"
#include "math/launch.h"

namespace paddle {
namespace {

/// Picks the ids or columns that are in the share. `offsets` gets those of the picks.
int64_t pickFrom(const RowContribution& contribution, RowShare share, uint32_t* rows,
                 uint32_t* positions, std::vector<int64_t>& offsets) {
  const auto& [values, ids, pattern] = contribution;
  const Tensor all = packed((pattern ? pattern.columns : ids).to(cpu()));
  const int64_t whole[] = {0, all.size()};
  const std::span<const int64_t> sequences = pattern ? pattern.entries.offsets() : whole;
  offsets.resize(sequences.size());
  return pickShare(cpu().data<int64_t>(all), sequences, share, {rows, positions, offsets.data()});
}

/// The picked entries of a matrix, in other `columns`, on the CPU.
SparseRows pickedEntries(const SparseRows& matrix, const std::vector<int64_t>& offsets,
                         const uint32_t* positions, const uint32_t* columns, int64_t width) {
  const int64_t count = offsets.back();
  SparseRows picked{Ragged(offsets), Tensor::empty(cpu(), {count}, DType::Int64), {}, width};
  auto* const widened = cpu().data<int64_t>(picked.columns);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) widened[i] = columns[i];
  if (matrix.values) {
    const Tensor all = matrix.values.to(cpu());
    const std::span values = all.host<const float>();
    picked.values = Tensor::empty(cpu(), {count, 1});
    std::transform(positions, positions + count, cpu().data<float>(picked.values),
                   [&](uint32_t position) { return values[position]; });
  }
  return picked;
}

/// Adds row positions[i] of `values` to row places[i] of `sums`.
void addPickedRows(const Tensor& values, std::span<const uint32_t> positions,
                   const uint32_t* places, const Tensor& sums) {
  CHECK_LE(values.rows(), std::numeric_limits<int32_t>::max());
  Device& device = values.device();
  const int64_t count = std::ssize(positions);
  const Tensor listed =
      Tensor::empty(cpu(), {count, sizeof(RowTerm) / sizeof(int64_t)}, DType::Int64);
  auto* term = cpu().data<RowTerm>(listed);
  for (const uint32_t position : positions) *term++ = {*places++, int32_t(position), 1};
  const Tensor terms = listed.to(device);
  launch(device, (sums.cols() + kColumnsTogether - 1) / kColumnsTogether, kColumnsTogether * count,
         AddRowTerms{rowsOf(values, device), rowsOf(sums, device), device.data<RowTerm>(terms),
                     count});
}

/// Lists the contribution's terms from `list.first` on, and returns how many they are.
int64_t listForSorting(const RowContribution& contribution, TermList list) {
  const auto& [values, ids, pattern] = contribution;
  Device& device = values.device();
  const int64_t count = entryCount({&contribution, 1});
  if (pattern) {
    const SparseView view{device.data<int64_t>(pattern.entries.onDevice()),
                          device.data<int64_t>(pattern.columns),
                          device.data<float>(pattern.values)};
    launch(device, count, 32, ListSparseTerms{list, rowsOf(values, device), view, pattern.rows()});
  } else {
    launch(device, count, 4,
           ListIdTerms{list, rowsOf(values, device), rowsOf<int64_t>(ids, device)});
  }
  return count;
}

RowSums sumBySorting(std::span<const RowContribution> contributions) {
  Device& device = contributions.front().values.device();
  const int64_t width = contributions.front().values.cols();
  const int64_t count = entryCount(contributions);
  CHECK_LE(count, kMostTableRows);
  const Tensor keys = Tensor::empty(device, {count}, DType::Int64);
  const Tensor terms =
      Tensor::empty(device, {count, sizeof(WeightedRow) / sizeof(int64_t)}, DType::Int64);
  TermList list{device.data<uint64_t>(keys), device.data<WeightedRow>(terms), 0};
  for (const RowContribution& each : contributions) list.first += listForSorting(each, list);

  const Tensor sorted = Tensor::empty(device, {count}, DType::Int64);
  device.sortByUpperHalf(keys, sorted);
  RowSums result{Tensor::empty(device, {count}, DType::Int64),
                 Tensor::empty(device, {count, width})};
  const SortedTerms runs{device.data<uint64_t>(sorted), count, rowsOf(result.sums, device)};
  launch(device, count, width, SumRuns{runs, list.terms});
  launch(device, count, width, JoinRuns{runs, device.data<int64_t>(result.rows)});
  return result;
}

RowSums sumOf(Gradient& gradient, decltype(sumRows) sum) {
  if (gradient.touchesOnlyRows() && gradient.hasContributions()) {
    return sum(gradient.rowContributions(), {});
  }
  return {.sums = gradient.hasContributions() ? gradient.sum() : Tensor()};
}

}  // namespace

int64_t entryCount(std::span<const RowContribution> contributions) {
  int64_t count = 0;
  for (const auto& [values, ids, pattern] : contributions) {
    count += pattern ? pattern.columns.size() : ids.size();
  }
  return count;
}

int64_t workOnRows(int64_t entries, int64_t width) {
  constexpr int64_t kWorkToFindRow = 32;
  return entries * (kWorkToFindRow + 4 * width);
}

SparseRows shareOf(const SparseRows& matrix, RowShare share) {
  CHECK_LE(std::max(matrix.width, matrix.columns.size()), kMostTableRows);
  const Tensor scratch = Tensor::empty(cpu(), {2, matrix.columns.size() + Picks::kRoomAfter});
  auto* const picked = static_cast<uint32_t*>(scratch.address());
  uint32_t* const positions = picked + scratch.cols();
  std::vector<int64_t> offsets;
  pickFrom({.pattern = matrix}, share, picked, positions, offsets);
  return pickedEntries(matrix, offsets, positions, picked, matrix.width);
}

RowSums sumRows(std::span<const RowContribution> contributions, RowShare share) {
  Device& device = contributions.front().values.device();
  const int64_t width = contributions.front().values.cols();
  const int64_t entries = entryCount(contributions);
  CHECK_LE(entries, kMostTableRows);
  const Tensor scratch = Tensor::empty(cpu(), {3, entries + Picks::kRoomAfter});
  auto* const picked = static_cast<uint32_t*>(scratch.address());
  uint32_t* const positions = picked + scratch.cols();
  uint32_t* const places = positions + scratch.cols();
  std::vector<std::vector<int64_t>> offsets(contributions.size());
  std::vector<int64_t> starts(contributions.size() + 1);
  for (size_t i = 0; i < contributions.size(); ++i) {
    starts[i + 1] = starts[i] + pickFrom(contributions[i], share, picked + starts[i],
                                         positions + starts[i], offsets[i]);
  }
  const int64_t total = starts.back();
  const Tensor distinct = Tensor::empty(cpu(), {total}, DType::Int64);
  const int64_t rowCount =
      numberRows({picked, picked + total}, cpu().data<int64_t>(distinct), places);

  const Tensor rows = distinct.rowRange(0, rowCount).to(device);
  const Tensor sums = Tensor::zeros(device, {rowCount, width});
  for (size_t i = 0; i < contributions.size(); ++i) {
    const auto& [values, ids, pattern] = contributions[i];
    const std::span own(positions + starts[i], positions + starts[i + 1]);
    if (pattern) {
      const SparseRows renumbered =
          pickedEntries(pattern, offsets[i], own.data(), places + starts[i], rowCount);
      addTransposedProduct(renumbered.to(device), values, sums);
    } else {
      addPickedRows(values, own, places + starts[i], sums);
    }
  }
  return {rows, sums};
}

RowSums sumRowsForUpdate(std::span<const RowContribution> contributions, RowShare share) {
  const bool sorts = contributions.front().values.device().isGpu() && share.count == 1;
  return sorts ? sumBySorting(contributions) : sumRows(contributions, share);
}

void addBySorting(const RowContribution& contribution, const Tensor& table) {
  CHECK_LT(table.rows(), kMostTableRows);
  Device& device = table.device();
  const auto [rows, sums] = sumBySorting({&contribution, 1});
  launch(device, rows.rows(), table.cols(),
         AddToRows{rowsOf(sums, device), rowsOf(table, device), device.data<int64_t>(rows)});
}

RowSums inspectGradient(Gradient& gradient) { return sumOf(gradient, sumRows); }

RowSums gradientForUpdate(Gradient& gradient) { return sumOf(gradient, sumRowsForUpdate); }

}  // namespace paddle
