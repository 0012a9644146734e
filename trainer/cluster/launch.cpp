#include "trainer/cluster/launch.h"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <cstring>

#include "trainer/cluster/launch_plan.h"
#include "trainer/cluster/launched.h"
#include "trainer/stop_signals.h"
#include "utils/timer.h"

namespace paddle {
namespace {

/// For the others to say why they fail too, or to end as they should.
constexpr double kSecondsOfGrace = 10;

struct Outcome {
  int status = 0;
  /// What happened, for the log.
  std::string account;
  /// Unlike an error, a death need not happen again.
  bool isDeath = false;
};

Outcome outcomeOf(const Child& child) {
  const int status = *child.status();
  const std::string who = child.name() == "mpirun" ? "a trainer" : child.name();
  if (!child.hasDied())
    return {status, fmt::format("the first to fail was {}, with status {}", who, status)};
  return {1, fmt::format("{} has died ({})", who, strsignal(status - kEndedBySignal)), true};
}

/// One start of all of a job's processes. Those that still run are ended with it.
class Attempt {
 public:
  Attempt(const LaunchPlan& plan, const StopSignals& stop, bool& hasSaved)
      : plan_(plan), stop_(stop), hasSaved_(hasSaved), ports_(plan.servers()) {}

  Outcome run() {
    for (int index = 0; index < plan_.servers(); ++index) start(plan_.server(index), index);
    while (std::ranges::count(ports_, 0) > 0) {
      attend();
      if (stop_.received() != 0) return {kEndedBySignal + stop_.received()};
      if (failure_) return *failure_;
    }
    for (ChildCommand& command : plan_.trainers(ports_, hasSaved_)) start(std::move(command), 0);
    while (!isOver()) {
      attend();
      passSignalOn();
    }
    return failure_.value_or(Outcome());
  }

 private:
  using Children = std::span<const std::unique_ptr<Child>>;

  static bool allEnded(Children some) {
    return std::ranges::all_of(some, [](const auto& one) { return one->status().has_value(); });
  }
  Children servers() const { return Children(children_).first(ports_.size()); }
  Children trainers() const { return Children(children_).subspan(ports_.size()); }

  void start(ChildCommand command, int server) {
    children_.push_back(
        std::make_unique<Child>(std::move(command), [this, server](const std::string& note) {
          if (note.starts_with(kPortNote))
            ports_.at(server) = std::stoi(note.substr(std::strlen(kPortNote)));
          if (note == kSavedNote) hasSaved_ = true;
          if (note == kCarriesOnNote) carriesOn_ = true;
        }));
    isJudged_.push_back(false);
  }

  void attend() {
    Child::attend(children_);
    for (size_t i = 0; i < children_.size(); ++i) {
      if (!children_[i]->status() || isJudged_[i]) continue;
      isJudged_[i] = true;
      judge(outcomeOf(*children_[i]), i >= ports_.size());
    }
  }

  void judge(Outcome outcome, bool isTrainer) {
    if (outcome.isDeath && isTrainer && carriesOn_ && ++lost_ < trainers().size()) {
      LOG(WARNING) << outcome.account << "; the others carry on";
      return;
    }
    const bool othersMayGoOn = isTrainer && carriesOn_ && outcome.status != 0;
    if (!sinceFirstEnd_ && !othersMayGoOn) sinceFirstEnd_.emplace();
    // The others' errors follow from a death, in whatever order they are seen.
    if (outcome.status != 0 && (!failure_ || outcome.isDeath)) failure_ = std::move(outcome);
  }

  /// Servers stay, since the trainers need them to save.
  void passSignalOn() {
    if (stop_.received() == 0 || std::exchange(hasPassedSignal_, true)) return;
    for (const auto& one : trainers()) one->signal(one->isMpirun() ? SIGUSR1 : stop_.received());
  }

  bool isOver() const {
    if (allEnded(children_) || (failure_ && failure_->isDeath)) return true;
    // A server would wait for a trainer that failed before it came. Only mpirun is slow to report.
    const bool areServersNear = std::ranges::none_of(servers(), &Child::isMpirun);
    if (failure_ && failure_->status == 1 && allEnded(trainers()) && areServersNear) return true;
    return sinceFirstEnd_ && sinceFirstEnd_->seconds() > kSecondsOfGrace;
  }

  const LaunchPlan& plan_;
  const StopSignals& stop_;
  bool& hasSaved_;
  std::vector<int> ports_;
  /// The servers, and then the trainers.
  std::vector<std::unique_ptr<Child>> children_;
  std::vector<bool> isJudged_;
  bool carriesOn_ = false;
  size_t lost_ = 0;
  bool hasPassedSignal_ = false;
  std::optional<Outcome> failure_;
  std::optional<Stopwatch> sinceFirstEnd_;
};

}  // namespace

int launchJob(std::span<const std::string> words) {
  const LaunchPlan plan(words);
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends a `tee` that reads the log, before the save
  const StopSignals stop(/*takesUser1=*/true);
  bool hasSaved = false;
  for (int restarts = 0;; ++restarts) {
    const Outcome outcome = Attempt(plan, stop, hasSaved).run();
    if (stop.received() != 0 && (outcome.isDeath || outcome.status > kEndedBySignal)) {
      return kEndedBySignal + stop.received();
    }
    if (outcome.status == 0) return 0;
    if (!outcome.isDeath || restarts == plan.mostRestarts()) {
      LOG(ERROR) << "The job is over: " << outcome.account
                 << (outcome.isDeath ? fmt::format(", and --max_restarts is {}", restarts) : "");
      return outcome.status > kEndedBySignal ? outcome.status : 1;
    }
    LOG(WARNING) << fmt::format(
        "{}; starting the job again {} (restart {} of at most {})", outcome.account,
        hasSaved ? "from its last checkpoint" : "as it began", restarts + 1, plan.mostRestarts());
  }
}

std::string describeLaunchFlags() {
  return "\n"
         "  --trainers=2      How many trainers to start\n"
         "  --pservers=1      How many servers; with 0, the trainers use all-reduce\n"
         "  --all_reduce      All-reduce for dense parameters; servers, if any, keep the tables\n"
         "  --hostfile=       Start the processes on these hosts, through mpirun\n"
         "  --max_restarts=3  How often to start the job again after a process has died\n";
}

}  // namespace paddle
