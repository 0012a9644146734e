// The hot primitives, one at a time, at the sizes of small image and dense networks.

#include <benchmark/benchmark.h>

#include "math/cpu/threads.h"
#include "math/derived_convolutions.h"
#include "math/device.h"
#include "math/matching.h"
#include "math/packed_matrix.h"

namespace paddle {
namespace {

using E = const Expr&;

Tensor randomTensor(const Shape& shape) {
  Tensor tensor = Tensor::empty(cpu(), shape);
  fillUniform(tensor, Random(1));
  return tensor;
}

template <class Kernel>
void measure(benchmark::State& state, const char* unit, int64_t perCall, const Kernel& kernel) {
  const FlushDenormals flush;
  for ([[maybe_unused]] auto iteration : state) kernel();
  state.counters[unit] = {static_cast<double>(perCall),
                          benchmark::Counter::kIsIterationInvariantRate};
}

void product(benchmark::State& state) {
  const Tensor left = randomTensor({state.range(0), state.range(1)});
  const Tensor right = randomTensor({state.range(1), state.range(2)});
  const Tensor result = randomTensor({state.range(0), state.range(2)});
  measure(state, "flop", 2 * left.size() * right.cols(), [&] { multiply(left, right, result); });
}
BENCHMARK(product)
    ->ArgNames({"rows", "depth", "cols"})
    ->Args({3, 5, 4})
    ->Args({1, 784, 512})
    ->Args({16, 256, 1024})
    ->Args({128, 256, 10})
    ->Args({128, 784, 512})
    ->Args({784, 128, 512})
    ->UseRealTime();

/// One step of a recurrent layer, forward or backward, as a lane runs it.
void thinProduct(benchmark::State& state) {
  const OnThisThread alone;
  const Tensor left = randomTensor({state.range(0), state.range(1)});
  const Tensor result = randomTensor({left.rows(), state.range(2)});
  const PackedMatrix right(randomTensor({left.cols(), result.cols()}));
  measure(state, "flop", 2 * left.size() * result.cols(),
          [&] { right.multiplyFrom(left, result); });
}
BENCHMARK(thinProduct)
    ->ArgNames({"rows", "depth", "cols"})
    ->ArgsProduct({{1, 2, 3, 4, 7, 16, 32}, {128}, {512}})
    ->ArgsProduct({{1, 2, 3, 4, 7, 16, 32}, {256}, {1024}})
    ->ArgsProduct({{1, 2, 3, 4, 7, 16, 32}, {1024}, {256}});

/// Stages 0, 1 and 2 are forward, the input's gradient and the weights' gradient, for 64 images.
/// The operations counted are those of the direct method.
void convolution(benchmark::State& state) {
  const int64_t channels = state.range(0);
  const int64_t filters = state.range(1);
  const int64_t side = state.range(2);
  const int64_t window = state.range(3);
  Convolution shape;
  shape.in = {channels, channels < 8 ? 1 : cpu().preferredBlock(channels)};
  shape.out = {filters, cpu().preferredBlock(filters)};
  shape.y = shape.x = {.input = side, .output = side, .window = window, .padding = window / 2};
  const Tensor x = randomTensor({64, shape.inputSize()});
  const Tensor w = randomTensor({shape.weightCount()});
  const Tensor y = randomTensor({64, shape.outputSize()});
  measure(state, "flop", 2 * y.size() * w.size() / filters, [&] {
    if (state.range(4) == 0) convolve(shape, x, w, {}, y);
    if (state.range(4) == 1) convolveBackwardInput(shape, y, w, x);
    if (state.range(4) == 2) convolveBackwardWeights(shape, x, y, w);
  });
}
BENCHMARK(convolution)
    ->ArgNames({"channels", "filters", "side", "window", "stage"})
    ->ArgsProduct({{3}, {32}, {32}, {3, 5}, {0, 2}})
    ->ArgsProduct({{16}, {16}, {32}, {3}, {0, 1, 2}})
    ->ArgsProduct({{32}, {32}, {16}, {3, 5}, {0, 1, 2}})
    ->ArgsProduct({{64}, {64}, {8}, {3}, {0, 1, 2}})
    ->ArgsProduct({{256}, {256}, {14}, {3}, {0, 1, 2}})
    ->ArgsProduct({{512}, {512}, {4}, {3}, {0, 1, 2}})
    ->UseRealTime();

template <class Form>
void measureStage(benchmark::State& state, const Form& shape, int64_t rows, const Tensor& w,
                  int64_t productsEach) {
  const Tensor x = randomTensor({rows, shape.inputSize()});
  const Tensor y = randomTensor({rows, shape.outputSize()});
  measure(state, "flop", 2 * y.size() * productsEach, [&] {
    if (state.range(3) == 0) convolve(shape, x, w, y);
    if (state.range(3) == 1) convolveBackwardInput(shape, y, w, x);
    if (state.range(3) == 2) convolveBackwardWeights(shape, x, y, w);
  });
}

/// With a window of 3 along each axis: 4 cubes, or else 32 images that each have their own filters.
void derivedConvolution(benchmark::State& state) {
  const int64_t channels = state.range(1);
  Convolution plane;
  plane.in.count = plane.out.count = channels;
  plane.y =
      plane.x = {.input = state.range(2), .output = state.range(2), .window = 3, .padding = 1};
  if (state.range(0) == 1) {
    measureStage(state, VolumeConvolution{plane, plane.y}, 4,
                 randomTensor({3 * plane.weightCount()}), 27 * channels);
  } else {
    measureStage(state, RowConvolution{plane}, 32, randomTensor({32, plane.weightCount()}),
                 9 * channels);
  }
}
BENCHMARK(derivedConvolution)
    ->ArgNames({"volume", "channels", "side", "stage"})
    ->ArgsProduct({{0, 1}, {12, 32}, {24}, {0, 1, 2}})
    ->UseRealTime();

/// 64 pairs of a question of 4 to 12 words and an answer of 10 to 40.
RaggedImages sentencePairs(int64_t channels) {
  std::vector<int64_t> rows = {0};
  std::vector<int64_t> cols = {0};
  for (int64_t pair = 0; pair < 64; ++pair) {
    rows.push_back(rows.back() + 4 + pair % 9);
    cols.push_back(cols.back() + 10 + pair % 31);
  }
  return {Ragged(rows), Ragged(cols), channels};
}

/// This and the next two run forward and backward.
void raggedMatch(benchmark::State& state) {
  const RaggedImages images = sentencePairs(4);
  const RowMatch match{images, randomTensor({images.heights.rows(), 4 * state.range(0)}),
                       randomTensor({images.widths.rows(), state.range(0)})};
  const Tensor ofLeft = match.left.clone();
  const Tensor ofRight = match.right.clone();
  measure(state, "flop", 6 * images.values.rows() * state.range(0),
          [&] { matchRowsBackward(match, matchRows(match), ofLeft, ofRight); });
}
BENCHMARK(raggedMatch)->ArgName("size")->Arg(128)->Arg(300)->UseRealTime();

void raggedConvolution(benchmark::State& state) {
  const RaggedConvolution shape(sentencePairs(state.range(0)), 2 * state.range(0), {3, 3, 1, 1});
  const Tensor x = randomTensor({shape.in.values.rows(), 1});
  const Tensor w = randomTensor({shape.out.channels, 9 * shape.in.channels});
  const Tensor ofX = x.clone();
  const Tensor ofW = w.clone();
  measure(state, "flop", 6 * shape.out.values.rows() * w.cols(), [&] {
    const Tensor y = convolveRagged(shape, x, w);
    convolveRaggedBackwardInput(shape, y, w, ofX);
    convolveRaggedBackwardWeights(shape, x, y, ofW);
  });
}
BENCHMARK(raggedConvolution)->ArgName("channels")->Arg(4)->Arg(16)->UseRealTime();

void raggedTopMeans(benchmark::State& state) {
  const RaggedImages images = sentencePairs(8);
  const Tensor x = randomTensor({images.values.rows(), 1});
  const Tensor ofX = x.clone();
  const Tensor means = randomTensor({images.heights.rows(), 3 * images.channels});
  measure(state, "elements", x.size(), [&] {
    averageLargestBackward(averageLargest(images, x, {1, 3, 5}, means), means, ofX);
  });
}
BENCHMARK(raggedTopMeans)->UseRealTime();

void scaleShiftRelu(benchmark::State& state) {
  static const Formula kFormula = Formula::of([](E x, E a, E b) { return max(x * a + b, 0); });
  const Channels channels{16, state.range(0)};
  const Tensor x = randomTensor({64, 16 * 1024});
  const Tensor y = randomTensor(x.shape());
  const Operand factors = perChannel(randomTensor({channels.count}));
  measure(state, "elements", x.size(), [&] {
    map(kFormula, {x, factors, factors}, {y}, channels);
  });
}
BENCHMARK(scaleShiftRelu)->ArgName("block")->Arg(1)->Arg(8)->Arg(16)->UseRealTime();

}  // namespace
}  // namespace paddle
