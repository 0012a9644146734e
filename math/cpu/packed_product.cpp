#include "math/cpu/packed_product.h"

#include <algorithm>

#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/cpu/vector_loops.h"
#include "math/device.h"

namespace paddle {
namespace {

// A panel of the right side stays in the first-level cache; a block of it, and one of the left
// side, share the second.
constexpr int64_t kPanel = 16;
constexpr int64_t kDepthBlock = 208;
constexpr int64_t kColumnBlock = 256;
constexpr int64_t kRowBlock = 72;

/// Equal pieces of at most `most`, since a short last one would waste the registers.
int64_t evenPiece(int64_t length, int64_t most, int64_t multiple) {
  const int64_t pieces = (length + most - 1) / most;
  return ((length + pieces - 1) / pieces + multiple - 1) / multiple * multiple;
}

/// The part of `whole` over some rows and some of the depth.
SmallProduct part(SmallProduct whole, int64_t row, int64_t rows, int64_t k, int64_t depth) {
  whole.left += row * whole.leftRowStride + k * whole.leftDepthStride;
  whole.right += k * whole.rightStride;
  whole.result += row * whole.resultStride;
  whole.rows = std::min(rows, whole.rows - row);
  whole.depth = std::min(depth, whole.depth - k);
  whole.adds = whole.adds || k > 0;
  return whole;
}

/// A transposed left side would be read a long stride apart, from a few sets of the cache.
void compactLeft(SmallProduct& product, float* buffer) {
  for (int64_t k = 0; k < product.depth; ++k) {
    std::copy_n(product.left + k * product.leftDepthStride, product.rows, buffer + k * kRowBlock);
  }
  product.left = buffer;
  product.leftDepthStride = kRowBlock;
}

void multiplyInBlocks(const SmallProduct& whole) {
  thread_local const Tensor panels = Tensor::empty(cpu(), {(kDepthBlock + 1) * kColumnBlock});
  thread_local const Tensor leftBlock = Tensor::empty(cpu(), {kDepthBlock * kRowBlock});
  auto* right = cpu().data<float>(panels);
  const int64_t depth = evenPiece(whole.depth, kDepthBlock, 1);
  const int64_t rows = evenPiece(whole.rows, kRowBlock, SmallProduct::kRowsTogether);
  const int64_t mostCols = evenPiece(whole.cols, kColumnBlock, kPanel);
  for (int64_t col = 0; col < whole.cols; col += mostCols) {
    const int64_t cols = std::min(mostCols, whole.cols - col);
    for (int64_t k = 0; k < whole.depth; k += depth) {
      const SmallProduct slice = part(whole, 0, rows, k, depth);
      packPanels(slice.right + col, slice.depth, cols, slice.rightStride, 1, right);
      for (int64_t row = 0; row < whole.rows; row += rows) {
        SmallProduct block = part(whole, row, rows, k, depth);
        if (block.leftDepthStride != 1) compactLeft(block, cpu().data<float>(leftBlock));
        block.result += col;
        block.cols = cols;
        block.right = right;
        block.rightStride = kPanel;
        block.panelStride = Panels::stride(block.depth);
        multiplySmall(block);
      }
    }
  }
}

/// Each thread sums over its share of the depth; then they add their sums up, by rows.
void splitDepth(const SmallProduct& whole, int threads) {
  const int64_t size = whole.rows * whole.cols;
  const Tensor extra = Tensor::empty(cpu(), {threads - 1, size});
  auto* sums = cpu().data<float>(extra);
  parallelFor(whole.depth, threads, [&](int thread, int64_t begin, int64_t end) {
    SmallProduct share = part(whole, 0, whole.rows, begin, end - begin);
    if (thread > 0) {
      share.result = sums + (thread - 1) * size;
      share.resultStride = whole.cols;
      share.adds = false;
    }
    multiplyInBlocks(share);
  });
  parallelFor(whole.rows, threads, [&](int, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int other = 0; other < threads - 1; ++other) {
        addInto(whole.result + row * whole.resultStride, sums + other * size + row * whole.cols,
                static_cast<int>(whole.cols));
      }
    }
  });
}

int threadsOf(const Factor& left, const Factor& right) {
  return threadsFor(left.matrix.size() * right.cols() / 8);
}

bool splitsDepth(const Factor& left, const Factor& right) {
  const int64_t results = left.rows() * right.cols();
  const int64_t leftSize = left.matrix.size();
  const int64_t rightSize = right.matrix.size();
  if (results >= std::max(leftSize, rightSize)) return false;
  return rightSize > leftSize || left.isTransposed;
}

}  // namespace

bool suitsPackedProduct(const Factor& left, const Factor& right) {
  constexpr int64_t kShortestShare = 48;
  const int64_t split = splitsDepth(left, right) ? left.cols() : left.rows();
  return 2 * vectorLanes() == kPanel && !right.isTransposed && right.cols() % kPanel == 0 &&
         std::min(left.rows(), left.cols()) >= 12 &&
         split >= kShortestShare * threadsOf(left, right);
}

void multiplyPacked(const Factor& left, const Factor& right, const Target& product) {
  const int64_t leftStride = left.matrix.rowStride();
  const SmallProduct whole{left.rows(),
                           left.cols(),
                           right.cols(),
                           cpu().data<float>(left.matrix),
                           left.isTransposed ? 1 : leftStride,
                           left.isTransposed ? leftStride : 1,
                           cpu().data<float>(right.matrix),
                           right.matrix.rowStride(),
                           cpu().data<float>(product.tensor),
                           product.tensor.rowStride(),
                           product.write == Write::Add};
  const int threads = threadsOf(left, right);
  if (threads > 1 && splitsDepth(left, right)) return splitDepth(whole, threads);
  parallelFor(whole.rows, threads, [&](int, int64_t begin, int64_t end) {
    multiplyInBlocks(part(whole, begin, end - begin, 0, whole.depth));
  });
}

}  // namespace paddle
