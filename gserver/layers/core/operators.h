#pragma once

#include "gserver/layers/definition.h"

namespace paddle {

/// An `operator_confs.type`: a term of a mixed layer that reads several inputs and has no weight.
struct OperatorType {
  /// Markdown for the layer reference.
  std::string help;
  int operandCount = 2;

  /// Checks the operands, whose `input_indices` are known to be valid. Returns the output's size.
  int64_t (*infer)(Inference& layer, OperatorConfig& config) = nullptr;
  ValueId (*lower)(const Inference& layer, const OperatorConfig& config, Lowering& graph) = nullptr;
};

const Registry<OperatorType>& operatorTypes();

/// Runs an operator's shape rule, and completes its config.
void inferOperator(Inference& layer, OperatorConfig& config);

}  // namespace paddle
