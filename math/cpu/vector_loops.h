#pragma once

// The loops behind `map`, compiled for each instruction set and chosen at run time.

#include <span>

#include "math/kernels/program.h"

namespace paddle {

/// The loops work in whole chunks of this many floats: two to eight vectors.
constexpr int kChunk = 32;

/// Where a slot's values are. A step of 0 repeats one chunk, which costs no room in the cache.
struct SlotView {
  float* values;
  int step;  // kChunk or 0
};

/// Runs the instructions, one after another, on `chunks` chunks of each slot.
void runInstructions(const Program& program, const SlotView* slots, int chunks);

/// The same, while it asks bit by bit for `count` floats from each of `wanted`.
void runInstructions(const Program& program, const SlotView* slots, int chunks,
                     std::span<const float* const> wanted, int count);

/// These take any count.
void addInto(float* sums, const float* values, int count);
/// Adds value i to sums[i % kChunk].
void addIntoChunk(float* sums, const float* values, int count);
float sumOfValues(const float* values, int count);
float maxOfValues(const float* values, int count);

}  // namespace paddle
