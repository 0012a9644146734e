#pragma once

#include <cstdint>

#include "math/kernels/channels.h"
#include "math/kernels/program.h"

namespace paddle {

/// How many values an operand or result of `map` has, for a matrix of elements.
enum class Spread : uint8_t { Element, Row, Channel, Single };

/// How the elements that share one value of a result are combined.
enum class Reduction : uint8_t { Sum, Max };

/// One call of `map`, with the tensors reduced to addresses that a kernel can follow.
struct MapTask {
  struct Input {
    const float* data;  // null: `value` serves every element
    int64_t rowStride;
    float value;
    Spread spread;
  };
  struct Output {
    float* data;  // null: not wanted
    int64_t rowStride;
    Spread spread;
    Reduction reduction;
    bool add;
  };

  int64_t rows;
  int64_t cols;
  Channels channels;
  Input inputs[Program::kMostInputs];
  Output outputs[Program::kMostOutputs];

  PADDLE_HOST_DEVICE int64_t pixels() const { return cols / channels.count; }

  PADDLE_HOST_DEVICE int64_t offset(Spread spread, int64_t rowStride, int64_t row,
                                    int64_t col) const {
    if (spread == Spread::Element) return row * rowStride + col;
    if (spread == Spread::Row) return row * rowStride;
    return spread == Spread::Channel ? channels.channelAt(col, pixels()) : 0;
  }

  /// How many values a reduced result has.
  PADDLE_HOST_DEVICE int64_t valueCount(Spread spread) const {
    if (spread == Spread::Row) return rows;
    return spread == Spread::Channel ? channels.count : 1;
  }
};

PADDLE_HOST_DEVICE inline double emptyReduction(Reduction reduction) {
  return reduction == Reduction::Sum ? 0.0 : -INFINITY;
}

PADDLE_HOST_DEVICE inline double combine(Reduction reduction, double a, double b) {
  if (reduction == Reduction::Sum) return a + b;
  return a < b ? b : a;
}

/// Runs the program on one element, and leaves its outputs in `slots`.
PADDLE_HOST_DEVICE inline void evaluate(const Program& program, const MapTask& task, int64_t row,
                                        int64_t col, float* slots) {
  for (int i = 0; i < program.inputCount; ++i) {
    const MapTask::Input& input = task.inputs[i];
    slots[i] = input.data == nullptr
                   ? input.value
                   : input.data[task.offset(input.spread, input.rowStride, row, col)];
  }
  for (int i = 0; i < program.constantCount; ++i) {
    slots[program.inputCount + i] = program.constants[i];
  }
  for (int i = 0; i < program.instructionCount; ++i) {
    const Instruction& step = program.instructions[i];
    slots[step.result] = apply(step.op, slots[step.a], slots[step.b], slots[step.c]);
  }
}

/// Computes and stores the results that have a value for each element.
PADDLE_HOST_DEVICE inline void mapElement(const Program& program, const MapTask& task,
                                          int64_t element) {
  const int64_t row = element / task.cols;
  const int64_t col = element % task.cols;
  float slots[Program::kMostSlots];
  evaluate(program, task, row, col, slots);
  for (int i = 0; i < program.outputCount; ++i) {
    const MapTask::Output& output = task.outputs[i];
    if (output.data == nullptr || output.spread != Spread::Element) continue;
    float& place = output.data[row * output.rowStride + col];
    place = output.add ? place + slots[program.outputSlots[i]] : slots[program.outputSlots[i]];
  }
}

/// Combines every `step`-th element, from `first`, of those behind one value of a reduced result.
/// This reads the inputs, so it must run before `mapElement` overwrites any of them.
PADDLE_HOST_DEVICE inline double reduceShare(const Program& program, const MapTask& task,
                                             int outputIndex, int64_t value, int first, int step) {
  const MapTask::Output& output = task.outputs[outputIndex];
  const int64_t members = task.rows * task.cols / task.valueCount(output.spread);
  double total = emptyReduction(output.reduction);
  for (int64_t member = first; member < members; member += step) {
    int64_t row = output.spread == Spread::Row ? value : member / task.cols;
    int64_t col = member % task.cols;
    if (output.spread == Spread::Channel) {
      row = member / task.pixels();
      col = task.channels.columnOf(value, member % task.pixels(), task.pixels());
    }
    float slots[Program::kMostSlots];
    evaluate(program, task, row, col, slots);
    total = combine(output.reduction, total, slots[program.outputSlots[outputIndex]]);
  }
  return total;
}

PADDLE_HOST_DEVICE inline void storeReduced(const MapTask::Output& output, int64_t value,
                                            double total) {
  float& place = output.data[output.spread == Spread::Row ? value * output.rowStride : value];
  place = float(output.add ? place + total : total);
}

}  // namespace paddle
