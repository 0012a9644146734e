#include "trainer/report/classifier_counts.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "gserver/machines/layer_names.h"
#include "gserver/machines/neural_network.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr size_t kMostClassifiers = 16;
constexpr size_t kMostListedClasses = 30;
constexpr size_t kMostCurves = 12;
/// Rows times classes. It bounds the time of counting, and the number of pairs of classes.
constexpr int64_t kMostScores = int64_t{1} << 26;

bool isProbability(float score) { return score >= 0 && score <= 1; }

std::vector<float> denseValues(const Argument& argument, int64_t rows) {
  const Tensor values = argument.sparse ? toDense(argument.sparse.with({})) : argument.value;
  return values.rowRange(0, rows).toVector<float>();
}

/// From ids, or from one column of zeros and ones.
std::vector<int64_t> classesIn(const Argument& argument, int64_t rows) {
  if (argument.holdsIds()) return argument.value.rowRange(0, rows).toVector<int64_t>();
  std::vector<int64_t> classes;
  for (const float value : denseValues(argument, rows)) classes.push_back(value > 0.5F ? 1 : 0);
  return classes;
}

int64_t sizeOfLayer(const ModelConfig& model, const std::string& name) {
  return findLayer(model, name).size();
}

}  // namespace

std::vector<Classifier> findClassifiers(const ModelConfig& model) {
  static const std::set<std::string> kEvaluators = {
      "classification_error", "seq_classification_error",
      "last-column-auc",      "log_loss",
      "precision_recall",     "chunk"};
  static const std::set<std::string> kCosts = {"multi-class-cross-entropy",
                                               "soft_binary_class_cross_entropy",
                                               "multi_binary_label_cross_entropy"};
  std::vector<Classifier> found;
  const auto add = [&](const Classifier& next) {
    const bool isKnown = std::ranges::any_of(found, [&](const Classifier& other) {
      return other.prediction == next.prediction && other.label == next.label;
    });
    if (!isKnown && found.size() < kMostClassifiers) found.push_back(next);
  };
  for (const EvaluatorConfig& evaluator : model.evaluators()) {
    if (!kEvaluators.contains(evaluator.type())) continue;
    add({evaluator.input_layers(0), evaluator.input_layers(1), evaluator.type() == "chunk"});
  }
  for (const LayerConfig& layer : model.layers()) {
    if (kCosts.contains(layer.type()) &&
        std::ranges::count(model.output_layer_names(), layer.name()) > 0) {
      add({layer.inputs(0).input_layer_name(), layer.inputs(1).input_layer_name()});
    }
  }
  return found;
}

void ClassifierCounts::add(NeuralNetwork& network) {
  const Argument prediction =
      network.getLayerOutput(classifier_.prediction + (classifier_.readsIds ? ":ids" : ""));
  const Argument label = network.getLayerOutput(classifier_.label);
  if (!prediction.value || label.isEmpty() || prediction.rows() != label.rows()) return;
  const int64_t width = prediction.width();

  if (prediction.holdsIds()) {
    if (width != 1 || !label.holdsIds() || label.width() != 1) return;
    const int64_t rows = admit(label.rows(), sizeOfLayer(network.config(), classifier_.label));
    if (rows == 0) return;
    const std::vector<int64_t> labels = classesIn(label, rows);
    const std::vector<int64_t> guesses = classesIn(prediction, rows);
    for (int64_t row = 0; row < rows; ++row) addChoice(labels[row], guesses[row]);
    return;
  }

  const bool hasSeveral = label.width() > 1;
  if (hasSeveral && (label.holdsIds() || label.width() != width)) return;
  const int64_t rows = admit(label.rows(), std::max<int64_t>(width, 2));
  if (rows == 0) return;
  const std::vector<float> scores = denseValues(prediction, rows);
  areProbabilities_ = areProbabilities_ && std::ranges::all_of(scores, isProbability);
  const auto rowOf = [&](const std::vector<float>& values, int64_t row) {
    return std::span(values).subspan(row * width, width);
  };
  if (hasSeveral) {
    const std::vector<float> labels = denseValues(label, rows);
    for (int64_t row = 0; row < rows; ++row) addLabels(rowOf(labels, row), rowOf(scores, row));
  } else {
    const std::vector<int64_t> labels = classesIn(label, rows);
    for (int64_t row = 0; row < rows; ++row) addScores(labels[row], rowOf(scores, row));
  }
}

int64_t ClassifierCounts::admit(int64_t rows, int64_t classes) {
  if (classes == 0 || classes > kMostScores / 16) return 0;
  if (classes_.empty()) classes_.resize(classes);
  if (classes != std::ssize(classes_)) return 0;
  const int64_t admitted = std::min(rows, kMostScores / classes - rows_);
  rowsLeftOut_ += rows - admitted;
  return admitted;
}

void ClassifierCounts::addChoice(int64_t label, int64_t guess) {
  const int64_t count = std::ssize(classes_);
  if (std::min(label, guess) < 0 || std::max(label, guess) >= count) return;
  ++rows_;
  ++pairs_[label * count + guess];
  ++classes_[label].rows;
  ++classes_[guess].predicted;
  if (label != guess) return;
  ++classes_[label].right;
  ++right_;
}

void ClassifierCounts::addScores(int64_t label, std::span<const float> scores) {
  const int64_t likeliest = std::ranges::max_element(scores) - scores.begin();
  addChoice(label, scores.size() == 1 ? static_cast<int64_t>(scores[0] > 0.5F) : likeliest);
  if (!areProbabilities_) return;
  if (scores.size() <= 2) return addScore(0, scores.back(), label == 1);
  for (int64_t column = 0; column < std::ssize(scores); ++column) {
    addScore(column, scores[column], column == label);
  }
  if (!confidence_) confidence_.emplace();
  confidence_->add(scores[likeliest], likeliest == label);
}

void ClassifierCounts::addLabels(std::span<const float> labels, std::span<const float> scores) {
  bool isAllRight = true;
  for (int64_t column = 0; column < std::ssize(scores); ++column) {
    const bool isTrue = labels[column] > 0.5F;
    const bool isPredicted = scores[column] >= 0.5F;
    classes_[column].rows += isTrue;
    classes_[column].predicted += isPredicted;
    classes_[column].right += isTrue && isPredicted;
    isAllRight = isAllRight && isTrue == isPredicted;
    if (areProbabilities_) addScore(column, scores[column], isTrue);
  }
  ++rows_;
  right_ += isAllRight;
}

void ClassifierCounts::addScore(int64_t ofClass, float score, bool isPositive) {
  const size_t index = classes_.size() > kMostCurves ? 0 : ofClass;
  if (index >= histograms_.size()) histograms_.resize(index + 1);
  histograms_[index].add(score, isPositive);
}

/// Lists, each after its length: the sums, the classes, the pairs, and then each histogram.
std::vector<double> ClassifierCounts::totals() const {
  std::vector<double> all;
  const auto list = [&](const auto& append) {
    const size_t start = all.size();
    all.push_back(0);
    append();
    all[start] = static_cast<double>(all.size() - start - 1);
  };
  const auto put = [&](auto... numbers) { (all.push_back(static_cast<double>(numbers)), ...); };
  list([&] { put(rows_, rowsLeftOut_, right_, areProbabilities_); });
  list([&] {
    for (const Totals& one : classes_) put(one.rows, one.predicted, one.right);
  });
  list([&] {
    for (const auto& pair : pairs_) put(pair.first, pair.second);
  });
  list([&] {
    if (confidence_) confidence_->list(all);
  });
  for (const ScoreHistogram& histogram : histograms_) list([&] { histogram.list(all); });
  return all;
}

void ClassifierCounts::addTotals(std::span<const double> totals) {
  const auto nextList = [&] {
    require(!totals.empty() && totals[0] < double(totals.size()), "the counts are cut short");
    const std::span<const double> list = totals.subspan(1, static_cast<size_t>(totals[0]));
    totals = totals.subspan(1 + list.size());
    return list;
  };
  const auto nextCounts = [&] {
    const std::span<const double> list = nextList();
    return std::vector<int64_t>(list.begin(), list.end());
  };
  const std::vector<int64_t> sums = nextCounts();
  rows_ += sums.at(0);
  rowsLeftOut_ += sums.at(1);
  right_ += sums.at(2);
  areProbabilities_ = areProbabilities_ && sums.at(3) != 0;

  const std::vector<int64_t> classes = nextCounts();
  classes_.resize(std::max(classes_.size(), classes.size() / 3));
  for (size_t i = 0; i < classes.size() / 3; ++i) {
    classes_[i].rows += classes[3 * i];
    classes_[i].predicted += classes[3 * i + 1];
    classes_[i].right += classes[3 * i + 2];
  }
  const std::vector<int64_t> pairs = nextCounts();
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) pairs_[pairs[i]] += pairs[i + 1];

  if (const std::span<const double> listed = nextList(); !listed.empty()) {
    (confidence_ ? *confidence_ : confidence_.emplace()).addListed(listed);
  }
  for (size_t index = 0; !totals.empty(); ++index) {
    if (index == histograms_.size()) histograms_.emplace_back();
    histograms_[index].addListed(nextList());
  }
}

std::vector<int64_t> ClassifierCounts::listedClasses() const {
  std::vector<int64_t> ids(classes_.size());
  std::iota(ids.begin(), ids.end(), 0);
  if (ids.size() <= kMostListedClasses) return ids;
  std::ranges::stable_sort(ids, std::greater(), [&](int64_t id) { return classes_[id].rows; });
  ids.resize(kMostListedClasses);
  return ids;
}

std::vector<std::vector<int64_t>> ClassifierCounts::confusionOf(
    const std::vector<int64_t>& listed) const {
  if (pairs_.empty()) return {};
  const size_t side = std::min(listed.size() + 1, classes_.size());
  const auto placeOf = [&](int64_t id) { return std::ranges::find(listed, id) - listed.begin(); };
  std::vector<std::vector<int64_t>> cells(side, std::vector<int64_t>(side));
  for (const auto& [pair, rows] : pairs_) {
    cells[placeOf(pair / std::ssize(classes_))][placeOf(pair % std::ssize(classes_))] += rows;
  }
  return cells;
}

ClassifierSummary ClassifierCounts::summary(const std::vector<std::string>& names) const {
  const auto nameOf = [&](size_t id) { return id < names.size() ? names[id] : std::to_string(id); };
  const std::vector<int64_t> listed = listedClasses();
  ClassifierSummary summary{.prediction = classifier_.prediction,
                            .label = classifier_.label,
                            .rows = rows_,
                            .rowsLeftOut = rowsLeftOut_,
                            .right = right_,
                            .classCount = std::ssize(classes_),
                            .confusion = confusionOf(listed)};
  for (const int64_t id : listed) {
    const auto [rows, predicted, right] = classes_[id];
    summary.classes.push_back({nameOf(id), rows, predicted, right});
  }
  if (!areProbabilities_) return summary;
  const bool isPooled = classes_.size() > kMostCurves;
  const size_t first = classes_.size() - histograms_.size();
  for (size_t index = 0; index < histograms_.size(); ++index) {
    summary.curves.push_back(histograms_[index].curve(isPooled ? "" : nameOf(first + index)));
  }
  if (confidence_) summary.confidence = confidence_->curve("");
  return summary;
}

}  // namespace paddle
