#include "trainer/config_file.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <filesystem>

#include "gserver/dataproviders/columns/columns.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/sub_models.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/imported_graph.h"
#include "trainer/input_shapes.h"
#include "trainer/slot_wiring.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Set while a Python config runs, which calls back through the interpreter.
thread_local std::function<FitOptions()> optionsOfRunningConfig;

struct RunningConfig {
  explicit RunningConfig(std::function<FitOptions()> options) {
    optionsOfRunningConfig = std::move(options);
  }
  RunningConfig(const RunningConfig&) = delete;
  ~RunningConfig() { optionsOfRunningConfig = nullptr; }
};

void ensurePython(const Host& host) {
  if (!host.parseConfig) host.handOver();
}

bool readsPythonData(const TrainerConfig& config, DataUse use) {
  const bool training = use == DataUse::Training || use == DataUse::Both;
  const bool test = use == DataUse::Test || use == DataUse::Both;
  return (training && config.has_data_config() && needsPython(config.data_config())) ||
         (use == DataUse::Both && config.has_validation_data_config() &&
          needsPython(config.validation_data_config())) ||
         (test && config.has_test_data_config() && needsPython(config.test_data_config()));
}

/// The first data layer that still needs a size, or null.
const LayerConfig* findUnsized(const ModelConfig& model) {
  const LayerOwners owners(model);
  const auto found = std::ranges::find_if(model.layers(), [&](const LayerConfig& layer) {
    return layer.type() == "data" && layer.size() == 0 && !layer.holds_keys() &&
           !owners.isGroupOutput(layer.name());
  });
  return found == model.layers().end() ? nullptr : &*found;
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

void fitForRunningConfig(DataConfig& data) {
  fitColumns(data, optionsOfRunningConfig ? optionsOfRunningConfig() : FitOptions());
}

std::string readConfigText(const std::string& path) { return readFile(path, kLargestConfigBytes); }

ConfigFile::ConfigFile(std::string path, const std::string& arguments, DataUse use,
                       const Host& host, const ChooseFit& chooseFit)
    : path_(std::move(path)),
      parser_(path_),
      config_(std::make_unique<TrainerConfig>()),
      kind_(read()) {
  if (kind_ == Kind::Python) {
    runPython(arguments, host, chooseFit);
  } else {
    complete(use, host, chooseFit);
  }
  if (!config_->has_imported_graph() && !outputPorts(config_->model_config()).empty()) {
    adoptImportedGraph(fitOptions(chooseFit).model, *config_);
  }
  if (!usesColumns(config_->data_config())) return;
  connectColumns(fitOptions(chooseFit).maxBadRows);
  if (use != DataUse::Both) return;
  inContext(path_, [&] {
    checkHeldOutFiles(config_->data_config(), config_->validation_data_config(),
                      config_->test_data_config());
  });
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
    if (config_->has_imported_graph()) {
      warnOnce(placeOf("imported_graph") + ": imported_graph is ignored: only a model can hold it");
      config_->clear_imported_graph();
    }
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
  TrainerConfig copy = *config_;
  if (copy.has_data_config()) copy.mutable_data_config()->clear_fitted();  // a file of its own
  copy.clear_imported_graph();                                             // so is this
  printer.PrintToString(copy, &content_);
}

std::string ConfigFile::nameOfCopy() const {
  std::filesystem::path name = std::filesystem::path(path_).filename();
  return kind_ == Kind::Model ? name.replace_extension(".pbtxt") : name;
}

FitOptions ConfigFile::fitOptions(const ChooseFit& chooseFit) const {
  FitOptions options = chooseFit ? chooseFit(*this) : FitOptions();
  const std::filesystem::path folder = std::filesystem::absolute(path_).parent_path();
  std::error_code absent;
  if (options.model.empty() && kind_ != Kind::Model &&
      std::filesystem::exists(folder / kFittedFile, absent)) {
    options.model = folder;
  }
  return options;
}

/// A config fits its columns while it runs, and may name its save folder or starting model only
/// afterwards. In that rare case it runs again.
void ConfigFile::runPython(const std::string& arguments, const Host& host,
                           const ChooseFit& chooseFit) {
  ensurePython(host);
  std::optional<FitOptions> used;
  const RunningConfig running([&] {
    try {
      if (!used) used = fitOptions(chooseFit);
    } catch (const Error&) {
      used.emplace();  // the folder to resume from may be one that the config has yet to name
    }
    return *used;
  });
  *config_ = host.parseConfig(path_, arguments);
  if (!used) return;
  if (const FitOptions wanted = fitOptions(chooseFit); wanted != *used) {
    used = wanted;
    *config_ = host.parseConfig(path_, arguments);
  }
}

/// Returns how many layers were put in front of the config's own.
int ConfigFile::fillShapes(DataUse use, const ChooseFit& chooseFit) {
  TrainerConfig& config = *config_;
  ModelConfig& model = *config.mutable_model_config();
  require(config.test_data_config().slot().empty(),
          "{}: the test data has slots; expected them in data_config, whose slots it uses",
          placeOf("test_data_config"));
  if (usesColumns(config.data_config())) {
    const FitOptions options = fitOptions(chooseFit);
    inContext(placeOf("data_config"), [&] { fitColumns(*config.mutable_data_config(), options); });
    return inContext(placeOf("model_config"),
                     [&] { return fillFromSlots(config.data_config(), model); });
  }
  if (config.has_data_config() || config.has_test_data_config())
    fillShapesFromFiles(use, chooseFit);
  return 0;
}

/// A checkpoint is asked only if the files fail, since all of its state is read to verify it.
void ConfigFile::fillShapesFromFiles(DataUse use, const ChooseFit& chooseFit) {
  ModelConfig& model = *config_->mutable_model_config();
  const bool byTest =
      config_->has_test_data_config() && (use == DataUse::Test || !config_->has_data_config());
  try {
    inContext(placeOf(byTest ? "test_data_config" : "data_config"), [&] {
      fillDataShapes(byTest ? config_->test_data_config() : config_->data_config(), model);
    });
  } catch (const Error& error) {
    if (use != DataUse::None || findUnsized(model) == nullptr) throw;
    const std::filesystem::path saved = fitOptions(chooseFit).model;
    takeSavedInputShapes(saved.empty() ? std::filesystem::absolute(path_).parent_path() : saved,
                         model);
    if (const LayerConfig* layer = findUnsized(model)) {
      fail("{}\nThe data is read only for the size of data layer '{}'; write that into the config",
           error.what(), layer->name());
    }
  }
}

void ConfigFile::connectColumns(std::optional<int64_t> maxBadRows) {
  DataConfig& data = *config_->mutable_data_config();
  inContext(path_, [&] { connectSlots(data, *config_->mutable_model_config()); });
  if (maxBadRows) data.set_max_bad_rows(*maxBadRows);
  if (!data.has_max_bad_rows()) return;
  const auto passOn = [&](DataConfig* other) {
    if (maxBadRows || !other->has_max_bad_rows()) other->set_max_bad_rows(data.max_bad_rows());
  };
  if (config_->has_test_data_config()) passOn(config_->mutable_test_data_config());
  if (config_->has_validation_data_config()) passOn(config_->mutable_validation_data_config());
}

void ConfigFile::complete(DataUse use, const Host& host, const ChooseFit& chooseFit) {
  TrainerConfig& config = *config_;
  if (readsPythonData(config, use)) ensurePython(host);
  require(config.model_config().layers_size() > 0,
          "{}: the config has no layers; expected model_config {{ layers {{ ... }} }}", path_);

  const int addedLayers = fillShapes(use, chooseFit);
  ModelEntry current;
  try {
    *config.mutable_model_config() = completeModel(config.model_config(), &current);
  } catch (const Error& error) {
    if (current.field == "layers") current.index = std::max(0, current.index - addedLayers);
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
