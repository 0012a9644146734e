#include "pserver/service/pacer.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>

namespace paddle::pserver {

Pacer::Pacer(Roster& roster, int trainerCount, int groupCount, double lagLimit,
             std::optional<int> maxStaleness)
    : roster_(roster),
      lagLimit_(lagLimit),
      maxStaleness_(maxStaleness),
      groups_(groupCount, {.atLatestOf = std::vector<Arrivals>(trainerCount)}),
      batches_(trainerCount) {}

bool Pacer::keepsOut(const std::optional<int>& holder, int trainer) const {
  return holder && holder != trainer && roster_.isAtWork(*holder);
}

bool Pacer::accepts(int trainer, int group) {
  bool isAccepted = false;
  roster_.waitUntil(trainer, [&] {
    if (keepsOut(stopper_, trainer)) return false;
    Arrivals& now = groups_[group].now;
    Arrivals& before = groups_[group].atLatestOf[trainer];
    const auto lag = static_cast<double>(++now.all - before.all);
    const bool isOnPresentValues = now.accepted == before.accepted;
    isAccepted = maxStaleness_ || isOnPresentValues || lag < lagLimit_;
    now.accepted += isAccepted ? 1 : 0;
    accepted_ += isAccepted ? 1 : 0;
    before = now;
    return true;
  });
  return isAccepted;
}

void Pacer::change(int trainer, bool appliesBatch, const std::function<void()>& action) {
  bool hasEntered = false;
  const auto leave = [&] {
    roster_.change([&] {
      changing_ -= hasEntered ? 1 : 0;
      applied_ += appliesBatch ? 1 : 0;
    });
  };
  try {
    roster_.waitUntil(trainer, [&] {
      hasEntered = !keepsOut(holder_, trainer);
      changing_ += hasEntered ? 1 : 0;
      return hasEntered;
    });
    action();
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

void Pacer::keepPace(int trainer) {
  if (!maxStaleness_) return;
  roster_.change([&] { ++batches_[trainer]; });
  roster_.waitUntil(trainer, [&] {
    for (int other = 0; other < std::ssize(batches_); ++other) {
      if (roster_.isAtWork(other) && batches_[trainer] - batches_[other] > *maxStaleness_) {
        return false;
      }
    }
    return true;
  });
}

void Pacer::finishPass(int group) {
  roster_.change([&] {
    const auto [all, accepted] = std::exchange(groups_[group].now, {});
    LOG_IF(INFO, all > 0) << fmt::format(
        "{} of the pass's {} updates ({:.1f}%) were discarded for their lag", all - accepted, all,
        100.0 * double(all - accepted) / double(all));
    std::ranges::fill(groups_[group].atLatestOf, Arrivals());
    std::ranges::fill(batches_, 0);
  });
}

int64_t Pacer::stopJudging(int trainer) {
  int64_t accepted = 0;
  roster_.waitUntil(trainer, [&] {
    if (keepsOut(stopper_, trainer)) return false;
    stopper_ = trainer;
    accepted = accepted_;
    return true;
  });
  return accepted;
}

void Pacer::hold(int trainer, int64_t accepted) {
  roster_.waitUntil(trainer, [&] {
    // The last batch of a lost trainer may never come.
    if (applied_ < accepted && !roster_.hasLostAny()) return false;
    holder_ = trainer;
    return changing_ == 0;
  });
}

void Pacer::release(int trainer) {
  roster_.change([&] {
    if (stopper_ == trainer) stopper_.reset();
    if (holder_ == trainer) holder_.reset();
  });
}

}  // namespace paddle::pserver
