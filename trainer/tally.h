#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "gserver/dataproviders/data_provider.h"
#include "gserver/machines/neural_network.h"
#include "math/deferred_reads.h"

namespace paddle {

class StateReader;
class StateWriter;

/// The sum of all values of the outputs. It is an Error, which says where things first went wrong,
/// if that is not finite.
double finiteCost(NeuralNetwork& network, const Arguments& outputs);
/// The same sum, unchecked.
double costOf(const Arguments& outputs);

/// The cost and the evaluators' figures, over some batches. What a GPU finds in training stays
/// there until a figure is asked for or saved; so that is also when its Errors come.
class Tally {
 public:
  explicit Tally(const NeuralNetwork& network) : evaluator_(network.makeEvaluator()) { clear(); }
  Tally(const Tally&) = delete;

  void clear();
  /// Counts the network's last forward.
  void add(NeuralNetwork& network, double cost, int64_t samples);
  void add(const Tally& other);
  /// Runs a training forward and counts it. It is an Error if its cost, or the output of one of the
  /// `unreported` layers, is not finite.
  void addTraining(NeuralNetwork& network, const Batch& batch,
                   const std::vector<std::string>& unreported);

  /// For Errors that come later: the number of the next batch. Those after it count on.
  void numberNextBatch(int64_t number) { nextBatch_ = number; }
  /// From now on nothing is left on a GPU.
  void readAtOnce() { defers_ = false; }
  /// Waits for what is left there.
  void settle() const { reads_.settle(); }

  int64_t samples() const { return samples_; }
  double averageCost() const;
  const Evaluator& evaluator() const;
  std::string evaluation() const { return evaluator().report(); }

  /// Adding them to another tally of the same network merges the two.
  std::vector<double> totals() const;
  void addTotals(std::span<const double> totals);

  void save(StateWriter& state, const std::string& prefix) const;
  void restore(const StateReader& state, const std::string& prefix);

 private:
  void takeCost(NeuralNetwork& network, const Arguments& outputs, bool counts);

  int64_t samples_ = 0;
  double cost_ = 0;
  std::unique_ptr<Evaluator> evaluator_;
  mutable DeferredReads reads_;
  int64_t nextBatch_ = 1;
  bool defers_ = true;
  /// A run's first batch, and the one that shows a checkpoint to be sound, are checked at once.
  mutable bool followsCheckpoint_ = true;
};

}  // namespace paddle
