#pragma once

// Products in which each row of the batch has factors of its own. A row of K * D values is read as
// a matrix of K rows and D columns. A result must not be one of the factors.

#include "math/tensor.h"

namespace paddle {

/// result[k][d] = left[k] * right[d].
void outerProducts(const Tensor& left, const Tensor& right, const Target& result);
/// result[k] = the sum over d of matrices[k][d] * vectors[d].
void matricesTimesVectors(const Tensor& matrices, const Tensor& vectors, const Target& result);
/// result[d] = the sum over k of vectors[k] * matrices[k][d].
void vectorsTimesMatrices(const Tensor& vectors, const Tensor& matrices, const Target& result);

/// result[i] = the sum over j of signals[i + j - L / 2] * filters[j], for filters of L values. The
/// signal wraps round, as often as need be.
void correlateCircularly(const Tensor& signals, const Tensor& filters, const Target& result);
void correlateBackwardSignals(const Tensor& outputGradient, const Tensor& filters,
                              const Target& signalGradient);
void correlateBackwardFilters(const Tensor& signals, const Tensor& outputGradient,
                              const Target& filterGradient);

/// result[d] = bases[d] to the power of the row's one exponent, as C's `pow` gives it.
void raiseToPowers(const Tensor& bases, const Tensor& exponents, const Target& result);

}  // namespace paddle
