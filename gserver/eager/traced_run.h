#pragma once

#include <unordered_map>

#include "gserver/eager/recording.h"
#include "gserver/eager/trace.h"
#include "gserver/layers/tensor/shapes.h"

namespace paddle::eager {

/// What a function did with an example, and what that shows when set beside a run on twice as many.
class TracedRun {
 public:
  using Event = Recording::Event;

  /// A share of what training lowers: the sum of these values, which has a part for each sample.
  struct CostTerm {
    VariablePtr values;
    double factor;
  };

  /// An Error if the two runs took different steps.
  TracedRun(const TracedFunction& function, const Variables& example);

  const Variables& inputs() const { return once_.inputs; }
  /// The results that have a part for each sample.
  const Variables& outputs() const { return outputs_; }
  /// The other results, taken apart.
  const std::vector<CostTerm>& costTerms() const { return costTerms_; }
  /// Those that the outputs and costs need, in order. They leave out how weights were computed.
  const std::vector<const Event*>& events() const { return needed_; }

  /// What stood in its place in the larger run.
  const VariablePtr& twinOf(const Variable& variable) const { return twins_.at(&variable); }
  /// Its lengths, with that of the batch free. An Error if more than one depends on the batch.
  Lengths dimsOf(const Variable& variable) const;
  bool dependsOnInputs(const Variable& variable) const { return fromInputs_.contains(&variable); }
  /// Null for an input, a weight or a constant.
  const Event* makerOf(const Variable& variable) const;
  /// Past any reshaping.
  VariablePtr sourceOf(VariablePtr variable) const;
  /// The value of a constant of one element that is the same for any batch.
  std::optional<double> numberOf(const VariablePtr& variable) const;

 private:
  struct Run {
    Variables inputs, results;
    std::vector<Event> events;
  };

  static Run record(const TracedFunction& function, Variables inputs);
  void pair(const Variables& own, const Variables& twins);
  void addCostTerms(const VariablePtr& loss);
  std::vector<CostTerm> partsOf(const CostTerm& term) const;
  void findNeeded();

  Run once_, twice_;
  std::unordered_map<const Variable*, VariablePtr> twins_;
  std::unordered_map<const Variable*, const Event*> makers_;
  std::unordered_set<const Variable*> fromInputs_;
  Variables outputs_;
  std::vector<CostTerm> costTerms_;
  std::vector<const Event*> needed_;
};

/// Whether two tensors of one size and type agree, but for rounding.
bool areClose(const Tensor& a, const Tensor& b);
/// How many of an event's operands are no weights of its layers.
size_t inputCountOf(const Recording::Event& event);

}  // namespace paddle::eager
