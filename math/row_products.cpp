#include "math/row_products.h"

#include <glog/logging.h>

#include "math/kernels/row_products.h"
#include "math/launch.h"

namespace paddle {
namespace {

template <class Kernel, class... Settings>
void launchOnRows(const Tensor& a, const Tensor& b, const Target& result, int64_t products,
                  Settings... settings) {
  CHECK(a.rows() == b.rows() && a.rows() == result.tensor.rows());
  if (result.write == Write::Assign) fill(result.tensor, 0);
  Device& device = a.device();
  launch(device, a.rows(), 4 * products,
         Kernel{rowsOf(a, device), rowsOf(b, device), rowsOf(result.tensor, device), settings...});
}

void correlate(const Tensor& a, const Tensor& b, const Target& result, int64_t step,
               int64_t shift) {
  launchOnRows<CircularCorrelation>(a, b, result, b.cols() * result.tensor.cols(), step, shift);
}

}  // namespace

void outerProducts(const Tensor& left, const Tensor& right, const Target& result) {
  CHECK_EQ(result.tensor.cols(), left.cols() * right.cols());
  launchOnRows<OuterProduct>(left, right, result, result.tensor.cols());
}

void matricesTimesVectors(const Tensor& matrices, const Tensor& vectors, const Target& result) {
  CHECK_EQ(matrices.cols(), result.tensor.cols() * vectors.cols());
  launchOnRows<MatrixTimesVector>(matrices, vectors, result, matrices.cols());
}

void vectorsTimesMatrices(const Tensor& vectors, const Tensor& matrices, const Target& result) {
  CHECK_EQ(matrices.cols(), vectors.cols() * result.tensor.cols());
  launchOnRows<VectorTimesMatrix>(vectors, matrices, result, matrices.cols());
}

void correlateCircularly(const Tensor& signals, const Tensor& filters, const Target& result) {
  correlate(signals, filters, result, 1, -(filters.cols() / 2));
}

void correlateBackwardSignals(const Tensor& outputGradient, const Tensor& filters,
                              const Target& signalGradient) {
  correlate(outputGradient, filters, signalGradient, -1, filters.cols() / 2);
}

void correlateBackwardFilters(const Tensor& signals, const Tensor& outputGradient,
                              const Target& filterGradient) {
  correlate(signals, outputGradient, filterGradient, 1, -(filterGradient.tensor.cols() / 2));
}

void raiseToPowers(const Tensor& bases, const Tensor& exponents, const Target& result) {
  CHECK(exponents.cols() == 1 && result.tensor.cols() == bases.cols());
  launchOnRows<RaiseToPower>(bases, exponents, result, 8 * bases.cols());
}

}  // namespace paddle
