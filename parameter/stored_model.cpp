#include "parameter/stored_model.h"

#include <algorithm>

#include "parameter/model_forms.h"
#include "parameter/parameter_file.h"
#include "parameter/shard_files.h"
#include "parameter/state_file.h"
#include "parameter/weight_pattern.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

class Folder : public StoredModel {
 public:
  explicit Folder(fs::path path)
      : path_(std::move(path)), shards_(ShardIndex::read(path_).value_or(ShardIndex())) {}

  std::string form() const override { return "a folder"; }

  std::vector<ParameterConfig> parameters() const override {
    std::vector<ParameterConfig> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
      if (!entry.is_regular_file()) continue;
      ParameterHeader header{};
      const size_t length = File::open(entry).read(std::as_writable_bytes(std::span(&header, 1)));
      if (length < sizeof header || !header.isValid()) continue;
      header.requireValuesIn(entry.file_size() - sizeof header, entry.path());
      found.emplace_back().set_name(entry.path().filename());
      found.back().set_size(header.count);
    }
    for (const auto& [name, table] : shards_.tables) {
      found.emplace_back().set_name(name);
      found.back().set_size(table.owners().rows * table.width);
    }
    std::ranges::sort(found, {}, &ParameterConfig::name);
    return found;
  }

  ParameterList load(const ParameterList& wanted) const override {
    ParameterList absent;
    JoinedShards shards(path_, shards_);
    for (const auto& parameter : wanted) {
      requireFileName(parameter->name());
      if (const fs::path file = path_ / parameter->name(); fs::exists(file)) {
        loadParameter(*parameter, file);
      } else if (shards_.tables.contains(parameter->name())) {
        inContext(describeParameter(parameter->name()), [&] { shards.load(*parameter); });
      } else {
        absent.push_back(parameter);
      }
    }
    return absent;
  }

 private:
  fs::path path_;
  ShardIndex shards_;
};

std::unique_ptr<StoredModel> openFolder(const fs::path& path) {
  return std::make_unique<Folder>(path);
}

using Opener = std::unique_ptr<StoredModel> (*)(const fs::path&);

Opener openerFor(const fs::path& path) {
  if (fs::is_directory(path)) return openFolder;
  if (!fs::is_regular_file(path)) return nullptr;  // to look into a pipe would empty it

  constexpr size_t kTarBlock = 512;
  constexpr size_t kTarMagicOffset = 257;
  std::string start(kTarBlock, '\0');
  File::open(path).read(std::as_writable_bytes(std::span(start)));
  if (start.starts_with(kModelFile.magic)) return openModelFile;
  // A merged model has no magic: a 64-bit length, whose top byte is 0, precedes the tag of field 1.
  if (start[7] == 0 && start[8] == '\n') return openMergedModel;
  const bool isTar =
      start.substr(kTarMagicOffset).starts_with("ustar") && start.find('\0') < kTarMagicOffset;
  return isTar || start.starts_with("\x1f\x8b") ? openArchive : nullptr;
}

/// A bias may be recorded as a row or as a column, and a filter with no dims at all.
bool isMatrix(const ParameterConfig& config) {
  return config.dims_size() == 2 && config.dims(0) > 1 && config.dims(1) > 1;
}

void requireFit(const ParameterConfig& stored, const ParameterConfig& wanted,
                const std::string& path) {
  require(stored.has_growth() == wanted.has_growth(), "{} holds {}; the config expects {}", path,
          stored.has_growth() ? "a table that grows" : "no keys",
          wanted.has_growth() ? "a table that grows" : "a fixed size");
  if (wanted.has_growth()) return;
  require(stored.size() == wanted.size(), "{} holds {} values; the config expects {}", path,
          stored.size(), wanted.size());
  if (!isMatrix(stored) || !isMatrix(wanted)) return;
  require(std::ranges::equal(stored.dims(), wanted.dims()),
          "{} holds {} x {} values; the config expects {} x {}", path, stored.dims(0),
          stored.dims(1), wanted.dims(0), wanted.dims(1));
}

void requireSameForm(const ParameterConfig& stored, const ParameterConfig& wanted,
                     const std::string& path) {
  const std::string found = WeightPattern::storedForm(stored);
  const std::string expected = WeightPattern::storedForm(wanted);
  require(found == expected, "{} holds a {} matrix; the config expects a {} one", path, found,
          expected);
}

}  // namespace

std::unique_ptr<StoredModel> StoredModel::open(const fs::path& path) {
  require(fs::exists(path), "cannot load parameters from {}: it does not exist", path.string());
  const Opener opener = openerFor(path);
  require(opener != nullptr,
          "{} is damaged or is no model; expected a folder of parameter files, a file from "
          "merge_model or convert, or a tar archive",
          path.string());
  return opener(path);
}

bool isStoredModel(const fs::path& path) { return openerFor(path) != nullptr; }

TrainerConfig parseBinaryConfig(const std::string& bytes, const std::string& path) {
  TrainerConfig config;
  if (config.ParseFromString(bytes) && config.model_config().layers_size() > 0) return config;
  config.Clear();
  require(config.mutable_model_config()->ParseFromString(bytes) &&
              config.model_config().layers_size() > 0,
          "{} is damaged or holds no config: its {} bytes are neither a TrainerConfig nor a "
          "ModelConfig with layers",
          path, bytes.size());
  return config;
}

ParameterMatch matchParameters(const ParameterList& wanted, const StoredModel& model,
                               const std::string& path) {
  std::map<std::string, ParameterConfig> stored;
  for (const ParameterConfig& config : model.parameters()) stored[config.name()] = config;
  ParameterMatch match;
  for (const auto& parameter : wanted) {
    const auto found = stored.find(parameter->name());
    if (found == stored.end()) {
      match.absent.push_back(parameter);
      continue;
    }
    inContext(describeParameter(parameter->name()), [&] {
      if (model.config() != nullptr) requireSameForm(found->second, parameter->config(), path);
      requireFit(found->second, parameter->config(), path);
    });
    match.held[parameter->name()] = parameter.get();
  }
  return match;
}

}  // namespace paddle
