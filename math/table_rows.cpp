#include "math/table_rows.h"

#include <glog/logging.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "math/kernels/table_rows.h"
#include "math/launch.h"

namespace paddle {
namespace {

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
      const int64_t row = rows[entry];
      *next = {row, source, weights == nullptr ? 1 : weights[entry]};
      next += static_cast<int>(belongsTo(share, row));
    }
  }
  return next;
}

/// Returns the distinct rows of the terms, and makes each term name its row's place among those.
Tensor numberRows(std::span<RowTerm> terms) {
  constexpr uint32_t kFree = std::numeric_limits<uint32_t>::max();
  CHECK_LT(terms.size(), kFree);
  thread_local std::vector<uint32_t> hashTable;
  hashTable.assign(std::bit_ceil(3 * terms.size() + 2), kFree);
  uint32_t* const places = hashTable.data();
  const uint64_t mask = hashTable.size() - 1;
  const int shift = std::countl_zero(mask);

  const Tensor distinct = Tensor::empty(cpu(), {std::ssize(terms)}, DType::Int64);
  auto* const rows = cpu().data<int64_t>(distinct);
  uint32_t count = 0;
  for (RowTerm& term : terms) {
    const int64_t row = rows[count] = term.row;  // so that a free slot matches
    uint64_t slot = static_cast<uint64_t>(row) * kGoldenRatio >> shift;
    while (rows[std::min(places[slot], count)] != row) slot = (slot + 1) & mask;
    const uint32_t place = std::min(places[slot], count);
    term.row = places[slot] = place;
    count += static_cast<uint32_t>(place == count);
  }
  return distinct.rowRange(0, count);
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

RowSums inspectGradient(Gradient& gradient) {
  if (gradient.touchesOnlyRows() && gradient.hasContributions()) {
    return sumRows(gradient.rowContributions());
  }
  return {.sums = gradient.hasContributions() ? gradient.sum() : Tensor()};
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
