#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gserver/layers/layer.h"

namespace paddle {

class Parameter;

/// A value in a plan's graph.
using ValueId = int;

/// Turns one layer of a config into steps of a graph. Small steps are best: passes fuse them again.
class Lowering {
 public:
  virtual ~Lowering() = default;

  virtual ValueId input(int index) = 0;
  /// The parameter that goes with an input.
  virtual ValueId weight(int index) = 0;
  /// The bias, if the layer has one and its type `addsOwnBias`.
  virtual std::optional<ValueId> bias() = 0;
  /// For a step that needs more of its weight than the values, such as their pattern.
  virtual const Parameter& parameter(int index);
  /// Lets other layers read `value` by giving this `input_layer_argument`. The shape rule lists it
  /// in `Inference::moreOutputs`.
  virtual void nameOutput(const std::string& /*argument*/, ValueId /*value*/) {}
  /// Adds a step, and returns its output. Any further outputs have the numbers that follow.
  virtual ValueId add(LayerPtr layer, std::vector<ValueId> operands) = 0;

  /// The sum of `term(0)` to `term(count - 1)`, which have equal sizes.
  ValueId sum(int count, const std::function<ValueId(int)>& term);
};

}  // namespace paddle
