#include <fmt/format.h>
#include <glog/logging.h>

#include <map>
#include <optional>
#include <sstream>

#include "parameter/dense_optimizer.h"
#include "parameter/model_average.h"
#include "parameter/rate_schedule.h"
#include "parameter/settings_review.h"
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
      : method_(config.learning_method()),
        schedule_(inContext("opt_config", [&] { return makeRateSchedule(config); })),
        options_(options) {
    if (config.average_window() > 0) average_.emplace(config);
    for (const auto& parameter : trained) {
      inContext(fmt::format("optimizer state of parameter '{}'", parameter->name()), [&] {
        const auto entry = optimizers_.try_emplace(parameter->name(), config, parameter).first;
        if (average_) average_->add(*parameter, entry->second.recentSum());
      });
    }
  }

  void start() override {
    for (auto& [name, optimizer] : optimizers_) optimizer.start();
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
    DenseOptimizer& optimizer = optimizers_.at(parameter.name());
    if (options_.logClipping) optimizer.logClipping();
    optimizer.update(progress_);
  }

  void finishBatch() override {
    if (average_) average_->finishBatch(progress_);
  }

  void finishPass() override {
    catchUp();
    if (average_) average_->finishPass(progress_);
  }

  void catchUp() override {
    for (auto& [name, optimizer] : optimizers_) optimizer.catchUp(progress_);
  }

  void useAverages() override {
    if (average_) average_->useAverages();
  }

  void useRawValues() override {
    if (average_) average_->useRawValues();
  }

  void save(StateWriter& state) const override {
    saveLayout(state);
    state.writeInteger("updater/pass", progress_.pass);
    state.writeInteger("updater/batch", progress_.batch);
    state.writeInteger("updater/batch_in_pass", progress_.batchInPass);
    state.writeInteger("updater/samples", progress_.samples);
    state.writeDouble("updater/rate", progress_.rate);
    for (const auto& [name, optimizer] : optimizers_) optimizer.save(state, prefixOf(name));
    if (average_) average_->save(state, kAveragePrefix);
  }

  void restore(StateReader& state) override {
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
    for (auto& [name, optimizer] : optimizers_) optimizer.restore(state, prefixOf(name));
    if (average_) average_->restore(state, kAveragePrefix);
  }

 private:
  std::string averaging() const { return average_ ? "on" : "off"; }

  /// Records what decides the meaning of the state.
  void saveLayout(StateWriter& state) const {
    state.writeText("updater/learning_method", method_);
    state.writeText("updater/averaging", averaging());
    std::string names;
    for (const auto& [name, optimizer] : optimizers_) {
      names += name + '\0';
      state.writeText(prefixOf(name) + "layout", optimizer.describeState());
    }
    state.writeText("updater/parameters", names);
  }

  void checkLayout(const StateReader& state) const {
    requireSame("learning_method", state.readText("updater/learning_method"), method_);
    requireSame("model averaging", state.readText("updater/averaging"), averaging());
    std::istringstream names(state.readText("updater/parameters"));
    for (std::string name; std::getline(names, name, '\0');) {
      require(optimizers_.contains(name), "parameter '{}' was trained and now is not", name);
    }
    for (const auto& [name, optimizer] : optimizers_) {
      const std::string entry = prefixOf(name) + "layout";
      require(state.has(entry), "parameter '{}' was not trained and now is", name);
      requireSame(fmt::format("the optimizer state of parameter '{}'", name), state.readText(entry),
                  optimizer.describeState());
    }
  }

  std::string method_;
  RateSchedule schedule_;
  UpdaterOptions options_;
  std::map<std::string, DenseOptimizer> optimizers_;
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

  for (const std::string& warning : ineffectiveSettings(config, trained)) warnOnce(warning);
  const std::vector<std::string> honoured = newlyHonouredSettings(config, trained);
  LOG_IF(INFO, !honoured.empty()) << fmt::format(
      "Applying settings that PaddlePaddle v0.11 ignored or refused: {}",
      fmt::join(honoured, "; "));
  return updater;
}

}  // namespace paddle
