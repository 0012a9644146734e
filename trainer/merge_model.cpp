#include "trainer/merge_model.h"

#include <gflags/gflags.h>

#include <csignal>

#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/config_file.h"
#include "trainer/flag_parser.h"
#include "trainer/flags.h"
#include "trainer/threshold.h"
#include "utils/error.h"

DEFINE_string(config_file, "", "The config, of any kind");
DEFINE_string(model_dir, "", "The parameters: a pass folder, or a model in another form");
DEFINE_string(model_file, "", "The file to write, by custom NAME.paddle");
DEFINE_bool(legacy_format, false, "Write PaddlePaddle's merged model, which has no checksums");

namespace paddle {
namespace {

std::vector<std::string> mergeFlagNames() {
  return {"config_file", "model_dir", "model_file", "legacy_format",
          "config_args", "with_cost", "use_gpu"};
}

/// Returns the flags that are shared with `train`.
Options readFlags(std::span<const std::string> words) {
  auto given = parseFlags(words, mergeFlagNames(), {});
  for (const char* name : {"config_file", "model_dir", "model_file"}) {
    require(!given[name].empty(),
            "--{} is missing; expected: paddle merge_model --config_file=CONFIG "
            "--model_dir=FOLDER --model_file=FILE",
            name);
  }
  return readTrainFlags({});
}

ParameterList loadAll(const ModelConfig& network, const StoredModel& model) {
  ParameterList parameters;
  for (const ParameterConfig& config : network.parameters()) {
    parameters.push_back(std::make_shared<Parameter>(config));
  }
  allocateFlat(parameters, cpu(), /*withGradients=*/false);
  if (const ParameterList absent = model.load(parameters); !absent.empty()) {
    fail("{} has no values for parameter '{}'", FLAGS_model_dir, absent.front()->name());
  }
  return parameters;
}

}  // namespace

void mergeModel(std::span<const std::string> words, const Host& host) {
  const Options options = readFlags(words);
  requireOtherFile(FLAGS_model_file, FLAGS_config_file);
  const ConfigFile file(FLAGS_config_file, options.argumentsForConfig(), DataUse::None, host,
                        [](const ConfigFile&) { return FitOptions{.model = FLAGS_model_dir}; });
  file.warnIfIgnored(options.configArguments);
  const ParameterList parameters =
      loadAll(file.config().model_config(), *StoredModel::open(FLAGS_model_dir));

  std::signal(SIGXFSZ, SIG_IGN);  // so that a file past the size limit is an error like any other
  if (FLAGS_legacy_format) {
    saveMergedModel(FLAGS_model_file, file.config(), parameters);
  } else {
    TrainerConfig config = file.config();
    takeSavedThreshold(FLAGS_model_dir, config);
    saveModelFile(FLAGS_model_file, config, parameters);
  }
}

std::string describeMergeFlags() { return "\n" + describeFlags(mergeFlagNames()); }

}  // namespace paddle
