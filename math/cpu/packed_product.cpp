#include "math/cpu/packed_product.h"

#include <algorithm>

#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/cpu/vector_loops.h"
#include "math/device.h"

namespace paddle {
namespace {

// A block of the right side stays in the second-level cache, while strips of the left side pass by.
constexpr int64_t kDepthBlock = 256;
constexpr int64_t kColumnBlock = 256;
/// Of a transposed left side, so many rows are packed at once.
constexpr int64_t kRowBlock = 528;

/// Its `rightStride` is from one step of the depth to the next.
struct Product : SmallProduct {
  int64_t rightColumnStride;

  Product rowRange(int64_t first, int64_t most) const {
    Product part = *this;
    part.left += first * leftRowStride;
    part.result += first * resultStride;
    part.rows = std::min(most, rows - first);
    return part;
  }

  Product depthRange(int64_t first, int64_t most) const {
    Product part = *this;
    part.left += first * leftDepthStride;
    part.right += first * rightStride;
    part.depth = std::min(most, depth - first);
    part.adds = adds || first > 0;
    return part;
  }

  Product columnRange(int64_t first, int64_t most) const {
    Product part = *this;
    part.right += first * rightColumnStride;
    part.result += first;
    part.cols = std::min(most, cols - first);
    return part;
  }

  bool hasTransposedLeft() const { return leftDepthStride != 1; }
};

int64_t piecesOf(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }

/// Equal pieces of at most `most`, since a short last one would waste the registers.
int64_t evenPiece(int64_t length, int64_t most, int64_t multiple) {
  return piecesOf(piecesOf(length, piecesOf(length, most)), multiple) * multiple;
}

void multiplyInBlocks(const Product& whole) {
  thread_local const Tensor ownPanels = Tensor::empty(cpu(), {(kDepthBlock + 1) * kColumnBlock});
  thread_local const Tensor ownStrips = Tensor::empty(cpu(), {kDepthBlock * kRowBlock});
  if (whole.rows == 0 || whole.cols == 0) return;
  auto* panels = cpu().data<float>(ownPanels);
  auto* strips = cpu().data<float>(ownStrips);
  // A transposed left side would be read a long stride apart, from a few sets of the cache.
  const bool packsLeft = whole.hasTransposedLeft();
  const int64_t height = rowsTogether();
  const int64_t depth = evenPiece(whole.depth, kDepthBlock, 4);
  const int64_t rows = packsLeft ? evenPiece(whole.rows, kRowBlock, height) : whole.rows;
  const int64_t cols = evenPiece(whole.cols, kColumnBlock, Panels::width());
  for (int64_t row = 0; row < whole.rows; row += rows) {
    for (int64_t k = 0; k < whole.depth; k += depth) {
      Product slice = whole.rowRange(row, rows).depthRange(k, depth);
      if (packsLeft) {
        packStrips(slice.left, slice.depth, slice.rows, slice.leftDepthStride, strips);
        slice.left = strips;
        slice.leftDepthStride = height;
      }
      for (int64_t col = 0; col < whole.cols; col += cols) {
        Product block = slice.columnRange(col, cols);
        packPanels(block.right, block.depth, block.cols, block.rightStride, block.rightColumnStride,
                   panels);
        block.right = panels;
        block.rightStride = Panels::width();
        block.panelStride = Panels::stride(block.depth);
        multiplyStrips(block, height * (packsLeft ? block.depth : block.leftRowStride));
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
    Product share = whole.depthRange(begin, end - begin);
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
  return threadsFor(left.matrix.size() * inWholeVectors(right.cols()) / 8);
}

enum class Split { Rows, Depth, Columns };

/// Along the stored rows of the largest matrix.
Split splitOf(const Factor& left, const Factor& right) {
  const int64_t leftSize = left.matrix.size();
  const int64_t rightSize = right.matrix.size();
  if (left.rows() * right.cols() >= std::max(leftSize, rightSize)) return Split::Rows;
  if (rightSize > leftSize) return right.isTransposed ? Split::Columns : Split::Depth;
  return left.isTransposed ? Split::Depth : Split::Rows;
}

}  // namespace

bool suitsPackedProduct(const Factor& left, const Factor& right) {
  constexpr int64_t kShortestShare = 48;
  const int64_t rows = left.rows(), depth = left.cols(), cols = right.cols();
  const int lanes = vectorLanes();
  if (lanes < 8 || rows < 2 * rowsTogether() || depth < 12) return false;
  // With AVX-512, oneDNN is as fast once a product is large enough to hide its set-up.
  if (lanes == 16 ? cols < 64 || rows * depth * cols > 1 << 27 : cols % Panels::width() != 0) {
    return false;
  }
  const Split split = splitOf(left, right);
  const int64_t length = split == Split::Rows ? rows : (split == Split::Depth ? depth : cols);
  // Transposing costs more than copying, so it needs more rows to pay.
  const int64_t shares = right.isTransposed && split == Split::Rows ? 2 : 1;
  return length >= kShortestShare * shares * threadsOf(left, right);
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
  if (threads == 1) return multiplyInBlocks(whole);
  switch (splitOf(left, right)) {
    case Split::Rows:
      return parallelFor(whole.rows, threads, [&](int, int64_t begin, int64_t end) {
        multiplyInBlocks(whole.rowRange(begin, end - begin));
      });
    case Split::Depth:
      return splitDepth(whole, static_cast<int>(std::min<int64_t>(threads, whole.depth)));
    case Split::Columns:
      const int64_t width = Panels::width();
      return parallelFor(
          piecesOf(whole.cols, width), threads, [&](int, int64_t begin, int64_t end) {
            multiplyInBlocks(whole.columnRange(begin * width, (end - begin) * width));
          });
  }
}

}  // namespace paddle
