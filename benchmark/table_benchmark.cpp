// The cost of one training step, and the memory, of a table with sparse updates as it gets larger:
// width 16, AdaGrad, uniform ids.
//
//   table_benchmark [ROWS...]    by default 5 and 50 million, which takes 6.4 GB

#include <fmt/core.h>
#include <google/protobuf/text_format.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "gserver/machines/neural_network.h"
#include "math/cpu/threads.h"
#include "parameter/updater.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/timer.h"

namespace paddle {
namespace {

constexpr int64_t kIdsPerStep = 16384;
constexpr int kSteps = 500;

TrainerConfig configFor(int64_t rows) {
  const std::string text = fmt::format(R"(
      opt_config {{ learning_method: "adagrad" learning_rate: 0.01 }}
      model_config {{
        layers {{ name: "id" type: "data" size: {} }}
        layers {{ name: "row" type: "mixed" size: 16
                  inputs {{ input_layer_name: "id" proj_conf {{ type: "table" }}
                            param_attr {{ sparse_update: true }} }} }}
        layers {{ name: "cost" type: "sum_cost" }}
      }})",
                                       rows);
  TrainerConfig config;
  google::protobuf::TextFormat::ParseFromString(text, &config);
  return config;
}

Argument uniformIds(int64_t rows, int step) {
  std::vector<int64_t> ids(kIdsPerStep);
  for (int64_t i = 0; i < kIdsPerStep; ++i) ids[i] = Random(step).below(rows, i);
  return {Tensor::of(ids)};
}

int64_t peakResidentBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

/// The median time of lookup, backward and update.
double secondsPerStep(int64_t rows) {
  const TrainerConfig config = configFor(rows);
  NeuralNetwork network(config.model_config(), {.keepsStateBesideRows = true});
  const auto updater = makeLocalUpdater(config.opt_config(), network.getParameters());
  network.randParameters();
  updater->start();
  updater->startPass(0);
  std::vector<double> times;
  for (int step = 0; step < kSteps; ++step) {
    const Arguments inputs = {uniformIds(rows, step)};
    const Stopwatch watch;
    network.forward(inputs, PassType::Train);
    updater->startBatch(kIdsPerStep);
    network.backward([&](Parameter& parameter) { updater->update(parameter); });
    updater->finishBatch();
    times.push_back(watch.seconds());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

int64_t rowsIn(const char* text) {
  int64_t rows = 0;
  const char* end = text + std::strlen(text);
  require(std::from_chars(text, end, rows).ptr == end && rows > 0,
          "'{}' is no number of rows; expected one such as 5000000", text);
  return rows;
}

/// In ascending order, so that the process's peak is that of the latest table.
void run(std::vector<int64_t> sizes) {
  std::ranges::sort(sizes);
  secondsPerStep(1);  // so that what any run needs is resident
  const int64_t baseBytes = peakResidentBytes();
  fmt::print("{} ids a step, {} threads\n{:>12} {:>10} {:>10} {:>18}\n", kIdsPerStep, threadCount(),
             "rows", "ms a step", "to first", "peak bytes a row");
  double first = 0;
  for (const int64_t rows : sizes) {
    const double seconds = secondsPerStep(rows);
    if (first == 0) first = seconds;
    fmt::print("{:>12} {:>10.3f} {:>10.2f} {:>18.1f}\n", rows, 1e3 * seconds, seconds / first,
               static_cast<double>(peakResidentBytes() - baseBytes) / rows);
  }
}

}  // namespace
}  // namespace paddle

int main(int count, char** arguments) try {
  std::vector<int64_t> sizes;
  for (int i = 1; i < count; ++i) sizes.push_back(paddle::rowsIn(arguments[i]));
  paddle::run(sizes.empty() ? std::vector<int64_t>{5'000'000, 50'000'000} : sizes);
  return 0;
} catch (const paddle::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
