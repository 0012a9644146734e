#pragma once

// All that a layer's source file needs. docs/architecture.md shows how to add one.

#include <limits>
#include <string>
#include <vector>

#include "gserver/layers/inference.h"
#include "gserver/layers/layer.h"
#include "gserver/layers/lowering.h"
#include "gserver/layers/monitor.h"
#include "math/primitives.h"
#include "utils/error.h"
#include "utils/registry.h"

namespace paddle {

constexpr int kAnyNumber = std::numeric_limits<int>::max();

/// A `type` that configs can name. The builder checks what is declared here, so that the shape rule
/// need not; and the plan adds the bias, activation, dropout and error clipping after its steps.
struct LayerType {
  enum class Bias { Never, OnRequest, ByDefault };
  enum class Role { Data, Hidden, Cost };

  std::string name;
  /// Markdown for the layer reference: the inputs in order, and what it computes.
  std::string help;
  std::vector<std::string> aliases;
  int fewestInputs = 1;
  int mostInputs = 1;
  /// The fields of LayerConfig and LayerInputConfig that it reads; any other gets a warning.
  std::vector<std::string> fields;
  Bias bias = Bias::Never;
  bool addsOwnBias = false;    ///< its steps read the bias, which is not simply added to the output
  bool hasActivation = false;  ///< with dropout and error clipping
  Role role = Role::Hidden;

  void (*infer)(Inference& layer) = nullptr;
  /// Returns the output. Null for a type that computes nothing.
  ValueId (*lower)(const Inference& layer, Lowering& graph) = nullptr;
  std::unique_ptr<Monitor> (*makeMonitor)(const LayerConfig& config) = nullptr;
};

/// Holds each type under its name and under each alias.
const Registry<LayerType>& layerTypes();
bool registerLayer(const LayerType& type);
bool isCost(const LayerConfig& layer);

/// The `lower` of a type that is the one step `Step`, made from the Inference, whose operands are
/// the inputs, the weights, and then the bias if the type adds its own.
template <class Step>
ValueId lowerTo(const Inference& layer, Lowering& graph) {
  std::vector<ValueId> operands;
  operands.reserve(2 * layer.inputs.size());
  for (int i = 0; i < layer.inputCount(); ++i) operands.push_back(graph.input(i));
  for (int i = 0; i < layer.inputCount(); ++i) {
    if (layer.weights[i]) operands.push_back(graph.weight(i));
  }
  if (const auto bias = graph.bias()) operands.push_back(*bias);
  return graph.add(std::make_shared<Step>(layer), std::move(operands));
}

/// Checks a layer against its type and runs the type's shape rule. Pure.
Inference infer(const LayerConfig& config, std::vector<ValueShape> inputs);

}  // namespace paddle
