#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "gserver/layers/layer.h"

namespace paddle {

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
  /// Adds a step, and returns its output.
  virtual ValueId add(LayerPtr layer, std::vector<ValueId> operands) = 0;

  /// The sum of `term(0)` to `term(count - 1)`, which have equal sizes.
  ValueId sum(int count, const std::function<ValueId(int)>& term);
};

}  // namespace paddle
