#pragma once

// What an evaluator's source file needs.

#include "gserver/evaluators/evaluator.h"
#include "gserver/evaluators/inputs.h"
#include "proto/model_config.pb.h"
#include "utils/registry.h"

namespace paddle {

struct EvaluatorType {
  std::string name;
  std::string inputs;  ///< in words, for the error about their number
  int fewestInputs;
  int mostInputs;
  /// The options of EvaluatorConfig that it reads. Any other gets a warning.
  std::vector<std::string> fields;
  /// Also called just to check a config, so it must leave no trace.
  std::unique_ptr<Evaluator> (*make)(const EvaluatorConfig&);
};

const Registry<EvaluatorType>& evaluatorTypes();
bool registerEvaluator(const EvaluatorType& type);

template <class Type>
std::unique_ptr<Evaluator> construct(const EvaluatorConfig& config) {
  return std::make_unique<Type>(config);
}

inline double ratioOrZero(double part, double whole) { return whole == 0 ? 0 : part / whole; }

inline double f1Score(double precision, double recall) {
  return ratioOrZero(2 * precision * recall, precision + recall);
}

/// An evaluator of one config: it fetches the inputs, and answers for its figures by name.
class BasicEvaluator : public Evaluator {
 public:
  explicit BasicEvaluator(EvaluatorConfig config) : config_(std::move(config)) {}

  void eval(const LayerOutputs& outputs) final;
  /// "<name>=<first figure>"
  std::string report() const override;

  std::vector<std::string> getNames() const final;
  double getValue(const std::string& key) const final;
  std::string getType(const std::string& key) const override;

 protected:
  /// Its key is "<name>.<word>", or just the evaluator's name if it has no word.
  struct Figure {
    std::string word;
    double value;
  };

  /// What `count` is to see in place of the first input: a narrow digest of it, made on its device.
  /// Empty for the input itself.
  virtual Tensor condense(const EvaluatorInputs& /*inputs*/) const { return {}; }
  /// Whether `count` only adds to the totals, so that on a GPU it can wait for the next report.
  virtual bool canCountLater() const { return false; }
  /// Takes in a batch, which has at least one sample.
  virtual void count(const EvaluatorInputs& inputs) = 0;
  virtual std::vector<Figure> figures() const = 0;

  const EvaluatorConfig& config() const { return config_; }
  /// For `addTotals`: an Error unless the totals `fit` this evaluator.
  void checkTotals(bool fit) const;

 private:
  std::string keyOf(const Figure& figure) const;

  EvaluatorConfig config_;
};

/// An evaluator whose state is a fixed number of sums. By default there are two, and its one figure
/// is their ratio.
class SummingEvaluator : public BasicEvaluator {
 public:
  using Sums = std::vector<double>;

  explicit SummingEvaluator(const EvaluatorConfig& config, int sums = 2)
      : BasicEvaluator(config), sums_(sums) {}

  void start() override { sums_.assign(sums_.size(), 0); }
  Sums totals() const final { return sums_; }
  void addTotals(std::span<const double> totals) final;

 protected:
  /// One batch's sums.
  virtual Sums measure(const EvaluatorInputs& inputs) const = 0;
  std::vector<Figure> figures() const override { return {{"", ratioOrZero(sums_[0], sums_[1])}}; }

  /// The two sums of a weighted mean.
  template <class Number>
  static Sums weightedMean(const std::vector<Number>& values, const std::vector<float>& weights) {
    Sums sums(2);
    for (size_t row = 0; row < values.size(); ++row) {
      sums[0] += static_cast<double>(values[row]) * weights[row];
      sums[1] += weights[row];
    }
    return sums;
  }

 private:
  bool canCountLater() const final { return true; }
  void count(const EvaluatorInputs& inputs) final { addTotals(measure(inputs)); }

  Sums sums_;
};

}  // namespace paddle
