#pragma once

// The kernels of math/gates.h. Each call handles one unit in all the rows, so it alone adds to that
// unit's sums. `gates` has a block of columns for each gate, as have biases and their sums.

#include "math/kernels/rows_of.h"
#include "math/kernels/squash.h"

namespace paddle {

/// A row that may be absent: then it reads as zeros, and ignores what is added.
struct OptionalRow {
  float* values;

  PADDLE_HOST_DEVICE float operator[](int64_t i) const { return values != nullptr ? values[i] : 0; }
  PADDLE_HOST_DEVICE void add(int64_t i, float term) const {
    if (values != nullptr) values[i] += term;
  }
};

struct LstmForward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, cellBefore, cell, output;
  OptionalRow bias, peepholes;

  PADDLE_HOST_DEVICE void operator()(int64_t j) const {
    const int64_t second = units + j, third = 2 * units + j, fourth = 3 * units + j;
    for (int64_t row = 0; row < rows; ++row) {
      float* z = gates[row];
      const float c = cellBefore[row][j];
      z[j] = squash(squashes.candidate, z[j] + bias[j]);
      z[second] = squash(squashes.gate, z[second] + bias[second] + peepholes[j] * c);
      z[third] = squash(squashes.gate, z[third] + bias[third] + peepholes[second] * c);
      const float next = z[j] * z[second] + c * z[third];
      z[fourth] = squash(squashes.gate, z[fourth] + bias[fourth] + peepholes[third] * next);
      cell[row][j] = next;
      output[row][j] = z[fourth] * squash(squashes.state, next);
    }
  }
};

struct LstmBackward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, cellBefore, outputGradient, cellGradient;
  OptionalRow peepholes, biasSums, peepholeSums;

  PADDLE_HOST_DEVICE void operator()(int64_t j) const {
    const int64_t second = units + j, third = 2 * units + j, fourth = 3 * units + j;
    for (int64_t row = 0; row < rows; ++row) {
      float* z = gates[row];
      const float candidate = z[j], in = z[second], forget = z[third], out = z[fourth];
      const float c = cellBefore[row][j];
      const float next = candidate * in + c * forget;
      const float shown = squash(squashes.state, next);
      const float dh = outputGradient[row][j];
      z[fourth] = unsquash(squashes.gate, out, dh * shown);
      const float dc = cellGradient[row][j] + unsquash(squashes.state, shown, dh * out) +
                       z[fourth] * peepholes[third];
      z[j] = unsquash(squashes.candidate, candidate, dc * in);
      z[second] = unsquash(squashes.gate, in, dc * candidate);
      z[third] = unsquash(squashes.gate, forget, dc * c);
      cellGradient[row][j] = dc * forget + z[second] * peepholes[j] + z[third] * peepholes[second];
      for (int64_t i = j; i <= fourth; i += units) biasSums.add(i, z[i]);
      peepholeSums.add(j, z[second] * c);
      peepholeSums.add(second, z[third] * c);
      peepholeSums.add(third, z[fourth] * next);
    }
  }
};

struct GruGatesForward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, reset;
  OptionalRow bias;

  PADDLE_HOST_DEVICE void operator()(int64_t j) const {
    for (int64_t row = 0; row < rows; ++row) {
      float* z = gates[row];
      z[j] = squash(squashes.gate, z[j] + bias[j]);
      z[units + j] = squash(squashes.gate, z[units + j] + bias[units + j]);
      reset[row][j] = z[units + j] * before[row][j];
    }
  }
};

struct GruOutputForward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, output;
  OptionalRow bias;

  PADDLE_HOST_DEVICE void operator()(int64_t j) const {
    const int64_t third = 2 * units + j;
    for (int64_t row = 0; row < rows; ++row) {
      float* z = gates[row];
      z[third] = squash(squashes.candidate, z[third] + bias[third]);
      output[row][j] = (1 - z[j]) * before[row][j] + z[j] * z[third];
    }
  }
};

struct GruOutputBackward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, outputGradient, beforeSums;
  OptionalRow biasSums;

  PADDLE_HOST_DEVICE void operator()(int64_t j) const {
    const int64_t third = 2 * units + j;
    for (int64_t row = 0; row < rows; ++row) {
      float* z = gates[row];
      const float update = z[j], candidate = z[third], dh = outputGradient[row][j];
      z[j] = unsquash(squashes.gate, update, dh * (candidate - before[row][j]));
      z[third] = unsquash(squashes.candidate, candidate, dh * update);
      OptionalRow{beforeSums[row]}.add(j, dh * (1 - update));
      biasSums.add(j, z[j]);
      biasSums.add(third, z[third]);
    }
  }
};

struct GruGatesBackward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, resetGradient, beforeSums;
  OptionalRow biasSums;

  PADDLE_HOST_DEVICE void operator()(int64_t j) const {
    for (int64_t row = 0; row < rows; ++row) {
      float& z = gates[row][units + j];
      const float gradient = resetGradient[row][j];
      OptionalRow{beforeSums[row]}.add(j, gradient * z);
      z = unsquash(squashes.gate, z, gradient * before[row][j]);
      biasSums.add(units + j, z);
    }
  }
};

}  // namespace paddle
