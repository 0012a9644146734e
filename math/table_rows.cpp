#include "math/table_rows.h"

#include <glog/logging.h>

#include <bit>
#include <cstring>
#include <limits>

#include "math/kernels/sorted_rows.h"
#include "math/kernels/table_rows.h"
#include "math/launch.h"

namespace paddle {
namespace {

constexpr int64_t kMostTableRows = std::numeric_limits<uint32_t>::max();
constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

/// Neighbours stay together, so that two threads seldom write to one cache line.
bool belongsTo(RowShare share, int64_t row) {
  constexpr int kLogNeighbours = 4;
  const uint64_t hash = (static_cast<uint64_t>(row) >> kLogNeighbours) * kGoldenRatio >> 32;
  return hash * share.count >> 32 == static_cast<uint64_t>(share.index);
}

// Which rows belong to the share, and which come twice, follows no pattern that a branch predictor
// could learn. So the loops below always write, and advance by 0 or 1.

/// Writes the contribution's terms that belong to the share, and returns their end.
RowTerm* listTerms(const RowContribution& contribution, RowShare share, RowTerm* next) {
  const int64_t sources = contribution.values.rows();
  CHECK_LE(sources, std::numeric_limits<int32_t>::max());
  if (!contribution.pattern) {
    const Tensor onHost = contribution.ids.to(cpu());
    const IdRows ids = rowsOf<int64_t>(onHost, cpu());
    for (int32_t source = 0; source < sources; ++source) {
      const int64_t row = *ids[source];
      *next = {row, source, 1};
      next += static_cast<int>(row >= 0) & static_cast<int>(belongsTo(share, row));
    }
    return next;
  }
  const SparseRows pattern = contribution.pattern.to(cpu());
  const std::span offsets = pattern.entries.offsets();
  const auto* rows = cpu().data<int64_t>(pattern.columns);
  const auto* weights = cpu().data<float>(pattern.values);
  for (int32_t source = 0; source < sources; ++source) {
    for (int64_t entry = offsets[source], end = offsets[source + 1]; entry < end; ++entry) {
      constexpr int64_t kEntriesAhead = 128;  // half of them are in another core's cache
      __builtin_prefetch(rows + std::min(entry + kEntriesAhead, offsets.back()));
      const int64_t row = rows[entry];
      *next = {row, source, weights == nullptr ? 1 : weights[entry]};
      next += static_cast<int>(belongsTo(share, row));
    }
  }
  return next;
}

/// Returns the distinct rows of the terms, and makes each term name its row's place among those.
Tensor numberRows(std::span<RowTerm> terms) {
  // A free slot is all zeros.
  struct Slot {
    uint32_t rowPlusOne;
    uint32_t place;
  };
  CHECK_LE(terms.size(), kMostTableRows);
  thread_local std::vector<Slot> hashTable;
  const uint64_t mask = std::bit_ceil(terms.size() * 3 / 2 + 2) - 1;
  if (hashTable.size() <= mask) hashTable.resize(mask + 1);
  Slot* const slots = hashTable.data();
  std::memset(slots, 0, (mask + 1) * sizeof(Slot));
  const auto homeOf = [shift = std::countl_zero(mask)](int64_t row) {
    return static_cast<uint64_t>(row) * kGoldenRatio >> shift;
  };

  const Tensor distinct = Tensor::empty(cpu(), {std::ssize(terms)}, DType::Int64);
  auto* const rows = cpu().data<int64_t>(distinct);
  uint32_t count = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    constexpr size_t kTermsAhead = 16;
    if (i + kTermsAhead < terms.size())
      __builtin_prefetch(slots + homeOf(terms[i + kTermsAhead].row));
    const int64_t row = terms[i].row;
    CHECK(row < kMostTableRows);
    const auto key = static_cast<uint32_t>(row + 1);
    const auto holdsAnother = [key](uint64_t held) { return held * (held ^ key) != 0; };
    uint64_t at = homeOf(row);
    while (holdsAnother(slots[at].rowPlusOne)) at = (at + 1) & mask;
    const Slot found = slots[at];
    const auto isNew = static_cast<uint32_t>(found.rowPlusOne == 0);
    const uint32_t place = found.place | (count & -isNew);
    slots[at] = {key, place};
    terms[i].row = place;
    rows[count] = row;
    count += isNew;
  }
  return distinct.rowRange(0, count);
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
  const Tensor onHost = Tensor::empty(
      cpu(), {entryCount(contributions), sizeof(RowTerm) / sizeof(int64_t)}, DType::Int64);
  auto* const first = cpu().data<RowTerm>(onHost);
  std::vector<int64_t> starts = {0};
  for (const RowContribution& contribution : contributions) {
    starts.push_back(listTerms(contribution, share, first + starts.back()) - first);
  }
  const Tensor rows = numberRows({first, first + starts.back()}).to(device);

  const Tensor terms = onHost.rowRange(0, starts.back()).to(device);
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
