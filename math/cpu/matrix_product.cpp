#include "math/cpu/matrix_product.h"

#include <cblas.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "math/cpu/packed_product.h"
#include "math/cpu/small_product.h"
#include "math/device.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// oneDNN is faster except on tiny products, where its set-up shows, and with AVX2 on a few rows by
/// a large matrix. benchmark/kernel_benchmark.cpp has these shapes. On small products that are not
/// thin the two are close, and oneDNN's first call takes 30 to 60 ms to generate its kernels.
bool suitsOpenBlas(int64_t rows, int64_t cols, int64_t depth) {
  if (rows * cols * depth <= (std::min({rows, cols, depth}) >= 8 ? 1 << 18 : 1 << 14)) return true;
  return vectorLanes() == 8 && rows > 8 && rows <= 24 && cols * depth >= 1 << 16;
}

}  // namespace

void multiplyOnCpu(const Factor& left, const Factor& right, const Target& product) {
  if (suitsPackedProduct(left, right)) return multiplyPacked(left, right, product);
  const int64_t rows = left.rows();
  const int64_t cols = right.cols();
  const int64_t depth = left.cols();
  const auto* a = cpu().data<float>(left.matrix);
  const auto* b = cpu().data<float>(right.matrix);
  auto* c = cpu().data<float>(product.tensor);
  const float kept = product.write == Write::Add ? 1 : 0;
  if (suitsOpenBlas(rows, cols, depth)) {
    cblas_sgemm(CblasRowMajor, left.isTransposed ? CblasTrans : CblasNoTrans,
                right.isTransposed ? CblasTrans : CblasNoTrans, rows, cols, depth, 1, a,
                left.matrix.rowStride(), b, right.matrix.rowStride(), kept, c,
                product.tensor.rowStride());
    return;
  }
  const dnnl_status_t status = dnnl_sgemm(
      left.isTransposed ? 'T' : 'N', right.isTransposed ? 'T' : 'N', rows, cols, depth, 1, a,
      left.matrix.rowStride(), b, right.matrix.rowStride(), kept, c, product.tensor.rowStride());
  require(status == dnnl_success, "oneDNN could not multiply {} x {} by {} x {} (status {})", rows,
          depth, depth, cols, static_cast<int>(status));
}

}  // namespace paddle
