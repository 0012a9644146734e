#include "math/ctc.h"

#include <glog/logging.h>

#include <algorithm>

#include "math/kernels/ctc.h"
#include "math/launch.h"
#include "utils/error.h"

namespace paddle {
namespace {

using E = const Expr&;

constexpr int64_t kWorkPerState = 50;  // a few exponentials and a logarithm

void checkLabels(const CtcBatch& batch, int64_t blank) {
  checkIds(batch.labels, 0, batch.frames.cols() - 1);
  const std::vector<int64_t> labels = batch.labels.toVector<int64_t>();
  const auto found = std::ranges::find(labels, blank);
  require(found == labels.end(), "row {} of the batch has the id {}; expected any but the blank's",
          found - labels.begin(), blank);
}

Tensor logarithmOf(const Tensor& probabilities) {
  static const Formula kLog = Formula::of([](E p) { return log(p); });
  Tensor logs = Tensor::empty(probabilities.device(), probabilities.shape());
  map(kLog, {probabilities}, {logs});
  return logs;
}

struct Needs {
  std::vector<int64_t> memoryOffsets = {0};
  int64_t work = 0;
};

Needs needsOf(const CtcBatch& batch) {
  Needs needs;
  for (int64_t i = 0; i < batch.frameSequences.count(); ++i) {
    const int64_t frames = batch.frameSequences.length(i);
    const int64_t labels = batch.labelSequences.length(i);
    const CtcLayout layout(labels <= frames ? frames : 0, labels);
    needs.memoryOffsets.push_back(needs.memoryOffsets.back() + layout.size());
    needs.work += kWorkPerState * layout.frames * layout.states;
  }
  return needs;
}

}  // namespace

CtcAlignment::CtcAlignment(const CtcBatch& batch, const CtcOptions& options, bool forGradient)
    : frames_(batch.frames) {
  static const Formula kItself = Formula::of([](E x) { return x; });
  static const Formula kScaled = Formula::of([](E x, E peak) { return exp(x - peak); });
  Device& device = frames_.device();
  const int64_t count = batch.frameSequences.count();
  CHECK_EQ(batch.labelSequences.count(), count);
  checkLabels(batch, options.blank);

  const Shape column{frames_.rows(), 1};
  if (options.takesLogits) {
    peaks_ = Tensor::empty(device, column);
    sums_ = Tensor::empty(device, column);
    map(kItself, {frames_}, {maxPerRow(peaks_)});
    map(kScaled, {frames_, perRow(peaks_)}, {sumPerRow(sums_)});
  }
  if (forGradient) {
    shares_ = Tensor::zeros(device, frames_.shape());
    rates_ = Tensor::zeros(device, column);
  }
  costs_ = Tensor::empty(device, {count, 1});

  const Tensor scores = options.takesLogits ? frames_ : logarithmOf(frames_);
  const Needs needs = needsOf(batch);
  const Tensor memoryOffsets = Tensor::of(needs.memoryOffsets).to(device);
  // It holds doubles, which have no tensor type of their own.
  const Tensor memory = Tensor::empty(device, {needs.memoryOffsets.back()}, DType::Int64);
  launch(device, count, needs.work / std::max<int64_t>(1, count),
         AlignLabels{.frameOffsets = device.data<int64_t>(batch.frameSequences.onDevice()),
                     .labelOffsets = device.data<int64_t>(batch.labelSequences.onDevice()),
                     .memoryOffsets = device.data<int64_t>(memoryOffsets),
                     .scores = rowsOf(scores, device),
                     .peaks = device.data<float>(peaks_),
                     .sums = device.data<float>(sums_),
                     .labels = device.data<int64_t>(batch.labels),
                     .blank = options.blank,
                     .dividesByFrames = options.dividesByFrames,
                     .memory = device.data<double>(memory),
                     .costs = device.data<float>(costs_),
                     .shares = rowsOf(shares_, device),
                     .rates = device.data<float>(rates_)});
}

void CtcAlignment::differentiate(const Target& gradient) const {
  static const Formula kOfProbabilities =
      Formula::of([](E p, E share, E rate) { return ifPositive(share, -rate * share / p, 0); });
  static const Formula kOfLogits = Formula::of(
      [](E x, E share, E rate, E peak, E sum) { return rate * (exp(x - peak) / sum - share); });
  CHECK(shares_);
  if (peaks_) {
    map(kOfLogits, {frames_, shares_, perRow(rates_), perRow(peaks_), perRow(sums_)}, {gradient});
  } else {
    map(kOfProbabilities, {frames_, shares_, perRow(rates_)}, {gradient});
  }
}

}  // namespace paddle
