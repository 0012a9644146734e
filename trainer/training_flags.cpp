#include "trainer/training_flags.h"

#include <gflags/gflags.h>

#include <charconv>
#include <sstream>

#include "proto/trainer_config.pb.h"
#include "trainer/job.h"
#include "utils/error.h"

DEFINE_int32(keep_checkpoints, 0, "Keep only so many of this run's checkpoints; 0 keeps all");
DEFINE_bool(save_best, false, "Write best.paddle; on by itself with columns or validation data");
DEFINE_string(early_stopping, "", "Stop when this stops improving: cost, or an evaluator's name");
DEFINE_int32(patience, 3, "The passes in a row with no gain that stop training; 0 never stops");
DEFINE_double(min_delta, 0, "A gain must be larger than this");
DEFINE_bool(higher_is_better, false, "Only for a value whose evaluator does not tell");
DEFINE_string(decision_threshold, "", "Saved with the model: 0.3, f1, precision=0.9 or recall=0.8");
DEFINE_string(freeze, "", "Layers or parameters not to train: names with *, and ! for exceptions");
DEFINE_string(replace, "", "Layers or parameters not to load from init_model_path, likewise");

namespace paddle {
namespace {

using Patterns = google::protobuf::RepeatedPtrField<std::string>;

ThresholdConfig parseThreshold(std::string_view text) {
  const auto numberAfter = [&](std::string_view prefix) {
    double number = 0;
    const auto [rest, error] = std::from_chars(text.begin() + prefix.size(), text.end(), number);
    require(error == std::errc() && rest == text.end(),
            "--decision_threshold is '{}'; expected a number, f1, precision=P or recall=R", text);
    return number;
  };
  ThresholdConfig threshold;
  if (text == "f1" || text == "F1") {
    threshold.set_best_f1(true);
  } else if (text.starts_with("precision=")) {
    threshold.set_precision(numberAfter("precision="));
  } else if (text.starts_with("recall=")) {
    threshold.set_recall(numberAfter("recall="));
  } else {
    threshold.set_value(numberAfter(""));
  }
  return threshold;
}

/// An empty flag gives one empty pattern, so that it too replaces the config's.
void splitPatterns(const std::string& text, Patterns& patterns) {
  std::istringstream list(text + ",");
  for (std::string pattern; std::getline(list, pattern, ',');) *patterns.Add() = pattern;
}

void replacePatterns(const Patterns& given, Patterns& patterns) {
  if (given.empty()) return;
  patterns.Clear();
  for (const std::string& pattern : given) {
    if (!pattern.empty()) *patterns.Add() = pattern;
  }
}

}  // namespace

std::string readOverrides(const std::map<std::string, std::string>& given) {
  TrainerConfig config;
  const auto stopping = [&] { return config.mutable_early_stopping(); };
  if (given.contains("keep_checkpoints")) config.set_keep_checkpoints(FLAGS_keep_checkpoints);
  if (given.contains("save_best")) config.set_save_best(FLAGS_save_best);
  if (given.contains("early_stopping")) stopping()->set_metric(FLAGS_early_stopping);
  if (given.contains("patience")) stopping()->set_patience(FLAGS_patience);
  if (given.contains("min_delta")) stopping()->set_min_delta(FLAGS_min_delta);
  if (given.contains("higher_is_better")) stopping()->set_higher_is_better(FLAGS_higher_is_better);
  if (given.contains("decision_threshold")) {
    *config.mutable_decision_threshold() = parseThreshold(FLAGS_decision_threshold);
  }
  if (given.contains("freeze")) splitPatterns(FLAGS_freeze, *config.mutable_freeze());
  if (given.contains("replace")) splitPatterns(FLAGS_replace, *config.mutable_replace());
  return config.SerializeAsString();
}

TrainerConfig settingsOf(const Job& job) {
  TrainerConfig settings = job.file.config();
  TrainerConfig flags;
  flags.ParseFromString(job.options.overrides);

  replacePatterns(flags.freeze(), *settings.mutable_freeze());
  replacePatterns(flags.replace(), *settings.mutable_replace());
  flags.clear_freeze();
  flags.clear_replace();
  const EarlyStoppingConfig& stopping = flags.early_stopping();
  if (stopping.has_metric() && stopping.metric() != settings.early_stopping().metric()) {
    // They were about the other metric.
    settings.mutable_early_stopping()->clear_min_delta();
    settings.mutable_early_stopping()->clear_higher_is_better();
  }
  if (flags.has_decision_threshold()) {
    flags.mutable_decision_threshold()->set_layer(settings.decision_threshold().layer());
    settings.clear_decision_threshold();
  }
  settings.MergeFrom(flags);
  return settings;
}

}  // namespace paddle
