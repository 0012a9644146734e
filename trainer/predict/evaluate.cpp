// `paddle evaluate`: the cost and the evaluators of a model on labelled files.

#include <fmt/format.h>
#include <gflags/gflags.h>

#include <algorithm>
#include <cmath>

#include "gserver/dataproviders/columns/fitted.h"
#include "trainer/flags.h"
#include "trainer/predict/commands.h"
#include "trainer/predict/heads.h"
#include "trainer/predict/model_use.h"
#include "trainer/quoting.h"
#include "trainer/tally.h"
#include "utils/error.h"

DEFINE_bool(json, false, "Print one JSON object");

namespace paddle::predict {
namespace {

using Figures = std::vector<std::pair<std::string, double>>;

double ratio(double above, double below) { return below > 0 ? above / below : 0; }

/// Dense, whatever form the answer has. An id of two classes is one column.
std::vector<float> valuesOf(const Argument& answer) {
  if (!answer.holdsIds()) {
    return (answer.sparse ? toDense(answer.sparse) : answer.value).toVector<float>();
  }
  const std::vector<int64_t> ids = answer.value.toVector<int64_t>();
  return {ids.begin(), ids.end()};
}

/// Scores what `predict` would write, where evaluators see something else: a decision by the saved
/// threshold, or a target whose scaling is undone.
class PredictionScore {
 public:
  static bool isNeeded(const Head& head) {
    if (head.answer == nullptr) return false;
    const SlotConfig& slot = head.answer->slot();
    const bool isScaled = slot.log() || (slot.has_scale() && slot.scale() != "none");
    return head.threshold || (head.kind == Head::Kind::Target && isScaled);
  }

  explicit PredictionScore(Head head) : head_(std::move(head)) {}

  void add(NeuralNetwork& network) {
    const std::vector<float> guesses = valuesOf(network.getLayerOutput(head_.layer));
    const std::vector<float> truths = valuesOf(network.getLayerOutput(head_.name));
    const size_t each = guesses.size() / truths.size();  // 2 if both classes have a column
    for (size_t i = 0; each > 0 && i < truths.size(); ++i, ++count_) {
      const float guess = guesses[(i + 1) * each - 1];
      if (head_.threshold) {
        ++outcomes_[truths[i] > 0 ? 1 : 0][guess >= *head_.threshold ? 1 : 0];
        continue;
      }
      const int column = int(i % head_.answer->size());
      const double error =
          targetValue(*head_.answer, column, guess) - targetValue(*head_.answer, column, truths[i]);
      absolute_ += std::abs(error);
      squares_ += error * error;
    }
  }

  Figures figures() const {
    if (!head_.threshold) {
      return {{head_.name + ".rmse", std::sqrt(ratio(squares_, count_))},
              {head_.name + ".mae", ratio(absolute_, count_)}};
    }
    const double hits = outcomes_[1][1];
    const double chosen = hits + outcomes_[0][1];
    const double positives = hits + outcomes_[1][0];
    return {{"threshold", *head_.threshold},
            {"threshold.precision", ratio(hits, chosen)},
            {"threshold.recall", ratio(hits, positives)},
            {"threshold.F1-score", ratio(2 * hits, chosen + positives)},
            {"threshold.accuracy", ratio(hits + outcomes_[0][0], count_)}};
  }

 private:
  Head head_;
  double count_ = 0;
  double absolute_ = 0;
  double squares_ = 0;
  double outcomes_[2][2] = {};  // by truth, then by decision
};

/// Printers have no figure, and would write to whichever files the model names.
void removePrinters(ModelConfig& model) {
  auto& all = *model.mutable_evaluators();
  const auto prints = [](const EvaluatorConfig& one) { return one.type().ends_with("_printer"); };
  all.erase(std::remove_if(all.begin(), all.end(), prints), all.end());
}

/// A name that is taken gets a number.
void addFigure(const std::string& name, double value, Figures& figures) {
  std::string free = name;
  for (int number = 2; std::ranges::count(figures, free, &Figures::value_type::first) > 0;) {
    free = fmt::format("{}#{}", name, number++);
  }
  figures.emplace_back(free, value);
}

std::vector<PredictionScore> scoresOf(const TrainerConfig& config) {
  const auto& layers = config.model_config().layers();
  ModelConfig extended = config.model_config();
  std::vector<PredictionScore> scores;
  for (Head& head : findHeads(config, extended)) {
    const bool isLayer = std::ranges::count(layers, head.layer, &LayerConfig::name) > 0;
    if (isLayer && PredictionScore::isNeeded(head)) scores.emplace_back(std::move(head));
  }
  return scores;
}

Figures score(const ModelUse& use) {
  std::vector<PredictionScore> scores = scoresOf(use.config());
  ModelConfig model = use.config().model_config();
  removePrinters(model);
  // Each on its own, since two evaluators may have one name.
  std::vector<std::unique_ptr<Evaluator>> evaluators;
  for (const EvaluatorConfig& config : model.evaluators()) {
    evaluators.emplace_back(makeEvaluator(config))->start();
  }
  const std::unique_ptr<NeuralNetwork> network = use.load(model);
  const bool hasCost = network->hasCost();
  require(hasCost || !evaluators.empty(), "{} has no cost and no evaluator to report",
          use.path().string());

  const auto batches = use.openBatches(
      network->config(), use.batchSize(std::max(use.config().opt_config().batch_size(), 1)));
  double samples = 0;
  double cost = 0;
  while (const std::optional<Batch> batch = batches->next()) {
    const Arguments outputs = network->forward(batch->slots, PassType::Test);
    samples += double(batch->size);
    if (hasCost) cost += finiteCost(*network, outputs);
    for (const auto& evaluator : evaluators) network->eval(*evaluator);
    for (PredictionScore& one : scores) one.add(*network);
  }
  require(samples > 0, "the input has no rows");
  network->onPassEnd();

  Figures figures = {{"samples", samples}};
  if (hasCost) figures.emplace_back("cost", cost / samples);
  for (const auto& evaluator : evaluators) {
    for (const auto& name : evaluator->getNames())
      addFigure(name, evaluator->getValue(name), figures);
  }
  for (const PredictionScore& one : scores) {
    for (const auto& [name, value] : one.figures()) addFigure(name, value, figures);
  }
  return figures;
}

std::string asJson(const Figures& figures) {
  std::vector<std::string> members;
  for (const auto& [name, value] : figures) {
    members.push_back(inQuotes(name) + ": " +
                      (std::isfinite(value) ? fmt::format("{}", value) : "null"));
  }
  return fmt::format("{{{}}}\n", fmt::join(members, ", "));
}

std::string asTable(const Figures& figures) {
  size_t width = 0;
  for (const auto& [name, value] : figures) width = std::max(width, name.size());
  std::string text;
  for (const auto& [name, value] : figures) {
    const int digits = value == std::floor(value) ? 15 : 6;  // a count keeps all of its own
    text += fmt::format("{:<{}}  {:.{}g}\n", name, width, value, digits);
  }
  return text;
}

}  // namespace
}  // namespace paddle::predict

namespace paddle {

std::string runEvaluate(std::span<const std::string> words, const Host& host) {
  const predict::Figures figures = predict::score(predict::ModelUse(words, {"json"}, host));
  return FLAGS_json ? predict::asJson(figures) : predict::asTable(figures);
}

std::string describeEvaluateFlags() {
  return predict::ModelUse::describeFlags(describeFlags({"json"}));
}

}  // namespace paddle
