// --job=test: scores saved models on the test data.

#include <glog/logging.h>

#include <chrono>
#include <thread>

#include "proto/trainer_config.pb.h"
#include "trainer/cluster/team.h"
#include "trainer/pass_folder.h"
#include "trainer/starting_point.h"
#include "trainer/tester.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

using ModelVisitor = std::function<void(int pass, const fs::path& model)>;

void waitFor(const fs::path& folder) {
  if (!isWhole(folder)) LOG(INFO) << "Waiting for " << folder.string();
  while (!isWhole(folder)) std::this_thread::sleep_for(std::chrono::seconds(1));
}

void visitSavedPasses(const Job& job, const ModelVisitor& visit) {
  const Options& options = job.options;
  require(options.testPass >= 0,
          "no model to test; expected --init_model_path, --model_list or --test_pass");
  int count = 0;
  for (int pass = options.testPass; pass < job.passCount(); ++pass) {
    if (!isDue(pass, options.savingPeriod)) continue;
    const fs::path folder = passFolder(job.saveDir, pass);
    if (options.waitForPasses) waitFor(folder);
    require(isWhole(folder),
            "{} is absent or incomplete; the passes to test end before "
            "--num_passes, which is {}",
            folder.string(), job.passCount());
    visit(pass, folder);
    ++count;
  }
  require(count > 0,
          "no pass to test: none from --test_pass={} and below --num_passes={} is a multiple of "
          "--saving_period={}",
          options.testPass, job.passCount(), options.savingPeriod);
}

/// The config's init_model_path is where its training began, so it yields to --test_pass.
bool testsInitialModel(const Job& job) {
  return !job.initModelPath.empty() &&
         (job.options.testPass < 0 || !job.options.initModelPath.value_or("").empty());
}

void visitModels(const Job& job, const ModelVisitor& visit) {
  const Options& options = job.options;
  const bool usesInitial = testsInitialModel(job);
  if (options.testPass >= 0 && (usesInitial || !options.modelList.empty())) {
    warnOnce("--test_pass is ignored: another flag names the model");
  }
  if (!options.modelList.empty()) {
    int count = 0;
    for (const std::string& path : listedModels(options.modelList)) visit(count++, path);
  } else if (usesInitial) {
    visit(0, job.initModelPath);
  } else {
    visitSavedPasses(job, visit);
  }
}

void testModel(const Job& job, Tester& tester, int pass) {
  const Tally& tally = tester.tally();
  tester.start(pass);
  while (tester.step()) {
    if (isDue(tester.batches(), job.options.logPeriod)) {
      LOG(INFO) << fmt::format(" Batch={} samples={} AvgCost={:g}", tester.batches(),
                               tally.samples(), tally.averageCost());
    } else if (isDue(tester.batches(), job.options.dotPeriod)) {
      job.console.dot();
    }
  }
  LOG_IF(INFO, tally.samples() > 0)
      << fmt::format(" Pass={} samples={} AvgCost={:g} Eval: {}", pass, tally.samples(),
                     tally.averageCost(), tally.evaluation());
  const Tally& whole = tester.mergeTallies();
  if (!job.options.cluster || !job.team.leads()) return;
  LOG(INFO) << fmt::format(" Job pass={} samples={} cost={:g}", pass, whole.samples(),
                           whole.averageCost());
  LOG(INFO) << "distribute eval: " << whole.evaluation();
}

}  // namespace

std::optional<fs::path> firstModelToTest(const Job& job) {
  const Options& options = job.options;
  if (!options.modelList.empty()) return listedModels(options.modelList).front();
  if (testsInitialModel(job)) return job.initModelPath;
  if (options.testPass < 0) return std::nullopt;
  const int64_t period = std::max(options.savingPeriod, 1);
  const fs::path folder =
      passFolder(job.saveDir, (options.testPass + period - 1) / period * period);
  return isWhole(folder) ? std::optional(folder) : std::nullopt;
}

void runTestJob(const Job& job) {
  const Options& options = job.options;
  const std::unique_ptr<NeuralNetwork> network = job.makeNetwork(job.seed());
  const std::unique_ptr<ParameterUpdater> tables =
      job.team.keepsTablesOnServers()
          ? job.team.makeUpdater(job.file.config().opt_config(), *network)
          : nullptr;
  JobTimers timers;
  Tester tester(job, job.seed(), *network, timers);
  std::optional<Predictions> predictions;
  if (!options.predictOutputDir.empty()) {
    const auto& names = network->config().output_layer_names();
    tester.predictInto(predictions.emplace(options.predictOutputDir, options.trainerId,
                                           std::vector(names.begin(), names.end())));
  }

  visitModels(job, [&](int pass, const fs::path& model) {
    requireSameColumns(job.file.config().data_config(), model);
    loadParameters(*network, model, options.missingParameter);
    if (tables) tables->start();
    testModel(job, tester, pass);
    network->onPassEnd();
  });
  if (predictions) predictions->finish();
  if (options.profile) timers.log(*network);
}

}  // namespace paddle
