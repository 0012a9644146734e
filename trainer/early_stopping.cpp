#include "trainer/early_stopping.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "parameter/state_file.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

constexpr const char* kCost = "cost";

std::optional<bool> isHigherBetter(const std::string& type, const std::string& key) {
  static const std::map<std::string, bool> kByType = {{"classification_error", false},
                                                      {"seq_classification_error", false},
                                                      {"ctc_edit_distance", false},
                                                      {"log_loss", false},
                                                      {"mae", false},
                                                      {"rmse", false},
                                                      {"last-column-auc", true},
                                                      {"rankauc", true},
                                                      {"precision_recall", true},
                                                      {"chunk", true},
                                                      {"ndcg", true},
                                                      {"map", true},
                                                      {"detection_map", true},
                                                      {"mrr", true},
                                                      {"pnpair", true}};
  const bool isCount = (type == "chunk" && key.ends_with("_chunks")) ||
                       (type == "pnpair" && key.ends_with("_pairs"));
  const auto found = kByType.find(type);
  return isCount || found == kByType.end() ? std::nullopt : std::optional(found->second);
}

/// Lets "auc" and "error" stand for evaluators that the config gave no name.
bool isOfKind(const EvaluatorConfig& evaluator, const std::string& word) {
  const std::string& type = evaluator.type();
  return type == word || type.ends_with("-" + word) || type.ends_with("_" + word);
}

struct Figure {
  std::string key;
  std::string type;
};

Figure findFigure(const std::string& name, const NeuralNetwork& network) {
  const std::unique_ptr<Evaluator> all = network.makeEvaluator();
  std::vector<std::string> known = all->getNames();
  const bool isKey = std::ranges::count(known, name) > 0;
  std::vector<Figure> ofKind;
  for (const EvaluatorConfig& evaluator : network.config().evaluators()) {
    const std::optional<std::string> key = mainKeyOf(evaluator, *all);
    if (!key) continue;
    if (name == evaluator.name()) return {*key, evaluator.type()};
    // These two are listed only once a batch has shown that the label is sparse.
    const bool isLate = evaluator.type() == "precision_recall" &&
                        (name == evaluator.name() + ".micro-average-recall" ||
                         name == evaluator.name() + ".micro-average-F1-score");
    if ((isKey || isLate) && name.starts_with(evaluator.name() + ".")) {
      return {name, evaluator.type()};
    }
    if (isOfKind(evaluator, name)) ofKind.push_back({*key, evaluator.type()});
    if (*key != evaluator.name()) known.push_back(evaluator.name());
  }
  if (ofKind.size() == 1) return ofKind.front();
  if (!ofKind.empty()) {
    fail("metric '{}' could be '{}' or '{}'; expected one name", name, ofKind[0].key,
         ofKind[1].key);
  }
  known.emplace_back(kCost);
  throw Error(unknownName("metric", name, known));
}

}  // namespace

std::optional<std::string> mainKeyOf(const EvaluatorConfig& evaluator, const Evaluator& all) {
  if (evaluator.type().ends_with("_printer")) return std::nullopt;
  const std::vector<std::string> keys = all.getNames();
  for (const char* word : {"", ".F1-score", ".macro-average-F1-score", ".error", "."}) {
    const std::string wanted = evaluator.name() + word;
    for (const std::string& key : keys) {
      if (key == wanted || (wanted.ends_with('.') && key.starts_with(wanted))) return key;
    }
  }
  return std::nullopt;
}

EarlyStopping::EarlyStopping(const EarlyStoppingConfig& config, const NeuralNetwork& network)
    : metric_(config.metric()), patience_(config.patience()), minDelta_(config.min_delta()) {
  require(patience_ >= 0, "patience is {}; expected 0 or more", patience_);
  require(minDelta_ >= 0 && std::isfinite(minDelta_), "min_delta is {}; expected 0 or more",
          minDelta_);
  std::optional<bool> isHigher = false;
  if (metric_ != kCost) {
    const Figure figure = findFigure(metric_, network);
    metric_ = figure.key;
    isHigher = isHigherBetter(figure.type, figure.key);
  }
  if (config.has_higher_is_better()) isHigher = config.higher_is_better();
  require(isHigher.has_value(),
          "'{}' could be better high or low; expected higher_is_better to be true or false",
          metric_);
  higherIsBetter_ = *isHigher;
}

std::string EarlyStopping::describe() const {
  return fmt::format("the {} {}", higherIsBetter_ ? "highest" : "lowest", metric_);
}

bool EarlyStopping::beats(double value, double other, double margin) const {
  if (std::isnan(other)) return !std::isnan(value);
  return (higherIsBetter_ ? value - other : other - value) > margin;
}

bool EarlyStopping::add(int pass, const Tally& validation) {
  const double value =
      metric_ == kCost ? validation.averageCost() : validation.evaluator().getValue(metric_);
  if (!best_ || beats(value, lastGain_, minDelta_)) {
    lastGain_ = value;
    passesWithoutGain_ = 0;
  } else {
    ++passesWithoutGain_;
  }
  if (best_ && !beats(value, best_->value, 0)) return false;
  best_ = {pass, value};
  return true;
}

void EarlyStopping::forget() {
  best_.reset();
  passesWithoutGain_ = 0;
}

void EarlyStopping::save(StateWriter& state) const {
  if (!best_) return;
  state.writeText("stopping/goal", describe());
  state.writeInteger("stopping/best_pass", best_->pass);
  state.writeDouble("stopping/best_value", best_->value);
  state.writeDouble("stopping/last_gain", lastGain_);
  state.writeInteger("stopping/passes_without_gain", passesWithoutGain_);
}

void EarlyStopping::restore(const StateReader& state) {
  if (!state.has("stopping/goal")) return;
  if (const std::string goal = state.readText("stopping/goal"); goal != describe()) {
    return warnOnce(
        fmt::format("the best pass was that with {} and is now that with {}, so only the passes "
                    "from here on count",
                    goal, describe()));
  }
  best_ = {state.readInteger("stopping/best_pass"), state.readDouble("stopping/best_value")};
  lastGain_ = state.readDouble("stopping/last_gain");
  passesWithoutGain_ = state.readInteger("stopping/passes_without_gain");
}

}  // namespace paddle
