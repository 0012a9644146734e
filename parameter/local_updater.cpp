#include <fmt/format.h>
#include <glog/logging.h>

#include <map>
#include <optional>
#include <sstream>

#include "parameter/dense_optimizer.h"
#include "parameter/model_average.h"
#include "parameter/rate_schedule.h"
#include "parameter/settings_review.h"
#include "parameter/shard_files.h"
#include "parameter/sparse_optimizer.h"
#include "parameter/state_file.h"
#include "parameter/updater.h"
#include "proto/trainer_config.pb.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr const char* kAveragePrefix = "updater/average/";

std::string prefixOf(const std::string& parameter) {
  return "updater/parameter/" + parameter + "/";
}

void requireSame(std::string_view what, std::string_view saved, std::string_view now) {
  require(saved == now, "{} was [{}] and is now [{}]", what, saved, now);
}

class LocalUpdater final : public ParameterUpdater {
 public:
  LocalUpdater(const OptimizationConfig& config, const ParameterList& trained,
               const UpdaterOptions& options)
      : config_(config),
        schedule_(inContext("opt_config", [&] { return makeRateSchedule(config); })),
        options_(options) {
    if (config.average_window() > 0) average_.emplace(config);
    for (const auto& parameter : trained) {
      inContext(fmt::format("optimizer state of parameter '{}'", parameter->name()), [&] {
        parameter->config().sparse_update() ? addSparse(parameter) : addDense(parameter);
      });
    }
  }

  void start() override {
    for (auto& [name, optimizer] : optimizers_) optimizer->start();
  }

  void startPass(int pass) override {
    progress_.pass = pass;
    progress_.batchInPass = 0;
  }

  void startBatch(int64_t samples) override {
    ++progress_.batch;
    ++progress_.batchInPass;
    progress_.samples += samples;
    progress_.rate = schedule_(progress_.samples, progress_.pass);
  }

  void update(Parameter& parameter) override {
    ParameterOptimizer& optimizer = *optimizers_.at(parameter.name());
    if (options_.logClipping) optimizer.logClipping();
    optimizer.update(progress_);
  }

  void finishBatch() override {
    SparseOptimizer::finishBatch(sparse_, progress_);
    if (!average_) return;
    average_->finishBatch(progress_);
    progress_.windows = average_->windows();
  }

  void finishPass() override {
    catchUp();
    if (average_) average_->finishPass(progress_);
  }

  void catchUp() override {
    for (auto& [name, optimizer] : optimizers_) optimizer->catchUp(progress_);
  }

  void useAverages() override {
    if (average_) average_->useAverages();
    for (SparseOptimizer* optimizer : sparse_) optimizer->useAverages(progress_);
  }

  void useRawValues() override {
    if (average_) average_->useRawValues();
    for (SparseOptimizer* optimizer : sparse_) optimizer->useRawValues();
  }

  void save(StateWriter& state) const override {
    saveLayout(state);
    state.writeInteger("updater/pass", progress_.pass);
    state.writeInteger("updater/batch", progress_.batch);
    state.writeInteger("updater/batch_in_pass", progress_.batchInPass);
    state.writeInteger("updater/samples", progress_.samples);
    state.writeDouble("updater/rate", progress_.rate);
    for (const auto& [name, optimizer] : optimizers_) optimizer->save(state, prefixOf(name));
    if (average_) average_->save(state, kAveragePrefix);
  }

  void restore(StateReader& state) override {
    includeShards(state);
    keepDenseUpdates(state);
    try {
      checkLayout(state);
    } catch (const Error& difference) {
      fail(
          "cannot resume from {}: {}. To train on from the saved values with a fresh optimizer, "
          "use --init_model_path instead of --start_pass",
          state.path().string(), difference.what());
    }
    progress_ = {.pass = state.readInteger("updater/pass"),
                 .batch = state.readInteger("updater/batch"),
                 .batchInPass = state.readInteger("updater/batch_in_pass"),
                 .samples = state.readInteger("updater/samples"),
                 .rate = state.readDouble("updater/rate")};
    for (auto& [name, optimizer] : optimizers_) optimizer->restore(state, prefixOf(name));
    for (SparseOptimizer* optimizer : sparse_) optimizer->noteProgress(progress_);
    if (!average_) return;
    average_->restore(state, kAveragePrefix);
    progress_.windows = average_->windows();
  }

 private:
  void addDense(const std::shared_ptr<Parameter>& parameter) {
    auto optimizer = std::make_unique<DenseOptimizer>(config_, parameter);
    if (average_) average_->add(*parameter, optimizer->recentSum());
    optimizers_[parameter->name()] = std::move(optimizer);
  }

  void addSparse(const std::shared_ptr<Parameter>& parameter) {
    auto optimizer = std::make_unique<SparseOptimizer>(config_, parameter);
    sparse_.push_back(optimizer.get());
    optimizers_[parameter->name()] = std::move(optimizer);
  }

  /// A run that has updated a table densely goes on so, unless that makes no difference. Version
  /// 0.1 did it whatever `sparse_update` said.
  void keepDenseUpdates(const StateReader& state) {
    for (SparseOptimizer* optimizer : std::vector(sparse_)) {
      const std::shared_ptr<Parameter> parameter = optimizer->parameter();
      const std::string prefix = prefixOf(parameter->name());
      if (parameter->growingTable() != nullptr || SparseOptimizer::wrote(state, prefix)) continue;
      const std::string entry = prefix + "layout";
      const std::string dense =
          UpdatePlan(config_, parameter->config()).describeState(parameter->size());
      if (!state.has(entry) || state.readText(entry) != dense) continue;
      if (optimizer->describeState() == dense) continue;
      warnOnce(fmt::format(
          "sparse_update has no effect on parameter '{}': the run that is resumed updated it "
          "densely. --init_model_path starts sparse updates, with a fresh optimizer",
          parameter->name()));
      std::erase(sparse_, optimizer);
      optimizers_.erase(parameter->name());  // first, so that the new state replaces its fields
      addDense(parameter);
    }
  }

  std::string averaging() const { return average_ ? "on" : "off"; }

  /// Records what decides the meaning of the state.
  void saveLayout(StateWriter& state) const {
    state.writeText("updater/learning_method", config_.learning_method());
    state.writeText("updater/averaging", averaging());
    std::string names;
    for (const auto& [name, optimizer] : optimizers_) {
      names += name + '\0';
      state.writeText(prefixOf(name) + "layout", optimizer->describeState());
    }
    state.writeText("updater/parameters", names);
  }

  void checkLayout(const StateReader& state) const {
    requireSame("learning_method", state.readText("updater/learning_method"),
                config_.learning_method());
    requireSame("model averaging", state.readText("updater/averaging"), averaging());
    std::istringstream names(state.readText("updater/parameters"));
    for (std::string name; std::getline(names, name, '\0');) {
      require(optimizers_.contains(name), "parameter '{}' was trained and now is not", name);
    }
    for (const auto& [name, optimizer] : optimizers_) {
      const std::string entry = prefixOf(name) + "layout";
      require(state.has(entry), "parameter '{}' was not trained and now is", name);
      requireSame(fmt::format("the optimizer state of parameter '{}'", name), state.readText(entry),
                  optimizer->describeState());
    }
  }

  OptimizationConfig config_;
  RateSchedule schedule_;
  UpdaterOptions options_;
  std::map<std::string, std::unique_ptr<ParameterOptimizer>> optimizers_;
  std::vector<SparseOptimizer*> sparse_;
  std::optional<ModelAverage> average_;
  Progress progress_;
};

}  // namespace

std::unique_ptr<ParameterUpdater> makeLocalUpdater(const OptimizationConfig& config,
                                                   const ParameterList& parameters,
                                                   const UpdaterOptions& options) {
  ParameterList trained = parameters;
  std::erase_if(trained, [](const auto& parameter) { return parameter->isStatic(); });
  checkSettings(config, trained);
  auto updater = std::make_unique<LocalUpdater>(config, trained, options);
  if (!options.reviewsSettings) return updater;

  for (const std::string& warning : ineffectiveSettings(config, trained)) warnOnce(warning);
  const std::vector<std::string> honoured = newlyHonouredSettings(config, trained);
  LOG_IF(INFO, !honoured.empty()) << fmt::format(
      "Applying settings that PaddlePaddle v0.11 ignored or refused: {}",
      fmt::join(honoured, "; "));
  return updater;
}

}  // namespace paddle
