#include "math/segment_products.h"

#include <glog/logging.h>

#include "math/kernels/segment_products.h"
#include "math/launch.h"

namespace paddle {
namespace {

constexpr int64_t kTanhWork = 8;

template <class Kernel>
void launchProducts(const Ragged& segments, const Tensor& rows, int64_t work,
                    const Kernel& kernel) {
  CHECK_EQ(segments.rows(), rows.rows());
  launch(rows.device(), segments.count(),
         work * rows.size() / std::max<int64_t>(1, segments.count()), kernel);
}

template <class Kernel>
void multiplyBySegments(const Tensor& a, const Tensor& b, const Target& result, const Tensor& rows,
                        const Ragged& segments) {
  Device& device = a.device();
  launchProducts(segments, rows, 1,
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
  launchProducts(
      segments, keys, kTanhWork,
      ScoreAdditively{rowsOf(queries, device), rowsOf(keys, device), rowsOf(scores, device),
                      device.data<float>(weights), device.data<int64_t>(segments.onDevice())});
  return scores;
}

void scoreAdditivelyBackward(const AdditiveScoring& scoring, const Tensor& ofScores,
                             const Tensor& ofQueries, const Tensor& ofKeys,
                             const Target& ofWeights) {
  static const Formula kSame = Formula::of([](const Expr& x) { return x; });
  const auto& [queries, keys, weights, segments] = scoring;
  Device& device = keys.device();
  const Tensor shares = Tensor::zeros(device, queries.shape());
  launchProducts(segments, keys, kTanhWork,
                 ScoreAdditivelyBackward{
                     rowsOf(queries, device), rowsOf(keys, device), rowsOf(ofScores, device),
                     rowsOf(ofQueries, device), rowsOf(ofKeys, device), rowsOf(shares, device),
                     device.data<float>(weights), device.data<int64_t>(segments.onDevice())});
  if (ofWeights) map(kSame, {shares}, {sumPerChannel(ofWeights)});
}

}  // namespace paddle
