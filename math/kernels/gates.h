#pragma once

// The kernels of math/gates.h. Each call handles one unit in all the rows, so it alone adds to that
// unit's sums. `gates` has a block of columns for each gate, as have biases and their sums.

#include "math/kernels/kernel.h"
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

/// What one unit adds to its sums, over some rows.
template <int kCount>
struct UnitSums {
  float of[kCount];

  PADDLE_HOST_DEVICE UnitSums operator+(UnitSums other) const {
    for (int i = 0; i < kCount; ++i) other.of[i] += of[i];
    return other;
  }
};

/// A block takes eight units, which are one sector of memory, and shares their rows out.
PADDLE_HOST_DEVICE inline FoldShape foldOverRows(int64_t rows) {
  return FoldShape::over(rows, kTeamSize / 8, true);
}

struct LstmForward {
  static constexpr bool kCallsAreColumns = true;

  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, cellBefore, cell, output;
  OptionalRow bias, peepholes;

  PADDLE_HOST_DEVICE int64_t parts() const { return rows; }
  PADDLE_HOST_DEVICE void operator()(int64_t j, int64_t row) const {
    const int64_t second = units + j, third = 2 * units + j, fourth = 3 * units + j;
    float* z = gates[row];
    const float c = cellBefore[row][j];
    const float candidate = squash(squashes.candidate, z[j] + bias[j]);
    const float in = squash(squashes.gate, z[second] + bias[second] + peepholes[j] * c);
    const float forget = squash(squashes.gate, z[third] + bias[third] + peepholes[second] * c);
    const float next = candidate * in + c * forget;
    const float out = squash(squashes.gate, z[fourth] + bias[fourth] + peepholes[third] * next);
    z[j] = candidate;
    z[second] = in;
    z[third] = forget;
    z[fourth] = out;
    cell[row][j] = next;
    output[row][j] = out * squash(squashes.state, next);
  }
};

struct LstmBackward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, cellBefore, outputGradient, cellGradient;
  OptionalRow peepholes, biasSums, peepholeSums;

  using Sums = UnitSums<7>;  // of the four biases, and then the three peepholes

  PADDLE_HOST_DEVICE FoldShape foldShape() const { return foldOverRows(rows); }
  PADDLE_HOST_DEVICE static Sums join(Sums a, Sums b) { return a + b; }

  PADDLE_HOST_DEVICE Sums share(int64_t j, int member, int members) const {
    Sums sums{};
    for (int64_t row = member; row < rows; row += members) sums = sums + differentiate(j, row);
    return sums;
  }

  PADDLE_HOST_DEVICE Sums differentiate(int64_t j, int64_t row) const {
    const int64_t second = units + j, third = 2 * units + j, fourth = 3 * units + j;
    float* z = gates[row];
    const float candidate = z[j], in = z[second], forget = z[third], out = z[fourth];
    const float c = cellBefore[row][j];
    const float next = candidate * in + c * forget;
    const float shown = squash(squashes.state, next);
    const float dh = outputGradient[row][j];
    const float ofOut = unsquash(squashes.gate, out, dh * shown);
    const float dc =
        cellGradient[row][j] + unsquash(squashes.state, shown, dh * out) + ofOut * peepholes[third];
    const float ofCandidate = unsquash(squashes.candidate, candidate, dc * in);
    const float ofIn = unsquash(squashes.gate, in, dc * candidate);
    const float ofForget = unsquash(squashes.gate, forget, dc * c);
    cellGradient[row][j] = dc * forget + ofIn * peepholes[j] + ofForget * peepholes[second];
    z[j] = ofCandidate;
    z[second] = ofIn;
    z[third] = ofForget;
    z[fourth] = ofOut;
    return {{ofCandidate, ofIn, ofForget, ofOut, ofIn * c, ofForget * c, ofOut * next}};
  }

  PADDLE_HOST_DEVICE void finish(int64_t j, const Sums& sums) const {
    for (int gate = 0; gate < 4; ++gate) biasSums.add(gate * units + j, sums.of[gate]);
    for (int gate = 0; gate < 3; ++gate) peepholeSums.add(gate * units + j, sums.of[4 + gate]);
  }
};

struct GruGatesForward {
  static constexpr bool kCallsAreColumns = true;

  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, reset;
  OptionalRow bias;

  PADDLE_HOST_DEVICE int64_t parts() const { return rows; }
  PADDLE_HOST_DEVICE void operator()(int64_t j, int64_t row) const {
    float* z = gates[row];
    z[j] = squash(squashes.gate, z[j] + bias[j]);
    z[units + j] = squash(squashes.gate, z[units + j] + bias[units + j]);
    reset[row][j] = z[units + j] * before[row][j];
  }
};

struct GruOutputForward {
  static constexpr bool kCallsAreColumns = true;

  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, output;
  OptionalRow bias;

  PADDLE_HOST_DEVICE int64_t parts() const { return rows; }
  PADDLE_HOST_DEVICE void operator()(int64_t j, int64_t row) const {
    const int64_t third = 2 * units + j;
    float* z = gates[row];
    z[third] = squash(squashes.candidate, z[third] + bias[third]);
    output[row][j] = (1 - z[j]) * before[row][j] + z[j] * z[third];
  }
};

struct GruOutputBackward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, outputGradient, beforeSums;
  OptionalRow biasSums;

  using Sums = UnitSums<2>;

  PADDLE_HOST_DEVICE FoldShape foldShape() const { return foldOverRows(rows); }
  PADDLE_HOST_DEVICE static Sums join(Sums a, Sums b) { return a + b; }

  PADDLE_HOST_DEVICE Sums share(int64_t j, int member, int members) const {
    const int64_t third = 2 * units + j;
    Sums sums{};
    for (int64_t row = member; row < rows; row += members) {
      float* z = gates[row];
      const float update = z[j], candidate = z[third], dh = outputGradient[row][j];
      sums.of[0] += z[j] = unsquash(squashes.gate, update, dh * (candidate - before[row][j]));
      sums.of[1] += z[third] = unsquash(squashes.candidate, candidate, dh * update);
      OptionalRow{beforeSums[row]}.add(j, dh * (1 - update));
    }
    return sums;
  }

  PADDLE_HOST_DEVICE void finish(int64_t j, const Sums& sums) const {
    biasSums.add(j, sums.of[0]);
    biasSums.add(2 * units + j, sums.of[1]);
  }
};

struct GruGatesBackward {
  CellSquashes squashes;
  int64_t rows, units;
  FloatRows gates, before, resetGradient, beforeSums;
  OptionalRow biasSums;

  PADDLE_HOST_DEVICE FoldShape foldShape() const { return foldOverRows(rows); }
  PADDLE_HOST_DEVICE static float join(float a, float b) { return a + b; }

  PADDLE_HOST_DEVICE float share(int64_t j, int member, int members) const {
    float sum = 0;
    for (int64_t row = member; row < rows; row += members) {
      float& z = gates[row][units + j];
      const float gradient = resetGradient[row][j];
      OptionalRow{beforeSums[row]}.add(j, gradient * z);
      sum += z = unsquash(squashes.gate, z, gradient * before[row][j]);
    }
    return sum;
  }

  PADDLE_HOST_DEVICE void finish(int64_t j, float sum) const { biasSums.add(units + j, sum); }
};

}  // namespace paddle
