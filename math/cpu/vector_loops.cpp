#include "math/cpu/vector_loops.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "math/cpu/lookahead.h"
#include "math/cpu/threads.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/vector_loops.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kChunk>;
using V = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE V splat(float value) { return hn::Set(kFloats, value); }

// Highway's functions hold only for ordinary arguments; these give libm's answers outside them.
HWY_INLINE V exponential(V x) {
  const V overflow = splat(88.7228F);
  const V result = hn::IfThenElse(hn::Gt(x, overflow), splat(kInfinity), hn::Exp(kFloats, x));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

HWY_INLINE V logarithm(V x) {
  const V atZero = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::NaN(kFloats));
  const V positive = hn::IfThenElse(hn::IsInf(x), x, hn::Log(kFloats, x));
  return hn::IfThenElse(hn::Gt(x, splat(0)), positive, atZero);
}

HWY_INLINE V hyperbolicTangent(V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, x));
}

template <Op kOp>
HWY_INLINE V applyToVector(V a, V b, V c) {
  if constexpr (kOp == Op::Abs) return hn::Abs(a);
  if constexpr (kOp == Op::Sqrt) return hn::Sqrt(a);
  if constexpr (kOp == Op::Exp) return exponential(a);
  if constexpr (kOp == Op::Log) return logarithm(a);
  if constexpr (kOp == Op::Tanh) return hyperbolicTangent(a);
  if constexpr (kOp == Op::Add) return hn::Add(a, b);
  if constexpr (kOp == Op::Subtract) return hn::Sub(a, b);
  if constexpr (kOp == Op::Multiply) return hn::Mul(a, b);
  if constexpr (kOp == Op::Divide) return hn::Div(a, b);
  if constexpr (kOp == Op::Max) return hn::IfThenElse(hn::Lt(a, b), b, a);
  if constexpr (kOp == Op::Min) return hn::IfThenElse(hn::Lt(b, a), b, a);
  if constexpr (kOp == Op::Greater) return hn::IfThenElseZero(hn::Gt(a, b), splat(1));
  if constexpr (kOp == Op::Equal) return hn::IfThenElseZero(hn::Eq(a, b), splat(1));
  if constexpr (kOp == Op::MultiplyAdd) return hn::MulAdd(a, b, c);
  if constexpr (kOp == Op::IfPositive) return hn::IfThenElse(hn::Gt(a, splat(0)), b, c);
}

template <Op kOp>
void runInstruction(const Instruction& instruction, const SlotView* slots, int chunks) {
  SlotView a = slots[instruction.a];
  SlotView b = slots[instruction.b];
  SlotView c = slots[instruction.c];
  float* result = slots[instruction.result].values;
  for (; chunks > 0; --chunks) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kChunk; i += hn::Lanes(kFloats)) {
      const V value =
          applyToVector<kOp>(hn::LoadU(kFloats, a.values + i), hn::LoadU(kFloats, b.values + i),
                             hn::LoadU(kFloats, c.values + i));
      hn::StoreU(value, kFloats, result + i);
    }
    a.values += a.step;
    b.values += b.step;
    c.values += c.step;
    result += kChunk;
  }
}

template <size_t... kOps>
constexpr auto loopOfEachOp(std::index_sequence<kOps...> /*ops*/) {
  return std::array{runInstruction<static_cast<Op>(kOps)>...};
}

void runInstructions(const Program& program, const SlotView* slots, int chunks,
                     std::span<const float* const> wanted, int count) {
  static constexpr auto kLoops = loopOfEachOp(std::make_index_sequence<kOpCount>());
  const int each = wanted.empty() ? 0 : count / std::max(1, program.instructionCount) + 1;
  int asked = 0;
  for (int i = 0; i < program.instructionCount; ++i) {
    for (; asked < std::min(count, (i + 1) * each); asked += kFloatsPerLine) {
      for (const float* first : wanted) __builtin_prefetch(first + asked);
    }
    const Instruction& instruction = program.instructions[i];
    kLoops[static_cast<int>(instruction.op)](instruction, slots, chunks);
  }
}

void addInto(float* sums, const float* values, int count) {
  const int lanes = static_cast<int>(hn::Lanes(kFloats));
  int i = 0;
#pragma GCC unroll 4
  for (; i + lanes <= count; i += lanes) {
    const V sum = hn::Add(hn::LoadU(kFloats, sums + i), hn::LoadU(kFloats, values + i));
    hn::StoreU(sum, kFloats, sums + i);
  }
  for (; i < count; ++i) sums[i] += values[i];
}

void addIntoChunk(float* sums, const float* values, int count) {
  const int whole = count / kChunk * kChunk;
  for (size_t lane = 0; lane < kChunk; lane += hn::Lanes(kFloats)) {
    V sum = splat(0);
#pragma GCC unroll 4
    for (int i = 0; i < whole; i += kChunk) {
      sum = hn::Add(sum, hn::LoadU(kFloats, values + i + lane));
    }
    hn::StoreU(hn::Add(sum, hn::LoadU(kFloats, sums + lane)), kFloats, sums + lane);
  }
  addInto(sums, values + whole, count - whole);
}

float sumOfValues(const float* values, int count) {
  const int lanes = static_cast<int>(hn::Lanes(kFloats));
  V sums = splat(0);
  int i = 0;
  for (; i + lanes <= count; i += lanes) sums = hn::Add(sums, hn::LoadU(kFloats, values + i));
  float sum = hn::GetLane(hn::SumOfLanes(kFloats, sums));
  for (; i < count; ++i) sum += values[i];
  return sum;
}

float maxOfValues(const float* values, int count) {
  const int lanes = static_cast<int>(hn::Lanes(kFloats));
  V maxima = splat(-kInfinity);
  int i = 0;
  for (; i + lanes <= count; i += lanes) {
    maxima = applyToVector<Op::Max>(maxima, hn::LoadU(kFloats, values + i), maxima);
  }
  float most = hn::GetLane(hn::MaxOfLanes(kFloats, maxima));
  for (; i < count; ++i) most = most < values[i] ? values[i] : most;
  return most;
}

int64_t target() { return HWY_TARGET; }

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {

HWY_EXPORT(runInstructions);
HWY_EXPORT(addInto);
HWY_EXPORT(addIntoChunk);
HWY_EXPORT(sumOfValues);
HWY_EXPORT(maxOfValues);
HWY_EXPORT(target);

void runInstructions(const Program& program, const SlotView* slots, int chunks) {
  runInstructions(program, slots, chunks, {}, 0);
}

void runInstructions(const Program& program, const SlotView* slots, int chunks,
                     std::span<const float* const> wanted, int count) {
  HWY_DYNAMIC_DISPATCH(runInstructions)(program, slots, chunks, wanted, count);
}

void addInto(float* sums, const float* values, int count) {
  HWY_DYNAMIC_DISPATCH(addInto)(sums, values, count);
}

void addIntoChunk(float* sums, const float* values, int count) {
  HWY_DYNAMIC_DISPATCH(addIntoChunk)(sums, values, count);
}

float sumOfValues(const float* values, int count) {
  return HWY_DYNAMIC_DISPATCH(sumOfValues)(values, count);
}

float maxOfValues(const float* values, int count) {
  return HWY_DYNAMIC_DISPATCH(maxOfValues)(values, count);
}

std::string vectorInstructionSet() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)()); }

}  // namespace paddle
#endif
