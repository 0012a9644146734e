#include "math/product_rows.h"

#include <algorithm>

#include "math/cpu/lookahead.h"
#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/device.h"
#include "math/lanes.h"

namespace paddle {
namespace {

Tensor inPanels(const Tensor& matrix) {
  Tensor panels = Tensor::empty(
      cpu(), {(matrix.cols() - 1) / Panels::width() + 1, Panels::stride(matrix.rows())});
  packPanels(cpu().data<float>(matrix), matrix.rows(), matrix.cols(), matrix.rowStride(), 1,
             cpu().data<float>(panels));
  return panels;
}

/// One thread's copies of the two sides, and its block of the result.
class BlockMaker {
 public:
  BlockMaker(const TransposedProduct& product, int64_t height)
      : left_(product.left),
        panels_(inPanels(product.right)),
        strips_(Tensor::empty(cpu(), {height, left_.rows()})),
        block_(Tensor::empty(cpu(), {height, product.right.cols()})) {}

  Tensor make(int64_t first, Lookahead& ahead) {
    const int64_t depth = left_.rows();
    const int64_t rows = std::min(block_.rows(), left_.cols() - first);
    auto* strips = cpu().data<float>(strips_);
    packStrips(cpu().data<float>(left_) + first, depth, rows, left_.rowStride(), strips);
    multiplyStrips({.rows = rows,
                    .depth = depth,
                    .cols = block_.cols(),
                    .left = strips,
                    .leftRowStride = 1,
                    .leftDepthStride = rowsTogether(),
                    .right = cpu().data<float>(panels_),
                    .rightStride = Panels::width(),
                    .result = cpu().data<float>(block_),
                    .resultStride = block_.cols(),
                    .adds = false,
                    .panelStride = panels_.cols(),
                    .ahead = &ahead},
                   rowsTogether() * depth);
    return block_.rowRange(0, rows);
  }

 private:
  const Tensor& left_;
  Tensor panels_;
  Tensor strips_;
  Tensor block_;
};

}  // namespace

bool TransposedProduct::suitsBlocks() const {
  // Each thread keeps the right side in its second-level cache, which is larger with AVX-512.
  const int64_t mostRight = int64_t{vectorLanes()} << 13;
  constexpr int64_t kFewestResults = 1 << 15;
  constexpr int64_t kFewestRowsEach = 48;
  if (&left.device() != &cpu() || left.rows() == 0) return false;
  const int64_t results = left.cols() * right.cols();
  return right.size() <= mostRight && right.cols() >= Panels::width() &&
         results >= kFewestResults && left.cols() >= kFewestRowsEach * threadCount() &&
         2 * left.cols() >= left.rows();
}

void TransposedProduct::forEachBlock(std::span<const Tensor> alongside,
                                     const std::function<void(int64_t, const Tensor&)>& use) const {
  constexpr int64_t kBlockFloats = 12288;
  const int64_t height =
      std::clamp<int64_t>(kBlockFloats / right.cols() / rowsTogether(), 1, 4) * rowsTogether();
  const int64_t blocks = (left.cols() - 1) / height + 1;
  const int threads = threadsFor(left.cols() * right.cols() * (4 + left.rows() / 8));
  SharedItems shared(blocks, threads);
  runLanes(threads, [&](int thread) {
    BlockMaker maker(*this, height);
    shared.work(thread, [&](int64_t block) {
      const int64_t first = block * height;
      const int64_t rows = std::min(height, left.cols() - first);
      Lookahead ahead;
      for (const Tensor& tensor : alongside) {
        ahead.add(cpu().data<float>(tensor) + first * tensor.rowStride(),
                  (rows - 1) * tensor.rowStride() + tensor.cols());
      }
      use(first, maker.make(first, ahead));
    });
  });
}

}  // namespace paddle
