#pragma once

#include <cmath>
#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

enum class Op : uint8_t {
  Abs,
  Sqrt,
  Exp,
  Log,
  Tanh,
  Add,
  Subtract,
  Multiply,
  Divide,
  Max,  // Max and Min hand on a NaN in their first operand
  Min,
  Greater,  // comparisons give 1 or 0
  Equal,
  MultiplyAdd,  // a * b + c
  IfPositive,   // a > 0 ? b : c
};

constexpr int kOpCount = static_cast<int>(Op::IfPositive) + 1;

/// Reads up to three slots and writes one.
struct Instruction {
  Op op;
  uint8_t result, a, b, c;
};

/// A compiled formula. It has a fixed size so that it can be a kernel's argument. The slots are the
/// inputs, then the constants, then the temporaries.
struct Program {
  static constexpr int kMostInputs = 24;
  static constexpr int kMostOutputs = 12;
  static constexpr int kMostConstants = 24;
  static constexpr int kMostSlots = 96;
  static constexpr int kMostInstructions = 192;

  int inputCount = 0;
  int constantCount = 0;
  int slotCount = 0;
  int instructionCount = 0;
  int outputCount = 0;
  float constants[kMostConstants] = {};
  Instruction instructions[kMostInstructions] = {};
  uint8_t outputSlots[kMostOutputs] = {};
  /// For each input, the last instruction that reads it: kUnread, or instructionCount if the input
  /// is itself an output.
  int16_t lastRead[kMostInputs] = {};
  /// For each output, the instruction that makes it, or kUnread if it is an input or a constant.
  int16_t producer[kMostOutputs] = {};

  static constexpr int16_t kUnread = -1;
};

/// What each operation means. The vector kernels are tested against this.
PADDLE_HOST_DEVICE inline float apply(Op op, float a, float b, float c) {
  // clang-format off
  switch (op) {
    case Op::Abs: return fabsf(a);
    case Op::Sqrt: return sqrtf(a);
    case Op::Exp: return expf(a);
    case Op::Log: return logf(a);
    case Op::Tanh: return tanhf(a);
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide: return a / b;
    case Op::Max: return a < b ? b : a;
    case Op::Min: return b < a ? b : a;
    case Op::Greater: return a > b ? 1.F : 0.F;
    case Op::Equal: return a == b ? 1.F : 0.F;
    case Op::MultiplyAdd: return a * b + c;
    case Op::IfPositive: return a > 0 ? b : c;
  }
  // clang-format on
  return NAN;
}

}  // namespace paddle
