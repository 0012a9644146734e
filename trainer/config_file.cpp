#include "trainer/config_file.h"

#include "gserver/dataproviders/data_provider.h"
#include "gserver/machines/model_builder.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace {

void ensurePython(const Host& host) {
  if (!host.parseConfig) host.handOver();
}

bool readsPythonData(const TrainerConfig& config, DataUse use) {
  const bool training = use == DataUse::Training || use == DataUse::Both;
  const bool test = use == DataUse::Test || use == DataUse::Both;
  return (training && config.has_data_config() && needsPython(config.data_config())) ||
         (test && config.has_test_data_config() && needsPython(config.test_data_config()));
}

}  // namespace

std::string readConfigText(const std::string& path) {
  constexpr int64_t kLargestConfig = 16 << 20;
  return readFile(path, kLargestConfig);
}

ConfigFile::ConfigFile(std::string path, const std::string& arguments, DataUse use,
                       const Host& host)
    : path_(std::move(path)),
      content_(readConfigText(path_)),
      isText_(isTextConfig(path_, content_)),
      parser_(path_),
      config_(std::make_unique<TrainerConfig>()) {
  if (isText_) {
    loadText(use, host);
  } else {
    ensurePython(host);
    *config_ = host.parseConfig(path_, arguments);
  }
}

ConfigFile::~ConfigFile() = default;

void ConfigFile::loadText(DataUse use, const Host& host) {
  TrainerConfig& config = *config_;
  config = parser_.parse(content_);
  if (readsPythonData(config, use)) ensurePython(host);
  require(config.model_config().layers_size() > 0,
          "{}: the config has no layers; expected model_config {{ layers {{ ... }} }}", path_);

  ModelConfig& model = *config.mutable_model_config();
  if (config.has_test_data_config() && (use == DataUse::Test || !config.has_data_config())) {
    inContext(placeOf("test_data_config"),
              [&] { fillDataShapes(config.test_data_config(), model); });
  } else if (config.has_data_config()) {
    inContext(placeOf("data_config"), [&] { fillDataShapes(config.data_config(), model); });
  }

  ModelEntry current;
  try {
    model = completeModel(model, &current);
  } catch (const Error& error) {
    fail("{}: {}", parser_.placeOf(current), error.what());
  }
}

void ConfigFile::warnIfIgnored(const std::string& arguments) const {
  if (!isText_ || arguments.empty()) return;
  warnOnce(
      fmt::format("the config arguments '{}' are ignored: {} is a text config", arguments, path_));
}

}  // namespace paddle
