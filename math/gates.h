#pragma once

// The element-wise work of a gated cell's step, in one pass over its rows. `gates` has a block of
// columns for each gate, and is worked on in place: forward turns the gates' inputs into their
// values, and backward turns those into the inputs' gradients. A state may overwrite the one before
// it. Biases, peepholes and all that is called `Sums` may be empty; the last are added to.

#include "math/kernels/squash.h"
#include "math/tensor.h"

namespace paddle {

/// The blocks are the candidate and the input, forget and output gates, which have the peepholes.
struct LstmWeights {
  Tensor bias;
  Tensor peepholes;
};

void lstmForward(CellSquashes squashes, const LstmWeights& weights, const Tensor& gates,
                 const Tensor& cellBefore, const Tensor& cell, const Tensor& output);
/// `cellGradient` comes as that of the new cell, and leaves as that of the one before.
void lstmBackward(CellSquashes squashes, const LstmWeights& weights, const Tensor& gates,
                  const Tensor& cellBefore, const Tensor& outputGradient,
                  const Tensor& cellGradient, const LstmWeights& sums);

// The blocks are the update gate, the reset gate and the candidate. A product comes between the two
// halves of each direction; it reads `reset`, the reset gate times the output before.
void gruGatesForward(CellSquashes squashes, const Tensor& bias, const Tensor& gates,
                     const Tensor& before, const Tensor& reset);
void gruOutputForward(CellSquashes squashes, const Tensor& bias, const Tensor& gates,
                      const Tensor& before, const Tensor& output);
/// Finishes the update gate's block and the candidate's.
void gruOutputBackward(CellSquashes squashes, const Tensor& gates, const Tensor& before,
                       const Tensor& outputGradient, const Tensor& beforeSums,
                       const Tensor& biasSums);
void gruGatesBackward(CellSquashes squashes, const Tensor& gates, const Tensor& before,
                      const Tensor& resetGradient, const Tensor& beforeSums,
                      const Tensor& biasSums);

}  // namespace paddle
