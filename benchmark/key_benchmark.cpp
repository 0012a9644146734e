// Fills a growing table of width 16, and prints its memory and its speed on one thread.
// Usage: key_benchmark [KEYS [integers|strings [MAX_MEGABYTES]]]

#include <fmt/core.h>
#include <sys/resource.h>

#include <ctime>
#include <functional>

#include "math/cpu/threads.h"
#include "parameter/growing_table.h"
#include "proto/parameter_config.pb.h"

namespace paddle {
namespace {

constexpr int64_t kWidth = 16;
constexpr int64_t kBatch = 4096;

double peakBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * double(usage.ru_maxrss);
}

/// A string is its number in 16 hexadecimal digits.
template <class NumberAt>
KeySlot batchOf(bool areTexts, const NumberAt& numberAt) {
  std::vector<int64_t> ids(kBatch);
  auto texts = areTexts ? std::make_shared<std::vector<std::string>>() : nullptr;
  for (int64_t i = 0; i < kBatch; ++i) {
    const uint64_t key = Random(1).fork(numberAt(i)).key();
    ids[i] = areTexts ? i : int64_t(key);
    if (areTexts) texts->push_back(fmt::format("{:016x}", key));
  }
  return {0, Tensor::of(ids), texts};
}

void run(int64_t count, bool areTexts, double limit) {
  ParameterConfig config;
  config.add_dims(0);
  config.add_dims(kWidth);
  config.mutable_growth()->set_max_megabytes(limit);
  Parameter parameter(config);
  parameter.makeGrowingTable(cpu());

  const auto measure = [&](const char* what, Admission admission, const auto& numberAt) {
    std::clock_t ticks = 0;
    int64_t done = 0;
    for (; done < count; done += kBatch) {
      const KeySlot slot = batchOf(areTexts, [&](int64_t i) { return numberAt(done + i); });
      ticks -= std::clock();
      parameter.growingTable()->startBatch({slot}, admission);
      ticks += std::clock();
    }
    fmt::print("{}: {:.1f} million a second\n", what, 1e-6 * done * CLOCKS_PER_SEC / ticks);
  };
  // A batch's own memory, and the code that it pages in, are no cost of the rows.
  parameter.growingTable()->startBatch({batchOf(areTexts, std::identity())}, Admission::ByCount);
  parameter.randomize(Random(0));
  const double before = peakBytes();
  measure("new keys", Admission::ByCount, [](int64_t i) { return i; });
  const int64_t rows = parameter.shape().rows();
  const auto known = [&](int64_t i) { return count - 1 - Random(2).below(rows - kBatch, i); };
  measure("known keys in training", Admission::ByCount, known);
  measure("unseen keys in tests", Admission::None, [](int64_t i) { return -1 - i; });
  fmt::print("{} rows; at the peak {:.0f} MiB, or {:.1f} bytes a row beside its values\n", rows,
             (peakBytes() - before) / (1 << 20), (peakBytes() - before) / rows - 4 * kWidth);
}

}  // namespace
}  // namespace paddle

int main(int argc, char** argv) {
  paddle::setThreadCount(1);
  paddle::run(argc > 1 ? std::stoll(argv[1]) : 5'000'000,
              argc > 2 && std::string(argv[2]) == "strings", argc > 3 ? std::stod(argv[3]) : 0);
}
