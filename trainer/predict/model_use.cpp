#include "trainer/predict/model_use.h"

#include <fmt/format.h>
#include <gflags/gflags.h>
#include <unistd.h>

#include "gserver/dataproviders/columns/columns.h"
#include "gserver/dataproviders/model_inputs.h"
#include "gserver/layers/fixed_weights.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/network_types.h"
#include "math/cpu/threads.h"
#include "parameter/stored_model.h"
#include "trainer/config_file.h"
#include "trainer/devices.h"
#include "trainer/flags.h"
#include "trainer/pass_folder.h"
#include "trainer/threshold.h"
#include "utils/error.h"
#include "utils/logging.h"

DEFINE_string(model, "", "A model file, a pass folder, or a save folder that has a best.paddle");
DEFINE_int32(batch_size, 0, "Rows at a time; 0 chooses");
DECLARE_int64(max_bad_rows);

namespace paddle::predict {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> withSharedFlags(std::vector<std::string> names) {
  names.insert(names.end(), {"model", "config", "config_args", "max_bad_rows", "batch_size",
                             "trainer_count", "minloglevel"});
  std::ranges::move(deviceFlagNames(), std::back_inserter(names));
  return names;
}

fs::path givenModel() {
  require(!FLAGS_model.empty(), "--model is missing; expected a model file or a pass folder");
  return findModel(FLAGS_model);
}

}  // namespace

TrainerConfig configOfModel(const fs::path& path, const Options& options, const Host& host) {
  const auto stored = StoredModel::open(path);
  if (options.config.empty() && stored->config() != nullptr) {
    TrainerConfig config = *stored->config();
    *config.mutable_model_config() =
        inContext(path.string(), [&] { return completeModel(config.model_config()); });
    if (!options.configArguments.empty()) {
      warnOnce("--config_args is ignored: the model's config is fixed");
    }
    return config;
  }
  std::error_code absent;
  require(!options.config.empty() || fs::exists(path / kConfigNameFile, absent),
          "{} holds no network; expected a model file, a pass folder, or also --config=FILE",
          path.string());
  const ConfigFile file(options.config.empty() ? savedConfigPath(path) : options.config,
                        options.argumentsForConfig(), DataUse::None, host,
                        [&](const ConfigFile&) { return FitOptions{.model = path}; });
  file.warnIfIgnored(options.configArguments);
  TrainerConfig config = file.config();
  takeSavedThreshold(path, config);
  if (stored->config() != nullptr && stored->config()->has_decision_threshold()) {
    config.mutable_decision_threshold()->set_value(stored->config()->decision_threshold().value());
  }
  return config;
}

void loadValues(const fs::path& path, const NeuralNetwork& network) {
  loadValues(path, network.getParameters());
}

void loadValues(const fs::path& path, const ParameterList& parameters) {
  const ParameterList absent = StoredModel::open(path)->load(parameters);
  if (!absent.empty()) {
    fail("{} has no values for parameter '{}'", path.string(), absent.front()->name());
  }
}

ModelUse::ModelUse(std::span<const std::string> words, std::vector<std::string> more,
                   const Host& host)
    : flags_(words, withSharedFlags(std::move(more))),
      options_(readTrainFlags({})),
      path_(givenModel()),
      batchSize_(FLAGS_batch_size) {
  require(FLAGS_batch_size >= 0, "--batch_size is {}; expected 1 or more", FLAGS_batch_size);
  if (flags_.inputs.empty()) {
    require(!isGiven("input") && isatty(STDIN_FILENO) == 0,
            "no input was given; expected --input=FILE");
    flags_.inputs = {"-"};
  }
  setThreadCount(options_.threads > 0 ? options_.threads : availableCores());
  config_ = configOfModel(path_, options_, host);
  format_ = config_.data_config().format();
  flags_.applyTo(format_);
  maxBadRows_ = isGiven("max_bad_rows") ? FLAGS_max_bad_rows : config_.data_config().max_bad_rows();
  for (const std::string& warning : options_.warnings) warnOnce(warning);
  if (readsColumns()) return;
  std::vector<std::string> unread = formatFlagNames();
  unread.emplace_back("max_bad_rows");
  for (const std::string& flag : unread) {
    if (isGiven(flag)) warnOnce(fmt::format("--{} is ignored: the model has no columns", flag));
  }
}

std::string ModelUse::describeFlags(const std::string& own) {
  return fmt::format(
      "\n{}{}\nFor files that are not read as the training files were:\n{}\n"
      "Rarely needed. --config replaces the model's own network:\n{}\nDevices:\n{}",
      paddle::describeFlags({"model", "input", "max_bad_rows"}), own,
      paddle::describeFlags(formatFlagNames()),
      paddle::describeFlags(
          {"config", "config_args", "batch_size", "trainer_count", "minloglevel"}),
      paddle::describeFlags(deviceFlagNames()));
}

void ModelUse::setInputs(std::vector<std::string> inputs, const std::string& format) {
  flags_.inputs = std::move(inputs);
  formatOfInputs_ = format;
}

int64_t ModelUse::batchSize(int64_t usual) const { return batchSize_ > 0 ? batchSize_ : usual; }

NetworkOptions ModelUse::networkOptions() const {
  return onDevices(options_,
                   {.trainable = false, .fixedWeights = std::make_shared<FixedWeights>()});
}

std::unique_ptr<NeuralNetwork> ModelUse::load(const ModelConfig& part) const {
  auto network = inContext(path_.string(), [&] { return makeNetwork(part, networkOptions()); });
  loadValues(path_, *network);
  return network;
}

bool ModelUse::readsColumns() const { return usesColumns(config_.data_config()); }

DataConfig ModelUse::columnData() const {
  const DataConfig& training = config_.data_config();
  DataConfig files;
  files.mutable_file_names()->Assign(inputs().begin(), inputs().end());
  if (formatOfInputs_.empty()) {
    *files.mutable_format() = format_;
  } else {
    files.mutable_format()->set_type(formatOfInputs_);
  }
  files.set_max_bad_rows(maxBadRows_);
  files.set_cache(false);
  DataConfig data = completeTestData(training, std::move(files));
  data.clear_cache_dir();
  return data;
}

/// Each is scaled as the training array of its layer was.
DataConfig ModelUse::arrayData(const ModelConfig& part) const {
  const auto& trained = config_.data_config().array();
  const std::vector<DataLayer> layers = inputsByNetwork(part).front();
  DataConfig data;
  for (const std::string& input : inputs()) {
    require(!input.ends_with(".npz"),
            "{}: for this model, only predict with an .npz output reads an .npz file", input);
    const size_t equals = input.find('=');
    const bool isNamed = equals != std::string::npos && !fs::exists(input);
    require(isNamed || layers.size() == 1, "{} names no layer", input);
    const std::string layer = isNamed ? input.substr(0, equals) : layers.front().name;
    ArrayConfig& array = *data.add_array();
    const auto known = std::ranges::find(trained, layer, &ArrayConfig::layer);
    if (known != trained.end()) array = *known;
    array.set_layer(layer);
    array.set_file(isNamed ? input.substr(equals + 1) : input);
    if (array.file() == "-") array.set_file("/dev/stdin");
  }
  return data;
}

std::unique_ptr<DataProvider> ModelUse::openBatches(const ModelConfig& part,
                                                    int64_t batchSize) const {
  const auto open = [&](const DataConfig& data) {
    auto provider = makeDataProvider(
        data, part,
        {.batchSize = batchSize, .isTraining = false, .neverShuffle = true, .isReadOnce = true});
    provider->startPass(0);
    return provider;
  };
  if (readsColumns()) return open(columnData());
  try {
    return open(arrayData(part));
  } catch (const Error& error) {
    fail(
        "{}\n{} was trained {}, so it cannot read raw rows. It takes a NumPy or IDX file for each "
        "input: --input={}=FILE. For a provider's own files, use paddle train --job=test",
        error.what(), path_.string(),
        needsPython(config_.data_config()) ? "through a Python provider" : "without columns",
        fmt::join(part.input_layer_names(), "=FILE,"));
  }
}

}  // namespace paddle::predict
