#pragma once

#include "gserver/layers/selection.h"
#include "gserver/machines/frame.h"
#include "gserver/machines/step_wiring.h"

namespace paddle {

/// Some of a batch's samples going through a loop, on one thread. They are sorted longest first, so
/// those that are still going at any step are the first ones.
class LoopLane {
 public:
  struct Sample {
    int64_t inBatch;
    int64_t amongStatics;  ///< which leave out the samples with no steps
  };

  LoopLane(const StepWiring& wiring, const Ragged& clock, const std::vector<Sample>& samples,
           bool isReversed);

  /// The steps of its samples, by their numbers on the clock, in the order in which they run.
  const std::vector<int64_t>& steps() const { return steps_; }

  void forward(const Forward& loop, bool isTimed);
  /// One of the loop's outputs, a piece for each step.
  Arguments takeOutput(int output) { return std::move(outputs_[output]); }

  /// `ofOutputs` have the rows of this lane's pieces. Writes this lane's rows of `ofOperands`, and
  /// adds to `ofParameters`. All three are empty or null where there is no gradient.
  void backward(const Backward& loop, bool isTimed, const std::vector<Tensor>& ofOutputs,
                const std::vector<Tensor>& ofOperands, const std::vector<Gradient*>& ofParameters);

 private:
  /// Where a step's input or output lies among the rows of this lane.
  struct Rows {
    int64_t begin = 0;
    int64_t end = 0;
    int64_t available = 0;  // for a memory: those of the output that it is the first part of
  };

  struct Step {
    Frame frame;
    std::vector<Rows> inputs;
    std::vector<Rows> outputs;
  };

  int64_t stepCount() const { return std::ssize(starts_) - 1; }
  void forwardSteps(const Forward& loop, bool isTimed);
  std::string withBatchNumbers(std::string message) const;
  Arguments takeOperands(const Forward& loop);
  Argument inputAt(int64_t step, size_t input, const Arguments& own, const Arguments& before,
                   Rows& rows) const;
  void checkOutputs(const Arguments& outputs, int64_t going) const;
  void backwardStep(int64_t step, const Backward& call, const std::vector<Tensor>& ofOutputs,
                    const std::vector<Tensor>& ofOwn, const std::vector<Gradient*>& ofParameters,
                    std::vector<Tensor>& ofMemories);

  const StepWiring& wiring_;
  std::vector<int64_t> samples_;  // in the batch
  std::vector<int64_t> statics_;
  std::vector<int64_t> steps_;
  std::vector<int64_t> starts_;  // where each step begins in `steps_`

  std::vector<Tensor> takenRows_;  // of each operand
  std::vector<int64_t> widths_;
  std::vector<Arguments> outputs_;
  std::vector<Step> done_;
};

}  // namespace paddle
