#pragma once

#include "pserver/service/roster.h"

namespace paddle::pserver {

/// Orders the batches of an asynchronous job. The first server judges each batch for all, so that
/// none is applied only in part.
class Pacer {
 public:
  /// A batch is discarded if its lag reaches the limit; but none is if staleness is bounded.
  Pacer(Roster& roster, int trainerCount, int groupCount, double lagLimit,
        std::optional<int> maxStaleness);

  bool accepts(int trainer, int group);
  /// Runs something that changes the parameters, when no other trainer holds them still.
  void change(int trainer, bool appliesBatch, const std::function<void()>& action);
  /// After each batch: waits until the slowest trainer is near enough.
  void keepPace(int trainer);
  /// Logs the share of the pass that was discarded.
  void finishPass(int group);

  /// Returns how many batches have been accepted; `hold` waits for those.
  int64_t stopJudging(int trainer);
  void hold(int trainer, int64_t accepted);
  void release(int trainer);

 private:
  struct Arrivals {
    int64_t all = 0;
    int64_t accepted = 0;
  };

  /// Since the pass began.
  struct Judged {
    Arrivals now;
    std::vector<Arrivals> atLatestOf;  // each trainer
  };

  bool keepsOut(const std::optional<int>& holder, int trainer) const;

  Roster& roster_;
  const double lagLimit_;
  const std::optional<int> maxStaleness_;

  // The roster's lock guards the rest.
  std::vector<Judged> groups_;
  std::vector<int64_t> batches_;
  int64_t accepted_ = 0;
  int64_t applied_ = 0;
  int changing_ = 0;
  std::optional<int> stopper_, holder_;
};

}  // namespace paddle::pserver
