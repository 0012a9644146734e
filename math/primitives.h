#pragma once

// The operations that layers, optimizers and evaluators are written in, beside `map`. Each runs on
// the device of its tensors, which must agree.

#include "math/indexing.h"
#include "math/kernels/window.h"
#include "math/map.h"
#include "math/sparse.h"
#include "math/tensor.h"
#include "utils/random.h"

namespace paddle {

void fill(const Tensor& tensor, float value);
void copy(const Tensor& source, const Target& target);
/// Element i gets `random.uniform(i)`.
void fillUniform(const Tensor& tensor, const Random& random);

/// These two wait for the device, and bring their answer to the host.
double sumOf(const Tensor& tensor);
bool allFinite(const Tensor& tensor);

/// One side of a matrix product.
struct Factor {
  Factor(Tensor matrix, bool isTransposed = false)
      : matrix(std::move(matrix)), isTransposed(isTransposed) {}

  int64_t rows() const { return isTransposed ? matrix.cols() : matrix.rows(); }
  int64_t cols() const { return isTransposed ? matrix.rows() : matrix.cols(); }

  Tensor matrix;
  bool isTransposed;
};

inline Factor transposed(Tensor matrix) { return {std::move(matrix), true}; }

void multiply(const Factor& left, const Factor& right, const Target& product);

/// Copies images from one channel order to another.
void relayout(const Tensor& source, Channels from, const Target& target, Channels to);

/// What a convolution can do to its output while that is still in registers.
struct Epilogue {
  Tensor bias;  ///< one value for each filter; may be empty
  bool relu = false;
  /// Added before the ReLU. It is laid out as the output is, and may be the output itself.
  Tensor residual;
};

void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
              const Epilogue& epilogue, const Target& output);
void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Target& inputGradient);
void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Target& weightGradient);
/// Both of those, which can share work.
void convolveBackward(const Convolution& shape, const Tensor& input, const Tensor& weights,
                      const Tensor& outputGradient, const Target& inputGradient,
                      const Target& weightGradient);

/// With `forBackward`, returns what `poolBackward` needs, in a form that is the device's own.
Tensor pool(const Pooling& shape, const Tensor& input, const Tensor& output, bool forBackward);
void poolBackward(const Pooling& shape, const Tensor& winners, const Tensor& outputGradient,
                  const Target& inputGradient);

}  // namespace paddle
