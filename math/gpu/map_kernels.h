#pragma once

// `map` on a GPU. A thread runs the program on four elements at once, so that decoding it costs
// little and several loads are under way; the threads beside it have the elements beside those.

#include <utility>

#include "math/gpu/blocks.h"
#include "math/kernels/map.h"

namespace paddle::gpu {

/// Divides numbers that are not negative by multiplying; a GPU has no instruction for it.
struct Divider {
  int64_t divisor;
  uint64_t magic;
  int64_t shift;

  static Divider by(int64_t divisor) {
    int64_t shift = 0;
    while ((uint64_t{1} << shift) < uint64_t(divisor)) ++shift;
    const __uint128_t excess = (uint64_t{1} << shift) - divisor;
    return {divisor, uint64_t((excess << 64) / uint64_t(divisor)) + 1, shift};
  }

  PADDLE_HOST_DEVICE int64_t quotient(uint64_t n) const {
    return int64_t((uint64_t(__uint128_t{n} * magic >> 64) + n) >> shift);
  }
};

constexpr int kQuad = 4;

struct alignas(16) Quad {
  float of[kQuad];
};

struct Spot {
  int64_t row, col, channel;
};

/// What the kernels below share.
struct MapPass {
  Program program;
  MapTask task;
  Divider byCols, byPixels, byBlock;
  int readsChannels, storesElements;  // as bools, they would leave padding

  PADDLE_HOST_DEVICE Spot spotAt(int64_t row, int64_t col) const {
    if (readsChannels == 0) return {row, col, 0};
    const int64_t pixel = byBlock.quotient(col);  // counted over all blocks of channels
    return {row, col, col + (byPixels.quotient(pixel) - pixel) * byBlock.divisor};
  }

  PADDLE_HOST_DEVICE Spot spotOf(int64_t element) const {
    const int64_t row = byCols.quotient(element);
    return spotAt(row, element - row * task.cols);
  }

  /// Fills `slots`, and stores the element-wise results of the first `count` spots. The other spots
  /// repeat one of those.
  PADDLE_HOST_DEVICE void evaluate(const Spot (&spots)[kQuad], int count, Quad* slots) const {
    for (int i = 0; i < program.inputCount; ++i) slots[i] = load(task.inputs[i], spots);
    for (int i = 0; i < program.constantCount; ++i) {
      slots[program.inputCount + i] = filled(program.constants[i]);
    }
    for (int i = 0; i < program.instructionCount; ++i) {
      const Instruction step = program.instructions[i];
      slots[step.result] = applyAny(step.op, slots[step.a], slots[step.b], slots[step.c],
                                    std::make_integer_sequence<int, kOpCount>());
    }
    for (int i = 0; storesElements != 0 && i < program.outputCount; ++i) {
      const MapTask::Output& output = task.outputs[i];
      if (output.data == nullptr || output.spread != Spread::Element) continue;
      store(output, spots, count, slots[program.outputSlots[i]]);
    }
  }

  PADDLE_HOST_DEVICE static Quad filled(float value) { return {{value, value, value, value}}; }

  PADDLE_HOST_DEVICE static Quad load(const MapTask::Input& input, const Spot (&spots)[kQuad]) {
    if (input.data == nullptr) return filled(input.value);
    const Spread spread = input.spread;
    const int64_t stride = spread == Spread::Element || spread == Spread::Row ? input.rowStride : 0;
    Quad values;
    for (int k = 0; k < kQuad; ++k) {
      const int64_t channel = spread == Spread::Channel ? spots[k].channel : 0;
      values.of[k] =
          input.data[spots[k].row * stride + (spread == Spread::Element ? spots[k].col : channel)];
    }
    return values;
  }

  PADDLE_HOST_DEVICE static void store(const MapTask::Output& output, const Spot (&spots)[kQuad],
                                       int count, Quad values) {
    for (int k = 0; output.add && k < kQuad; ++k) {
      values.of[k] += output.data[spots[k].row * output.rowStride + spots[k].col];
    }
    for (int k = 0; k < kQuad; ++k) {
      if (k < count) output.data[spots[k].row * output.rowStride + spots[k].col] = values.of[k];
    }
  }

  /// One branch on the operation serves all four.
  template <int... kOps>
  PADDLE_HOST_DEVICE static Quad applyAny(Op op, Quad a, Quad b, Quad c,
                                          std::integer_sequence<int, kOps...> /*all*/) {
    Quad result{};
    const auto applyToAll = [&](Op known) {
      for (int k = 0; k < kQuad; ++k) result.of[k] = apply(known, a.of[k], b.of[k], c.of[k]);
      return true;
    };
    static_cast<void>(((op == Op(kOps) && applyToAll(Op(kOps))) || ...));
    return result;
  }
};

/// For a map that reduces nothing. A block's calls share kQuad * kTeamSize elements.
struct MapElements : MapPass {
  int64_t calls() const { return piecesOf(task.rows * task.cols, kQuad * kTeamSize) * kTeamSize; }

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t first = i / kTeamSize * (kQuad * kTeamSize) + i % kTeamSize;
    const int64_t elements = task.rows * task.cols;
    if (first >= elements) return;
    Spot spots[kQuad];
    int count = 0;
    for (int k = 0; k < kQuad; ++k) {
      const bool isInside = first + k * kTeamSize < elements;
      spots[k] = spotOf(isInside ? first + k * kTeamSize : first);
      count += isInside ? 1 : 0;
    }
    Quad slots[Program::kMostSlots];
    evaluate(spots, count, slots);
  }
};

/// A few results of one spread, which one pass reduces together. The elements behind each value are
/// cut into pieces where the values alone would not fill the GPU.
struct ReducedResults {
  static constexpr int kMost = 4;

  struct Totals {
    double of[kMost];
  };

  MapTask::Output outputs[kMost];
  int slots[kMost];
  int64_t count, values, pieces;
  Totals* ofPieces;  ///< [pieces][values]; null for one piece

  PADDLE_HOST_DEVICE Totals none() const {
    Totals totals;
    for (int r = 0; r < kMost; ++r) totals.of[r] = emptyReduction(outputs[r].reduction);
    return totals;
  }

  PADDLE_HOST_DEVICE Totals join(Totals a, const Totals& b) const {
    for (int r = 0; r < kMost; ++r) a.of[r] = combine(outputs[r].reduction, a.of[r], b.of[r]);
    return a;
  }

  PADDLE_HOST_DEVICE void store(int64_t value, const Totals& totals) const {
    for (int r = 0; r < kMost; ++r) {
      if (r < count) storeReduced(outputs[r], value, totals.of[r]);
    }
  }
};

/// Each call handles one piece of one value.
struct MapAndReduce : MapPass {
  using Totals = ReducedResults::Totals;

  ReducedResults results;
  int64_t terms, termsOfPiece;  ///< for each value
  int membersOfCall, callsAreColumns;

  PADDLE_HOST_DEVICE FoldShape foldShape() const { return {membersOfCall, callsAreColumns != 0}; }

  PADDLE_HOST_DEVICE Spot spotOfTerm(int64_t value, int64_t term) const {
    const Spread spread = results.outputs[0].spread;
    if (spread == Spread::Row) return spotAt(value, term);
    if (spread == Spread::Single) return spotOf(term);
    const int64_t row = byPixels.quotient(term);
    const int64_t group = byBlock.quotient(value);
    const int64_t pixel = (group - row) * byPixels.divisor + term;
    return {row, (pixel - group) * byBlock.divisor + value, value};
  }

  PADDLE_HOST_DEVICE Totals share(int64_t call, int member, int members) const {
    const int64_t value = call % results.values;
    const int64_t begin = call / results.values * termsOfPiece;
    const int64_t end = begin + termsOfPiece < terms ? begin + termsOfPiece : terms;
    Totals totals = results.none();
    Quad slots[Program::kMostSlots];
    for (int64_t first = begin + member; first < end; first += kQuad * members) {
      Spot spots[kQuad];
      int count = 0;
      for (int k = 0; k < kQuad; ++k) {
        const bool isInside = first + k * members < end;
        spots[k] = spotOfTerm(value, isInside ? first + k * members : first);
        count += isInside ? 1 : 0;
      }
      evaluate(spots, count, slots);
      for (int r = 0; r < ReducedResults::kMost; ++r) {
        if (r < results.count) add(r, slots[results.slots[r]], count, totals.of[r]);
      }
    }
    return totals;
  }

  PADDLE_HOST_DEVICE void add(int result, Quad quad, int count, double& total) const {
    for (int k = 0; k < kQuad; ++k) {
      if (k < count) total = combine(results.outputs[result].reduction, total, quad.of[k]);
    }
  }

  PADDLE_HOST_DEVICE Totals join(const Totals& a, const Totals& b) const {
    return results.join(a, b);
  }

  PADDLE_HOST_DEVICE void finish(int64_t call, const Totals& totals) const {
    if (results.ofPieces == nullptr) return results.store(call, totals);
    results.ofPieces[call] = totals;
  }
};

/// Each call handles one value.
struct JoinPieces : ReducedResults {
  PADDLE_HOST_DEVICE FoldShape foldShape() const {
    return FoldShape::over(pieces, kTeamSize, false);
  }

  PADDLE_HOST_DEVICE Totals share(int64_t value, int member, int members) const {
    Totals totals = none();
    for (int64_t piece = member; piece < pieces; piece += members) {
      totals = join(totals, ofPieces[piece * values + value]);
    }
    return totals;
  }

  PADDLE_HOST_DEVICE void finish(int64_t value, const Totals& totals) const {
    store(value, totals);
  }
};

}  // namespace paddle::gpu
