#pragma once

// The operations that layers, optimizers and evaluators are written in, beside `map`. Each runs on
// the device of its tensors, which must agree.

#include "math/kernels/window.h"
#include "math/map.h"
#include "math/ragged.h"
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

/// In these three, row r has the column ids[r]; an id that is no column is an Error.
/// Returns matrix[r][ids[r]], as one column.
Tensor gatherColumns(const Tensor& matrix, const Tensor& ids);
/// Adds values[r] to matrix[r][ids[r]].
void scatterAddColumns(const Tensor& values, const Tensor& ids, const Tensor& matrix);
/// Returns how many values of each row come before that column, largest first and ties from the
/// left.
Tensor rankOfColumns(const Tensor& matrix, const Tensor& ids);

/// Reduces each sequence of a one-column tensor, and gives every row its sequence's result.
Tensor reduceWithinSequences(const Tensor& column, const Ragged& sequences, Reduction reduction);

/// Copies images from one channel order to another.
void relayout(const Tensor& source, Channels from, const Target& target, Channels to);

/// What a convolution can do to its output while that is still in registers.
struct Epilogue {
  Tensor bias;  ///< one value for each filter; may be empty
  bool relu = false;
};

void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
              const Epilogue& epilogue, const Target& output);
void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Target& inputGradient);
void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Target& weightGradient);

/// With `forBackward`, returns what `poolBackward` needs, in a form that is the device's own.
Tensor pool(const Pooling& shape, const Tensor& input, const Tensor& output, bool forBackward);
void poolBackward(const Pooling& shape, const Tensor& winners, const Tensor& outputGradient,
                  const Target& inputGradient);

}  // namespace paddle
