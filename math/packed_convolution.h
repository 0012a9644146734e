#pragma once

#include <limits>
#include <memory>

#include "math/primitives.h"

namespace paddle {

/// A convolution on the CPU whose filters do not change, and are therefore put in the order of its
/// kernel only once. Any number of threads may use it at once.
class PackedConvolution {
 public:
  /// What is done to each output, in this order. Empty tensors do nothing.
  struct Tail {
    Tensor gain;  ///< for each filter, as is the bias
    Tensor bias;
    bool relu = false;                                       ///< after the residual
    float ceiling = std::numeric_limits<float>::infinity();  ///< of the ReLU
  };

  PackedConvolution(const Convolution& shape, Tensor weights, Tail tail);
  ~PackedConvolution();

  /// `residual` is as in an Epilogue.
  void run(const Tensor& input, const Tensor& residual, const Tensor& output) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Each filter times its gain.
Tensor scaledFilters(const Tensor& weights, const Tensor& gain);

}  // namespace paddle
