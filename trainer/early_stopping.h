#pragma once

#include <optional>
#include <string>

#include "trainer/tally.h"

namespace paddle {

class EarlyStoppingConfig;
class EvaluatorConfig;

/// The key of the value that an evaluator is known by, such as a chunk evaluator's F1. A printer
/// has none.
std::optional<std::string> mainKeyOf(const EvaluatorConfig& evaluator, const Evaluator& all);

/// Follows one validation figure from pass to pass.
class EarlyStopping {
 public:
  /// An Error if the network has no such figure, or nothing says which way is better.
  EarlyStopping(const EarlyStoppingConfig& config, const NeuralNetwork& network);

  /// "cost", or the key of an evaluator's value.
  const std::string& metric() const { return metric_; }
  std::string describe() const;

  /// Returns whether this pass is the best so far. Of equal ones that is the first.
  bool add(int pass, const Tally& validation);
  bool hasGivenUp() const { return patience_ > 0 && passesWithoutGain_ >= patience_; }
  int64_t passesWithoutGain() const { return passesWithoutGain_; }

  struct Best {
    int64_t pass;
    double value;
  };
  const std::optional<Best>& best() const { return best_; }
  void forget();

  void save(StateWriter& state) const;
  /// A state with no such figure leaves this as it was.
  void restore(const StateReader& state);

 private:
  bool beats(double value, double other, double margin) const;

  std::string metric_;
  bool higherIsBetter_ = false;
  int patience_;
  double minDelta_;
  std::optional<Best> best_;
  /// The value of the last pass that gained more than `minDelta_`.
  double lastGain_ = 0;
  int64_t passesWithoutGain_ = 0;
};

}  // namespace paddle
