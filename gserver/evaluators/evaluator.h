#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gserver/argument.h"

namespace paddle {

class EvaluatorConfig;
class ModelConfig;

/// Gives the output of a layer, by name, for the current batch. For "<layer>:ids" it gives the
/// layer's output of that name, or else its own.
using LayerOutputs = std::function<Argument(const std::string& layer)>;

/// Accumulates figures over batches.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  /// Forgets all batches.
  virtual void start() = 0;
  virtual void eval(const LayerOutputs& outputs) = 0;

  /// The text for a report line, such as "error=0.25".
  virtual std::string report() const = 0;

  /// The keys that `getValue` and `getType` answer; any other is an Error.
  virtual std::vector<std::string> getNames() const = 0;
  virtual double getValue(const std::string& key) const = 0;
  virtual std::string getType(const std::string& key) const = 0;

  /// The running totals. Adding them to another evaluator of the same config merges the two.
  virtual std::vector<double> totals() const = 0;
  virtual void addTotals(std::span<const double> totals) = 0;
};

/// Checks the config, and makes the evaluator of its type.
std::unique_ptr<Evaluator> makeEvaluator(const EvaluatorConfig& config);

/// All of a model's evaluators as one. Its report is each one's text followed by a space.
std::unique_ptr<Evaluator> makeCombinedEvaluator(const ModelConfig& model);

}  // namespace paddle
