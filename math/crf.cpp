#include "math/crf.h"

#include <glog/logging.h>

#include <algorithm>

#include "math/kernels/crf.h"
#include "math/kernels/viterbi.h"
#include "math/launch.h"

namespace paddle {
namespace {

constexpr int64_t kWorkPerExponential = 20;

/// Room for a kernel's doubles, which have no tensor type of their own.
Tensor doubles(Device& device, const Shape& shape) {
  return Tensor::empty(device, shape, DType::Int64);
}

/// A square matrix whose rows start on cache lines.
Tensor alignedSquare(Device& device, int64_t size) {
  constexpr int64_t kLine = 16;
  return Tensor::empty(device, {size, (size + kLine - 1) / kLine * kLine}).columnRange(0, size);
}

template <class Kernel>
void launchOnSequences(const CrfBatch& batch, const Kernel& kernel) {
  const int64_t count = batch.sequences.count();
  const int64_t tags = batch.scores.cols();
  CHECK_EQ(batch.scores.rows(), batch.sequences.rows());
  CHECK(batch.weights.rows() == kFirstTransitionRow + tags && batch.weights.cols() == tags);
  const int64_t work = batch.scores.size() * (tags + kWorkPerExponential);
  launch(batch.scores.device(), count, work / std::max<int64_t>(1, count), kernel);
}

}  // namespace

Tensor bestTags(const CrfBatch& batch) {
  Device& device = batch.scores.device();
  const Tensor best = doubles(device, batch.scores.shape());
  Tensor tags = Tensor::empty(device, {batch.scores.rows()}, DType::Int64);
  launchOnSequences(batch, Viterbi{device.data<int64_t>(batch.sequences.onDevice()),
                                   rowsOf(batch.scores, device), rowsOf(batch.weights, device),
                                   rowsOf<double>(best, device), device.data<int64_t>(tags)});
  return tags;
}

Tensor markDifferences(const Tensor& left, const Tensor& right) {
  CHECK_EQ(left.size(), right.size());
  Device& device = left.device();
  Tensor marks = Tensor::empty(device, {left.size(), 1});
  launch(device, left.size(), 1,
         MarkDifferences{device.data<int64_t>(left), device.data<int64_t>(right),
                         device.data<float>(marks)});
  return marks;
}

CrfTrellis::CrfTrellis(CrfBatch batch, Tensor tags, Tensor sequenceWeights)
    : batch_(std::move(batch)),
      tags_(std::move(tags)),
      sequenceWeights_(std::move(sequenceWeights)) {
  Device& device = batch_.scores.device();
  const int64_t count = batch_.scores.cols();
  CHECK_EQ(tags_.size(), batch_.scores.rows());
  CHECK(!sequenceWeights_ || sequenceWeights_.size() == batch_.sequences.count());
  checkIds(tags_, 0, count - 1);

  peaks_ = Tensor::empty(device, {count});
  factors_ = alignedSquare(device, count);
  factorsByTarget_ = alignedSquare(device, count);
  const Tensor transitions = batch_.weights.rowRange(kFirstTransitionRow, batch_.weights.rows());
  launch(device, count, kWorkPerExponential * count,
         ScaleTransitions{rowsOf(transitions, device), device.data<float>(peaks_),
                          rowsOf(factors_, device), rowsOf(factorsByTarget_, device)});

  masses_ = Tensor::empty(device, batch_.scores.shape());
  logMasses_ = doubles(device, batch_.scores.shape());
  inflows_ = Tensor::empty(device, batch_.scores.shape());
  costs_ = Tensor::empty(device, {batch_.sequences.count(), 1});
  launchOnSequences(batch_, CrfForward{view(), device.data<float>(costs_)});
}

void CrfTrellis::differentiate(float scale, const Target& scoreGradient,
                               const Target& weightGradient) const {
  Device& device = masses_.device();
  const Tensor marginals = Tensor::empty(device, masses_.shape());
  const Tensor ratios = Tensor::empty(device, masses_.shape());
  launchOnSequences(batch_, CrfBackward{view(), rowsOf(marginals, device), rowsOf(ratios, device),
                                        rowsOf(scoreGradient.tensor, device),
                                        scoreGradient.write == Write::Add, scale});
  if (!weightGradient) return;

  const int64_t count = masses_.cols();
  const Tensor pairs = sumOfPairs(ratios);
  const Tensor counts = doubles(device, {count, batch_.weights.rows()});
  launch(device, count, 4 * (masses_.rows() + count),
         CrfWeightGradient{view(), batch_.sequences.count(), rowsOf(marginals, device),
                           rowsOf(pairs, device), rowsOf<double>(counts, device),
                           rowsOf(weightGradient.tensor, device),
                           weightGradient.write == Write::Add, scale});
}

TrellisView CrfTrellis::view() const {
  const Device& device = masses_.device();
  return {.offsets = device.data<int64_t>(batch_.sequences.onDevice()),
          .tags = device.data<int64_t>(tags_),
          .scores = rowsOf(batch_.scores, device),
          .weights = rowsOf(batch_.weights, device),
          .sequenceWeights = rowsOf(sequenceWeights_, device),
          .peaks = device.data<float>(peaks_),
          .factors = rowsOf(factors_, device),
          .factorsByTarget = rowsOf(factorsByTarget_, device),
          .logMasses = rowsOf<double>(logMasses_, device),
          .masses = rowsOf(masses_, device),
          .inflows = rowsOf(inflows_, device)};
}

/// One product serves the whole batch, since the ratios of a sequence's first row are 0.
Tensor CrfTrellis::sumOfPairs(const Tensor& ratios) const {
  const int64_t rows = masses_.rows();
  const Shape shape{masses_.cols(), masses_.cols()};
  if (rows < 2) return Tensor::zeros(masses_.device(), shape);
  Tensor pairs = Tensor::empty(masses_.device(), shape);
  multiply(transposed(masses_.rowRange(0, rows - 1)), ratios.rowRange(1, rows), pairs);
  return pairs;
}

}  // namespace paddle
