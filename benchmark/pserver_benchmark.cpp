// Trains random rows of a table of width 16, which a server of one thread keeps in another process.
// Prints the speed by CPU time, the traffic and the memory of both.
// Usage: pserver_benchmark [MEGABYTES [LEARNING_METHOD [floats|bfloat16 [ROWS_A_BATCH...]]]]

#include <fmt/core.h>
#include <google/protobuf/text_format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <random>

#include "gserver/machines/neural_network.h"
#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "proto/trainer_config.pb.h"
#include "pserver/cluster.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr int64_t kWidth = 16;

double cpuSecondsOf(pid_t process) {
  clockid_t clock{};
  timespec time{};
  clock_getcpuclockid(process, &clock);
  clock_gettime(clock, &time);
  return double(time.tv_sec) + 1e-9 * double(time.tv_nsec);
}

double peakMegabytes(int whose) {
  rusage usage{};
  getrusage(whose, &usage);
  return double(usage.ru_maxrss) / 1024;
}

/// Returns its process and its port.
std::pair<pid_t, int> startServer() {
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0, "cannot make a pipe");
  const pid_t process = fork();
  if (process == 0) {
    runServer({.addresses = {"127.0.0.1:0"}, .onListening = [&](int port) {
                 require(write(ends[1], &port, sizeof port) > 0, "cannot tell the port");
               }});
    std::exit(0);
  }
  close(ends[1]);
  int port = 0;
  require(read(ends[0], &port, sizeof port) > 0, "the server has not started");
  return {process, port};
}

class Training {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run is to touch the same rows
  Training(ServerLink& link, int64_t rows, const std::string& method, bool sendsBfloat16)
      : anyRow_(0, rows - 1),
        network_(modelOf(rows),
                 {.initParameter = [](Parameter& table) { keepTableOnServers(table, cpu()); }}) {
    OptimizationConfig config;
    config.set_learning_rate(0.01);
    config.set_learning_method(method);
    updater_ = link.makeUpdater(config, network_.config(), network_.getParameters(),
                                {.sendsBfloat16 = sendsBfloat16});
    network_.randParameters();
    updater_->start();
  }

  /// Returns how many rows it has pulled and pushed.
  int64_t step(int64_t count) {
    const Arguments inputs = {{Tensor::empty(cpu(), {count}, DType::Int64)}};
    for (int64_t& id : inputs[0].value.host<int64_t>()) id = anyRow_(engine_);
    const Tensor gradient = Tensor::empty(cpu(), {count, kWidth});
    fill(gradient, 1);

    updater_->prefetch(inputs, PassType::Train);
    network_.forward(inputs, PassType::Train);
    network_.setOutputGrad({gradient});
    updater_->startBatch(count);
    network_.backward([&](Parameter& table) { updater_->update(table); });
    updater_->finishBatch();
    return network_.getParameters()[0]->value().rows();
  }

 private:
  static ModelConfig modelOf(int64_t rows) {
    ModelConfig model;
    google::protobuf::TextFormat::ParseFromString(
        fmt::format(R"(layers {{ name: "id" type: "data" size: {} }}
                       layers {{ name: "row" type: "embedding" size: {}
                                 param_attr {{ sparse_update: true initial_std: 0 }} }})",
                    rows, kWidth),
        &model);
    return model;
  }

  std::mt19937_64 engine_;
  std::uniform_int_distribution<int64_t> anyRow_;
  NeuralNetwork network_;
  std::unique_ptr<RemoteUpdater> updater_;
};

void run(int64_t megabytes, const std::string& method, bool sendsBfloat16,
         const std::vector<int64_t>& batchSizes) {
  constexpr int64_t kRowsToTime = 4'000'000;
  const auto [server, port] = startServer();
  const auto link = joinServers({{fmt::format("127.0.0.1:{}", port)}});
  setThreadCount(1);
  Training training(*link, (megabytes << 20) / (4 * kWidth), method, sendsBfloat16);

  fmt::print("Each row is both pulled and pushed. Speeds are millions of rows a CPU second.\n");
  fmt::print("{:>14} {:>14} {:>12} {:>8} {:>8}\n", "rows a batch", "bytes a batch", "bytes a row",
             "server", "trainer");
  for (const int64_t size : batchSizes) {
    training.step(size);
    const double serverBefore = cpuSecondsOf(server);
    const double trainerBefore = cpuSecondsOf(getpid());
    const int64_t trafficBefore = link->traffic();
    const int64_t batches = kRowsToTime / size + 1;
    double rows = 0;
    for (int64_t batch = 0; batch < batches; ++batch) rows += double(training.step(size));
    const auto bytes = double(link->traffic() - trafficBefore);
    fmt::print("{:>14} {:>14.0f} {:>12.1f} {:>8.1f} {:>8.1f}\n", size, bytes / double(batches),
               bytes / rows, 1e-6 * rows / (cpuSecondsOf(server) - serverBefore),
               1e-6 * rows / (cpuSecondsOf(getpid()) - trainerBefore));
  }
  link->finish();
  waitpid(server, nullptr, 0);
  fmt::print("Peak memory: server {:.0f} MiB, trainer {:.0f} MiB\n", peakMegabytes(RUSAGE_CHILDREN),
             peakMegabytes(RUSAGE_SELF));
}

}  // namespace
}  // namespace paddle

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::vector<int64_t> batchSizes;
  for (size_t i = 3; i < words.size(); ++i) batchSizes.push_back(std::stoll(words[i]));
  if (batchSizes.empty()) batchSizes = {1'000, 10'000, 100'000};
  paddle::run(words.empty() ? 4096 : std::stoll(words[0]), words.size() > 1 ? words[1] : "momentum",
              words.size() > 2 && words[2] == "bfloat16", batchSizes);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
