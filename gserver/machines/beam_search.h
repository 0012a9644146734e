#pragma once

#include "gserver/machines/step_wiring.h"

namespace paddle {

class GeneratorConfig;

/// The layer of a generating group. Its step's output 0 holds the probabilities of the next token,
/// and a memory of that output gets the token that was chosen.
///
/// With one result for each sample, its own output 0 is their tokens. With more, it is one column:
/// for each result, what each token added to the score, and then -1. Two outputs then follow those
/// of the wiring: for each result its length, its tokens and -1; and a row of scores for each
/// sample.
LayerPtr makeBeamSearch(StepWiring wiring, const GeneratorConfig& config, int64_t endToken);

}  // namespace paddle
