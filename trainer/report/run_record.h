#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace paddle {

class NeuralNetwork;
class Tally;
struct Job;
struct JobTimers;

enum class HeldOut { Validation, Test };
enum class Ending { Finished, StoppedEarly, Interrupted, Failed };

/// What a training run leaves in its save folder to be looked at: metrics.jsonl, TensorBoard's
/// events and report.html. What cannot be written gives only a warning. All trainers of a team make
/// the same calls, and the first of them writes.
class RunRecord {
 public:
  /// Writes nothing yet. Make it before the network's first forward.
  RunRecord(const Job& job, NeuralNetwork& network, const JobTimers& timers);
  ~RunRecord();

  /// The run goes on after `batches` batches of `pass`. If it `resumes`, the folder's records up
  /// to there are kept.
  void start(int pass, int64_t batches, bool resumes, uint64_t seed);

  /// At each log period: the figures since the last one, after `batches` batches of this pass.
  void addBatches(int64_t batches, const Tally& recent);
  /// The figures of the whole pass. The next batch belongs to the next pass.
  void addTrainingPass(int64_t batches, const Tally& pass);

  /// Before the first batch of a validation or a test.
  void startScoring();
  /// After the forward of each of its batches.
  void observeBatch();
  /// After the last. It scores the latest batch: inside a pass, after `batches` of them; with 0,
  /// the pass that has just ended.
  void addScore(HeldOut data, int64_t batches, const Tally& tally);

  /// The pass that has just ended is the best so far, by this figure ("cost" or an evaluator's).
  /// `threshold` is the one that is saved with its model.
  void markBest(const std::string& figure, double value, std::optional<double> threshold = {});

  /// Writes the page. `message` is the error, or why the run stopped early.
  void finish(Ending ending, const std::string& message = "");

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace paddle
