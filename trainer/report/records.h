// The lines of metrics.jsonl, each with its line end. docs/reports.md has the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace paddle {

class ModelConfig;
class NeuralNetwork;
struct ClassifierSummary;
struct Job;
struct JobTimers;

inline constexpr int kMetricsVersion = 1;

/// When in a run something was recorded.
struct Moment {
  int pass = 0;
  /// How many of its batches were done; unset at the end of the pass.
  std::optional<int64_t> batch;
  /// These two count from the start of the run, across resumes.
  int64_t step = 0;
  double seconds = 0;
  /// Seconds since 1970.
  double time = 0;

  /// The pass of the next batch, and how many came before it in that pass.
  std::pair<int64_t, int64_t> position() const {
    return {int64_t{pass} + (batch ? 0 : 1), batch.value_or(0)};
  }
};

/// The cost and the evaluators' values, over some batches.
struct Figures {
  std::string type;  ///< "batches", "training", "validation" or "test"
  Moment moment;
  int64_t samples = 0;
  double cost = 0;
  std::vector<std::pair<std::string, double>> evaluators;
  int64_t batches = 0;  ///< of a whole training pass
};

/// What the records call each evaluator: its name as valid UTF-8, and numbered if it is taken.
std::vector<std::string> evaluatorNames(const ModelConfig& model);

std::string runLine(const Moment& moment, const Job& job, const NeuralNetwork& network,
                    bool continues, uint64_t seed);
std::string figuresLine(const Figures& figures);
std::string bestLine(const Moment& moment, const std::string& figure, double value,
                     std::optional<double> threshold);
std::string classifiersLine(const Moment& moment, const std::string& data,
                            const std::vector<ClassifierSummary>& classifiers);
std::string timesLine(const Moment& moment, double since, const NeuralNetwork& network,
                      const JobTimers& timers);
std::string endLine(const Moment& moment, const std::string& status, const std::string& message);

}  // namespace paddle
