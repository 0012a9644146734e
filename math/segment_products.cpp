#include "math/segment_products.h"

#include <glog/logging.h>

#include "math/kernels/segment_products.h"
#include "math/launch_on_segments.h"

namespace paddle {
namespace {

constexpr int64_t kTanhWork = 8;

template <class Kernel>
void multiplyBySegments(const Tensor& a, const Tensor& b, const Target& result, const Tensor& rows,
                        const Ragged& segments) {
  Device& device = a.device();
  launchOnSegments(rows, segments,
                   Kernel{rowsOf(a, device), rowsOf(b, device), rowsOf(result.tensor, device),
                          device.data<int64_t>(segments.onDevice()), result.write == Write::Add});
}

}  // namespace

void weighSegments(const Tensor& weights, const Tensor& rows, const Ragged& segments,
                   const Target& sums) {
  multiplyBySegments<WeighSegment>(weights, rows, sums, rows, segments);
}

void dotWithinSegments(const Tensor& ofSegments, const Tensor& rows, const Ragged& segments,
                       const Target& dots) {
  multiplyBySegments<DotWithinSegment>(ofSegments, rows, dots, rows, segments);
}

void scaleOverSegments(const Tensor& weights, const Tensor& ofSegments, const Ragged& segments,
                       const Target& rows) {
  multiplyBySegments<ScaleOverSegment>(weights, ofSegments, rows, rows.tensor, segments);
}

Tensor scoreAdditively(const AdditiveScoring& scoring) {
  const auto& [queries, keys, weights, segments] = scoring;
  CHECK(weights.isContiguous() && weights.size() == keys.cols());
  Device& device = keys.device();
  Tensor scores = Tensor::empty(device, {keys.rows(), 1});
  launchOnSegments(
      keys, segments,
      ScoreAdditively{rowsOf(queries, device), rowsOf(keys, device), rowsOf(scores, device),
                      device.data<float>(weights), device.data<int64_t>(segments.onDevice())},
      kTanhWork);
  return scores;
}

void scoreAdditivelyBackward(const AdditiveScoring& scoring, const Tensor& ofScores,
                             const Tensor& ofQueries, const Tensor& ofKeys,
                             const Target& ofWeights) {
  static const Formula kSame = Formula::of([](const Expr& x) { return x; });
  const auto& [queries, keys, weights, segments] = scoring;
  Device& device = keys.device();
  const Tensor shares = Tensor::zeros(device, queries.shape());
  launchOnSegments(keys, segments,
                   ScoreAdditivelyBackward{
                       rowsOf(queries, device), rowsOf(keys, device), rowsOf(ofScores, device),
                       rowsOf(ofQueries, device), rowsOf(ofKeys, device), rowsOf(shares, device),
                       device.data<float>(weights), device.data<int64_t>(segments.onDevice())},
                   kTanhWork);
  if (ofWeights) map(kSame, {shares}, {sumPerChannel(ofWeights)});
}

}  // namespace paddle
