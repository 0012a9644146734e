// What is particular to a GPU. The other tests run their primitives on it too.

#include <boost/core/demangle.hpp>
#include <thread>

#include "math/attention.h"
#include "math/gpu/gpu_device.h"
#include "math/gpu/map_kernels.h"
#include "math/launch.h"
#include "math/row_moves.h"
#include "math/table_rows.h"
#include "math/top_k.h"
#include "unittest/devices.h"
#include "unittest/support.h"
#include "utils/layer_stack.h"

namespace paddle::test {
namespace {

using E = const Expr&;
using ::testing::Each;

class Gpu : public ::testing::Test {
 protected:
  template <class T = float>
  Tensor on(const std::vector<T>& values) const {
    return Tensor::of(values).to(gpu);
  }

  /// `run` returns tensors.
  template <class Run>
  void expectAsPlain(const Run& run, float tolerance = 1e-5F) const {
    const std::vector<Tensor> got = run(static_cast<Device&>(gpu));
    const std::vector<Tensor> want = run(isolatedDevice());
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(allClose(got[i], want[i], tolerance)) << "result " << i;
    }
  }

  gpu::GpuDevice& gpu = dynamic_cast<gpu::GpuDevice&>(gpuUnderTest());
};

TEST_F(Gpu, HasEveryKernelThatTheLibraryLaunches) {
  EXPECT_GT(launchedKernels().size(), 70);
  for (const std::type_info* kernel : launchedKernels()) {
    EXPECT_TRUE(gpu.hasKernel(*kernel))
        << "add " << boost::core::demangle(kernel->name()) << " to math/gpu/kernel_list.h";
  }
  const auto startAnother = [&] { gpu.launch({typeid(Gpu), nullptr, 1, 1, nullptr}); };
  EXPECT_THAT(errorOf(startAnother), HasSubstr("Gpu was not compiled for a GPU"));
}

TEST_F(Gpu, ThatIsNotThereIsAnError) {
  EXPECT_THAT(errorOf([] { openGpu(1000); }),
              ::testing::ContainsRegex("has no CUDA|no GPU to use|too old|no GPU 1000"));
}

TEST_F(Gpu, OutOfMemoryGivesTheSizes) {
  EXPECT_THAT(errorOf([&] { Tensor::empty(gpu, {int64_t{1} << 40}); }),
              AllOf(HasSubstr(fmt::format("out of memory on {}, which has", gpu.name())),
                    HasSubstr("4194304 MiB more are needed")));
  EXPECT_EQ(sumOf(on({1, 2})), 3);
}

TEST_F(Gpu, CopiesAnyViewEachWay) {
  const Tensor host = Tensor::of<int64_t>({1, 2, 3, 4, 5, -6}).reshaped({2, 3});
  const Tensor there = host.to(gpu);
  there.columnRange(0, 2).copyFrom(there.columnRange(1, 3));
  there.columnRange(2, 3).copyFrom(host.columnRange(0, 1));
  EXPECT_THAT(there.toVector<int64_t>(), ElementsAre(2, 3, 1, 5, -6, 4));
  host.columnRange(1, 3).copyFrom(there.columnRange(0, 2));
  EXPECT_THAT(host.toVector<int64_t>(), ElementsAre(1, 2, 3, 4, 5, -6));
  EXPECT_THAT(there.to(simulatedGpu(1)).toVector<int64_t>(), ElementsAre(2, 3, 1, 5, -6, 4));

  bool flags[] = {true, false, true};
  const Tensor hidden = Tensor::borrow(flags, {3}, DType::Bool).to(gpu);
  Tensor::borrow(flags, {2}, DType::Bool).copyFrom(hidden.rowRange(1, 3));
  EXPECT_THAT(flags, ElementsAre(false, true, true));
}

TEST_F(Gpu, KeepsWhatIsFetchedAheadUntilItHasBeenUsed) {
  const Tensor total = Tensor::zeros(gpu, {3});
  const auto feed = [&] {
    const Tensor batch = Tensor::empty(cpu(), {3});
    for (int i = 1; i <= 50; ++i) {
      fill(batch, static_cast<float>(i));
      gpu.replay([&] {
        copy(gpu.fetchAhead(batch), addTo(total));
        copy(batch.to(gpu), addTo(total));
      });
    }
  };
  std::thread other(feed);
  feed();
  other.join();
  EXPECT_THAT(total.toVector<float>(), Each(4 * 1275));
}

TEST_F(Gpu, ReportsTheFirstBadIdAtTheNextWaitAndDoesNothingUntilThen) {
  const Tensor table = on({1, 2});
  std::vector<int64_t> ids(1000);
  ids[300] = ids[301] = ids[900] = int64_t{1} << 40;
  {
    const LayerScope scope("forward", "layer 'words'");
    gatherRows(table, on(ids), Tensor::empty(gpu, {1000, 1}));
  }
  checkIds(on<int64_t>({-5}), 0, 1);
  fill(table, 0);
  EXPECT_EQ(errorOf([&] { gpu.wait(); }),
            "row 300 of the batch has the id 1099511627776; expected -1 to 1\n"
            "Layer stack trace, innermost first:\n  forward of layer 'words'");
  EXPECT_THAT(table.toVector<float>(), ElementsAre(1, 2));

  checkIds(on<int64_t>({1, -5}), 0, 1);
  EXPECT_EQ(errorOf([&] { sumOf(table); }), "row 1 of the batch has the id -5; expected 0 to 1");
}

TEST(GpuFault, IsReportedWhereverItsResultsAreRead) {
  const Tensor badId = Tensor::of<int64_t>({7}).to(simulatedGpu(2));
  const Tensor there = Tensor::zeros(simulatedGpu(2), {1, 1});
  const Tensor here = Tensor::zeros(simulatedGpu(0), {1, 1});
  const std::string message = "row 0 of the batch has the id 7; expected 0 to 1";

  checkIds(badId, 0, 1);
  here.copyFrom(there.to(simulatedGpu(1)));
  checkIds(Tensor::of<int64_t>({9}).to(simulatedGpu(0)), 0, 1);
  EXPECT_EQ(errorOf([&] { here.to(cpu()); }), message);

  checkIds(badId, 0, 1);
  here.device().sumAcross(std::vector{here, there});
  EXPECT_EQ(errorOf([&] { here.device().wait(); }), message);

  fill(there, 3);
  EXPECT_EQ(sumOf(there.to(here.device())), 3);
}

/// Steps of training whose rate, seed and data change, as at one point does the shape.
Tensor train(Device& device, int steps, int readsAt = -1) {
  static const Formula kStep = Formula::of([](E w, E g, E rate) { return w - rate * g; });
  Tensor weights = randomTensor({4, 3}, 0).to(device);
  for (int step = 0; step < steps; ++step) {
    device.replay([&] {
      const Tensor x = randomTensor({step == 7 ? 2 : 5, 4}, step).to(device);
      const Tensor y = Tensor::empty(device, {x.rows(), 3});
      const Tensor gradient = Tensor::empty(device, weights.shape());
      fillUniform(y, Random(step));
      multiply(x, weights, addTo(y));
      if (step == readsAt) fill(y, static_cast<float>(sumOf(y)));
      device.replay([&] { multiply(transposed(x), y, gradient); });
      map(kStep, {weights, gradient, 0.1F / static_cast<float>(step + 1)}, {weights});
    });
  }
  return weights;
}

TEST_F(Gpu, ReplaysWithTodaysArguments) {
  const auto before = gpu.replayCounts();
  expectAsPlain([](Device& device) { return std::vector{train(device, 20)}; });
  const auto after = gpu.replayCounts();
  EXPECT_LE(after.recordings - before.recordings, 2);
  EXPECT_GE(after.replays - before.replays, 16);
  expectAsPlain([](Device& device) { return std::vector{train(device, 6, 4)}; });
}

TEST_F(Gpu, UpdatesOnlyTheKernelsThatChangedAndRunsThoseBeforeAnError) {
  const Tensor total = Tensor::zeros(gpu, {1});
  const Tensor term = Tensor::empty(gpu, {1});
  const auto step = [&](float value) {
    gpu.replay([&] {
      fill(term, value);
      for (int i = 0; i < 10; ++i) map(Formula({Expr::input(0)}), {term}, {sumOfAll(addTo(total))});
      require(value < 4, "too much");
    });
  };
  const int64_t before = gpu.replayCounts().updates;
  for (const float value : {1, 1, 2, 2, 3}) step(value);
  EXPECT_EQ(errorOf([&] { step(4); }), "too much");
  EXPECT_EQ(sumOf(total), 130);
  EXPECT_EQ(gpu.replayCounts().updates - before, 3);
}

TEST_F(Gpu, SumsAcrossDevices) {
  const bool hasTwo = &gpu != &simulatedGpu() && gpuCount() > 1;
  for (const auto& devices : {hasTwo ? std::vector{&openGpu(1), &openGpu(0)}
                                     : std::vector{&simulatedGpu(1), &simulatedGpu(0)},
                              std::vector<Device*>{&gpu, &isolatedDevice()}}) {
    const std::vector tensors = {Tensor::of<float>({1, 2}).to(*devices[0]),
                                 Tensor::of<float>({10, 20}).to(*devices[1])};
    devices[0]->sumAcross(tensors);
    for (const Tensor& each : tensors) EXPECT_THAT(each.toVector<float>(), ElementsAre(11, 22));
  }
}

TEST(GpuDivider, IsExact) {
  for (const int64_t divisor : {1L, 2L, 3L, 7L, 49L, 1024L, 150528L, (1L << 40) + 1}) {
    for (const int64_t n : {0L, divisor - 1, divisor, 1L << 32, divisor * 12345 - 1, INT64_MAX}) {
      EXPECT_EQ(gpu::Divider::by(divisor).quotient(n), n / divisor) << n << " / " << divisor;
    }
  }
}

TEST_F(Gpu, ReducesInPieces) {
  static const Formula kPowers = Formula::of(
      [](E x, E c) { return std::vector{x + c, x, x * x, x * c, x - c, c, x, x * x, x}; });
  for (const auto& [rows, channels] :
       {std::pair(2, Channels{3, 1}), {700, Channels{24, 8}}, {2500, Channels{24, 24}}}) {
    expectAsPlain(
        [&, rows = rows, channels = channels](Device& device) {
          const Tensor x = randomTensor({rows, rows == 2 ? 15003 : 48}, 1).to(device);
          std::vector<Tensor> all = {x};
          const auto sums = [&](int64_t count) {
            return all.emplace_back(Tensor::zeros(device, {count}));
          };
          std::vector<Result> results = {x};
          for (int i = 0; i < 5; ++i) results.push_back(sumPerChannel(sums(channels.count)));
          results.insert(results.end(),
                         {maxOfAll(sums(1)), sumOfAll(sums(1)), sumPerRow(sums(rows))});
          map(kPowers, {x, perChannel(randomTensor({channels.count}, 2).to(device))}, results,
              channels);
          return all;
        },
        1e-4F);
  }
}

TEST_F(Gpu, AddsAResidualThatIsTheOutput) {
  Convolution shape;
  shape.in.count = shape.out.count = 1;
  shape.x = {.input = 3, .output = 3};
  const Tensor y = on({1, -9, 3}).reshaped({1, 3});
  gpu.convolve(shape, on({1, 2, 3}).reshaped({1, 3}), on({2}), {on({0.5}), true, y}, y);
  EXPECT_THAT(y.toVector<float>(), ElementsAre(3.5, 0, 9.5));
}

TEST_F(Gpu, SumsLongRunsOfOneRowAndListsEachOnce) {
  std::vector<int64_t> ids(500);
  for (int64_t i = 0; i < 500; ++i) ids[i] = i % 3 == 0 ? i % 8 - 1 : 4;
  const Tensor values = randomTensor({500, 5}, 1);
  expectAsPlain(
      [&](Device& device) {
        const RowContribution each{values.to(device), Tensor::of(ids).to(device)};
        const Tensor added = randomTensor({9, 5}, 2).to(device);
        const Tensor put = added.clone();
        const Tensor stamps = Tensor::zeros(device, {9, 1});
        scatterAddRows(each.values, each.ids, added);
        const auto [rows, sums] = sumRowsForUpdate(std::vector{each, each});
        copy(takeRows(put, rows), addTo(sums));
        putRows(sums, rows, put);
        renewStamps(stamps, rows, 3);
        return std::vector{added, put, renewStamps(stamps, rowNumbersOn(device, 0, 9), 5)};
      },
      1e-4F);
}

TEST_F(Gpu, RanksWideRows) {
  static const Formula kWithTies = Formula::of([](E x) { return max(x, 0.99F) / max(x, -0.5F); });
  const Tensor matrix = randomTensor({3, 1500}, 1);
  map(kWithTies, {matrix}, {matrix});
  matrix.host<float>()[7] = NAN;
  const TopK want = topK(matrix, 40);
  const TopK got = topK(matrix.to(gpu), 40);
  EXPECT_EQ(got.ids.toVector<int64_t>(), want.ids.toVector<int64_t>());
  EXPECT_TRUE(allClose(got.values, want.values, 0));
  expectAsPlain([&](Device& device) {
    return std::vector{
        rankOfColumns(matrix.to(device), Tensor::of<int64_t>({7, 1499, 256}).to(device))};
  });
}

TEST_F(Gpu, AttendsInTiles) {
  const Ragged sequences({0, 0, 1, 33, 103});
  for (const auto& [size, isCausal] : {std::pair(5, false), {5, true}, {40, true}}) {
    expectAsPlain(
        [&, size = size, isCausal = isCausal](Device& device) {
          const Tensor projected = randomTensor({103, 6 * size}, 1, -2, 2).to(device);
          const Attended attended = attend(projected, sequences, {2, isCausal});
          const Tensor gradient = Tensor::zeros(device, projected.shape());
          attendBackward(attended, randomTensor({103, 2 * size}, 2).to(device), gradient);
          return std::vector{attended.output, gradient};
        },
        1e-4F);
  }
}

}  // namespace
}  // namespace paddle::test
