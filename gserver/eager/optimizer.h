#pragma once

#include <map>
#include <mutex>

#include "gserver/eager/variable.h"

namespace paddle {
class OptimizationConfig;
}

namespace paddle::eager {

/// The trainer's optimizers on eager weights. Each weight counts its own steps.
class Optimizer {
 public:
  using State = std::vector<std::map<std::string, Tensor>>;

  /// `defaults` are attributes for the weights that lack them.
  Optimizer(const OptimizationConfig& config, const std::vector<WeightPtr>& weights,
            const ParameterConfig& defaults);
  ~Optimizer();

  double rate() const { return rate_; }
  void setRate(double rate);

  /// Updates each weight that wants a gradient and has one. The gradients stay.
  void step();
  void clearGradients();
  /// Settles the decay that weights still owe.
  void catchUp();

  /// For each weight, copies of its state; after a `catchUp`.
  State state();
  /// An Error, and no change, unless the names, types and sizes are those of `state`.
  void setState(const State& state);

 private:
  struct Entry;

  template <class Choice, class Update>
  void updateEach(const Choice& isChosen, const Update& update);

  std::vector<Entry> entries_;
  double rate_ = 0;
  std::mutex mutex_;  // held inside `compute`
};

}  // namespace paddle::eager
