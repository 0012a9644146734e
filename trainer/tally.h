#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "gserver/machines/neural_network.h"

namespace paddle {

class StateReader;
class StateWriter;

/// The sum of all values of the outputs. It is an Error, which says where things first went wrong,
/// if that is not finite.
double finiteCost(NeuralNetwork& network, const Arguments& outputs);
/// The same sum, unchecked.
double costOf(const Arguments& outputs);

/// The cost and the evaluators' figures, over some batches.
class Tally {
 public:
  explicit Tally(const NeuralNetwork& network) : evaluator_(network.makeEvaluator()) { clear(); }

  void clear();
  /// Counts the network's last forward.
  void add(NeuralNetwork& network, double cost, int64_t samples);
  void add(const Tally& other);

  int64_t samples() const { return samples_; }
  double averageCost() const { return cost_ / static_cast<double>(samples_); }
  const Evaluator& evaluator() const { return *evaluator_; }
  std::string evaluation() const { return evaluator_->report(); }

  void save(StateWriter& state, const std::string& prefix) const;
  void restore(const StateReader& state, const std::string& prefix);

 private:
  int64_t samples_ = 0;
  double cost_ = 0;
  std::unique_ptr<Evaluator> evaluator_;
};

}  // namespace paddle
