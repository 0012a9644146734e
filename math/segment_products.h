#pragma once

// What attention is made of: products between the rows of a batch and one row for each segment of
// them. The first three are each other's gradients. `weights` and `dots` are one column.

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

/// sums[s] is the sum of weights[r] rows[r] over segment s.
void weighSegments(const Tensor& weights, const Tensor& rows, const Ragged& segments,
                   const Target& sums);
/// dots[r] = ofSegments[s] . rows[r]
void dotWithinSegments(const Tensor& ofSegments, const Tensor& rows, const Ragged& segments,
                       const Target& dots);
/// rows[r] = weights[r] ofSegments[s]
void scaleOverSegments(const Tensor& weights, const Tensor& ofSegments, const Ragged& segments,
                       const Target& rows);

/// The score of key r in segment s is weights . tanh(queries[s] + keys[r]).
struct AdditiveScoring {
  Tensor queries;
  Tensor keys;
  Tensor weights;
  Ragged segments;
};

Tensor scoreAdditively(const AdditiveScoring& scoring);
/// Adds to the gradients of the queries and keys. That of the weights may be empty.
void scoreAdditivelyBackward(const AdditiveScoring& scoring, const Tensor& ofScores,
                             const Tensor& ofQueries, const Tensor& ofKeys,
                             const Target& ofWeights);

}  // namespace paddle
