#include "trainer/predict/model_use.h"

#include <fmt/format.h>
#include <gflags/gflags.h>
#include <unistd.h>

#include "gserver/dataproviders/columns/columns.h"
#include "gserver/dataproviders/model_inputs.h"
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

ModelUse::ModelUse(std::span<const std::string> words, std::vector<std::string> more,
                   const Host& host)
    : flags_(words, withSharedFlags(std::move(more))),
      options_(readTrainFlags({})),
      path_(givenModel()) {
  require(FLAGS_batch_size >= 0, "--batch_size is {}; expected 1 or more", FLAGS_batch_size);
  if (flags_.inputs.empty()) {
    require(!isGiven("input") && isatty(STDIN_FILENO) == 0,
            "no input was given; expected --input=FILE");
    flags_.inputs = {"-"};
  }
  setThreadCount(options_.threads > 0 ? options_.threads : availableCores());
  readConfig(host);
  for (const std::string& warning : options_.warnings) warnOnce(warning);
  if (readsColumns()) return;
  std::vector<std::string> unread = formatFlagNames();
  unread.emplace_back("max_bad_rows");
  for (const std::string& flag : unread) {
    if (isGiven(flag)) warnOnce(fmt::format("--{} is ignored: the model has no columns", flag));
  }
}

void ModelUse::readConfig(const Host& host) {
  const auto stored = StoredModel::open(path_);
  if (options_.config.empty() && stored->config() != nullptr) {
    config_ = *stored->config();
    *config_.mutable_model_config() =
        inContext(path_.string(), [&] { return completeModel(config_.model_config()); });
    if (isGiven("config_args")) warnOnce("--config_args is ignored: the model's config is fixed");
    return;
  }
  std::error_code absent;
  require(!options_.config.empty() || fs::exists(path_ / kConfigNameFile, absent),
          "{} holds no network; expected a model file, a pass folder, or also --config=FILE",
          path_.string());
  const ConfigFile file(options_.config.empty() ? savedConfigPath(path_) : options_.config,
                        options_.argumentsForConfig(), DataUse::None, host,
                        [&](const ConfigFile&) { return FitOptions{.model = path_}; });
  file.warnIfIgnored(options_.configArguments);
  config_ = file.config();
  takeSavedThreshold(path_, config_);
  if (stored->config() != nullptr && stored->config()->has_decision_threshold()) {
    config_.mutable_decision_threshold()->set_value(stored->config()->decision_threshold().value());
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

int64_t ModelUse::batchSize(int64_t usual) const {
  return FLAGS_batch_size > 0 ? FLAGS_batch_size : usual;
}

std::unique_ptr<NeuralNetwork> ModelUse::load(const ModelConfig& part) const {
  auto network = inContext(
      path_.string(), [&] { return makeNetwork(part, onDevices(options_, {.trainable = false})); });
  const ParameterList absent = StoredModel::open(path_)->load(network->getParameters());
  if (!absent.empty()) {
    fail("{} has no values for parameter '{}'", path_.string(), absent.front()->name());
  }
  return network;
}

bool ModelUse::readsColumns() const { return usesColumns(config_.data_config()); }

DataConfig ModelUse::columnData() const {
  const DataConfig& training = config_.data_config();
  DataConfig files;
  files.mutable_file_names()->Assign(inputs().begin(), inputs().end());
  *files.mutable_format() = training.format();
  flags_.applyTo(*files.mutable_format());
  files.set_max_bad_rows(isGiven("max_bad_rows") ? FLAGS_max_bad_rows : training.max_bad_rows());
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
