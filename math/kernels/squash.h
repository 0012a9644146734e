#pragma once

#include <cmath>
#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// The activations that a gated cell can have. Each one's slope follows from its value.
enum class Squash : uint8_t { Linear, Sigmoid, Tanh, Relu };

struct CellSquashes {
  Squash candidate;
  Squash gate;
  Squash state;  ///< of an LSTM's cell, on its way to the output
};

/// As for the `sigmoid` activation of any layer.
constexpr float kLeastSigmoidInput = -40;
constexpr float kMostSigmoidInput = 13;

PADDLE_HOST_DEVICE inline float squash(Squash kind, float z) {
  if (kind == Squash::Tanh) return tanhf(z);
  if (kind == Squash::Relu) return z < 0 ? 0 : z;
  if (kind == Squash::Linear) return z;
  if (z < kLeastSigmoidInput) z = kLeastSigmoidInput;
  if (z > kMostSigmoidInput) z = kMostSigmoidInput;
  return 1 / (1 + expf(-z));
}

/// The gradient of the input, from the value `y` and its gradient.
PADDLE_HOST_DEVICE inline float unsquash(Squash kind, float y, float gradient) {
  if (kind == Squash::Sigmoid) return gradient * y * (1 - y);
  if (kind == Squash::Tanh) return gradient * (1 - y * y);
  return kind == Squash::Linear || y > 0 ? gradient : 0;
}

}  // namespace paddle
