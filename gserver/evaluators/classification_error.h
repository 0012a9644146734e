#pragma once

#include "gserver/evaluators/inputs.h"

namespace paddle {

/// For a prediction and a label, each row's error, as one column. With an id for a label that is
/// whether it misses the `top_k` largest columns; with a sparse label, the share of columns on the
/// wrong side of the threshold; with a dense label, their number.
Tensor classificationErrors(const EvaluatorConfig& config, const EvaluatorInputs& inputs);

/// For a batch whose labels turn out to be ids, where the largest column decides.
void warnIfThresholdIsSet(const EvaluatorConfig& config);

}  // namespace paddle
