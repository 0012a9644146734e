#pragma once

#include "gserver/layers/definition.h"

namespace paddle {

/// A `proj_conf.type`: what a mixed layer does with one of its inputs.
struct ProjectionType {
  /// Checks the input, and gives it a weight if it needs one.
  void (*infer)(Inference& layer, int input, int64_t outputSize);
  ValueId (*lower)(const Inference& layer, int input, Lowering& graph);
};

const Registry<ProjectionType>& projectionTypes();

}  // namespace paddle
