#include "math/cpu/row_numbers.h"

#include <glog/logging.h>

#include <algorithm>
#include <array>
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

constexpr hn::CappedTag<uint32_t, Picks::kRoomAfter> kWords;
constexpr int64_t kLanes = hn::MaxLanes(kWords);
using Words = hn::Vec<decltype(kWords)>;

/// For each mask, its lanes that are set. Highway's `Compress` has such a table too, but GCC copies
/// that one to the stack at every call.
constexpr auto kLanesOfMask = [] {
  std::array<std::array<uint8_t, 8>, 256> table{};
  for (int mask = 0; mask < 256; ++mask) {
    for (int lane = 0, count = 0; lane < 8; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();

HWY_INLINE Words all(uint32_t value) { return hn::Set(kWords, value); }

/// Neighbours stay together, so that two threads seldom write to one cache line.
HWY_INLINE Words ownersOf(Words rows, int shares) {
  const Words hash = hn::ShiftRight<16>(hn::Mul(hn::ShiftRight<4>(rows), all(0x85EBCA6B)));
  return hn::ShiftRight<16>(hn::Mul(hash, all(shares)));
}

int64_t pickShare(const int64_t* ids, std::span<const int64_t> offsets, RowShare share,
                  const Picks& picks) {
  constexpr int64_t kIdsAhead = 512;  // most of them are in another core's cache
  const auto [rows, positions, pickedOffsets] = picks;
  const int64_t count = offsets.back();
  Words excess = all(0);
  int64_t picked = 0;
  const auto pick = [&](const int64_t* some, int64_t first, int64_t end) HWY_ATTR {
    Words row;
    Words upper;
    hn::LoadInterleaved2(kWords, reinterpret_cast<const uint32_t*>(some), row, upper);
    const auto isNone = hn::Eq(row, all(~0U));
    excess = hn::Or(excess, hn::Xor(upper, hn::VecFromMask(kWords, isNone)));
    uint8_t isOwn[8];
    hn::StoreMaskBits(
        kWords, hn::AndNot(isNone, hn::Eq(ownersOf(row, share.count), all(share.index))), isOwn);
    const unsigned mask = isOwn[0] & ((1U << std::min(kLanes, end - first)) - 1);
    const Words lanes = hn::PromoteTo(
        kWords, hn::LoadU(hn::Rebind<uint8_t, decltype(kWords)>(), kLanesOfMask[mask].data()));
    hn::StoreU(hn::TableLookupLanes(row, hn::IndicesFromVec(kWords, lanes)), kWords, rows + picked);
    hn::StoreU(hn::Add(lanes, all(first)), kWords, positions + picked);
    picked += std::popcount(mask);
  };

  pickedOffsets[0] = 0;
  for (size_t i = 1; i < offsets.size(); ++i) {
    const int64_t end = offsets[i];
    int64_t first = offsets[i - 1];
    for (const int64_t stop = std::min(end, count - kLanes + 1); first < stop; first += kLanes) {
      __builtin_prefetch(ids + std::min(first + kIdsAhead, count - 1));
      pick(ids + first, first, end);
    }
    if (first < end) {
      int64_t last[kLanes] = {};
      std::copy(ids + first, ids + end, last);
      pick(last, first, end);
    }
    pickedOffsets[i] = picked;
  }
  CHECK(hn::AllTrue(kWords, hn::Eq(excess, all(0))));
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

int64_t pickShare(const int64_t* ids, std::span<const int64_t> offsets, RowShare share,
                  const Picks& picks) {
  return HWY_DYNAMIC_DISPATCH(pickShare)(ids, offsets, share, picks);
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
