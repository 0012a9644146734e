#pragma once

#include "math/primitives.h"

namespace paddle {

/// Whether `multiplyPacked` can run this product, and measures faster at it than the libraries.
bool suitsPackedProduct(const Factor& left, const Factor& right);

/// `multiply` on the CPU, with each thread keeping to its own rows of the largest matrix. In a
/// dense layer that is the weights, or their gradient; `map` splits the optimizer's update in the
/// same way, so no part of them ever moves to another core's cache.
void multiplyPacked(const Factor& left, const Factor& right, const Target& product);

}  // namespace paddle
