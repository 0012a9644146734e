#include "pserver/service/server.h"

#include <glog/logging.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "math/cpu/threads.h"
#include "pserver/service/held_group.h"
#include "pserver/service/pacer.h"
#include "pserver/service/shard_folder.h"
#include "pserver/service/transport.h"
#include "utils/error.h"

namespace paddle::pserver {
namespace {

void requireSameSetup(const wire::Setup& first, const wire::Setup& other, int trainer) {
  constexpr size_t kLongestReport = 500;
  std::string report;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&report);
    if (differencer.Compare(first, other)) return;
  }
  report.pop_back();
  std::ranges::replace(report, '\n', ';');
  fail("the config of trainer {} differs from that of trainer 0: {}", trainer,
       report.substr(0, kLongestReport));
}

/// Turns requests into calls of the groups, each once, and at the moment when the job's kind of
/// update wants it.
class Server {
 public:
  explicit Server(const ServerOptions& options)
      : options_(options),
        roster_(options.trainerCount, options.timeout),
        callers_(options.trainerCount) {}

  Roster& roster() { return roster_; }

  std::shared_ptr<const Reply> answer(Request& request, const std::string& peer) {
    auto reply = std::make_shared<Reply>();
    try {
      if (request.kind() == Request::HELLO) {
        roster_.greet(request, peer);
        reply->set_number(static_cast<int64_t>(options_.timeout / std::chrono::milliseconds(1)));
      } else if (request.kind() == Request::LEAVE) {
        roster_.leave(request);
      } else {
        roster_.hear(request);
        if (request.kind() != Request::BEAT) return answerOnce(request);
      }
    } catch (const Error& error) {
      reply->set_error(error.what());
    }
    return reply;
  }

 private:
  struct Caller {
    std::mutex turn;  // a request may come again while the first is still being served
    int64_t sequence = 0;
    std::shared_ptr<Reply> reply;
    std::map<int, RowsList> gradients;  // by group
    /// What it has brought to the present meeting.
    const Request* request = nullptr;
  };

  std::shared_ptr<const Reply> answerOnce(Request& request) {
    Caller& caller = callers_[request.trainer()];
    const std::lock_guard turn(caller.turn);
    if (request.sequence() == caller.sequence && caller.reply) return caller.reply;
    require(request.sequence() == caller.sequence + 1, "it is sent request {}; expected request {}",
            request.sequence(), caller.sequence + 1);
    ++caller.sequence;
    // The old one keeps its memory, unless a broken line is still sending it.
    if (caller.reply.use_count() != 1) caller.reply = std::make_shared<Reply>();
    caller.reply->Clear();
    try {
      setThreadCount(options_.threads);
      dispatch(caller, request, *caller.reply);
      require(caller.reply->ByteSizeLong() < 2 * kLargestMessage - 1, "a reply would pass 2 GiB");
    } catch (const std::exception& error) {
      caller.reply->Clear();
      caller.reply->set_error(error.what());
    }
    return caller.reply;
  }

  /// `action` gets the requests of those who have come, in the order of their ids.
  template <class Action>
  void meet(const Request& request, const std::string& purpose, const Action& action) {
    Caller& own = callers_[request.trainer()];
    const auto bring = [&](const Request* brought) { alone([&] { own.request = brought; }); };
    bring(&request);
    try {
      roster_.meet(request.trainer(), purpose, [&] {
        const std::lock_guard lock(compute_);
        std::vector<const Request*> requests;
        for (Caller& caller : callers_) {
          if (caller.request != nullptr) requests.push_back(std::exchange(caller.request, nullptr));
        }
        action(requests);
      });
    } catch (const Error&) {
      bring(nullptr);
      throw;
    }
  }

  template <class Action>
  void alone(const Action& action) {
    const std::lock_guard lock(compute_);
    action();
  }

  void dispatch(Caller& caller, Request& request, Reply& reply) {
    const Request::Kind kind = request.kind();
    if (kind == Request::SET_UP)
      return meet(request, "set up", [&](const auto& all) { setUp(all); });
    if (kind == Request::GATHER) return gather(request, reply);

    HeldGroup* group = nullptr;
    alone([&] {
      require(request.group() >= 0 && request.group() < std::ssize(groups_),
              "a message names group {} of {}", request.group(), groups_.size());
      group = &groups_[request.group()];
      group->takeGradients(*request.mutable_gradients(), caller.gradients[request.group()]);
    });
    if (kind >= Request::STOP_JUDGING || kind == Request::JUDGE) return pace(request, reply);
    if (kind >= Request::SAVE_SHARD) return alone([&] { useShard(*group, request, reply); });
    if (kind >= Request::START) return alone([&] { transfer(*group, request, reply); });
    if (kind == Request::PULL) return pull(*group, request, reply);
    if (kind == Request::PUSH) return;

    if (kind == Request::COMMIT) {
      pacer_ ? stepAtOnce(request, reply) : stepTogether(request, reply);
      caller.gradients[request.group()].Clear();
    } else if (kind == Request::CATCH_UP) {
      change(request, [&] { group->catchUp(); });
    } else if (kind == Request::FINISH_PASS) {
      meet(request, "finish the pass", [&](const auto&) {
        group->finishPass();
        if (pacer_) pacer_->finishPass(request.group());
      });
    }
    alone([&] { group->fetch(request, reply); });
  }

  void setUp(const std::vector<const Request*>& requests) {
    require(groups_.empty(), "the job has been set up already");
    const wire::Setup& setup = requests.front()->setup();
    for (const Request* other : requests) requireSameSetup(setup, other->setup(), other->trainer());
    require(!setup.groups().empty() && setup.max_staleness() >= 0, "the setup makes no sense");
    std::deque<HeldGroup> groups;
    for (const wire::Group& group : setup.groups()) {
      groups.emplace_back(group, roster_.place(), setup.log_clipping());
    }
    groups_ = std::move(groups);
    shards_.emplace(options_.saveDir, roster_.place().server());
    if (!setup.asynchronous()) return;

    const double given = setup.settings().async_lagged_grad_discard_ratio();
    const double ratio = given > options_.leastLagRatio ? given : options_.defaultLagRatio;
    pacer_.emplace(roster_, options_.trainerCount, setup.groups_size(),
                   std::floor(options_.trainerCount * ratio),
                   setup.has_max_staleness() ? std::optional(setup.max_staleness()) : std::nullopt);
    mayOutliveTrainers_ = setup.outlives_trainers();
  }

  void gather(const Request& request, Reply& reply) {
    meet(request, request.name(), [&](const auto& requests) {
      // Not sooner: without trainer 0's values, the others would train and save a model of zeros.
      if (mayOutliveTrainers_ && started_.size() == groups_.size()) roster_.outliveTrainers();
      gathered_.Clear();
      for (const Request* each : requests) {
        if (!each->has_text()) continue;
        wire::Entry& entry = *gathered_.Add();
        entry.set_name(std::to_string(each->trainer()));
        entry.set_text(each->text());
      }
    });
    alone([&] { *reply.mutable_entries() = gathered_; });
  }

  template <class Action>
  void change(const Request& request, const Action& action) {
    if (!pacer_) return alone(action);
    pacer_->change(request.trainer(), request.has_samples(), [&] { alone(action); });
  }

  void pull(HeldGroup& group, const Request& request, Reply& reply) {
    if (request.admits() && pacer_) {
      return change(request, [&] {
        group.admit({&request});
        group.pull(request, reply);
      });
    }
    // The keys of a step are counted together, as those of one batch are.
    if (request.admits()) meet(request, "begin a step", [&](const auto& all) { group.admit(all); });
    alone([&] { group.pull(request, reply); });
  }

  /// Returns the samples, if there was a step.
  std::optional<int64_t> step(int group, const std::vector<const Request*>& commits) {
    constexpr int64_t kMostSamples = int64_t{1} << 32;
    std::vector<const RowsList*> gradients;
    int64_t samples = 0;
    std::optional<int> pass;
    for (const Request* commit : commits) {
      if (!commit->has_samples()) continue;
      require(commit->samples() >= 0 && commit->samples() <= kMostSamples && commit->pass() >= 0,
              "a batch has {} samples, in pass {}", commit->samples(), commit->pass());
      gradients.push_back(&callers_[commit->trainer()].gradients[group]);
      samples += commit->samples();
      if (commit->has_pass()) pass = commit->pass();
    }
    if (gradients.empty()) return std::nullopt;
    groups_[group].step(gradients, samples, pass);
    return samples;
  }

  void stepTogether(const Request& request, Reply& reply) {
    meet(request, request.group() == 0 ? "finish a step" : "exchange their values",
         [&](const auto& commits) { stepSamples_ = step(request.group(), commits); });
    if (stepSamples_) reply.set_samples(*stepSamples_);
  }

  void stepAtOnce(const Request& request, Reply& reply) {
    change(request, [&] {
      if (const auto samples = step(request.group(), {&request})) reply.set_samples(*samples);
    });
    if (request.group() == 0) pacer_->keepPace(request.trainer());
  }

  void pace(const Request& request, Reply& reply) {
    require(pacer_.has_value(), "the job is not asynchronous");
    const int trainer = request.trainer();
    if (request.kind() == Request::JUDGE)
      reply.set_number(pacer_->accepts(trainer, request.group()));
    if (request.kind() == Request::STOP_JUDGING) reply.set_number(pacer_->stopJudging(trainer));
    if (request.kind() == Request::HOLD) pacer_->hold(trainer, request.number());
    if (request.kind() == Request::RELEASE) pacer_->release(trainer);
  }

  void transfer(HeldGroup& group, const Request& request, Reply& reply) {
    group.transfer(request, reply);
    if (request.kind() != Request::START && request.kind() != Request::RESTORE) return;
    shards_->close();
    started_.insert(request.group());
  }

  void useShard(HeldGroup& group, const Request& request, Reply& reply) {
    if (request.kind() == Request::REMOVE_SHARD) return shards_->remove(request.name());
    if (request.kind() == Request::SAVE_SHARD) {
      return shards_->save(request.name(), request.text(), request.number(),
                           [&](StateWriter& shard) { group.saveShard(shard); });
    }
    const StateReader* shard = shards_->open(request.name(), request.number());
    reply.set_number(shard != nullptr ? 1 : 0);
    if (shard == nullptr) return;
    request.kind() == Request::LOAD_VALUES ? group.loadValues(request.parameter(), *shard)
                                           : group.loadState(request.parameter(), *shard);
  }

  const ServerOptions& options_;
  Roster roster_;
  std::vector<Caller> callers_;
  std::optional<Pacer> pacer_;  // in an asynchronous job

  /// Guards the rest. It is never held while waiting for a trainer, and the pulse does not need it.
  std::mutex compute_;
  std::deque<HeldGroup> groups_;
  std::set<int> started_;  // the groups that have their first values and state
  bool mayOutliveTrainers_ = false;
  std::optional<ShardFolder> shards_;
  // Of the latest meeting.
  EntryList gathered_;
  std::optional<int64_t> stepSamples_;
};

}  // namespace

void serve(const ServerOptions& options, const std::stop_token& stop) {
  require(options.trainerCount >= 1 && options.trainerCount <= kMostTrainers,
          "the job has {} trainers; expected 1 to {}", options.trainerCount, kMostTrainers);
  require(options.threads >= 1 && options.threads <= kMostThreads,
          "the server has {} threads; expected 1 to {}", options.threads, kMostThreads);
  checkTimeout(options.timeout);
  Server server(options);
  const Listener listener(options, std::bind_front(&Server::answer, &server));
  const std::string& first = options.addresses.front();
  LOG(INFO) << fmt::format("Serving {} trainer{} on {}:{}", options.trainerCount,
                           options.trainerCount == 1 ? "" : "s", first.substr(0, first.rfind(':')),
                           listener.port());
  if (options.onListening) options.onListening(listener.port());
  server.roster().watch(stop);
}

Listener::Answer serveInProcess(const ServerOptions& options) {
  return std::bind_front(&Server::answer, std::make_shared<Server>(options));
}

}  // namespace paddle::pserver
