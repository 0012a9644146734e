// Training steps of a model of dense inputs and labels, on made-up values. Prints a line for each
// step: its seconds, and the bytes that the arena holds after it. against_pytorch_resnet.py runs
// it.

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <iostream>
#include <iterator>

#include "gserver/machines/neural_network.h"
#include "gserver/machines/plan_survey.h"
#include "math/device.h"
#include "parameter/updater.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

void run(const TrainerConfig& config, int steps) {
  NeuralNetwork network(config.model_config());
  network.randParameters();
  const auto updater = makeLocalUpdater(config.opt_config(), network.getParameters());
  updater->start();
  updater->startPass(0);
  const int64_t samples = config.opt_config().batch_size();
  Arguments batch = simplestBatch(config.model_config(), samples);
  for (Argument& input : batch) {
    input = input.to(cpu());
    if (input.isDense()) fillUniform(input.value, Random(1));
  }
  for (int step = 0; step < steps; ++step) {
    const Stopwatch watch;
    require(allFinite(network.forward(batch, PassType::Train)[0].value), "the cost has diverged");
    updater->startBatch(samples);
    network.backward([&](Parameter& parameter) { updater->update(parameter); });
    updater->finishBatch();
    fmt::print("{} {}\n", watch.seconds(), cpu().arena().reservedBytes());
  }
}

}  // namespace
}  // namespace paddle

int main(int argc, char** argv) try {
  paddle::require(argc == 2, "expected: step_benchmark STEPS < CONFIG");
  paddle::TrainerConfig config;
  const std::string text(std::istreambuf_iterator<char>(std::cin), {});
  paddle::require(google::protobuf::TextFormat::ParseFromString(text, &config), "bad config");
  paddle::run(config, std::stoi(argv[1]));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
