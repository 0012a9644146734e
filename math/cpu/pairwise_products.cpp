// The dot products of a row's vectors as one small matrix product, and their gradient as another.

#include <algorithm>
#include <vector>

#include "math/cpu/small_product.h"
#include "math/cpu/tuned_kernels.h"
#include "math/kernels/pairwise.h"

namespace paddle {
namespace {

void dotsByProduct(const PairwiseDots& kernel, int64_t begin, int64_t end) {
  const int64_t size = kernel.size;
  const int64_t count = kernel.vectors.cols / size;
  const int64_t stride = inWholeVectors(count);
  std::vector<float> columns(size * stride);
  std::vector<float> square(count * stride);
  for (int64_t row = begin; row < end; ++row) {
    const float* x = kernel.vectors[row];
    for (int64_t a = 0; a < count; ++a) {
      for (int64_t d = 0; d < size; ++d) columns[d * stride + a] = x[a * size + d];
    }
    multiplySmall(
        {count, size, stride, x, size, 1, columns.data(), stride, square.data(), stride, false});
    float* dot = kernel.dots[row];
    for (int64_t a = 1; a < count; ++a) dot = std::copy_n(&square[a * stride], a, dot);
  }
}

void gradientByProduct(const PairwiseDotsBackward& kernel, int64_t begin, int64_t end) {
  const int64_t size = kernel.size;
  const int64_t count = kernel.vectors.cols / size;
  const int64_t stride = inWholeVectors(size);
  std::vector<float> symmetric(count * count);  // its diagonal stays 0
  std::vector<float> padded(count * stride);
  std::vector<float> product(count * stride);
  for (int64_t row = begin; row < end; ++row) {
    const float* ofDot = kernel.ofDots[row];
    for (int64_t a = 0; a < count; ++a) {
      for (int64_t b = 0; b < a; ++b)
        symmetric[a * count + b] = symmetric[b * count + a] = *ofDot++;
      std::copy_n(kernel.vectors[row] + a * size, size, &padded[a * stride]);
    }
    multiplySmall({count, count, stride, symmetric.data(), count, 1, padded.data(), stride,
                   product.data(), stride, false});
    float* gradient = kernel.ofVectors[row];
    for (int64_t a = 0; a < count; ++a) {
      for (int64_t d = 0; d < size; ++d) gradient[a * size + d] += product[a * stride + d];
    }
  }
}

const bool kForwardTuned = tuneKernel<PairwiseDots, dotsByProduct>();
const bool kBackwardTuned = tuneKernel<PairwiseDotsBackward, gradientByProduct>();

}  // namespace
}  // namespace paddle
