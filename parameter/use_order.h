#pragma once

#include <optional>

#include "utils/growing_array.h"

namespace paddle {

/// Rows from the one used longest ago to the latest, as a linked ring of 8 bytes a row.
class UseOrder {
 public:
  UseOrder() { links_[kEnds] = {kFence, kFence}; }

  /// Adds the next row, as the latest.
  void add() {
    links_.extend(1);
    linkAsLatest(uint32_t(links_.size() - 1));
  }
  void touch(int64_t row) {
    unlink(nodeOf(row));
    linkAsLatest(nodeOf(row));
  }
  void prefetch(int64_t row) const { __builtin_prefetch(&links_[nodeOf(row)]); }
  /// The last row takes this one's number, and keeps its own place in the order.
  void remove(int64_t row) {
    const uint32_t node = nodeOf(row);
    unlink(node);
    links_.replaceByLast(node);
    if (node < links_.size()) linkNeighboursTo(node);
  }

  /// `oldest` passes over the rows that are added or touched from now on.
  void beginBatch() {
    unlink(kFence);
    linkAsLatest(kFence);
  }
  std::optional<int64_t> oldest() const {
    const uint32_t node = links_[kEnds].newer;
    return node == kFence ? std::nullopt : std::optional(node - kFirstRow);
  }

  template <class Visit>
  void fromOldest(const Visit& visit) const {
    for (uint32_t node = links_[kEnds].newer; node != kEnds; node = links_[node].newer) {
      if (node != kFence) visit(node - kFirstRow);
    }
  }

 private:
  struct Links {
    uint32_t older, newer;
  };

  /// Two nodes are no rows: where the ring's ends meet, and where the present batch begins.
  static constexpr uint32_t kEnds = 0, kFence = 1, kFirstRow = 2;

  static uint32_t nodeOf(int64_t row) { return uint32_t(row) + kFirstRow; }

  void unlink(uint32_t node) {
    const auto [older, newer] = links_[node];
    links_[older].newer = newer;
    links_[newer].older = older;
  }
  void linkAsLatest(uint32_t node) {
    links_[node] = {links_[kEnds].older, kEnds};
    linkNeighboursTo(node);
  }
  void linkNeighboursTo(uint32_t node) {
    links_[links_[node].older].newer = node;
    links_[links_[node].newer].older = node;
  }

  GrowingArray<Links> links_{kFirstRow};
};

}  // namespace paddle
