#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "gserver/argument.h"
#include "gserver/layers/pass_type.h"
#include "gserver/layers/weight_products.h"
#include "math/gradient.h"
#include "math/kernels/channels.h"
#include "utils/random.h"

namespace paddle {

struct Carry;
struct Plan;

/// The plans of the graphs that a step owns, such as a loop's body.
using Blocks = std::span<const std::shared_ptr<const Plan>>;

/// In a loop: the number that each sample's row has among the rows of all steps, and the stream
/// that they share. Draws by these numbers do not depend on how the loop is run.
struct StepRows {
  Tensor numbers;
  Random random;
};

/// The channel order that the plan chose for a layer's images. Left alone, both are planar.
struct Layouts {
  Channels in;
  Channels out;
};

/// One forward call of one layer. The operands are the layer's inputs and then its parameters.
struct Forward {
  Arguments operands;
  Argument output;
  Arguments moreOutputs;  ///< for a layer with several
  PassType pass = PassType::Test;
  bool expectsBackward = false;
  Layouts layouts;
  Random random{0};  ///< the batch's own stream; in a loop, the step's
  WeightProducts* products = &WeightProducts::immediate();
  Carry* carry = nullptr;  ///< null unless state is carried between batches
  const StepRows* stepRows = nullptr;
  Blocks blocks;
  bool isTimed = true;  ///< false in all lanes but one, since timers are shared

  /// New values for operands that are running statistics. The caller commits them, once a batch.
  std::vector<std::pair<int, Tensor>> statistics;

  const Tensor& operator[](int operand) const { return operands[operand].value; }
  Device& device() const { return operands.front().device(); }

  /// Allocates the output, with the rows and sequences of operand 0.
  const Tensor& newOutput(int64_t width);
  /// An output of an operand's shape, in that operand's memory if nothing else can see it.
  const Tensor& outputOver(int operand);
};

/// One backward call of one layer.
struct Backward {
  /// The layer's to overwrite. Empty for a cost, which starts the gradient itself. With several
  /// outputs, empty for each one that got none.
  Tensor outputGradient;
  std::vector<Tensor> moreOutputGradients;
  /// One for each operand; null where no gradient is wanted.
  std::vector<Gradient*> gradients;
  Layouts layouts;
  bool logClipping = false;
  WeightProducts* products = &WeightProducts::immediate();
  Blocks blocks;
  bool isTimed = true;

  bool wants(int operand) const { return gradients[operand] != nullptr; }

  /// Where to put an operand's gradient, which must then be written. Empty if none is wanted.
  Target gradient(int operand);
  /// The same, in the output gradient's memory if that is free. Only for an operand of that shape,
  /// and for the last primitive that reads the output gradient, element by element.
  Target gradientOverOutput(int operand);
};

}  // namespace paddle
