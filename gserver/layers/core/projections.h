#pragma once

#include "gserver/layers/definition.h"

namespace paddle {

/// A `proj_conf.type`: what a mixed or concat2 layer does with one of its inputs.
struct ProjectionType {
  /// Markdown for the layer reference.
  std::string help;
  /// The size of its output, as far as it can tell by itself; else 0.
  int64_t (*ownSize)(const ProjectionConfig& config, int64_t inputSize) = nullptr;
  bool yieldsSize = false;  ///< its own size counts only where the layer has no other

  /// Checks the input, and gives it a weight if it needs one.
  void (*infer)(Inference& layer, int input, int64_t outputSize) = nullptr;
  ValueId (*lower)(const Inference& layer, int input, Lowering& graph) = nullptr;
  /// In place of `ownSize`, for a type that must know more of its input than the size.
  int64_t (*sizeFromShape)(const Inference& layer, int input) = nullptr;
};

const Registry<ProjectionType>& projectionTypes();

/// An Error if the input has no projection.
const ProjectionType& projectionOf(const Inference& layer, int input);
int64_t ownSizeOfProjection(const Inference& layer, int input);
/// Runs the shape rule of an input's projection, and completes its `proj_conf`.
void inferProjection(Inference& layer, int input, int64_t outputSize);

}  // namespace paddle
