// Functions on Highway's vectors, for kernels that need them faster than Highway has them. Like
// Highway's own, this header is included once for each instruction set.

#if defined(PADDLE_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PADDLE_VECTOR_MATH_INL_H
#undef PADDLE_VECTOR_MATH_INL_H
#else
#define PADDLE_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Hands on a NaN.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V clamped(D d, V x, float low, float high) {
  x = hn::IfThenElse(x < hn::Set(d, low), hn::Set(d, low), x);
  return hn::IfThenElse(x > hn::Set(d, high), hn::Set(d, high), x);
}

/// e^x - 1 for |x| < 80, to a few roundings also near 0; in half the time of Highway's.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V expMinusOne(D d, V x) {
  // The sum rounds x / ln 2 to a whole n, and has the exponent field of 2^n in its lowest bits.
  const V rounder = hn::Set(d, 0x1.8p23F + 127);
  const V sum = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), sum)));
  const V r = hn::MulAdd(sum - rounder, hn::Set(d, -0.693147181F), x);
  const V square = r * r;
  const V high = hn::MulAdd(square, hn::Set(d, 1.F / 720),
                            hn::MulAdd(r, hn::Set(d, 1.F / 120), hn::Set(d, 1.F / 24)));
  const V low = hn::MulAdd(r, hn::Set(d, 1.F / 6), hn::Set(d, 1.F / 2));
  const V series = hn::MulAdd(hn::MulAdd(high, square, low), square, r);
  return hn::MulAdd(power, series, power - hn::Set(d, 1.F));
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V quickTanh(D d, V z) {
  const V grown = expMinusOne(d, clamped(d, z + z, -20, 20));
  return grown / (grown + hn::Set(d, 2.F));
}

}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
