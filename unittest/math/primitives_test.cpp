#include "math/primitives.h"

#include <functional>

#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/cpu/winograd.h"
#include "math/device.h"
#include "unittest/devices.h"
#include "unittest/draws.h"
#include "unittest/math/instruction_sets.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

/// Runs the same seeded trials with the plain kernels, the tuned ones and a GPU's.
void expectDevicesAgree(int trials, const std::function<std::vector<Tensor>(Draws&, Device&)>& run,
                        float tolerance = 1e-4F) {
  for (int seed = 0; seed < trials; ++seed) {
    const auto runOn = [&](Device& device) {
      Draws draws(seed);
      return run(draws, device);
    };
    const std::vector<Tensor> plain = runOn(isolatedDevice());
    for (Device* device : {&cpu(), &gpuUnderTest()}) {
      const std::vector<Tensor> got = runOn(*device);
      for (size_t i = 0; i < got.size(); ++i) {
        ASSERT_TRUE(allClose(got[i], plain[i], tolerance))
            << device->name() << ", seed " << seed << ", result " << i;
      }
    }
  }
}

Tensor drawTensor(Draws& draws, Device& device, const Shape& shape) {
  return randomTensor(shape, draws.seed()).to(device);
}

Target drawTarget(Draws& draws, Device& device, const Shape& shape) {
  return {drawTensor(draws, device, shape), draws.oneIn(3) ? Write::Add : Write::Assign};
}

Channels drawLayout(Draws& draws, int64_t count) {
  return {count, draws.among<int64_t>({1, count, cpu().preferredBlock(count)})};
}

/// With either rounding, so windows overhang, stop short, or miss the image altogether.
Slide drawSlide(Draws& draws, int64_t mostDilation) {
  Slide slide{.window = draws.between(1, 5),
              .stride = draws.among({1, 1, 2, 3}),
              .padding = draws.between(0, 2),
              .dilation = draws.between(1, mostDilation)};
  slide.input = std::max<int64_t>(1, slide.span() - 2 * slide.padding) + draws.between(0, 8);
  const int64_t room = slide.input + 2 * slide.padding - slide.span();
  slide.output = 1 + (room + (draws.oneIn(2) ? slide.stride - 1 : 0)) / slide.stride;
  return slide;
}

std::vector<Tensor> convolveEveryWay(const Convolution& shape, int64_t images, Draws& draws,
                                     Device& device) {
  const Tensor x = drawTensor(draws, device, {images, shape.inputSize()});
  const Tensor w = drawTensor(draws, device, {shape.weightCount()});
  const Tensor g = drawTensor(draws, device, {images, shape.outputSize()});
  const Target y = drawTarget(draws, device, g.shape());
  const Target dx = drawTarget(draws, device, x.shape());
  const Target dw = drawTarget(draws, device, w.shape());
  const Tensor bias = draws.oneIn(2) ? drawTensor(draws, device, {shape.out.count}) : Tensor();
  convolve(shape, x, w, {bias, draws.oneIn(2)}, y);
  convolveBackwardInput(shape, g, w, dx);
  convolveBackwardWeights(shape, x, g, dw);
  const Target jointDx = drawTarget(draws, device, x.shape());
  const Target jointDw = drawTarget(draws, device, w.shape());
  convolveBackward(shape, x, w, g, jointDx, jointDw);
  return {y.tensor, dx.tensor, dw.tensor, jointDx.tensor, jointDw.tensor};
}

TEST(Multiply, GivesTheProduct) {
  const Tensor a = Tensor::of<float>({1, 2, 3, 4, 5, 6}).reshaped({2, 3});
  const Tensor product = Tensor::of<float>({100, 0, 0, 0}).reshaped({2, 2});
  multiply(a, transposed(a), addTo(product));
  EXPECT_THAT(product.toVector<float>(), ElementsAre(114, 32, 32, 77));
}

TEST(Multiply, AgreesWithThePlainForm) {
  expectDevicesAgree(120, [](Draws& draws, Device& device) {
    const auto length = [&] { return draws.among<int64_t>({0, 1, 3, 16, 37, 270}); };
    const auto factor = [&](int64_t rows, int64_t cols) {
      const bool isTransposed = draws.oneIn(2);
      if (isTransposed) std::swap(rows, cols);
      const Tensor wide = drawTensor(draws, device, {rows, cols + draws.between(0, 2)});
      return Factor(wide.columnRange(0, cols), isTransposed);
    };
    const int64_t rows = std::min<int64_t>(length(), 70);
    const int64_t depth = length();
    const Factor left = factor(rows, depth);
    const Factor right = factor(depth, length());
    const Target product = drawTarget(draws, device, {rows, right.cols()});
    multiply(left, right, product);
    return std::vector{product.tensor};
  });
}

std::vector<Tensor> multiplyEitherWay(const Shape& lengths, Draws& draws, Device& device) {
  const Tensor left = drawTensor(draws, device, {lengths[0], lengths[1]});
  const Tensor right = drawTensor(draws, device, {lengths[1], lengths[2]});
  const Tensor wide = drawTensor(draws, device, {lengths[0], lengths[2] + 1});
  const auto eitherWay = [&](const Tensor& matrix) {
    return draws.oneIn(2) ? Factor(matrix)
                          : transposed(matrix.reshaped({matrix.cols(), matrix.rows()}));
  };
  const Factor first = eitherWay(left);
  const Factor second = eitherWay(right);
  multiply(first, second,
           {wide.columnRange(0, lengths[2]), draws.among({Write::Assign, Write::Add})});
  return {wide};
}

TEST(Multiply, PacksAndSplitsLargeMatricesEachWay) {
  setThreadCount(3);
  forEachInstructionSet([] {
    if (vectorLanes() < 8) return;  // oneDNN does it all
    for (const Shape& lengths :
         {Shape{13, 450, 288}, Shape{230, 40, 288}, Shape{100, 700, 16}, Shape{601, 40, 32},
          Shape{1600, 12, 16}, Shape{25, 301, 203}, Shape{581, 13, 65}}) {
      expectDevicesAgree(8, std::bind_front(multiplyEitherWay, lengths));
    }
  });
  setThreadCount(availableCores());
}

TEST(Multiply, ASmallProductTakesAnyStridesOnTheLeft) {
  const std::vector<float> left = {1, 0, 2, 0, 0, 3, 0, 4};
  const int64_t stride = vectorLanes();
  const std::vector<float> right(2 * stride, 1);
  std::vector<float> result(2);
  multiplySmall({.rows = 2,
                 .depth = 2,
                 .cols = 1,
                 .left = left.data(),
                 .leftRowStride = 5,
                 .leftDepthStride = 2,
                 .right = right.data(),
                 .rightStride = stride,
                 .result = result.data(),
                 .resultStride = 1});
  EXPECT_THAT(result, ElementsAre(3, 7));
}

TEST(Convolve, IsACrossCorrelationWithZeroPadding) {
  Convolution shape;
  shape.in.count = shape.out.count = 1;
  shape.x = {.input = 4, .output = 3, .window = 2, .stride = 2, .padding = 1};
  const Tensor output = Tensor::empty(cpu(), {1, 3});
  convolve(shape, Tensor::of<float>({1, 2, 3, 4}).reshaped({1, 4}), Tensor::of<float>({10, -1}),
           {Tensor::of<float>({0.5}), true}, output);
  EXPECT_THAT(output.toVector<float>(), ElementsAre(0, 17.5, 40.5));
}

TEST(Convolve, AgreesWithThePlainForm) {
  expectDevicesAgree(250, [](Draws& draws, Device& device) {
    Convolution shape;
    shape.groups = draws.among({1, 1, 1, 2, 8});
    const auto perGroup = [&] {
      return shape.groups == 8 ? draws.between(1, 2) : draws.among({1, 3, 8, 16});
    };
    shape.in = drawLayout(draws, shape.groups * perGroup());
    shape.out = drawLayout(draws, shape.groups * perGroup());
    shape.y = drawSlide(draws, draws.among({1, 1, 2}));
    shape.x = drawSlide(draws, draws.among({1, 1, 2}));
    return convolveEveryWay(shape, draws.between(0, 3), draws, device);
  });
}

TEST(Winograd, AgreesWithThePlainForm) {
  const auto run = [](Draws& draws, Device& device) {
    const auto drawBlocked = [&] {
      const int64_t count = draws.oneIn(5) ? 32 : cpu().preferredBlock(48);
      return Channels{count, draws.oneIn(3) ? count : cpu().preferredBlock(count)};
    };
    Convolution shape;
    shape.in = drawBlocked();
    shape.out = drawBlocked();
    const int64_t window = draws.among({3, 5});
    for (Slide* slide : {&shape.y, &shape.x}) {
      *slide = {
          .output = draws.among({7, 8, 10}), .window = window, .padding = draws.between(0, 4)};
      slide->input = slide->output + window - 1 - 2 * slide->padding;
    }
    int64_t images = 1;
    while (!winograd::suits(shape, images)) ++images;
    setThreadCount(static_cast<int>(draws.between(2, 3)));
    return convolveEveryWay(shape, images, draws, device);
  };
  forEachInstructionSet([&] { expectDevicesAgree(6, run, 5e-4F); });
  setThreadCount(availableCores());
}

TEST(Pool, TheFirstOfEqualMaximaWinsAndAnEmptyWindowGivesZero) {
  Pooling shape;
  shape.in.count = shape.out.count = 1;
  for (const int64_t outputs : {2, 3}) {
    shape.x = {.input = 4, .output = outputs, .window = 2, .stride = 2};
    const Tensor y = Tensor::zeros(cpu(), {1, 3});
    const Tensor dx = Tensor::empty(cpu(), {1, 4});
    const Tensor winners = pool(shape, Tensor::of<float>({-5, -5, -3, -2}).reshaped({1, 4}),
                                y.columnRange(0, outputs), true);
    EXPECT_THAT(y.toVector<float>(), ElementsAre(-5, -2, 0));
    poolBackward(shape, winners, y.columnRange(0, outputs), dx);
    EXPECT_THAT(dx.toVector<float>(), ElementsAre(-5, 0, 0, -2));
  }
}

TEST(Pool, AgreesWithThePlainForm) {
  expectDevicesAgree(300, [](Draws& draws, Device& device) {
    static const Formula kFewValues = Formula::of([](const Expr& x) { return max(x, 0.3F); });
    Pooling shape;
    shape.kind = draws.among({PoolKind::Max, PoolKind::Average, PoolKind::AverageOfWindow});
    shape.in = shape.out = drawLayout(draws, draws.among({1, 3, 8, 20, 32}));
    shape.y = drawSlide(draws, 1);
    shape.x = drawSlide(draws, 1);
    const int64_t images = draws.between(0, 3);
    const Tensor x = drawTensor(draws, device, {images, shape.inputSize()});
    map(kFewValues, {x}, {x});  // so that there are ties
    const Tensor g = drawTensor(draws, device, {images, shape.outputSize()});
    const Tensor y = Tensor::empty(device, g.shape());
    const Target dx = drawTarget(draws, device, x.shape());
    poolBackward(shape, pool(shape, x, y, true), g, dx);
    return std::vector{y, dx.tensor};
  });
}

TEST(Relayout, AgreesWithThePlainForm) {
  expectDevicesAgree(40, [](Draws& draws, Device& device) {
    const int64_t channels = draws.among({3, 8, 32});
    const Tensor source = drawTensor(draws, device, {2, channels * draws.between(1, 9)});
    const Target target = drawTarget(draws, device, source.shape());
    const Channels from = drawLayout(draws, channels);
    relayout(source, from, target, drawLayout(draws, channels));
    return std::vector{target.tensor};
  });
}

TEST(Columns, GatherScatterAndRankById) {
  const Tensor matrix = Tensor::of<float>({5, 7, 7, 1, 3, NAN}).reshaped({3, 2});
  const Tensor ids = Tensor::of<int64_t>({0, 0, 1});
  EXPECT_THAT(rankOfColumns(matrix, ids).toVector<float>(), ElementsAre(1, 0, 1));
  EXPECT_THAT(rankOfColumns(Tensor::zeros(cpu(), {3, 2}), ids).toVector<float>(),
              ElementsAre(0, 0, 1));
  scatterAddColumns(Tensor::of<float>({10, 20, 30}), ids, matrix);
  EXPECT_THAT(gatherColumns(matrix, ids).rowRange(0, 2).toVector<float>(), ElementsAre(15, 27));
  EXPECT_EQ(errorOf([&] {
              gatherColumns(matrix, Tensor::of<int64_t>({0, 2, 0}));
            }),
            "row 1 of the batch has the id 2; expected 0 to 1");
}

TEST(Rows, GatherAndScatterById) {
  const Tensor table = Tensor::of<float>({1, 2, 3, 4}).reshaped({2, 2});
  const Tensor ids = Tensor::of<int64_t>({1, -1, 1});
  const Tensor rows = Tensor::empty(cpu(), {3, 2});
  gatherRows(table, ids, rows);
  EXPECT_THAT(rows.toVector<float>(), ElementsAre(3, 4, 0, 0, 3, 4));
  scatterAddRows(rows, ids, table);
  EXPECT_THAT(table.toVector<float>(), ElementsAre(1, 2, 9, 12));
}

TEST(Sparse, ProductsAreThoseOfTheDenseEquivalent) {
  const SparseRows sparse{Ragged({0, 3, 3, 4}), Tensor::of<int64_t>({1, 0, 1, 0}),
                          Tensor::of<float>({1, 2, 3, 4}).reshaped({4, 1}), 2};
  const Tensor dense = toDense(sparse);
  EXPECT_THAT(dense.toVector<float>(), ElementsAre(2, 4, 0, 0, 4, 0));
  const Tensor weights = randomTensor({2, 40}, 1);
  const Tensor got = Tensor::empty(cpu(), {3, 40});
  const Tensor want = Tensor::empty(cpu(), {3, 40});
  multiplySparse(sparse, weights, got);
  multiply(dense, weights, want);
  EXPECT_TRUE(allClose(got, want));

  const Tensor sums = weights.clone();
  addTransposedProduct(sparse, got, sums);
  multiply(transposed(dense), got, addTo(weights));
  EXPECT_TRUE(allClose(sums, weights));
  EXPECT_THAT(sampledProduct(sparse, dense, Tensor::of<float>({1, 0, 0, 10}).reshaped({2, 2}))
                  .toVector<float>(),
              ElementsAre(40, 2, 40, 4));
}

TEST(FillUniform, FollowsTheStream) {
  const Tensor values = Tensor::empty(cpu(), {7});
  fillUniform(values, Random(3));
  for (int i = 0; i < 7; ++i) EXPECT_EQ(values.host<float>()[i], Random(3).uniform(i));
}

TEST(AllFinite, SeesOneBadValue) {
  EXPECT_TRUE(allFinite(Tensor::of<float>({3e38F, 3e38F, 0})));
  EXPECT_FALSE(allFinite(Tensor::of<float>({1, INFINITY})));
  EXPECT_FALSE(allFinite(Tensor::of<float>({NAN, 1})));
}

}  // namespace
}  // namespace paddle::test
