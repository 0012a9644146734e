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

constexpr int64_t kMostTableRows = std::numeric_limits<uint32_t>::max();

/// `positions` are among the contribution's ids or entries, and rise.
void listTerms(const RowContribution& onHost, std::span<const uint32_t> positions,
               const uint32_t* places, RowTerm* terms) {
  CHECK_LE(onHost.values.rows(), std::numeric_limits<int32_t>::max());
  if (!onHost.pattern) {
    for (const uint32_t position : positions) *terms++ = {*places++, int32_t(position), 1};
    return;
  }
  const int64_t* ends = onHost.pattern.entries.offsets().data() + 1;
  const auto* weights = cpu().data<float>(onHost.pattern.values);
  int32_t source = 0;
  for (const uint32_t entry : positions) {
    while (entry >= ends[source]) ++source;
    *terms++ = {*places++, source, weights == nullptr ? 1 : weights[entry]};
  }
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

RowSums sumRows(std::span<const RowContribution> contributions, RowShare share) {
  Device& device = contributions.front().values.device();
  const int64_t width = contributions.front().values.cols();
  const int64_t entries = entryCount(contributions);
  CHECK_LE(entries, kMostTableRows);
  const Tensor scratch = Tensor::empty(cpu(), {3, entries + kRoomAfterPicks});
  auto* const picked = static_cast<uint32_t*>(scratch.address());
  uint32_t* const positions = picked + scratch.cols();
  uint32_t* const places = positions + scratch.cols();
  std::vector<RowContribution> onHost;
  std::vector<int64_t> starts = {0};
  for (const auto& [values, ids, pattern] : contributions) {
    onHost.push_back({values, {}, pattern ? pattern.to(cpu()) : pattern});
    const Tensor all = packed(pattern ? onHost.back().pattern.columns : ids.to(cpu()));
    const int64_t start = starts.back();
    starts.push_back(
        start + pickShare(all.host<const int64_t>(), share, picked + start, positions + start));
  }
  const int64_t total = starts.back();
  const Tensor distinct = Tensor::empty(cpu(), {total}, DType::Int64);
  const int64_t rowCount =
      numberRows({picked, picked + total}, cpu().data<int64_t>(distinct), places);
  const Tensor listed =
      Tensor::empty(cpu(), {total, sizeof(RowTerm) / sizeof(int64_t)}, DType::Int64);
  for (size_t i = 0; i < contributions.size(); ++i) {
    listTerms(onHost[i], {positions + starts[i], positions + starts[i + 1]}, places + starts[i],
              cpu().data<RowTerm>(listed) + starts[i]);
  }

  const Tensor rows = distinct.rowRange(0, rowCount).to(device);
  const Tensor terms = listed.to(device);
  const Tensor sums = Tensor::zeros(device, {rows.rows(), width});
  for (size_t i = 0; i < contributions.size(); ++i) {
    const int64_t count = starts[i + 1] - starts[i];
    launch(device, (width + kColumnsTogether - 1) / kColumnsTogether, kColumnsTogether * count,
           AddRowTerms{rowsOf(contributions[i].values, device), rowsOf(sums, device),
                       device.data<RowTerm>(terms) + starts[i], count});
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

void takeOutRows(const Tensor& table, const Tensor& rows, const Tensor& result) {
  CHECK(rows.isContiguous() && result.rows() == rows.rows() && result.cols() == table.cols());
  Device& device = table.device();
  launch(device, rows.rows(), 4 * table.cols(),
         TakeOutRows{{rowsOf(table, device), rowsOf(result, device), device.data<int64_t>(rows)}});
}

Tensor renewStamps(const Tensor& stamps, const Tensor& rows, uint32_t now) {
  CHECK(stamps.cols() == 1 && rows.isContiguous());
  Device& device = stamps.device();
  Tensor ages = Tensor::empty(device, {rows.rows(), 1});
  launch(device, rows.rows(), 8,
         RenewStamps{rowsOf(stamps, device), device.data<int64_t>(rows), device.data<float>(ages),
                     now});
  return ages;
}

}  // namespace paddle
