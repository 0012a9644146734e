#include "trainer/job.h"

#include <csignal>

#include "gserver/dataproviders/columns/columns.h"
#include "gserver/machines/network_types.h"
#include "math/cpu/threads.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/cluster/agreement.h"
#include "trainer/cluster/own_data.h"
#include "trainer/cluster/team.h"
#include "trainer/devices.h"
#include "trainer/fine_tuning.h"
#include "trainer/learning_checks.h"
#include "trainer/pass_folder.h"
#include "trainer/starting_point.h"
#include "trainer/statistics.h"
#include "trainer/training_flags.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace {

std::optional<std::filesystem::path> modelNamedByFlags(const Options& options) {
  if (options.job == JobKind::Test && !options.modelList.empty()) {
    return listedModels(options.modelList).front();
  }
  const std::string saveDir =
      options.saveDir.empty() ? TrainerConfig().save_dir() : options.saveDir;
  if (const auto latest = options.resume ? latestCheckpoint(saveDir) : std::nullopt)
    return latest->folder;
  if (!options.initModelPath.value_or("").empty()) return findModel(*options.initModelPath);
  if (!options.startPass) return std::nullopt;
  return folderToResume(saveDir, *options.startPass);
}

/// Without --config, a job runs the one that was saved with the model that it starts from.
std::string configPath(const Options& options) {
  if (!options.config.empty()) return options.config;
  const auto model = modelNamedByFlags(options);
  require(model.has_value(), "no config was given; expected --config=FILE");
  if (std::filesystem::is_regular_file(*model)) {
    require(StoredModel::open(*model)->config() != nullptr,
            "{} holds no network; expected --config=FILE", model->string());
    return *model;
  }
  return inContext("no --config was given, and the model has no copy",
                   [&] { return savedConfigPath(*model); });
}

DataUse dataUseOf(JobKind job) {
  if (job == JobKind::Train) return DataUse::Both;
  return job == JobKind::Test ? DataUse::Test : DataUse::Training;
}

Job combine(const Options& options, const ConfigFile& file, Console& console, Team& team) {
  const TrainerConfig& config = file.config();
  Job job{options,
          file,
          console,
          team,
          config.save_dir(),
          config.init_model_path(),
          config.start_pass()};
  if (!options.saveDir.empty()) job.saveDir = options.saveDir;
  if (options.startPass.value_or(0) > 0) job.startPass = *options.startPass;
  // An empty flag lets a run whose config names an initial model resume from its own checkpoint.
  if (options.initModelPath && (!options.initModelPath->empty() || job.startPass > 0)) {
    job.initModelPath = *options.initModelPath;
  }
  job.initModelPath = findModel(job.initModelPath);
  require(!job.saveDir.empty(), "{}: save_dir is empty", file.placeOf("save_dir"));
  require(job.startPass >= 0, "{}: start_pass is {}; expected 0 or more",
          file.placeOf("start_pass"), job.startPass);
  require(job.passCount() > 0, "{}: num_passes is {}; expected 1 or more",
          file.placeOf("num_passes"), job.passCount());
  require(config.opt_config().batch_size() > 0, "{}: batch_size is {}; expected 1 or more",
          file.placeOf("opt_config"), config.opt_config().batch_size());
  return job;
}

/// Where the job's fitted columns come from: the model that it starts from, or tests first.
FitOptions fitOptionsOf(const Job& job) {
  FitOptions fit{.maxBadRows = job.options.maxBadRows};
  if (job.options.job == JobKind::Test) {
    fit.model = firstModelToTest(job).value_or("");
  } else if (const StartingPoint start = findStartingPoint(job); start.model) {
    fit.model = *start.model;
    fit.isFineTuning = !start.resumes;
  }
  return fit;
}

ModelConfig withBeamSize(ModelConfig model, std::optional<int> beamSize) {
  if (!beamSize) return model;
  bool isRead = false;
  for (LayerConfig& layer : *model.mutable_layers()) {
    if (layer.type() != "maxid" || layer.has_beam_size()) continue;
    layer.set_beam_size(*beamSize);
    isRead = true;
  }
  if (!isRead) warnOnce("--beam_size is ignored: the network has no maxid layer that sets none");
  return model;
}

/// The file is first written when a pass ends, which is too late to learn of a mistyped path.
void checkPredictFile(const std::string& path, const ModelConfig& model) {
  const auto validates = [](const LayerConfig& layer) {
    return layer.type().ends_with("-validation");
  };
  if (std::ranges::none_of(model.layers(), validates)) {
    return warnOnce("--predict_file has no effect: the model has no validation layer");
  }
  std::error_code unknown;
  if (std::filesystem::is_regular_file(path, unknown)) return;
  inContext("--predict_file", [&] { writeFile(path, ""); });
}

int loadAndRun(const Options& options, const Host& host, Console& console, Team& team) {
  setThreadCount(options.threads > 0 ? options.threads : availableCores());
  // The others must know of this trainer before it does anything slow, such as fitting columns; but
  // not before it is sure to stay in this process, rather than hand the job over to Python.
  if (host.parseConfig) team.join();
  const ConfigFile file(configPath(options), options.argumentsForConfig(), dataUseOf(options.job),
                        host, [&](const ConfigFile& unfinished) {
                          team.join();
                          return fitOptionsOf(combine(options, unfinished, console, team));
                        });
  team.join();

  if (!options.logDir.empty()) console.copyTo(options.logDir);
  for (const std::string& warning : options.warnings) warnOnce(warning);
  file.warnIfIgnored(options.configArguments);
  if (options.maxBadRows && !usesColumns(file.config().data_config())) {
    warnOnce("--max_bad_rows is ignored: the data has no columns");
  }
  std::signal(SIGXFSZ, SIG_IGN);  // so that a file past the size limit is an error like any other
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends a `tee` that reads the log, before the save

  const Job job = combine(options, file, console, team);
  requireSameJob(job);
  switch (options.job) {
    case JobKind::Train:
      return runTrainJob(job);
    case JobKind::Test:
      runTestJob(job);
      break;
    case JobKind::Time:
      runTimeJob(job);
      break;
    case JobKind::CheckGradients:
      runCheckgradJob(job);
      break;
  }
  return 0;
}

}  // namespace

int Job::passCount() const { return options.passCount.value_or(file.config().num_passes()); }

bool Job::hasTestData() const { return file.config().has_test_data_config(); }

std::unique_ptr<NeuralNetwork> Job::makeNetwork(uint64_t seed) const {
  NetworkOptions settings =
      onDevices(options, {.optimize = options.optimize,
                          .trainable = options.job != JobKind::Test,
                          .seed = seed,
                          .logErrorClipping = options.logErrorClipping,
                          .predictFile = team.leads() ? options.predictFile : "",
                          .keepsStateBesideRows = true});
  team.placeTables(settings);
  ModelConfig model = withBeamSize(file.config().model_config(), options.beamSize);
  if (settings.trainable) freezeParameters(frozenParameters(settingsOf(*this)), model);
  auto network = inContext(file.path(), [&] { return paddle::makeNetwork(model, settings); });
  if (settings.trainable) inContext(file.path(), [&] { requireAbleToLearn(*network); });
  if (!settings.predictFile.empty()) checkPredictFile(options.predictFile, network->config());
  if (options.showLayerStats) keepLayerOutputs(*network);
  return network;
}

ProviderOptions Job::providerOptions(const Random& random) const {
  return {.batchSize = file.config().opt_config().batch_size(),
          .random = random,
          .cacheFolder = options.job == JobKind::Train ? (saveDir / "cache").string() : ""};
}

std::unique_ptr<DataProvider> Job::makeTrainingData(uint64_t seed) const {
  const TrainerConfig& config = file.config();
  require(config.has_data_config(), "{}: the config has no training data", file.path());
  ProviderOptions settings = providerOptions(Random(seed).fork("training data"));
  settings.isReadOnce = options.job == JobKind::Train && passCount() == 1;
  return inContext(file.placeOf("data_config"),
                   [&] { return makeOwnData(*this, "training", config.data_config(), settings); });
}

std::unique_ptr<DataProvider> Job::makeTestData(uint64_t seed) const {
  const TrainerConfig& config = file.config();
  require(hasTestData(), "{}: the config has no test data", file.path());
  ProviderOptions settings = providerOptions(Random(seed).fork("test data"));
  settings.isTraining = false;
  settings.neverShuffle = options.job == JobKind::Test;
  return inContext(file.placeOf("test_data_config"), [&] {
    return makeOwnData(*this, "test",
                       completeTestData(config.data_config(), config.test_data_config()), settings);
  });
}

int runJob(const Options& options, const Host& host, Console& console) {
  Team team(options);
  try {
    const int status = loadAndRun(options, host, console, team);
    team.leave();
    return status;
  } catch (const std::exception& error) {
    team.abandon(error.what());
    throw;
  }
}

}  // namespace paddle
