// The kernels of math/kernels/response_norm.h. A few pixels are copied to a tile in which the next
// channel is always one fixed step on, with zeros past the ends. The arithmetic is then one flat
// loop, whatever the channel order.

#include <algorithm>
#include <vector>

#include "math/cpu/tuned_kernels.h"
#include "math/kernels/response_norm.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/vector_response_norm.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kTilePixels = 64;

HWY_INLINE V splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE V load(const float* values) { return hn::LoadU(kFloats, values); }
HWY_INLINE void store(float* place, V value) { hn::StoreU(value, kFloats, place); }

HWY_INLINE void copyRun(const float* from, float* to, int64_t count, bool adds) {
  constexpr hn::CappedTag<float, 8> kEight;  // the smallest block of channels
  constexpr int64_t kStep = hn::MaxLanes(kEight);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    const auto values = hn::LoadU(kEight, from + i);
    hn::StoreU(adds ? values + hn::LoadU(kEight, to + i) : values, kEight, to + i);
  }
  for (; i < count; ++i) to[i] = adds ? to[i] + from[i] : from[i];
}

/// Neighbouring pixels of one image.
struct Stretch {
  int64_t image, first, count;
};

class Tile {
 public:
  explicit Tile(const ResponseNorm& norm)
      : norm_(norm),
        pixels_(std::min(kTilePixels, norm.pixels)),
        reach_(std::max(norm.below, norm.above)),
        channelStep_(isPlanar() ? pixels_ : 1),
        pixelStep_(isPlanar() ? 1 : norm.channels.count + reach_),
        size_(pixels_ * (isPlanar() ? norm.channels.count : pixelStep_)),
        values_(size_ + kLanes + 2 * reach_ * channelStep_) {}

  int64_t size() const { return size_; }
  int64_t channelStep() const { return channelStep_; }
  float* data() { return values_.data() + reach_ * channelStep_; }

  /// As much of the kernel's calls from `begin` up to `end` as fits.
  Stretch stretchFrom(int64_t begin, int64_t end) const {
    const int64_t first = begin % norm_.pixels;
    return {begin / norm_.pixels, first, std::min({pixels_, norm_.pixels - first, end - begin})};
  }

  void read(FloatRows images, Stretch stretch) { move<true>(images, stretch, false); }
  void write(FloatRows images, Stretch stretch, bool adds) { move<false>(images, stretch, adds); }

 private:
  bool isPlanar() const { return norm_.channels.block == 1; }

  template <bool kReads>
  void move(FloatRows images, Stretch stretch, bool adds) {
    const int64_t block = norm_.channels.block;
    const int64_t runs = isPlanar() ? 1 : stretch.count;
    const int64_t length = isPlanar() ? stretch.count : block;
    const int64_t step = pixelStep_;
    for (int64_t channel = 0; channel < norm_.channels.count; channel += block) {
      float* outer = images[stretch.image] + channel * norm_.pixels + stretch.first * block;
      float* inner = data() + channel * channelStep_;
      for (int64_t run = 0; run < runs; ++run, outer += block, inner += step) {
        kReads ? copyRun(outer, inner, length, false) : copyRun(inner, outer, length, adds);
      }
    }
  }

  ResponseNorm norm_;
  int64_t pixels_, reach_, channelStep_, pixelStep_, size_;
  std::vector<float> values_;
};

HWY_INLINE V baseAt(const ResponseNorm& norm, const float* x, int64_t step) {
  V sum = splat(0);
  for (int64_t k = -norm.below; k <= norm.above; ++k) {
    const V value = load(x + k * step);
    sum = hn::MulAdd(value, value, sum);
  }
  return hn::MulAdd(sum, splat(norm.scale), splat(1));
}

HWY_INLINE V toMinusPower(V base, float power) {
  if (power != 0.75F) return hn::Exp(kFloats, splat(-power) * hn::Log(kFloats, base));
  const V root = hn::Sqrt(base);
  return splat(1) / (root * hn::Sqrt(root));
}

void normalize(const NormalizeResponses& kernel, int64_t begin, int64_t end) {
  const ResponseNorm norm = kernel.norm;
  Tile input(norm), output(norm);
  const float* x = input.data();
  float* y = output.data();
  const int64_t size = input.size(), step = input.channelStep();
  while (begin < end) {
    const Stretch stretch = input.stretchFrom(begin, end);
    input.read(kernel.input, stretch);
    for (int64_t i = 0; i < size; i += kLanes) {
      store(y + i, load(x + i) * toMinusPower(baseAt(norm, x + i, step), norm.power));
    }
    output.write(kernel.output, stretch, false);
    begin += stretch.count;
  }
}

void normalizeBackward(const NormalizeResponsesBackward& kernel, int64_t begin, int64_t end) {
  const ResponseNorm norm = kernel.norm;
  Tile input(norm), gradient(norm), throughSums(norm);
  const float* x = input.data();
  float* g = gradient.data();
  float* terms = throughSums.data();
  const int64_t size = input.size(), step = input.channelStep();
  while (begin < end) {
    const Stretch stretch = input.stretchFrom(begin, end);
    input.read(kernel.input, stretch);
    gradient.read(kernel.outputGradient, stretch);
    for (int64_t i = 0; i < size; i += kLanes) {
      const V base = baseAt(norm, x + i, step);
      const V direct = load(g + i) * toMinusPower(base, norm.power);
      store(g + i, direct);
      store(terms + i, direct * load(x + i) / base);
    }
    for (int64_t i = 0; i < size; i += kLanes) {
      V sum = splat(0);
      for (int64_t k = -norm.above; k <= norm.below; ++k) sum += load(terms + i + k * step);
      store(g + i, hn::MulAdd(sum * load(x + i), splat(-2 * norm.scale * norm.power), load(g + i)));
    }
    gradient.write(kernel.inputGradient, stretch, kernel.adds);
    begin += stretch.count;
  }
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(NormalizeResponses, normalize);
PADDLE_TUNE(NormalizeResponsesBackward, normalizeBackward);

}  // namespace
}  // namespace paddle
#endif
