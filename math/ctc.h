#pragma once

// Connectionist temporal classification. docs/sequences.md has the formulas.

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

struct CtcOptions {
  bool takesLogits = false;  ///< or else probabilities
  int64_t blank = 0;
  bool dividesByFrames = false;  ///< each sequence's gradient, but not its cost
};

/// Sequences of frames with a value for each class, and as many sequences of labels.
struct CtcBatch {
  Tensor frames;
  Ragged frameSequences;
  Tensor labels;
  Ragged labelSequences;
};

/// The sum over all alignments of the labels with the frames. Working memory grows with the labels
/// times the square root of the frames.
class CtcAlignment {
 public:
  /// A label that is the blank, or no class, is an Error.
  CtcAlignment(const CtcBatch& batch, const CtcOptions& options, bool forGradient);

  /// Minus the log probability of each sequence's labels, as one column; 0 if they cannot fit.
  const Tensor& costs() const { return costs_; }
  /// Writes the gradient of the costs' sum. A cost that is not finite has none.
  void differentiate(const Target& gradient) const;

 private:
  Tensor frames_;
  Tensor peaks_;   // for logits: the largest of each frame,
  Tensor sums_;    // and the sum of exp(logit - peak)
  Tensor shares_;  // of the paths that have each class at each frame
  Tensor rates_;   // what scales each frame's gradient
  Tensor costs_;
};

}  // namespace paddle
