// Convolution and pooling on a GPU. Pooling is our own: cuDNN's has no ceil mode, and no rule for
// ties or for windows outside the image.

#include <limits>

#include "math/gpu/device_kernels.h"
#include "math/gpu/gpu_device.h"
#include "math/launch.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::gpu {
namespace {

using E = const Expr&;

/// Pixel i of the result is pixel i - shift of the source.
Slide shifted(int64_t source, int64_t result, int64_t shift) {
  return {.input = source, .output = result, .padding = shift};
}

/// The same windows in cuDNN's terms. If they overhang further than the padding, or stop early,
/// those are over a copy of the image that has the padding in it.
Slide symmetric(Slide slide) {
  const int64_t spare = slide.padding - slide.overhang();
  const bool isPaddingUsual = slide.padding >= 0 && slide.padding < slide.span();
  if (isPaddingUsual && spare >= 0 && spare < slide.stride) return slide;
  slide.input = (slide.output - 1) * slide.stride + slide.span();
  slide.padding = 0;
  return slide;
}

/// One of a convolution's tensors, and the copy of it that cuDNN works on, if it needs one.
class StandIn {
 public:
  /// The values go to the copy now, or for a result, come from it in `finish`.
  StandIn(const Tensor& ours, const Windows& toTheirs, bool isResult)
      : ours_(ours), theirs_(ours), toTheirs_(toTheirs), isResult_(isResult) {
    const auto moves = [](const Slide& of) { return of.input != of.output || of.padding != 0; };
    const bool isAligned = reinterpret_cast<uintptr_t>(ours.address()) % 16 == 0;
    if (isAligned && toTheirs.in == toTheirs.out && !moves(toTheirs.y) && !moves(toTheirs.x)) {
      return;
    }
    const int64_t images = ours.size() / toTheirs.inputSize();
    theirs_ = Tensor::empty(ours.device(), {images, toTheirs.outputSize()});
    if (!isResult) reframe(toTheirs, ours_, theirs_);
  }

  const Tensor& theirs() const { return theirs_; }

  void finish() const {
    if (!isResult_ || theirs_.address() == ours_.address()) return;
    const auto back = [](const Slide& of) { return shifted(of.output, of.input, -of.padding); };
    reframe({toTheirs_.out, toTheirs_.in, back(toTheirs_.y), back(toTheirs_.x)}, theirs_, ours_);
  }

  static void reframe(const Windows& shape, const Tensor& source, const Tensor& result) {
    Device& device = result.device();
    launch(device, result.size(), 1,
           Reframe{shape, device.data<float>(source), device.data<float>(result)});
  }

 private:
  Tensor ours_, theirs_;
  Windows toTheirs_;
  bool isResult_;
};

Windows reordering(Channels from, Channels to, int64_t pixels) {
  return {from, to, {}, shifted(pixels, pixels, 0)};
}

}  // namespace

void GpuDevice::relayout(const Tensor& source, Channels from, Channels to, const Tensor& result) {
  StandIn::reframe(reordering(from, to, source.cols() / from.count), source, result);
}

void GpuDevice::solveFor(Unknown unknown, const Convolution& shape, const Tensor& input,
                         const Tensor& weights, const Tensor& output) {
  const Convolution theirs{
      {{shape.in.count}, {shape.out.count}, symmetric(shape.y), symmetric(shape.x)}, shape.groups};
  const auto between = [](const Slide& from, const Slide& to) {
    return shifted(from.input, to.input, from.padding - to.padding);
  };
  const StandIn x(input,
                  {shape.in, theirs.in, between(shape.y, theirs.y), between(shape.x, theirs.x)},
                  unknown == Unknown::Input);
  const StandIn w(weights, reordering({1}, {1}, weights.size()), unknown == Unknown::Weights);
  const StandIn y(output, reordering(shape.out, theirs.out, shape.y.output * shape.x.output),
                  unknown == Unknown::Output);
  runConvolution({theirs, input.rows(), unknown, rounding_ != Rounding::None}, x.theirs(),
                 w.theirs(), y.theirs());
  for (const StandIn* each : {&x, &w, &y}) each->finish();
}

void GpuDevice::runConvolution(const ConvolutionProblem& problem, const Tensor& input,
                               const Tensor& weights, const Tensor& output) {
  constexpr int64_t kMostValues = std::numeric_limits<int32_t>::max();
  const int64_t largest = std::max({input.size(), weights.size(), output.size()});
  require(largest <= kMostValues,
          "a tensor of the convolution has {} values; expected at most {} on a GPU", largest,
          kMostValues);
  auto* x = data<float>(input);
  auto* w = data<float>(weights);
  auto* y = data<float>(output);
  const std::optional<int64_t> bytes = queue_.access()->workspaceToConvolve(problem);
  if (bytes) {
    const Tensor workspace = scratch(*bytes);
    return queue_.push(ConvolutionCall{problem, x, w, y, data<void>(workspace)});
  }
  warnOnce(
      "cuDNN has no algorithm with repeatable results for one of the convolutions, which runs in a "
      "far slower kernel instead");
  const ConvolvePlainly plain{problem.shape, problem.images, problem.unknown, x, w, y};
  paddle::launch(*this, plain.calls(), 1, plain);
}

void GpuDevice::convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
                         const Epilogue& epilogue, const Tensor& output) {
  static const Formula kSum = Formula::of([](E y, E bias, E more) { return y + bias + more; });
  static const Formula kRelu =
      Formula::of([](E y, E bias, E more) { return max(y + bias + more, 0.F); });
  const auto& [bias, relu, residual] = epilogue;
  const Tensor sums = residual ? Tensor::empty(*this, output.shape()) : output;
  solveFor(Unknown::Output, shape, input, weights, sums);
  if (!bias && !relu && !residual) return;
  paddle::map(relu ? kRelu : kSum,
              {sums, bias ? perChannel(bias) : Operand(0), residual ? residual : Operand(0)},
              {output}, shape.out);
}

void GpuDevice::convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                                      const Tensor& weights, const Tensor& inputGradient) {
  solveFor(Unknown::Input, shape, inputGradient, weights, outputGradient);
}

void GpuDevice::convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                                        const Tensor& outputGradient,
                                        const Tensor& weightGradient) {
  solveFor(Unknown::Weights, shape, input, weightGradient, outputGradient);
}

Tensor GpuDevice::pool(const Pooling& shape, const Tensor& input, bool forBackward,
                       const Tensor& output) {
  Tensor winners;
  if (forBackward && shape.kind == PoolKind::Max) {
    winners = Tensor::empty(*this, output.shape(), DType::Int64);
  }
  paddle::launch(*this, output.size(), 1,
                 Pool{shape, data<float>(input), data<float>(output), data<int64_t>(winners)});
  return winners;
}

void GpuDevice::poolBackward(const Pooling& shape, const Tensor& winners,
                             const Tensor& outputGradient, const Tensor& inputGradient) {
  paddle::launch(*this, inputGradient.size(), 1,
                 PoolBackward{shape, data<int64_t>(winners), data<float>(outputGradient),
                              data<float>(inputGradient)});
}

}  // namespace paddle::gpu
