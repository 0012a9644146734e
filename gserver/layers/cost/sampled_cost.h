#pragma once

#include <functional>

#include "gserver/layers/cost/cost.h"

namespace paddle {

/// The yes-or-no questions that a batch puts to a table of logistic units, row by row.
struct Questions {
  /// `prior` is for the formulas to interpret.
  void ask(int64_t unit, bool answer, float prior = 0);
  void endRow() { offsets.push_back(std::ssize(units)); }

  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> rows;
  std::vector<int64_t> units;
  std::vector<float> answers;
  std::vector<float> priors;
};

struct SampledMemo {
  Tensor units;
  std::vector<Tensor> features;
  std::vector<Tensor> tables;
  std::vector<SparseRows> patterns;  ///< the units, as each table numbers them
  std::vector<Operand> operands;     ///< what the formulas read, a row for each question
};

/// A cost over very many classes, whose work follows the few units that each row asks. A unit's
/// score is its bias plus each feature input times the unit's row of that input's table. The inputs
/// are the features, the label, and perhaps a weight.
class SampledCost : public Cost<SampledMemo> {
 public:
  /// The cost of one question, or its derivative in the score z.
  using Term = std::function<Expr(const Expr& z, const Expr& answer, const Expr& prior)>;

  /// Completes `num_classes`, from the label's size, and returns it.
  static int64_t inferClasses(Inference& layer, int label, int64_t fewest);
  /// Gives each input before the label a table of that many units.
  static void inferTables(Inference& layer, int label, int64_t units);

  /// Adds the step, which updates its tables first.
  static ValueId add(std::shared_ptr<SampledCost> step, const Inference& layer, Lowering& graph);

  SampledCost(const Inference& layer, const Term& cost, const Term& slope);

  SampledMemo forward(Forward& call) const final;
  void backward(const SampledMemo& memo, Backward& call) const final;

 protected:
  int64_t classes() const { return classes_; }

 private:
  virtual Questions questionsFor(const Argument& label, const Random& random) const = 0;

  void addTable(int feature, const Questions& asked, Forward& call, SampledMemo& memo) const;
  Tensor scoresOf(const SampledMemo& memo, const Forward& call) const;

  int featureCount_;
  int firstTable_;
  /// For each feature: its table, if that is on servers and only the units asked are fetched.
  std::vector<const Parameter*> fetched_;
  std::optional<int> bias_;
  int64_t classes_;
  Formula cost_;
  Formula slope_;
};

}  // namespace paddle
