#pragma once

// Convolutions as terms of a mixed or concat2 layer.

#include "gserver/layers/core/operators.h"
#include "gserver/layers/core/projections.h"

namespace paddle {

ProjectionType convProjection(bool isTransposed);
OperatorType convOperator(bool isTransposed);

/// Describes the bias of a layer of terms, whose size is known. It has a value for each column, or
/// for each filter if the first term is a `conv` projection.
void inferBiasOfTerms(Inference& layer);
/// An Error if that bias cannot be added. The original too builds such a model, and cannot run it.
void checkBiasOfTerms(const Inference& layer);

}  // namespace paddle
