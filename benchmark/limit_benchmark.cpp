// What the machine can do at best, to set beside a pass's time: bare loops, with no engine in them.

#include <benchmark/benchmark.h>
#include <hwy/highway.h>

#include <cmath>
#include <random>
#include <set>

#include "math/cpu/threads.h"
#include "math/device.h"

namespace paddle {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void multiplyAdds(benchmark::State& state) {
  static constexpr hn::ScalableTag<float> kFloats;
  static constexpr int kSums = 12;
  static constexpr int64_t kSteps = 1 << 20;
  for ([[maybe_unused]] auto iteration : state) {
    parallelFor(threadCount(), threadCount(), [](int thread, int64_t, int64_t) {
      const auto half = hn::Set(kFloats, 0.5F);
      hn::Vec<decltype(kFloats)> sums[kSums];
#pragma GCC unroll 12
      for (int i = 0; i < kSums; ++i) sums[i] = hn::Iota(kFloats, thread + i);
      for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
        for (auto& sum : sums) sum = hn::MulAdd(sum, half, half);
      }
#pragma GCC unroll 12
      for (auto sum : sums) benchmark::DoNotOptimize(sum);
    });
  }
  state.counters["flop"] = {2.0 * kSteps * kSums * hn::Lanes(kFloats) * threadCount(),
                            benchmark::Counter::kIsIterationInvariantRate};
}
BENCHMARK(multiplyAdds)->UseRealTime();

constexpr int64_t kRows = 1 << 22;

struct Batch {
  std::vector<int64_t> ids, distinct;
};

/// 512 samples of up to 40 ids, which follow Zipf's law and are scattered as hashed features are.
Batch drawBatch(std::mt19937& random) {
  std::uniform_real_distribution<double> logRank(0, std::log(kRows));
  Batch batch;
  std::set<int64_t> seen;
  for (int sample = 0; sample < 512; ++sample) {
    std::set<int64_t> ids;
    for (int i = 0; i < 40; ++i) ids.insert(int64_t(std::exp(logRank(random))) * 7919 % kRows);
    for (const int64_t id : ids) {
      batch.ids.push_back(id);
      if (seen.insert(id).second) batch.distinct.push_back(id);
    }
  }
  return batch;
}

template <class Visit>
void visitRows(const std::vector<int64_t>& ids, float* table, const Visit& visit) {
  parallelFor(std::ssize(ids), threadCount(), [&](int, int64_t begin, int64_t end) {
    float sum = 0;
    for (int64_t i = begin; i < end; ++i) {
      __builtin_prefetch(table + 4 * ids[std::min(i + 48, end - 1)]);
      sum += visit(table + 4 * ids[i]);
    }
    benchmark::DoNotOptimize(sum);
  });
}

/// A pass of 80 batches: it reads each id's row of 16 bytes, then writes each distinct one.
void tableRows(benchmark::State& state) {
  const Tensor table = Tensor::zeros(cpu(), {kRows, 4});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same ids in each run
  std::vector<Batch> batches(80);
  for (Batch& batch : batches) batch = drawBatch(random);
  for ([[maybe_unused]] auto iteration : state) {
    for (const Batch& batch : batches) {
      visitRows(batch.ids, cpu().data<float>(table), [](const float* row) { return *row; });
      visitRows(batch.distinct, cpu().data<float>(table), [](float* row) { return ++*row; });
    }
  }
}
BENCHMARK(tableRows)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace paddle
