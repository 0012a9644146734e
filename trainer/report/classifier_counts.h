#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "trainer/report/score_histogram.h"

namespace paddle {

class ModelConfig;
class NeuralNetwork;

/// Two layers that an evaluator or a cost compares as classes.
struct Classifier {
  std::string prediction;
  std::string label;
  /// The prediction's ids count, as of a decoded CRF, whatever else it gives.
  bool readsIds = false;
};

std::vector<Classifier> findClassifiers(const ModelConfig& model);

struct ClassSummary {
  std::string name;
  int64_t rows = 0;
  int64_t predicted = 0;
  int64_t right = 0;
};

/// Of bounded size, however many rows and classes there are.
struct ClassifierSummary {
  std::string prediction;
  std::string label;
  int64_t rows = 0;
  int64_t rowsLeftOut = 0;
  int64_t right = 0;
  int64_t classCount = 0;
  /// All, or the most frequent.
  std::vector<ClassSummary> classes;
  /// By true and then by predicted class, with a last row and column for any that are not listed.
  /// Empty where a row may have several labels.
  std::vector<std::vector<int64_t>> confusion;
  /// A class against the rest: the second of two, each of a few, or many pooled under no name.
  std::vector<Curve> curves;
  /// With more than two classes: whether the likeliest is right, by its probability.
  std::optional<Curve> confidence;
};

/// What one classifier predicted in one validation or test.
class ClassifierCounts {
 public:
  explicit ClassifierCounts(Classifier classifier) : classifier_(std::move(classifier)) {}

  /// Counts the last forward. Values that are no classes are left to the evaluators to refuse.
  void add(NeuralNetwork& network);

  /// Adding them to other counts of the same classifier merges the two.
  std::vector<double> totals() const;
  void addTotals(std::span<const double> totals);

  bool isEmpty() const { return rows_ == 0; }
  const std::string& label() const { return classifier_.label; }
  /// A class past the end of `names` is called by its number.
  ClassifierSummary summary(const std::vector<std::string>& names) const;

 private:
  struct Totals {
    int64_t rows = 0;
    int64_t predicted = 0;
    int64_t right = 0;
  };

  /// How many of the rows there is still room for.
  int64_t admit(int64_t rows, int64_t classes);
  void addChoice(int64_t label, int64_t guess);
  void addScores(int64_t label, std::span<const float> scores);
  void addLabels(std::span<const float> labels, std::span<const float> scores);
  void addScore(int64_t ofClass, float score, bool isPositive);
  std::vector<int64_t> listedClasses() const;
  std::vector<std::vector<int64_t>> confusionOf(const std::vector<int64_t>& listed) const;

  Classifier classifier_;
  int64_t rows_ = 0;
  int64_t rowsLeftOut_ = 0;
  int64_t right_ = 0;
  std::vector<Totals> classes_;
  /// By label × classes + guess.
  std::unordered_map<int64_t, int64_t> pairs_;
  bool areProbabilities_ = true;
  std::vector<ScoreHistogram> histograms_;
  std::optional<ScoreHistogram> confidence_;
};

}  // namespace paddle
