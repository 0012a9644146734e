// The kernels of math/kernels/gates.h, a vector of units at a time.

#include "math/cpu/tuned_kernels.h"
#include "math/kernels/gates.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/vector_gates.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include "math/cpu/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

/// The kernels' work on the units of one vector of type D, from unit `j` on in one row.
template <class D>
struct Units {
  using V = hn::Vec<D>;

  static HWY_INLINE V splat(float value) { return hn::Set(D(), value); }
  static HWY_INLINE V load(const float* values) { return hn::LoadU(D(), values); }
  static HWY_INLINE V load(OptionalRow row, int64_t i) {
    return row.values != nullptr ? load(row.values + i) : splat(0);
  }
  static HWY_INLINE V store(float* place, V value) {
    hn::StoreU(value, D(), place);
    return value;
  }
  static HWY_INLINE void add(OptionalRow row, int64_t i, V term) {
    if (row.values != nullptr) store(row.values + i, load(row.values + i) + term);
  }

  static HWY_INLINE V squash(Squash kind, V z) {
    if (kind == Squash::Sigmoid) {
      const V x = hn::Neg(clamped(D(), z, kLeastSigmoidInput, kMostSigmoidInput));
      return splat(1) / (expMinusOne(D(), x) + splat(2));
    }
    if (kind == Squash::Tanh) return quickTanh(D(), z);
    return kind == Squash::Relu ? hn::IfThenZeroElse(z < splat(0), z) : z;
  }

  static HWY_INLINE V unsquash(Squash kind, V y, V gradient) {
    if (kind == Squash::Sigmoid) return gradient * y * (splat(1) - y);
    if (kind == Squash::Tanh) return gradient * hn::NegMulAdd(y, y, splat(1));
    return kind == Squash::Relu ? hn::IfThenElseZero(y > splat(0), gradient) : gradient;
  }

  /// The gate in `block`, whose peephole sees `cell`.
  static HWY_INLINE V lstmGate(const LstmForward& k, float* z, int64_t j, int block, V cell) {
    const int64_t i = block * k.units + j;
    const V input = hn::MulAdd(load(k.peepholes, i - k.units), cell, load(z + i) + load(k.bias, i));
    return store(z + i, squash(k.squashes.gate, input));
  }

  /// In two stages, since the processor cannot look past one long chain to the next vector's.
  template <int kStage>
  static HWY_INLINE void run(const LstmForward& k, int64_t row, int64_t j) {
    float* z = k.gates[row];
    if constexpr (kStage == 0) {
      const V c = load(k.cellBefore[row] + j);
      const V candidate = store(z + j, squash(k.squashes.candidate, load(z + j) + load(k.bias, j)));
      store(k.cell[row] + j,
            hn::MulAdd(candidate, lstmGate(k, z, j, 1, c), c * lstmGate(k, z, j, 2, c)));
    } else {
      const V c = load(k.cell[row] + j);
      store(k.output[row] + j, lstmGate(k, z, j, 3, c) * squash(k.squashes.state, c));
    }
  }

  template <int kStage>
  static HWY_INLINE void run(const LstmBackward& k, int64_t row, int64_t j) {
    const int64_t second = k.units + j, third = 2 * k.units + j, fourth = 3 * k.units + j;
    float* z = k.gates[row];
    // The rows come from far back in the forward pass, so they have left the cache.
    __builtin_prefetch(k.gates[row + 1] + 4 * j, 1);
    __builtin_prefetch(k.gates[row + 1] + 4 * j + 16, 1);
    __builtin_prefetch(k.cellBefore[row + 1] + j);
    const V candidate = load(z + j), in = load(z + second), forget = load(z + third);
    const V out = load(z + fourth);
    const V c = load(k.cellBefore[row] + j);
    const V next = hn::MulAdd(candidate, in, c * forget);
    const V shown = squash(k.squashes.state, next);
    const V dh = load(k.outputGradient[row] + j);
    const V dOut = unsquash(k.squashes.gate, out, dh * shown);
    const V dc = load(k.cellGradient[row] + j) + unsquash(k.squashes.state, shown, dh * out) +
                 dOut * load(k.peepholes, third);
    const V dIn = unsquash(k.squashes.gate, in, dc * candidate);
    const V dForget = unsquash(k.squashes.gate, forget, dc * c);
    store(k.cellGradient[row] + j,
          dc * forget + dIn * load(k.peepholes, j) + dForget * load(k.peepholes, second));
    add(k.biasSums, j, store(z + j, unsquash(k.squashes.candidate, candidate, dc * in)));
    add(k.biasSums, second, store(z + second, dIn));
    add(k.biasSums, third, store(z + third, dForget));
    add(k.biasSums, fourth, store(z + fourth, dOut));
    add(k.peepholeSums, j, dIn * c);
    add(k.peepholeSums, second, dForget * c);
    add(k.peepholeSums, third, dOut * next);
  }

  template <int kStage>
  static HWY_INLINE void run(const GruGatesForward& k, int64_t row, int64_t j) {
    const int64_t second = k.units + j;
    float* z = k.gates[row];
    store(z + j, squash(k.squashes.gate, load(z + j) + load(k.bias, j)));
    const V reset = squash(k.squashes.gate, load(z + second) + load(k.bias, second));
    store(k.reset[row] + j, store(z + second, reset) * load(k.before[row] + j));
  }

  template <int kStage>
  static HWY_INLINE void run(const GruOutputForward& k, int64_t row, int64_t j) {
    const int64_t third = 2 * k.units + j;
    float* z = k.gates[row];
    const V update = load(z + j);
    const V candidate = squash(k.squashes.candidate, load(z + third) + load(k.bias, third));
    const V kept = (splat(1) - update) * load(k.before[row] + j);
    store(k.output[row] + j, hn::MulAdd(update, store(z + third, candidate), kept));
  }

  template <int kStage>
  static HWY_INLINE void run(const GruOutputBackward& k, int64_t row, int64_t j) {
    const int64_t third = 2 * k.units + j;
    float* z = k.gates[row];
    const V update = load(z + j), candidate = load(z + third);
    const V dh = load(k.outputGradient[row] + j);
    const V change = candidate - load(k.before[row] + j);
    add(k.biasSums, j, store(z + j, unsquash(k.squashes.gate, update, dh * change)));
    add(k.biasSums, third,
        store(z + third, unsquash(k.squashes.candidate, candidate, dh * update)));
    add({k.beforeSums[row]}, j, dh * (splat(1) - update));
  }

  template <int kStage>
  static HWY_INLINE void run(const GruGatesBackward& k, int64_t row, int64_t j) {
    const int64_t second = k.units + j;
    float* z = k.gates[row];
    const V reset = load(z + second), gradient = load(k.resetGradient[row] + j);
    const V ofGate = gradient * load(k.before[row] + j);
    add(k.biasSums, second, store(z + second, unsquash(k.squashes.gate, reset, ofGate)));
    add({k.beforeSums[row]}, j, gradient * reset);
  }
};

template <int kStage, class Kernel>
HWY_INLINE void runStage(const Kernel& kernel, int64_t row, int64_t begin, int64_t end) {
  using Whole = hn::ScalableTag<float>;
  constexpr int64_t kLanes = hn::MaxLanes(Whole());
  int64_t j = begin;
  for (; j + kLanes <= end; j += kLanes) Units<Whole>::run<kStage>(kernel, row, j);
  for (; j < end; ++j) Units<hn::CappedTag<float, 1>>::run<kStage>(kernel, row, j);
}

/// The kernel is a copy, which no store can change.
template <int kStages, class Kernel>
void runRows(const Kernel kernel, int64_t begin, int64_t end) {
  for (int64_t row = 0; row < kernel.rows; ++row) {
    runStage<0>(kernel, row, begin, end);
    if constexpr (kStages == 2) runStage<1>(kernel, row, begin, end);
  }
}

void lstmForward(const LstmForward& k, int64_t begin, int64_t end) { runRows<2>(k, begin, end); }
void lstmBackward(const LstmBackward& k, int64_t begin, int64_t end) { runRows<1>(k, begin, end); }
void gruGates(const GruGatesForward& k, int64_t begin, int64_t end) { runRows<1>(k, begin, end); }
void gruOutput(const GruOutputForward& k, int64_t begin, int64_t end) { runRows<1>(k, begin, end); }
void gruGatesBack(const GruGatesBackward& k, int64_t begin, int64_t end) {
  runRows<1>(k, begin, end);
}
void gruOutputBack(const GruOutputBackward& k, int64_t begin, int64_t end) {
  runRows<1>(k, begin, end);
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(LstmForward, lstmForward);
PADDLE_TUNE(LstmBackward, lstmBackward);
PADDLE_TUNE(GruGatesForward, gruGates);
PADDLE_TUNE(GruOutputForward, gruOutput);
PADDLE_TUNE(GruGatesBackward, gruGatesBack);
PADDLE_TUNE(GruOutputBackward, gruOutputBack);

}  // namespace
}  // namespace paddle
#endif
