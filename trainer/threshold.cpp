#include "trainer/threshold.h"

#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "gserver/dataproviders/columns/fitted_file.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/neural_network.h"
#include "trainer/pass_folder.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Probabilities that agree in their first 16 bits fall on the same side of a chosen threshold.
constexpr int kDroppedBits = 8;
constexpr double kUsualThreshold = 0.5;

uint32_t binOf(float probability) { return std::bit_cast<uint32_t>(probability) >> kDroppedBits; }
double floorOf(uint32_t bin) { return std::bit_cast<float>(bin << kDroppedBits); }

bool costsClasses(const LayerConfig& layer) {
  return layer.type() == "multi-class-cross-entropy" ||
         layer.type() == "multi_class_cross_entropy_with_selfnorm";
}

bool costsLabels(const LayerConfig& layer) {
  return layer.type() == "multi_binary_label_cross_entropy" ||
         layer.type() == "soft_binary_class_cross_entropy";
}

const LayerConfig& findCost(const ModelConfig& model, const std::string& layer) {
  if (!layer.empty()) findLayer(model, layer);
  for (const LayerConfig& cost : model.layers()) {
    if (!costsClasses(cost) && !costsLabels(cost)) continue;
    if (layer.empty() || cost.inputs(0).input_layer_name() == layer) return cost;
  }
  fail("no cross-entropy cost reads {}; expected a network that predicts two classes, or labels",
       layer.empty() ? "probabilities" : "layer '" + layer + "'");
}

void checkShare(const char* name, double share) {
  require(share >= 0 && share <= 1, "{} is {}; expected 0 to 1", name, share);
}

/// For each of `columns` probabilities of each row, whether the answer is yes.
std::vector<bool> answersOf(const Argument& label, int64_t columns) {
  std::vector<bool> answers(label.rows() * columns);
  if (label.sparse) {
    const std::vector<int64_t> listed = label.sparse.columns.toVector<int64_t>();
    const std::vector<float> values =
        label.sparse.values ? label.sparse.values.toVector<float>() : std::vector<float>();
    const auto starts = label.sparse.entries.offsets();
    for (int64_t row = 0; row < label.rows(); ++row) {
      for (int64_t i = starts[row]; i < starts[row + 1]; ++i) {
        answers.at(row * columns + listed[i]) = values.empty() || values[i] >= 0.5F;
      }
    }
  } else if (label.holdsIds()) {
    for (int64_t row = 0; const int64_t id : label.value.toVector<int64_t>()) {
      answers.at(columns == 1 ? row : row * columns + id) = columns > 1 || id == 1;
      ++row;
    }
  } else {
    for (size_t i = 0; const float value : label.value.toVector<float>()) {
      answers.at(i++) = value >= 0.5F;
    }
  }
  return answers;
}

}  // namespace

Threshold::Threshold(ThresholdConfig config, NeuralNetwork& network, const DataConfig& data)
    : config_(std::move(config)), network_(network) {
  checkShare("value", config_.value());
  checkShare("precision", config_.precision());
  checkShare("recall", config_.recall());
  require(config_.has_precision() + config_.has_recall() + config_.best_f1() <= 1,
          "it has more than one of precision, recall and best_f1; expected one aim");
  if (!isChosen() && !config_.has_value()) config_.set_best_f1(true);

  const LayerConfig& cost = findCost(network.config(), config_.layer());
  config_.set_layer(cost.inputs(0).input_layer_name());
  label_ = cost.inputs(1).input_layer_name();
  readsAllColumns_ = costsLabels(cost);
  const uint64_t size = findLayer(network.config(), config_.layer()).size();
  require(readsAllColumns_ || size == 2,
          "layer '{}' predicts one of {} classes; expected two classes, or several labels a row",
          config_.layer(), size);
  network.keepLayerOutput(config_.layer());
  network.keepLayerOutput(label_);
  nameClass(data);
}

void Threshold::nameClass(const DataConfig& data) {
  const FittedSlot* label = findSlot(data.fitted(), label_);
  if (label == nullptr || label->token_size() != 2 || label->slot().type() == "labels") return;
  aboutClass_ = fmt::format(" for class '{}'", label->token(1));
  if (label->slot().has_positive() || label->count_size() != 2) return;
  if (label->count(1) <= label->count(0)) return;
  warnOnce(fmt::format(
      "the decision threshold is for '{}', which is the commoner class; for '{}', make that the "
      "`positive` of slot '{}'",
      label->token(1), label->token(0), label_));
}

bool Threshold::isChosen() const {
  return config_.has_precision() || config_.has_recall() || config_.best_f1();
}

void Threshold::observeBatch() {
  const Argument output = network_.getLayerOutput(config_.layer());
  if (output.isEmpty() || output.rows() == 0) return;  // a sub-network that has no data
  const Tensor scores = readsAllColumns_ ? output.value : output.value.columnRange(1, 2);
  const std::vector<bool> answers = answersOf(network_.getLayerOutput(label_), scores.cols());
  const bool chooses = isChosen();
  for (size_t i = 0; const float score : scores.toVector<float>()) {
    require(score >= 0 && score <= 1, "layer '{}' gives {}; a decision threshold needs 0 to 1",
            config_.layer(), score);
    const auto count = [isPositive = answers.at(i++)](Counts& counts) {
      ++counts.rows;
      counts.positives += isPositive;
    };
    count(all_);
    if (chooses) count(bins_[binOf(std::abs(score))]);
    if (!chooses && score >= config_.value()) count(accepted_);
  }
}

std::vector<double> Threshold::totals() const {
  std::vector<double> totals;
  const auto list = [&](double bin, const Counts& counts) {
    totals.insert(totals.end(), {bin, double(counts.rows), double(counts.positives)});
  };
  list(0, all_);
  list(0, accepted_);
  for (const auto& [bin, counts] : bins_) list(bin, counts);
  return totals;
}

void Threshold::addTotals(std::span<const double> totals) {
  for (size_t i = 0; i + 3 <= totals.size(); i += 3) {
    Counts& ownOfAll = i == 0 ? all_ : accepted_;
    Counts& own = i < 6 ? ownOfAll : bins_[static_cast<uint32_t>(totals[i])];
    own.rows += static_cast<int64_t>(totals[i + 1]);
    own.positives += static_cast<int64_t>(totals[i + 2]);
  }
}

Threshold::Outcome Threshold::outcomeOf(double threshold, const Counts& accepted) const {
  const auto hitsOver = [&](int64_t whole) {
    return whole == 0 ? 0 : static_cast<double>(accepted.positives) / static_cast<double>(whole);
  };
  return {threshold, hitsOver(accepted.rows), hitsOver(all_.positives),
          2 * hitsOver(accepted.rows + all_.positives)};
}

std::vector<Threshold::Outcome> Threshold::candidates() const {
  const std::map<uint32_t, Counts, std::greater<>> sorted(bins_.begin(), bins_.end());
  std::vector<Outcome> outcomes;
  Counts accepted;
  for (auto bin = sorted.begin(); bin != sorted.end(); ++bin) {
    accepted.rows += bin->second.rows;
    accepted.positives += bin->second.positives;
    // Halfway across the gap to the next score, where new rows are least likely to be misjudged.
    const auto next = std::next(bin);
    const double below = floorOf(next == sorted.end() ? bin->first : next->first + 1);
    outcomes.push_back(outcomeOf((floorOf(bin->first) + below) / 2, accepted));
  }
  return outcomes;
}

Threshold::Outcome Threshold::choose() const {
  std::vector<Outcome> outcomes = candidates();
  const auto byPrecision = [](const Outcome& one) { return std::pair(one.precision, one.recall); };
  const auto byRecall = [](const Outcome& one) { return std::pair(one.recall, one.precision); };
  if (config_.best_f1()) return std::ranges::max(outcomes, {}, &Outcome::f1);
  if (config_.has_recall()) {
    std::erase_if(outcomes, [&](const Outcome& one) { return one.recall < config_.recall(); });
    return std::ranges::max(outcomes, {}, byPrecision);  // the lowest threshold has recall 1
  }
  const Outcome mostPrecise = std::ranges::max(outcomes, {}, byPrecision);
  std::erase_if(outcomes, [&](const Outcome& one) { return one.precision < config_.precision(); });
  if (!outcomes.empty()) return std::ranges::max(outcomes, {}, byRecall);
  LOG(WARNING) << fmt::format(
      "no threshold reaches precision {:g} in this pass, so the most precise one is taken",
      config_.precision());
  return mostPrecise;
}

void Threshold::finishValidation() {
  if (isChosen() && all_.positives == 0) {
    LOG(WARNING) << "no validation row is positive, so the threshold is " << kUsualThreshold;
    config_.set_value(kUsualThreshold);
  } else {
    const Outcome outcome = isChosen() ? choose() : outcomeOf(config_.value(), accepted_);
    config_.set_value(outcome.threshold);
    LOG(INFO) << fmt::format(" Decision threshold={:g} precision={:g} recall={:g} F1={:g}{}",
                             outcome.threshold, outcome.precision, outcome.recall, outcome.f1,
                             aboutClass_);
  }
  bins_.clear();
  all_ = accepted_ = {};
}

std::string thresholdText(const ThresholdConfig& threshold) {
  std::string text;
  google::protobuf::TextFormat::PrintToString(threshold, &text);
  return text;
}

void takeSavedThreshold(const std::filesystem::path& model, TrainerConfig& config) {
  constexpr int64_t kLargestFile = 1 << 20;
  const std::filesystem::path path = model / kThresholdFile;
  std::error_code absent;
  if (!std::filesystem::exists(path, absent)) return;
  require(google::protobuf::TextFormat::ParseFromString(readFile(path, kLargestFile),
                                                        config.mutable_decision_threshold()),
          "{} is damaged; expected the fields of decision_threshold", path.string());
}

}  // namespace paddle
