#include "math/pairwise.h"

#include <glog/logging.h>

#include "math/kernels/pairwise.h"
#include "math/launch.h"
#include "math/map.h"

namespace paddle {
namespace {

void checkPairs(const Tensor& vectors, int64_t size, const Tensor& dots) {
  const int64_t count = vectors.cols() / size;
  CHECK(count * size == vectors.cols() && dots.rows() == vectors.rows());
  CHECK_EQ(dots.cols(), count * (count - 1) / 2);
}

}  // namespace

void pairwiseDots(const Tensor& vectors, int64_t size, const Tensor& dots) {
  checkPairs(vectors, size, dots);
  Device& device = vectors.device();
  launch(device, vectors.rows(), dots.cols() * size,
         PairwiseDots{rowsOf(vectors, device), rowsOf(dots, device), size});
}

void pairwiseDotsBackward(const Tensor& vectors, int64_t size, const Tensor& ofDots,
                          const Tensor& ofVectors) {
  checkPairs(vectors, size, ofDots);
  Device& device = vectors.device();
  launch(device, vectors.rows(), ofDots.cols() * size,
         PairwiseDotsBackward{rowsOf(vectors, device), rowsOf(ofDots, device),
                              rowsOf(ofVectors, device), size});
}

Tensor pairwiseDotSum(const Tensor& vectors, int64_t size, const Tensor& totals) {
  static const Formula kSame = Formula::of([](const Expr& x) { return x; });
  CHECK_EQ(vectors.cols() % size, 0);
  Device& device = vectors.device();
  Tensor sums = Tensor::zeros(device, {vectors.rows(), size});
  const Tensor products = Tensor::zeros(device, sums.shape());
  launch(
      device, vectors.rows(), 2 * vectors.cols(),
      PairwiseProductSums{rowsOf(vectors, device), rowsOf(sums, device), rowsOf(products, device)});
  map(kSame, {products}, {sumPerRow(totals)});
  return sums;
}

void pairwiseDotSumBackward(const Tensor& vectors, const Tensor& sums, const Tensor& ofTotals,
                            const Tensor& ofVectors) {
  Device& device = vectors.device();
  launch(device, vectors.rows(), 2 * vectors.cols(),
         PairwiseDotSumBackward{rowsOf(vectors, device), rowsOf(sums, device),
                                rowsOf(ofTotals, device), rowsOf(ofVectors, device)});
}

}  // namespace paddle
