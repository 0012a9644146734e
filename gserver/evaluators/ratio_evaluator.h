#pragma once

// What an evaluator's source file needs.

#include <array>

#include "gserver/evaluators/evaluator.h"
#include "proto/model_config.pb.h"

namespace paddle {

using EvaluatorFactory = std::unique_ptr<Evaluator> (*)(const EvaluatorConfig&);

bool registerEvaluator(const std::string& type, EvaluatorFactory factory);

/// An evaluator whose one value, named as it is, is a total over all batches divided by another.
class RatioEvaluator : public Evaluator {
 public:
  explicit RatioEvaluator(EvaluatorConfig config) : config_(std::move(config)) {}

  void start() override { totals_ = {}; }
  void eval(const LayerOutputs& outputs) override;
  std::string report() const override;

  std::vector<std::string> getNames() const override { return {config_.name()}; }
  double getValue(const std::string& key) const override;
  std::string getType(const std::string& key) const override;

  std::vector<double> totals() const override { return {totals_.begin(), totals_.end()}; }
  void addTotals(std::span<const double> totals) override;

 protected:
  /// One batch's numerator and denominator.
  virtual std::array<double, 2> measure(const Arguments& inputs) const = 0;

  const EvaluatorConfig& config() const { return config_; }
  double value() const { return totals_[1] == 0 ? 0 : totals_[0] / totals_[1]; }

 private:
  void checkKey(const std::string& key) const;

  EvaluatorConfig config_;
  std::array<double, 2> totals_{};
};

}  // namespace paddle
