#include "math/packed_matrix.h"

#include <glog/logging.h>

#include <algorithm>

#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/device.h"

namespace paddle {
namespace {

/// Fewer rows than this take as long, since they wait for the matrix.
constexpr int64_t kRowsThatHideReading = 4;

/// Calls `body(first panel, first column, columns)` for each thread's share of the panels.
template <class Body>
void shareColumns(int64_t cols, int64_t work, const Body& body) {
  const int64_t width = Panels::width();
  const int64_t panels = (cols + width - 1) / width;
  const auto threads = static_cast<int>(std::min<int64_t>(threadsFor(work), panels));
  if (threads <= 1) return body(0, 0, cols);
  parallelFor(panels, threads, [&](int, int64_t begin, int64_t end) {
    body(begin, begin * width, std::min(cols, end * width) - begin * width);
  });
}

}  // namespace

PackedMatrix::PackedMatrix(const Factor& matrix) : matrix_(matrix) {
  const Tensor& values = matrix.matrix;
  if (&values.device() != &cpu() || values.size() == 0) return;
  const int64_t width = Panels::width();
  panels_ =
      Tensor::empty(cpu(), {(matrix.cols() + width - 1) / width, Panels::stride(matrix.rows())});
  const int64_t depthStride = matrix.isTransposed ? 1 : values.rowStride();
  const int64_t colStride = matrix.isTransposed ? values.rowStride() : 1;
  const auto* source = cpu().data<float>(values);
  auto* panels = cpu().data<float>(panels_);
  shareColumns(matrix.cols(), values.size(), [&](int64_t panel, int64_t col, int64_t cols) {
    packPanels(source + col * colStride, matrix.rows(), cols, depthStride, colStride,
               panels + panel * panels_.cols());
  });
}

void PackedMatrix::multiplyFrom(const Tensor& left, const Target& product) const {
  if (!panels_) return multiply(left, matrix_, product);
  const Tensor& result = product.tensor;
  CHECK_EQ(left.cols(), matrix_.rows());
  CHECK(result.rows() == left.rows() && result.cols() == matrix_.cols());
  const SmallProduct whole{.rows = left.rows(),
                           .depth = left.cols(),
                           .cols = result.cols(),
                           .left = cpu().data<float>(left),
                           .leftRowStride = left.rowStride(),
                           .leftDepthStride = 1,
                           .right = cpu().data<float>(panels_),
                           .rightStride = Panels::width(),
                           .result = cpu().data<float>(result),
                           .resultStride = result.rowStride(),
                           .adds = product.write == Write::Add,
                           .panelStride = panels_.cols()};
  const int64_t work = std::max(left.rows(), kRowsThatHideReading) * matrix_.matrix.size() / 8;
  shareColumns(whole.cols, work, [&](int64_t panel, int64_t col, int64_t cols) {
    SmallProduct share = whole;
    share.right += panel * whole.panelStride;
    share.result += col;
    share.cols = cols;
    multiplySmall(share);
  });
}

}  // namespace paddle
