#include "math/cpu/packed_product.h"

#include <algorithm>

#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/cpu/vector_loops.h"
#include "math/device.h"

namespace paddle {
namespace {

// A block of the right side stays in the second-level cache, while strips of the left side pass by.
constexpr int64_t kPanel = 16;
constexpr int64_t kDepthBlock = 256;
constexpr int64_t kColumnBlock = 256;
constexpr int64_t kStrip = SmallProduct::kRowsTogether;
/// Of a transposed left side, so many rows are packed at once.
constexpr int64_t kRowBlock = 512;

/// Its `rightStride` is from one step of the depth to the next.
struct Product : SmallProduct {
  int64_t rightColumnStride;
};

/// Equal pieces of at most `most`, since a short last one would waste the registers.
int64_t evenPiece(int64_t length, int64_t most, int64_t multiple) {
  const int64_t pieces = (length + most - 1) / most;
  return ((length + pieces - 1) / pieces + multiple - 1) / multiple * multiple;
}

/// The part of `whole` over some rows and some of the depth.
Product part(Product whole, int64_t row, int64_t rows, int64_t k, int64_t depth) {
  whole.left += row * whole.leftRowStride + k * whole.leftDepthStride;
  whole.right += k * whole.rightStride;
  whole.result += row * whole.resultStride;
  whole.rows = std::min(rows, whole.rows - row);
  whole.depth = std::min(depth, whole.depth - k);
  whole.adds = whole.adds || k > 0;
  return whole;
}

/// Some columns of a product, with their share of the right side copied to `panels`.
SmallProduct packColumns(const Product& whole, int64_t col, int64_t cols, float* panels) {
  SmallProduct block = whole;
  block.cols = std::min(cols, whole.cols - col);
  packPanels(whole.right + col * whole.rightColumnStride, whole.depth, block.cols,
             whole.rightStride, whole.rightColumnStride, panels);
  block.right = panels;
  block.rightStride = kPanel;
  block.panelStride = Panels::stride(whole.depth);
  block.result += col;
  return block;
}

/// Strip i of the left side starts `i * stride` after the first.
void multiplyStrips(const SmallProduct& block, int64_t rows, int64_t stride) {
  SmallProduct strip = block;
  for (int64_t rest = block.rows; rest > 0; rest -= rows) {
    strip.rows = std::min(rows, rest);
    strip.nextLeft = rest > rows && block.leftDepthStride == 1 ? strip.left + stride : nullptr;
    multiplySmall(strip);
    strip.left += stride;
    strip.result += rows * block.resultStride;
  }
}

void multiplyInBlocks(const Product& whole) {
  thread_local const Tensor rightPanels = Tensor::empty(cpu(), {(kDepthBlock + 1) * kColumnBlock});
  thread_local const Tensor leftPanels = Tensor::empty(cpu(), {(kDepthBlock + 1) * kRowBlock});
  auto* right = cpu().data<float>(rightPanels);
  auto* left = cpu().data<float>(leftPanels);
  // A transposed left side would be read a long stride apart, from a few sets of the cache.
  const bool packsLeft = whole.leftDepthStride != 1;
  const int64_t depth = evenPiece(whole.depth, kDepthBlock, 1);
  const int64_t rows = packsLeft ? evenPiece(whole.rows, kRowBlock, kPanel) : whole.rows;
  const int64_t cols = evenPiece(whole.cols, kColumnBlock, kPanel);
  for (int64_t row = 0; row < whole.rows; row += rows) {
    for (int64_t k = 0; k < whole.depth; k += depth) {
      Product slice = part(whole, row, rows, k, depth);
      if (packsLeft) {
        packPanels(slice.left, slice.depth, slice.rows, slice.leftDepthStride, 1, left);
        slice.left = left;
        slice.leftDepthStride = kPanel;
      }
      for (int64_t col = 0; col < whole.cols; col += cols) {
        const SmallProduct block = packColumns(slice, col, cols, right);
        if (packsLeft) {
          multiplyStrips(block, kPanel, Panels::stride(block.depth));
        } else {
          multiplyStrips(block, kStrip, kStrip * block.leftRowStride);
        }
      }
    }
  }
}

/// Each thread sums over its share of the depth; then they add their sums up, by rows.
void splitDepth(const Product& whole, int threads) {
  const int64_t size = whole.rows * whole.cols;
  const Tensor extra = Tensor::empty(cpu(), {threads - 1, size});
  auto* sums = cpu().data<float>(extra);
  parallelFor(whole.depth, threads, [&](int thread, int64_t begin, int64_t end) {
    Product share = part(whole, 0, whole.rows, begin, end - begin);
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
  if (2 * vectorLanes() != kPanel || right.cols() % kPanel != 0) return false;
  if (std::min(left.rows(), left.cols()) < 12) return false;
  const int64_t shortest = kShortestShare * threadsOf(left, right);
  // Transposing costs more than copying, so it needs more rows to pay.
  if (right.isTransposed) return !splitsDepth(left, right) && left.rows() >= 4 * shortest;
  return (splitsDepth(left, right) ? left.cols() : left.rows()) >= shortest;
}

void multiplyPacked(const Factor& left, const Factor& right, const Target& product) {
  const int64_t leftStride = left.matrix.rowStride();
  const int64_t rightStride = right.matrix.rowStride();
  const Product whole{{.rows = left.rows(),
                       .depth = left.cols(),
                       .cols = right.cols(),
                       .left = cpu().data<float>(left.matrix),
                       .leftRowStride = left.isTransposed ? 1 : leftStride,
                       .leftDepthStride = left.isTransposed ? leftStride : 1,
                       .right = cpu().data<float>(right.matrix),
                       .rightStride = right.isTransposed ? 1 : rightStride,
                       .result = cpu().data<float>(product.tensor),
                       .resultStride = product.tensor.rowStride(),
                       .adds = product.write == Write::Add},
                      right.isTransposed ? rightStride : 1};
  const int threads = threadsOf(left, right);
  if (threads > 1 && splitsDepth(left, right)) return splitDepth(whole, threads);
  parallelFor(whole.rows, threads, [&](int, int64_t begin, int64_t end) {
    multiplyInBlocks(part(whole, begin, end - begin, 0, whole.depth));
  });
}

}  // namespace paddle
