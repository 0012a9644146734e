// Our own model file: named entries, in the container of state_file.h. A reader passes over the
// entries that it does not know.

#include "parameter/growing_table.h"
#include "parameter/model_forms.h"
#include "parameter/parameter_file.h"
#include "parameter/row_window.h"
#include "parameter/state_file.h"
#include "parameter/structure_entries.h"
#include "parameter/weight_pattern.h"
#include "proto/trainer_config.pb.h"
#include "utils/atomic_write.h"
#include "utils/error.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

constexpr const char* kConfigEntry = "config";

std::string entryOf(const std::string& parameter) { return "parameter/" + parameter; }

std::string keysOf(const std::string& parameter) { return "keys/" + parameter + "/"; }

EntryFormat oldestFormatFor(const ParameterList& parameters) {
  EntryFormat format = kModelFile;
  if (std::ranges::none_of(parameters, &Parameter::growingTable)) format.version = 1;
  return format;
}

class ModelFile : public StoredModel {
 public:
  explicit ModelFile(const fs::path& path)
      : entries_(path, kModelFile),
        config_(parseBinaryConfig(entries_.readText(kConfigEntry), path)) {
    for (const ParameterConfig& parameter : config_.model_config().parameters()) {
      const uint64_t count = entries_.tensorSize(entryOf(parameter.name()));
      require(count == parameter.size() || parameter.has_growth(),
              "{}: {} holds {} values; its own config expects {}",
              describeParameter(parameter.name()), path.string(), count, parameter.size());
    }
  }

  std::string form() const override { return "a model file"; }
  const TrainerConfig* config() const override { return &config_; }

  std::vector<ParameterConfig> parameters() const override {
    const auto& all = config_.model_config().parameters();
    std::vector<ParameterConfig> held(all.begin(), all.end());
    for (ParameterConfig& one : held) one.set_size(entries_.tensorSize(entryOf(one.name())));
    return held;
  }

  ParameterList load(const ParameterList& wanted) const override {
    const ParameterMatch match = matchParameters(wanted, *this, entries_.path());
    for (const auto& [name, parameter] : match.held) {
      if (!takesValues(*parameter)) continue;
      if (GrowingTable* table = parameter->growingTable()) {
        const std::string prefix = keysOf(name);
        inContext(describeParameter(name), [&] { table->loadKeys(entries_, prefix); });
      }
      WeightPattern* pattern = parameter->pattern();
      if (pattern != nullptr && !pattern->isCompacted()) readPattern(*parameter, entries_);
      setWholeValues(*parameter,
                     entries_.readFloats(entryOf(name), wholeShapeOf(*parameter).size()));
      if (pattern != nullptr && pattern->isCompacted()) {
        pattern->compact(parameter->value().toVector<float>());
      }
    }
    return match.absent;
  }

 private:
  StateReader entries_;
  TrainerConfig config_;
};

}  // namespace

std::unique_ptr<StoredModel> openModelFile(const fs::path& path) {
  return std::make_unique<ModelFile>(path);
}

void saveModelFile(const fs::path& path, const TrainerConfig& config,
                   const ParameterList& parameters) {
  writeAtomically(path, [&](const fs::path& staging) {
    StateWriter entries(staging, oldestFormatFor(parameters));
    entries.writeText(kConfigEntry, config.SerializeAsString());
    for (const auto& parameter : parameters) {
      entries.writeFloats(entryOf(parameter->name()), wholeShapeOf(*parameter).size(),
                          wholeValuesOf(*parameter));
      if (WeightPattern::storedIndexCount(parameter->config()) > 0)
        writePattern(*parameter, entries);
      if (const GrowingTable* table = parameter->growingTable()) {
        table->saveKeys(entries, keysOf(parameter->name()));
      }
    }
    entries.close();
  });
}

}  // namespace paddle
