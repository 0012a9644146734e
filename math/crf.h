#pragma once

// A linear-chain conditional random field. docs/sequences.md has the formulas.

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

/// A batch of sequences with a score for each of C tags at each row.
struct CrfBatch {
  Tensor scores;
  Ragged sequences;
  /// [C + 2, C]: the scores of starting with each tag, of ending with it, and then in row 2 + i of
  /// reaching it from tag i.
  Tensor weights;
};

/// Returns the tags of each sequence's best path. The lowest tag wins each tie.
Tensor bestTags(const CrfBatch& batch);
/// Returns one column, with 1 where the ids differ and 0 elsewhere.
Tensor markDifferences(const Tensor& left, const Tensor& right);

struct TrellisView;

/// The sum over all paths, against the true one.
class CrfTrellis {
 public:
  /// `sequenceWeights`, if given, is one column that scales each sequence's cost and gradient. A
  /// tag out of range is an Error.
  CrfTrellis(CrfBatch batch, Tensor tags, Tensor sequenceWeights);

  /// Minus the log probability of each sequence's tags, as one column.
  const Tensor& costs() const { return costs_; }
  /// Writes `scale` times the gradient of the costs' sum. Either target may be empty.
  void differentiate(float scale, const Target& scoreGradient, const Target& weightGradient) const;

 private:
  TrellisView view() const;
  Tensor sumOfPairs(const Tensor& ratios) const;

  CrfBatch batch_;
  Tensor tags_;
  Tensor sequenceWeights_;
  Tensor peaks_;            // the largest transition into each tag
  Tensor factors_;          // exp(transition - peak)
  Tensor factorsByTarget_;  // their transpose
  Tensor masses_;           // of the paths up to each tag of each row, over the row's largest
  Tensor logMasses_;        // doubles
  Tensor inflows_;          // the masses of the row before, times the factors
  Tensor costs_;
};

}  // namespace paddle
