#include "math/cpu/row_numbers.h"

#include <glog/logging.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <vector>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/row_numbers.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

int64_t pickShare(std::span<const int64_t> ids, RowShare share, uint32_t* rows,
                  uint32_t* positions) {
  constexpr hn::ScalableTag<uint64_t> kWide;
  constexpr hn::Rebind<uint32_t, decltype(kWide)> kNarrow;
  constexpr int64_t kLanes = hn::MaxLanes(kWide);
  constexpr int64_t kIdsAhead = 512;  // most of them are in another core's cache
  const auto all = [&](uint32_t value) HWY_ATTR { return hn::Set(kNarrow, value); };
  auto bits = hn::Zero(kWide);
  int64_t picked = 0;
  const auto pick = [&](const int64_t* some, int64_t first) HWY_ATTR {
    const auto wide = hn::LoadU(kWide, reinterpret_cast<const uint64_t*>(some));
    bits = hn::Or(bits, hn::Add(wide, hn::Set(kWide, 1)));
    const auto row = hn::TruncateTo(kNarrow, wide);
    // Neighbours stay together, so that two threads seldom write to one cache line.
    const auto hash = hn::ShiftRight<16>(hn::Mul(hn::ShiftRight<4>(row), all(0x85EBCA6B)));
    const auto owner = hn::ShiftRight<16>(hn::Mul(hash, all(share.count)));
    const auto isOwn = hn::AndNot(hn::Eq(row, all(~0U)), hn::Eq(owner, all(share.index)));
    hn::StoreU(hn::Compress(row, isOwn), kNarrow, rows + picked);
    hn::StoreU(hn::Compress(hn::Add(hn::Iota(kNarrow, 0), all(first)), isOwn), kNarrow,
               positions + picked);
    picked += static_cast<int64_t>(hn::CountTrue(kNarrow, isOwn));
  };

  const int64_t count = std::ssize(ids);
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) {
    __builtin_prefetch(&ids[std::min(first + kIdsAhead, count - 1)]);
    pick(&ids[first], first);
  }
  int64_t rest[kLanes];
  std::ranges::fill(rest, -1);
  std::ranges::copy(ids.subspan(first), rest);
  pick(rest, first);
  CHECK(hn::AllTrue(kWide, hn::Eq(hn::ShiftRight<32>(bits), hn::Zero(kWide))));
  return picked;
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

constexpr uint32_t kGoldenRatio = 0x9E3779B1;

/// Finds the first position of each row at the given positions, which rise. A slot of the hash
/// table keeps the earliest that comes to it, so it needs no clearing and no probing. Positions
/// that lose theirs to another row go to `unsettled`; returns how many those are.
template <class Positions>
size_t findFirsts(const uint32_t* rows, const Positions& positions, uint32_t multiplier,
                  uint32_t* firsts, uint32_t* unsettled) {
  const uint32_t size = std::bit_ceil<uint32_t>(std::clamp<size_t>(positions.size(), 256, 1 << 30));
  thread_local std::vector<uint32_t> table;
  if (table.size() < size) table.resize(size);
  uint32_t* const slots = table.data();
  const int shift = std::countl_zero(size - 1);
  for (const uint32_t i : std::views::reverse(positions)) slots[rows[i] * multiplier >> shift] = i;
  size_t count = 0;
  for (const uint32_t i : positions) {
    const uint32_t row = rows[i];
    const uint32_t first = slots[row * multiplier >> shift];
    firsts[i] = first;
    unsettled[count] = i;
    count += static_cast<size_t>(rows[first] != row);
  }
  return count;
}

}  // namespace

HWY_EXPORT(pickShare);

int64_t pickShare(std::span<const int64_t> ids, RowShare share, uint32_t* rows,
                  uint32_t* positions) {
  return HWY_DYNAMIC_DISPATCH(pickShare)(ids, share, rows, positions);
}

int64_t numberRows(std::span<const uint32_t> rows, int64_t* distinct, uint32_t* places) {
  const auto size = static_cast<uint32_t>(rows.size());
  thread_local std::vector<uint32_t> unsettled;
  if (unsettled.size() < size) unsettled.resize(size);
  uint32_t multiplier = kGoldenRatio;
  size_t left =
      findFirsts(rows.data(), std::views::iota(0U, size), multiplier, places, unsettled.data());
  while (left > 0) {
    multiplier *= kGoldenRatio;
    left = findFirsts(rows.data(), std::span(unsettled).first(left), multiplier, places,
                      unsettled.data());
  }

  uint32_t count = 0;
  for (uint32_t i = 0; i < size; ++i) {
    const uint32_t first = places[i];
    const auto isNew = static_cast<uint32_t>(first == i);
    places[i] = (places[first] & (isNew - 1)) | (count & -isNew);
    distinct[count] = rows[i];
    count += isNew;
  }
  return count;
}

}  // namespace paddle
#endif
