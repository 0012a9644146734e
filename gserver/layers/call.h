#pragma once

#include <utility>
#include <vector>

#include "gserver/argument.h"
#include "gserver/layers/pass_type.h"
#include "math/gradient.h"
#include "math/kernels/channels.h"
#include "utils/random.h"

namespace paddle {

/// The channel order that the plan chose for a layer's images. Left alone, both are planar.
struct Layouts {
  Channels in;
  Channels out;
};

/// One forward call of one layer. The operands are the layer's inputs and then its parameters.
struct Forward {
  Arguments operands;
  Argument output;
  PassType pass = PassType::Test;
  bool expectsBackward = false;
  Layouts layouts;
  Random random{0};  ///< the batch's own stream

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
  /// The layer's to overwrite. Empty for a cost, which starts the gradient itself.
  Tensor outputGradient;
  /// One for each operand; null where no gradient is wanted.
  std::vector<Gradient*> gradients;
  Layouts layouts;
  bool logClipping = false;

  bool wants(int operand) const { return gradients[operand] != nullptr; }

  /// Where to put an operand's gradient, which must then be written. Empty if none is wanted.
  Target gradient(int operand);
  /// The same, in the output gradient's memory if that is free. Only for an operand of that shape,
  /// and for the last primitive that reads the output gradient, element by element.
  Target gradientOverOutput(int operand);
};

}  // namespace paddle
