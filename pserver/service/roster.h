#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>

#include "pserver/service/wire.h"

namespace paddle::pserver {

/// A server's view of the job: which trainers are there, and whether it has failed. All waiting is
/// done here, so that every wait ends when its trainer or the job does.
class Roster {
 public:
  Roster(int trainerCount, Seconds timeout);

  /// These are an Error for a request that is not to be served.
  void greet(const Request& hello, const std::string& peer);
  void hear(const Request& request);
  void leave(const Request& request);

  /// This server's place among all, once a trainer has been heard.
  const wire::Hello& place() const { return *place_; }
  /// From now on the job fails only with its last trainer.
  void outliveTrainers();

  /// Waits until all trainers have come for the same purpose, and one of them has run `action`. If
  /// that throws, so does the job.
  void meet(int trainer, const std::string& purpose, const std::function<void()>& action);
  /// Waits until `attempt` returns true. It runs under the roster's lock, as `change` does, so the
  /// two can guard any state that is waited for.
  void waitUntil(int trainer, const std::function<bool()>& attempt);
  void change(const std::function<void()>& action);
  /// Only under that lock: whether the trainer is there, and in no meeting.
  bool isAtWork(int trainer) const;
  bool hasLostAny() const;

  /// Returns when all trainers have left; an Error if the job has failed.
  void watch(const std::stop_token& stop);

 private:
  using Clock = std::chrono::steady_clock;
  enum class Status { Expected, Present, Finished, Lost };

  struct Seat {
    Status status = Status::Expected;
    uint64_t instance = 0;
    std::string peer;
    Clock::time_point heard;
    bool isWaiting = false;
    bool knowsOfFailure = false;
  };

  void checkHello(const Request& hello) const;
  Seat& seatOf(const Request& request);
  void requireGoingOn(int trainer);
  bool hasEveryoneCome();
  void lose(int trainer, const std::string& what);
  void failJob(const std::string& reason);
  /// Time in which this process stood still does not count against a trainer.
  void excuseStandstill();
  void loseTheSilent();
  int countOf(Status status) const;

  const Seconds timeout_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Seat> seats_;
  std::optional<wire::Hello> place_;
  Clock::time_point latestArrival_ = Clock::now();
  Clock::time_point latestLook_ = Clock::now();
  std::string latestRefusal_;
  bool outlivesTrainers_ = false;
  std::optional<std::string> failure_;

  std::string purpose_;
  int64_t meetings_ = 0;
  bool isActing_ = false;
  int attempting_ = 0;  // trainers in `waitUntil`
};

}  // namespace paddle::pserver
