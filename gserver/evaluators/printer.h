#pragma once

#include "gserver/evaluators/definition.h"

namespace paddle {

/// An evaluator that writes each batch out, and counts nothing.
class Printer : public BasicEvaluator {
 public:
  using BasicEvaluator::BasicEvaluator;

  void start() override {}
  std::string report() const final { return config().name() + "=0"; }
  std::vector<double> totals() const final { return {}; }
  void addTotals(std::span<const double> totals) final { checkTotals(totals.empty()); }

 protected:
  std::vector<Figure> figures() const override { return {}; }
};

}  // namespace paddle
