#pragma once

#include <string>
#include <vector>

#include "gserver/argument.h"
#include "gserver/layers/pass_type.h"

namespace paddle {

class ModelConfig;

/// A plan, and the memory that one batch takes through it. Kernels' scratch memory is left out.
struct PlanSurvey {
  struct Step {
    int depth = 0;       ///< how many loops it is in; the figures below are known only for 0
    std::string layers;  ///< as in "norm + sum"
    std::string work;    ///< as in "batch norm: bias sum relu"
    int64_t channelBlock = 1;
    Shape output;
    bool isInPlace = false;
    int64_t bytesInUse = 0;  ///< by the batch's values, just after it has run forward
  };

  std::vector<Step> steps;
  int64_t batchBytes = 0;      ///< what the arena holds for the batch, forward and backward
  int64_t parameterBytes = 0;  ///< with the gradients, in training
};

/// Goes through the motions on `dryDevice()`, so it takes neither the time nor the memory.
PlanSurvey surveyPlan(const ModelConfig& model, const Arguments& inputs, PassType pass,
                      bool optimizes);

/// For a model without data: for each input, zeros of the simplest kind that its readers take. A
/// sequence has one step.
Arguments simplestBatch(const ModelConfig& model, int64_t samples);

}  // namespace paddle
