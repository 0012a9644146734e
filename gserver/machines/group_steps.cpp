#include "gserver/machines/group_steps.h"

#include <algorithm>

#include "gserver/layers/selection.h"
#include "math/primitives.h"
#include "math/row_moves.h"
#include "math/segments.h"
#include "utils/error.h"

namespace paddle {
namespace {

void handGradientOn(Backward& call) {
  const Target gradient = call.gradientOverOutput(0);
  if (gradient.tensor.address() != call.outputGradient.address()) {
    copy(call.outputGradient, gradient);
  }
}

Ragged stepsOf(const Argument& timed) {
  if (!timed.subSequences) return timed.sequences;
  return Ragged(subSequenceStarts(timed)).to(timed.device());
}

/// The clock's sequences, but for the empty ones.
Ragged withSteps(const Argument& clock) {
  std::vector<int64_t> offsets;
  std::ranges::unique_copy(clock.sequences.offsets(), std::back_inserter(offsets));
  return Ragged(offsets).to(clock.device());
}

class Clock final : public ForwardOnlyLayer {
 public:
  Clock(std::vector<std::string> names, int timedCount)
      : names_(std::move(names)), timedCount_(timedCount) {}

  bool worksRowByRow() const override { return false; }

  void forward(Forward& call) const override {
    const int64_t samples = call.operands.front().samples();
    for (size_t i = 1; i < names_.size(); ++i) {
      require(call.operands[i].samples() == samples,
              "'{}' has {} samples and '{}' {}; expected as many in each", names_.front(), samples,
              names_[i], call.operands[i].samples());
    }
    const Ragged steps = timedCount_ > 0 ? stepsOf(call.operands.front()) : Ragged();
    for (int i = 1; i < timedCount_; ++i) expectSameSteps(steps, stepsOf(call.operands[i]), i);
    call.output = {rowNumbersOn(call.device(), 0, steps ? steps.rows() : samples), steps};
  }

 private:
  void expectSameSteps(const Ragged& first, const Ragged& other, int operand) const {
    for (int64_t sample = 0; sample < first.count(); ++sample) {
      require(
          first.length(sample) == other.length(sample),
          "sample {} of the batch has {} steps in '{}' and {} in '{}'; expected as many in each",
          sample, first.length(sample), names_.front(), other.length(sample), names_[operand]);
    }
  }

  std::vector<std::string> names_;
  int timedCount_;
};

class Boot final : public ForwardOnlyLayer {
 public:
  Boot(int64_t size, std::optional<int64_t> id) : size_(size), id_(id) {}

  void forward(Forward& call) const override {
    const Argument& clock = call.operands.front();
    const int64_t samples = clock.sequences ? withSteps(clock).count() : clock.rows();
    call.output = {id_ ? rowNumbersOn(call.device(), std::vector(samples, *id_))
                       : Tensor::zeros(call.device(), {samples, size_})};
  }

 private:
  int64_t size_;
  std::optional<int64_t> id_;
};

/// The memo is the rows that are left; empty if all are.
class DropStepless final : public LayerWith<Tensor> {
 public:
  bool worksRowByRow() const override { return false; }

  Tensor forward(Forward& call) const override {
    const Ragged& steps = call.operands[1].sequences;
    std::vector<int64_t> samples;
    for (int64_t sample = 0; sample < steps.count(); ++sample) {
      if (steps.length(sample) > 0) samples.push_back(sample);
    }
    call.output = call.operands.front();
    if (std::ssize(samples) == steps.count()) return {};
    const Selection left = selectSamples(call.output, samples);
    call.output = take(call.output, left);
    return left.rows;
  }

  void backward(const Tensor& rows, Backward& call) const override {
    if (!rows) return handGradientOn(call);
    scatterAddRows(call.outputGradient, rows, call.gradients[0]->sum());
  }
};

class Unfold final : public LayerWith<NoMemo> {
 public:
  NoMemo forward(Forward& call) const override {
    call.output = call.operands.front();
    call.output.sequences = std::exchange(call.output.subSequences, {});
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override { handGradientOn(call); }
};

/// The memo is the clock's sequences.
class SpreadOverSteps final : public LayerWith<Ragged> {
 public:
  bool worksRowByRow() const override { return false; }

  Ragged forward(Forward& call) const override {
    Ragged steps = withSteps(call.operands[1]);
    std::vector<int64_t> samples;
    for (int64_t sample = 0; sample < steps.count(); ++sample) {
      samples.insert(samples.end(), steps.length(sample), sample);
    }
    call.output = take(call.operands.front(), {rowNumbersOn(call.device(), samples)});
    return steps;
  }

  void backward(const Ragged& steps, Backward& call) const override {
    call.gradients[0]->add(sumSegments(call.outputGradient, steps));
  }
};

}  // namespace

LayerPtr makeClock(std::vector<std::string> names, int timedCount) {
  return std::make_shared<Clock>(std::move(names), timedCount);
}

LayerPtr makeBoot(int64_t size, std::optional<int64_t> id) {
  return std::make_shared<Boot>(size, id);
}

LayerPtr makeDropStepless() { return std::make_shared<DropStepless>(); }

LayerPtr makeUnfold() { return std::make_shared<Unfold>(); }

LayerPtr makeSpread() { return std::make_shared<SpreadOverSteps>(); }

NoMemo Fold::forward(Forward& call) const {
  const Ragged& steps = call.operands[1].sequences;
  const Ragged& inner = call.operands.front().sequences;
  call.output = call.operands.front();
  call.output.sequences = steps;
  if (!inner) return {};
  const std::vector<int64_t> starts(steps.offsets().begin(), steps.offsets().end());
  std::vector<int64_t> firstRows = starts;
  for (int64_t& start : firstRows) start = inner.offsets()[start];
  call.output.sequences = Ragged(firstRows).to(call.device());
  call.output.subSequences = inner.withSampleStarts(starts);
  return {};
}

void Fold::backward(const NoMemo& /*memo*/, Backward& call) const { handGradientOn(call); }

}  // namespace paddle
