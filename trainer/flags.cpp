#include "trainer/flags.h"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "trainer/cluster/cluster_flags.h"
#include "trainer/devices.h"
#include "trainer/flag_parser.h"
#include "trainer/ignored_flags.h"
#include "trainer/training_flags.h"
#include "utils/error.h"
#include "utils/suggest.h"

DEFINE_string(config, "", "The config: Python, text, binary, or the one in a model file");
DEFINE_string(config_args, "", "k=v,k=v: what a Python config reads with get_config_arg");
DEFINE_string(job, "train", "train, test, time or checkgrad");
DEFINE_int32(num_passes, 100,
             "train: how many passes, else the config's; test: the end of their range");
DEFINE_int32(start_pass, 0, "The number of the first pass; continues the run in save_dir");
DEFINE_string(init_model_path, "", "A model folder, file or archive to start from, or to test");
DEFINE_string(load_missing_parameter_strategy, "fail", "For an absent one: fail, rand or zero");
DEFINE_string(save_dir, "", "Where checkpoints go; else the config's, or ./output/model");
DEFINE_uint64(seed, 1, "Decides initial values, shuffling and dropout; 0 takes the clock");
DEFINE_int64(max_bad_rows, 0,
             "How many rows of a file set may be skipped as bad; else the config's");
DEFINE_int32(beam_size, 1, "How many ids a maxid layer gives for each row, unless it says");
DEFINE_bool(prev_batch_state, false, "Each batch continues the sequences of the one before");
DEFINE_bool(optimize, true, "False runs the layers as written, with no fusion or change of layout");
DEFINE_bool(profile, false, "At the end, print the time spent in each layer");
DEFINE_int32(test_period, 0, "train: also test every so many batches; time: the batches to time");
DEFINE_int32(log_period, 100, "Batches between progress lines; 0 prints none");
DEFINE_int32(dot_period, 1, "Batches between dots; 0 prints none");
DEFINE_bool(log_clipping, false, "Log each time a parameter's gradient is clipped");
DEFINE_bool(log_error_clipping, false, "Log each time a layer's output gradient is clipped");
DEFINE_string(predict_file, "", "A file for the rows that validation layers see in a pass");
DEFINE_bool(show_layer_stat, false, "Log statistics of every layer's output, each batch");

DEFINE_int32(saving_period, 1, "Save the passes whose number is a multiple of this, and the last");
DEFINE_int32(saving_period_by_batches, 0, "Also test and save inside a pass, this often");
DEFINE_bool(resume, false, "Continue from the latest checkpoint in save_dir, if there is one");
DEFINE_bool(progress_bar, false, "In place of dots and batch lines; on by itself on a terminal");
DEFINE_bool(save_only_one, false, "After each save, delete this run's previous checkpoint");
DEFINE_int32(average_test_period, 0, "Score the averaged model on training batches, this often");
DEFINE_int32(show_parameter_stats_period, 0, "Batches between statistics of the parameters");

DEFINE_int32(test_pass, -1, "The first pass of save_dir to test");
DEFINE_int32(test_wait, 0, "If not 0, wait for passes that are not saved yet");
DEFINE_string(model_list, "", "A file of models to test, one a line");
DEFINE_string(predict_output_dir, "", "A folder to write the network's outputs to");

DEFINE_bool(feed_data, false, "Read a new batch for each step");
DEFINE_double(checkgrad_eps, 0, "The step, as a share of the cost; 0 searches for a good one");

DEFINE_bool(with_cost, true, "Means whatever the config makes of it");
DECLARE_bool(parallel_nn);
DECLARE_bool(use_gpu);

namespace paddle {
namespace {

struct FlagGroup {
  const char* title;
  std::vector<std::string> names;
  /// The one job that reads these flags, if it is not all of them.
  std::optional<JobKind> job;
};

/// A flag is accepted only if it is listed here.
std::vector<FlagGroup> flagGroups() {
  return {
      {"The job",
       {"config", "config_args", "job", "num_passes", "start_pass", "init_model_path",
        "load_missing_parameter_strategy", "save_dir", "saving_period", "test_period", "seed",
        "beam_size", "prev_batch_state", "max_bad_rows"}},
      {"Speed", {"trainer_count", "optimize", "profile"}},
      {"Devices", deviceFlagNames()},
      {"The log",
       {"log_period", "dot_period", "log_clipping", "log_error_clipping", "show_layer_stat",
        "predict_file", "log_dir", "minloglevel"}},
      {"For --job=train",
       {"resume", "keep_checkpoints", "save_only_one", "saving_period_by_batches", "progress_bar",
        "average_test_period", "show_parameter_stats_period"},
       JobKind::Train},
      {"For --job=train: what the validation data decides",
       {"early_stopping", "patience", "min_delta", "higher_is_better", "decision_threshold",
        "save_best"},
       JobKind::Train},
      {"For --job=train: fine-tuning", {"replace", "freeze"}, JobKind::Train},
      {"For --job=test",
       {"test_pass", "test_wait", "model_list", "predict_output_dir"},
       JobKind::Test},
      {"For --job=time", {"feed_data"}, JobKind::Time},
      {"For --job=checkgrad", {"checkgrad_eps"}, JobKind::CheckGradients},
      {"Handed to a Python config", {"with_cost"}},
      {"Several trainers; `paddle launch` sets what they need", clusterFlagNames()},
  };
}

using GivenFlags = std::map<std::string, std::string>;

template <class T>
T choose(const char* flag, const std::string& value, const std::map<std::string, T>& choices) {
  if (const auto found = choices.find(value); found != choices.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& [name, choice] : choices) names.push_back(name);
  fail("--{}: {}", flag, unknownName("value", value, names));
}

void readJob(const GivenFlags& given, Options& options) {
  options.job = choose<JobKind>("job", FLAGS_job,
                                {{"train", JobKind::Train},
                                 {"test", JobKind::Test},
                                 {"time", JobKind::Time},
                                 {"checkgrad", JobKind::CheckGradients}});
  options.config = FLAGS_config;
  options.configArguments = FLAGS_config_args;
  readClusterFlags(given, options);
  options.flagsForConfig = fmt::format(
      "trainer_id={},local={:d},with_cost={:d},use_gpu={:d},parallel_nn={:d},use_mkldnn=0,"
      "cudnn_version=0",
      options.trainerId, options.cluster == nullptr, FLAGS_with_cost, FLAGS_use_gpu,
      FLAGS_parallel_nn);
  if (given.contains("num_passes")) options.passCount = within("num_passes", FLAGS_num_passes, 1);
  options.carriesState = FLAGS_prev_batch_state;
  require(FLAGS_max_bad_rows >= 0, "--max_bad_rows is {}; expected 0 or more", FLAGS_max_bad_rows);
  if (given.contains("max_bad_rows")) options.maxBadRows = FLAGS_max_bad_rows;
  options.feedData = FLAGS_feed_data;
  if (given.contains("beam_size")) options.beamSize = within("beam_size", FLAGS_beam_size, 1);
  require(FLAGS_checkgrad_eps >= 0 && std::isfinite(FLAGS_checkgrad_eps),
          "--checkgrad_eps is {}; expected a small positive number", FLAGS_checkgrad_eps);
  if (FLAGS_checkgrad_eps > 0) options.checkgradStep = FLAGS_checkgrad_eps;
  if (given.contains("seed")) {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    options.seed = FLAGS_seed != 0 ? FLAGS_seed : now;
  }
}

void readCheckpoints(const GivenFlags& given, Options& options) {
  if (given.contains("init_model_path")) options.initModelPath = FLAGS_init_model_path;
  if (given.contains("start_pass")) options.startPass = within("start_pass", FLAGS_start_pass, 0);
  options.missingParameter = choose<MissingParameter>("load_missing_parameter_strategy",
                                                      FLAGS_load_missing_parameter_strategy,
                                                      {{"fail", MissingParameter::Fail},
                                                       {"rand", MissingParameter::Randomize},
                                                       {"zero", MissingParameter::Zero}});
  options.saveDir = FLAGS_save_dir;
  options.savingPeriod = within("saving_period", FLAGS_saving_period, 1);
  options.savingPeriodByBatches =
      within("saving_period_by_batches", FLAGS_saving_period_by_batches, 0);
  options.saveOnlyOne = FLAGS_save_only_one;
  require(!FLAGS_save_only_one || !given.contains("keep_checkpoints"),
          "both --save_only_one and --keep_checkpoints are given; expected one");
  if (options.job != JobKind::Train) return;
  options.resume = FLAGS_resume;
  options.overrides = readOverrides(given);
}

void readTests(Options& options) {
  options.testPeriod = within("test_period", FLAGS_test_period, 0);
  options.averageTestPeriod = within("average_test_period", FLAGS_average_test_period, 0);
  require(FLAGS_average_test_period == 0 || isDue(FLAGS_average_test_period, FLAGS_log_period),
          "--average_test_period is {}; expected a multiple of --log_period, which is {}",
          FLAGS_average_test_period, FLAGS_log_period);
  options.testPass = within("test_pass", FLAGS_test_pass, -1);
  options.waitForPasses = FLAGS_test_wait != 0;
  options.modelList = FLAGS_model_list;
  options.predictOutputDir = FLAGS_predict_output_dir;
}

void readLog(const GivenFlags& given, Options& options) {
  if (given.contains("progress_bar")) options.progressBar = FLAGS_progress_bar;
  options.wantsBatchLines = given.contains("log_period") || given.contains("log_dir");
  options.logDir = FLAGS_log_dir;
  options.logPeriod = within("log_period", FLAGS_log_period, 0);
  options.dotPeriod = within("dot_period", FLAGS_dot_period, 0);
  options.parameterStatsPeriod =
      within("show_parameter_stats_period", FLAGS_show_parameter_stats_period, 0);
  options.showLayerStats = FLAGS_show_layer_stat;
  options.logClipping = FLAGS_log_clipping;
  options.logErrorClipping = FLAGS_log_error_clipping;
  options.predictFile = FLAGS_predict_file;
}

void readSpeed(Options& options) {
  options.optimize = FLAGS_optimize;
  options.profile = FLAGS_profile;
}

std::vector<std::string> warningsAbout(const GivenFlags& given, const IgnoredFlags& ignored,
                                       JobKind job) {
  std::vector<std::string> warnings;
  const auto add = [&](const std::string& name, const std::string& reason) {
    if (given.contains(name)) warnings.push_back(fmt::format("--{} is ignored: {}", name, reason));
  };
  for (const auto& [name, flag] : ignored) add(name, flag.reason);
  for (const FlagGroup& group : flagGroups()) {
    if (group.job.value_or(job) == job) continue;
    for (const std::string& name : group.names) add(name, "it is not for --job=" + FLAGS_job);
  }
  if (FLAGS_prev_batch_state && job == JobKind::CheckGradients) {
    add("prev_batch_state", "--job=checkgrad reads only one batch");
  }
  return warnings;
}

}  // namespace

int within(const char* flag, int value, int least, int most) {
  require(value >= least, "--{} is {}; expected {} or more", flag, value, least);
  require(value <= most, "--{} is {}; expected {} or less", flag, value, most);
  return value;
}

std::vector<std::string> trainFlagNames() {
  std::vector<std::string> names;
  for (const FlagGroup& group : flagGroups()) {
    names.insert(names.end(), group.names.begin(), group.names.end());
  }
  return names;
}

Options readTrainFlags(std::span<const std::string> words) {
  const IgnoredFlags ignored = ignoredFlags();
  const GivenFlags given = parseFlags(words, trainFlagNames(), ignored);

  Options options;
  readJob(given, options);
  readCheckpoints(given, options);
  readTests(options);
  readLog(given, options);
  readSpeed(options);
  std::ranges::move(warningsAbout(given, ignored, options.job),
                    std::back_inserter(options.warnings));
  readDeviceFlags(options);
  return options;
}

std::string describeFlags(const std::vector<std::string>& names) {
  const std::map<std::string, std::string> glogFlags = {
      {"log_dir", "Also write the log to files in this folder"},
      {"minloglevel", "1 logs only warnings, and 2 nothing"}};
  std::string text;
  for (const std::string& name : names) {
    const auto flag = gflags::GetCommandLineFlagInfoOrDie(name.c_str());
    text += fmt::format("  --{:<37} {}\n", name + "=" + flag.default_value,
                        glogFlags.contains(name) ? glogFlags.at(name) : flag.description);
  }
  return text;
}

std::string describeTrainFlags() {
  std::string text;
  for (const FlagGroup& group : flagGroups()) {
    text += fmt::format("\n{}:\n{}", group.title, describeFlags(group.names));
  }
  return text;
}

}  // namespace paddle
