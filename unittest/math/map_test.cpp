#include <limits>

#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "unittest/devices.h"
#include "unittest/draws.h"
#include "unittest/math/instruction_sets.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

using E = const Expr&;

TEST(Formula, SharesCommonPartsAndFusesMultiplyAdd) {
  const Formula formula = Formula::of([](E a, E, E c) {
    return std::vector{exp(a) * c + 1, exp(a) - 1};
  });
  EXPECT_EQ(formula.program().instructionCount, 3);
  EXPECT_EQ(formula.program().constantCount, 1);
  EXPECT_TRUE(formula.reads(0));
  EXPECT_FALSE(formula.reads(1));
}

TEST(Map, EveryOperationAgreesWithLibmOnSpecialValues) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<float> special = {0,     -0.F,   1,         -1,         1e-30F, 0.3F, -7.5F,
                                      20,    88,     88.7F,     89,         -80,    -200, 200,
                                      3e38F, -3e38F, kInfinity, -kInfinity, NAN};
  std::vector<float> a;
  std::vector<float> b;
  for (const float first : special) {
    a.insert(a.end(), special.size(), first);
    b.insert(b.end(), special.begin(), special.end());
  }
  forEachInstructionSet([&] {
    for (int code = 0; code < kOpCount; ++code) {
      const auto op = static_cast<Op>(code);
      const Tensor got = Tensor::of(a);
      const Tensor onGpu = got.to(gpuUnderTest());
      const Formula formula({Expr(op, {Expr::input(0), Expr::input(1), 0.5F})});
      map(formula, {got, Tensor::of(b)}, {got});
      map(formula, {onGpu, Tensor::of(b).to(onGpu.device())}, {onGpu});
      std::vector<float> want(a.size());
      for (size_t i = 0; i < a.size(); ++i) want[i] = apply(op, a[i], b[i], 0.5F);
      EXPECT_TRUE(allClose(got, Tensor::of(want), 1e-6F)) << "operation " << code;
      EXPECT_TRUE(allClose(onGpu, Tensor::of(want), 1e-6F)) << "operation " << code;
    }
  });
}

TEST(Map, SpreadsAndReducesByRowAndChannel) {
  static const Formula kFormula =
      Formula::of([](E x, E row, E channel) { return std::vector<Expr>(4, x * row + channel); });
  for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
    const auto on = [&](const std::vector<float>& values) {
      return Tensor::of(values).to(*device);
    };
    const Tensor x = on({1, 2, 3, 4, 5, 6, 7, 8}).reshaped({2, 4});
    const Tensor rows = on({0, 0});
    const Tensor channels = on({1000, 2000});
    const Tensor all = on({0});
    map(kFormula, {x, perRow(on({1, -1})), perChannel(on({10, 20}))},
        {x, maxPerRow(rows), sumPerChannel(addTo(channels)), sumOfAll(all)}, {2, 1});
    EXPECT_THAT(x.toVector<float>(), ElementsAre(11, 12, 23, 24, 5, 4, 13, 12));
    EXPECT_THAT(rows.toVector<float>(), ElementsAre(24, 13));
    EXPECT_THAT(channels.toVector<float>(), ElementsAre(1032, 2072));
    EXPECT_THAT(all.toVector<float>(), ElementsAre(104));
  }
}

/// Draws a call of `map`, with every kind of shape, stride, spread and overlap, and runs it.
std::vector<Tensor> runRandomMap(uint64_t seed, Device& device) {
  static const Formula kFormula = Formula::of([](E a, E b, E c) {
    return std::vector{a * b + c, a, max(a, c) - b, a * b + c, Expr(2)};
  });
  Draws draws(seed);
  const int64_t rows = draws.among({0, 1, 2, 7, 33, 130});
  const int64_t count = draws.among({1, 3, 8, 16, 24, 300});
  const int64_t pixels = count > 24 ? draws.between(1, 2) : draws.among({1, 5, 16, 49, 130});
  const Channels channels{count, draws.among<int64_t>({1, count, count % 8 == 0 ? 8 : 1})};
  const auto tensorFor = [&](Spread spread) {
    Shape shape{1, spread == Spread::Channel ? count : 1};
    if (spread == Spread::Row) shape = {rows, 1};
    if (spread == Spread::Element) shape = {rows, count * pixels};
    const int64_t margin = draws.oneIn(4) ? 3 : 0;
    const Tensor wide = randomTensor({shape.rows(), shape.cols() + margin}, draws.seed());
    return wide.to(device).columnRange(margin, margin + shape.cols());
  };
  const auto anySpread = [&] {
    return draws.among(
        {Spread::Element, Spread::Element, Spread::Row, Spread::Channel, Spread::Single});
  };

  std::vector<Operand> operands = {tensorFor(Spread::Element)};
  for (int i = 0; i < 2; ++i) {
    const Spread spread = anySpread();
    operands.push_back(draws.oneIn(5) ? Operand(0.5F) : Operand(tensorFor(spread), spread));
  }
  std::vector<Result> results;
  std::vector<Tensor> written;
  for (int i = 0; i < 5; ++i) {
    const bool inPlace = draws.oneIn(4);
    const Spread spread = inPlace ? Spread::Element : anySpread();
    written.push_back(inPlace ? operands[0].tensor : tensorFor(spread));
    const Target target(written.back(), draws.among({Write::Assign, Write::Add}));
    const bool takesMax = spread != Spread::Channel && draws.oneIn(3);
    results.emplace_back(draws.oneIn(6) ? Target() : target, spread,
                         takesMax ? Reduction::Max : Reduction::Sum);
  }
  map(kFormula, operands, results, channels);
  return written;
}

TEST(Map, TilesAgreeWithThePlainForm) {
  uint64_t seed = 0;
  forEachInstructionSet([&] {
    for (int trial = 0; trial < 150; ++trial, ++seed) {
      setThreadCount(1 + trial % 3);
      const std::vector<Tensor> got = runRandomMap(seed, cpu());
      const std::vector<Tensor> want = runRandomMap(seed, isolatedDevice());
      for (size_t i = 0; i < got.size(); ++i) {
        ASSERT_TRUE(allClose(got[i], want[i], 2e-4F)) << "seed " << seed << ", result " << i;
      }
    }
  });
  setThreadCount(availableCores());
}

TEST(Map, OnAGpuAgreesWithThePlainForm) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const std::vector<Tensor> got = runRandomMap(seed, gpuUnderTest());
    const std::vector<Tensor> want = runRandomMap(seed, isolatedDevice());
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_TRUE(allClose(got[i], want[i], 2e-4F)) << "seed " << seed << ", result " << i;
    }
  }
}

TEST(FlushDenormals, ReachesEveryThreadAndRestoresTheCallers) {
  const auto halved = [] {
    const Tensor x = Tensor::empty(cpu(), {1 << 18});
    fill(x, std::numeric_limits<float>::min());
    map(Formula::of([](E value) { return value * 0.5F; }), {x}, {x});
    return x.toVector<float>();
  };
  std::vector<float> flushed;
  {
    const FlushDenormals flush;
    flushed = halved();
  }
  EXPECT_THAT(flushed, ::testing::Each(0.F));
  EXPECT_GT(halved().front(), 0);
}

}  // namespace
}  // namespace paddle::test
