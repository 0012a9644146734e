#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gserver/machines/neural_network.h"
#include "parameter/updater.h"
#include "trainer/options.h"
#include "utils/timer.h"

namespace paddle {

class Peers;
class RemoteUpdater;
class Tally;

/// The trainers of a job, as one of them sees them. All run the same code, and so make the calls
/// that are marked "all" in the same order; those wait for everyone. A job on one machine is a team
/// of one, for which each call does the trivial thing at once.
class Team {
 public:
  explicit Team(const Options& options);
  ~Team();

  /// All. Only the first call does anything.
  void join();
  /// All, when their work is done.
  void leave();
  /// Tells the others why this trainer has failed.
  void abandon(const std::string& reason);

  int id() const { return id_; }
  int size() const { return size_; }
  /// The leader writes the job's files. That is trainer 0, for as long as it is not lost.
  bool leads() const { return id_ == leader_; }
  bool isAsynchronous() const { return isAsynchronous_; }
  /// Inside a pass of an asynchronous job nobody waits, and each trainer is a team of one.
  bool isApart() const { return isApart_; }

  // Parameters.

  bool keepsTablesOnServers() const;
  /// If so, has the network hold only each batch's rows of them.
  void placeTables(NetworkOptions& network) const;
  /// All. The calls below that concern parameters need it to be alive.
  std::unique_ptr<ParameterUpdater> makeUpdater(const OptimizationConfig& config,
                                                const NeuralNetwork& network);
  /// Before each forward.
  void prefetch(const Arguments& inputs, PassType pass);
  /// For a trainer whose data has run out: takes part in the others' step, if there is one.
  bool stepWithoutBatch();

  /// All. The leader runs `write`, while the parameters stand still. `checkpoint` is the name of
  /// the folder that it makes, or empty.
  void save(const std::string& checkpoint, const std::function<void()>& write);
  void removeShards(const std::string& checkpoint);

  // Stopping. Each takes the signal that this trainer has had, or 0; one trainer's stops the job.

  /// All. Returns whether the pass is to be trained.
  bool startPass(int signal);
  /// All, before each step.
  bool goesOn(int signal);
  /// All, after their last step. Returns whether the pass is whole.
  bool finishSteps(bool isOutOfData, int signal);
  /// The one that they have agreed to stop for, or 0.
  int signal() const { return signal_; }

  // Meetings, which are for all.

  /// What each trainer gave, by id. One that is lost or apart has nothing here.
  std::vector<std::optional<std::string>> gather(const std::string& own);
  bool allSay(bool own);
  /// If an Error that `isSurvivable` ends one trainer's action, it is thrown in all.
  void failTogether(const std::function<void()>& action, const std::function<bool()>& isSurvivable);

  /// The tally of all trainers, with the same bits in each: `own` itself, or else `sum`.
  const Tally& merge(Tally& own, Tally& sum);
  /// Adds the others' `totals()` to these counts.
  template <class Counts>
  void addUp(Counts& counts) {
    if (size_ == 1) return;
    const auto all = gatherNumbers(counts.totals());
    for (int other = 0; other < size_; ++other) {
      if (other != id_ && all[other]) counts.addTotals(*all[other]);
    }
  }

 private:
  std::vector<std::optional<std::vector<double>>> gatherNumbers(const std::vector<double>& own);
  void agreeOnSignal(int signal, int64_t stepsToNextMeeting);

  const Options& options_;
  int id_;
  int size_;
  int leader_ = 0;
  std::unique_ptr<Peers> peers_;
  RemoteUpdater* updater_ = nullptr;
  bool isAsynchronous_ = false;
  bool isApart_ = false;

  int signal_ = 0;
  int64_t stepsBetweenMeetings_ = 1;
  int64_t stepsSinceMeeting_ = 0;
  Stopwatch sinceMeeting_;
};

}  // namespace paddle
