#include "pserver/service/server_updater.h"

#include <algorithm>

#include "parameter/rate_schedule.h"
#include "parameter/setting_checks.h"
#include "parameter/settings_review.h"
#include "pserver/service/local_steps.h"
#include "pserver/service/state_merging.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle::pserver {
namespace {

bool takesLocalSteps(const OptimizationConfig& config) {
  return config.num_batches_per_send_parameter() > 1;
}

void checkClusterSettings(const OptimizationConfig& config, int trainers) {
  requirePositive("num_batches_per_send_parameter", config.num_batches_per_send_parameter());
  requireFinite("async_lagged_grad_discard_ratio", config.async_lagged_grad_discard_ratio());
  requireNonNegative("shrink_parameter_value", config.shrink_parameter_value());
  if (!takesLocalSteps(config)) return;
  require(trainers > 1, "num_batches_per_send_parameter is {}; expected 1 with one trainer",
          config.num_batches_per_send_parameter());
  requirePositive("delta_add_rate", config.delta_add_rate());
  const std::string& method = config.center_parameter_update_method();
  if (method != "average" && method != "elastic_average") {
    throw Error(
        unknownName("center_parameter_update_method", method, {"average", "elastic_average"}));
  }
}

/// Checks the settings and warns as a local updater does. Returns those that such an updater takes.
OptimizationConfig reviewSettings(const OptimizationConfig& given, const ParameterList& trained,
                                  const RemoteUpdaterOptions& options, int trainers) {
  inContext("opt_config", [&] { checkClusterSettings(given, trainers); });
  OptimizationConfig config = given;
  config.clear_batch_size();  // each trainer may have its own
  config.clear_use_sparse_remote_updater();
  if (takesLocalSteps(given)) {
    config.clear_num_batches_per_send_parameter();
    config.clear_delta_add_rate();
    config.clear_center_parameter_update_method();
  }
  if (isAsynchronous(given, options) && !options.maxStaleness)
    config.clear_async_lagged_grad_discard_ratio();
  checkSettings(config, trained);
  inContext("opt_config", [&] { makeRateSchedule(config); });

  OptimizationConfig reviewed = config;
  ParameterList asOnServers;
  for (const auto& parameter : trained) {
    ParameterConfig own = parameter->config();
    if (windowOf(*parameter) != nullptr && own.decay_rate_l1() > 0)
      reviewed.clear_shrink_parameter_value();
    own.clear_sparse_remote_update();
    asOnServers.push_back(std::make_shared<Parameter>(own));
  }
  // Of a part of the model, it cannot be said that a setting plays no part.
  if (options.beside == nullptr)
    std::ranges::for_each(ineffectiveSettings(reviewed, asOnServers), warnOnce);
  return config;
}

uint64_t checksumOfLayers(const ModelConfig& model) {
  Random sum(0);
  for (const LayerConfig& layer : model.layers()) sum = sum.fork(layer.SerializeAsString());
  return sum.key();
}

class ServerUpdater final : public RemoteUpdater {
 public:
  ServerUpdater(Connections& servers, TrainerGroup& trainers, const OptimizationConfig& given,
                ModelConfig model, ParameterList trained, const RemoteUpdaterOptions& options)
      : servers_(servers),
        trainers_(trainers),
        model_(std::move(model)),
        options_(options),
        isAsynchronous_(isAsynchronous(given, options)) {
    const OptimizationConfig config = reviewSettings(given, trained, options, trainers.count());
    ParameterList ownSteps;
    const auto stepsLocally = [&](const auto& parameter) {
      return takesLocalSteps(given) && windowOf(*parameter) == nullptr;
    };
    std::ranges::copy_if(trained, std::back_inserter(ownSteps), stepsLocally);
    std::erase_if(trained, stepsLocally);

    wire::Setup setup = describeJob(given);
    *setup.add_groups() = planGroup(config, trained, servers.count());
    if (!ownSteps.empty())
      *setup.add_groups() = LocalSteps::planCentre(config, ownSteps, servers.count());
    servers.askAll(Request::SET_UP, 0, [&](Request& request) { *request.mutable_setup() = setup; });

    // Otherwise each batch must reach the servers, if only to be counted or waited for.
    talksEachBatch_ = !trained.empty() || !isAsynchronous_ || options.maxStaleness;
    shared_ = std::make_unique<RemoteGroup>(servers, setup, 0, trained, model_, options);
    if (!ownSteps.empty()) {
      local_ = std::make_unique<LocalSteps>(servers, setup, config, ownSteps, model_, options);
    }
  }

  void start() override {
    shared_->start(nullptr, "");
    if (local_) local_->start();
  }

  void startPass(int pass) override {
    if (std::exchange(pass_, pass) != pass && local_) local_->own().startPass(pass);
  }

  void prefetch(const Arguments& inputs, PassType pass) override {
    shared_->prefetch(&inputs, pass);
  }

  void startBatch(int64_t samples) override {
    ownSamples_ = samples;
    if (local_) local_->own().startBatch(samples);
  }

  void update(Parameter& parameter) override {
    if (local_ && windowOf(parameter) == nullptr) return local_->own().update(parameter);
    shared_->push(parameter);
  }

  void finishBatch() override {
    if (local_) local_->own().finishBatch();
    stepSamples_ = talksEachBatch_ ? shared_->commit(ownSamples_, pass_).value_or(0) : ownSamples_;
    if (local_) local_->countStep();
  }

  bool stepWithoutBatch() override {
    if (isAsynchronous_) return false;
    shared_->prefetch(nullptr, PassType::Train);
    const std::optional<int64_t> samples = shared_->commit(std::nullopt, pass_);
    if (!samples) return false;
    stepSamples_ = *samples;
    if (local_) local_->countStep();
    return true;
  }

  int64_t stepSamples() const override { return stepSamples_; }

  void finishPass() override {
    if (local_) local_->finishPass();
    shared_->askAndFetch(Request::FINISH_PASS);
    pass_.reset();
  }

  void catchUp() override { shared_->askAndFetch(Request::CATCH_UP); }

  void useAverages() override { showAverages(true); }
  void useRawValues() override { showAverages(false); }

  void shareState() override {
    if (!local_ || isAsynchronous_) return;
    Reply message;
    putEntries(local_->ownState(), *message.mutable_entries());
    const auto all = trainers_.allGather(message.SerializeAsString());
    for (int trainer = 0; trainer < std::ssize(all); ++trainer) {
      require(message.ParseFromString(*all[trainer]), "trainer {} has sent no state", trainer);
      localStates_[trainer] = entriesIn(message.entries());
    }
  }

  void beginSave(const std::string& checkpoint) override {
    checkpoint_ = checkpoint;
    if (!isAsynchronous_) return;
    const int64_t accepted = servers_.ask(0, Request::STOP_JUDGING, 0).number();
    servers_.askAll(Request::HOLD, 0, [&](Request& request) { request.set_number(accepted); });
  }

  void endSave() override {
    localStates_.clear();
    if (isAsynchronous_) servers_.askAll(Request::RELEASE, 0);
  }

  void removeShards(const std::string& checkpoint) override {
    if (!options_.savesOnServers) return;
    servers_.askAll(Request::REMOVE_SHARD, 0,
                    [&](Request& request) { request.set_name(checkpoint); });
  }

  void save(StateWriter& state) const override {
    shared_->save(state, "", stateBeside(),
                  options_.savesOnServers ? std::optional(checkpoint_) : std::nullopt);
    if (!local_) return;
    std::map<int, StateEntries> states = localStates_;
    states[trainers_.id()] = local_->ownState();
    local_->save(state, states);
  }

  void restore(StateReader& state) override {
    includeShards(state);
    shared_->start(&state, "", stateBeside());
    if (options_.beside != nullptr) restorePart(*options_.beside, state, "");
    if (local_) local_->restore(state);
    // A pass that is under way goes on, also if it is started again.
    if (local_) pass_ = std::get<int64_t>(local_->ownState().at("updater/pass"));
  }

 private:
  wire::Setup describeJob(const OptimizationConfig& given) const {
    wire::Setup setup;
    setup.set_asynchronous(isAsynchronous_);
    if (options_.maxStaleness) setup.set_max_staleness(*options_.maxStaleness);
    setup.set_outlives_trainers(options_.outlivesTrainers);
    setup.set_log_clipping(options_.logClipping);
    *setup.mutable_settings() = given;
    setup.mutable_settings()->clear_batch_size();
    setup.set_checksum_of_layers(checksumOfLayers(model_));
    return setup;
  }

  void showAverages(bool shows) {
    shared_->useAverages(shows);
    if (local_) local_->useCentre(shows);
  }

  StateEntries stateBeside() const {
    return options_.beside != nullptr ? stateOf(*options_.beside) : StateEntries();
  }

  Connections& servers_;
  TrainerGroup& trainers_;
  ModelConfig model_;
  RemoteUpdaterOptions options_;
  bool isAsynchronous_;
  bool talksEachBatch_ = true;
  /// What the servers' optimizer updates.
  std::unique_ptr<RemoteGroup> shared_;
  std::unique_ptr<LocalSteps> local_;

  std::optional<int> pass_;
  int64_t ownSamples_ = 0;
  int64_t stepSamples_ = 0;
  std::string checkpoint_;
  std::map<int, StateEntries> localStates_;
};

}  // namespace

std::unique_ptr<RemoteUpdater> makeServerUpdater(Connections& servers, TrainerGroup& trainers,
                                                 const OptimizationConfig& config,
                                                 const ModelConfig& model,
                                                 const ParameterList& parameters,
                                                 const RemoteUpdaterOptions& options) {
  require(options.maxStaleness.value_or(0) >= 0, "the bound on staleness is {}; expected 0 or more",
          options.maxStaleness.value_or(0));
  ParameterList trained = parameters;
  std::erase_if(trained, [](const auto& parameter) { return parameter->isStatic(); });
  return std::make_unique<ServerUpdater>(servers, trainers, config, model, trained, options);
}

}  // namespace paddle::pserver
