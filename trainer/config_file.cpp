#include "trainer/config_file.h"

#include <google/protobuf/text_format.h>

#include <filesystem>

#include "gserver/dataproviders/data_provider.h"
#include "gserver/machines/model_builder.h"
#include "parameter/stored_model.h"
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

/// Every binary config has the tag of its layers, a control character. A file that is named like a
/// model must not run as Python either, whatever is in it.
bool isBinary(const std::filesystem::path& path, const std::string& content) {
  if (path.extension() == ".py") return false;
  for (const char* suffix : {".paddle", ".bin", ".tar", ".gz", ".tgz"}) {
    if (path.extension() == suffix) return true;
  }
  return content.find_first_of(std::string{'\x12', '\0'}) != std::string::npos;
}

}  // namespace

std::string readConfigText(const std::string& path) { return readFile(path, kLargestConfigBytes); }

ConfigFile::ConfigFile(std::string path, const std::string& arguments, DataUse use,
                       const Host& host)
    : path_(std::move(path)),
      parser_(path_),
      config_(std::make_unique<TrainerConfig>()),
      kind_(read()) {
  if (kind_ == Kind::Python) {
    ensurePython(host);
    *config_ = host.parseConfig(path_, arguments);
  } else {
    complete(use, host);
  }
}

ConfigFile::~ConfigFile() = default;

ConfigFile::Kind ConfigFile::read() {
  if (isStoredModel(path_)) {
    readFromModel();
    return Kind::Model;
  }
  content_ = readConfigText(path_);
  if (isTextConfig(path_, content_)) {
    *config_ = parser_.parse(content_);
    return Kind::Text;
  }
  if (!isBinary(path_, content_)) return Kind::Python;
  *config_ = parseBinaryConfig(content_, path_);
  return Kind::Binary;
}

void ConfigFile::readFromModel() {
  const auto model = StoredModel::open(path_);
  require(model->config() != nullptr, "{} is {}; expected a config, or a model file that has one",
          path_, model->form());
  *config_ = *model->config();
  config_->clear_config_files();  // or checkpoints would copy whichever files the model names
  google::protobuf::TextFormat::Printer printer;
  printer.SetHideUnknownFields(true);
  printer.PrintToString(*config_, &content_);
}

std::string ConfigFile::nameOfCopy() const {
  std::filesystem::path name = std::filesystem::path(path_).filename();
  return kind_ == Kind::Model ? name.replace_extension(".pbtxt") : name;
}

void ConfigFile::complete(DataUse use, const Host& host) {
  TrainerConfig& config = *config_;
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
  require(use == DataUse::None || config.has_data_config() || config.has_test_data_config() ||
              config.has_opt_config(),
          "{}: the config is a network alone, with no data; expected a --config that names some",
          path_);
}

void ConfigFile::warnIfIgnored(const std::string& arguments) const {
  if (kind_ == Kind::Python || arguments.empty()) return;
  warnOnce(
      fmt::format("the config arguments '{}' are ignored: {} is not Python", arguments, path_));
}

}  // namespace paddle
