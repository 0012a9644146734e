// PaddlePaddle's merged model: a 64-bit length, a binary config of that length, and then each
// parameter's file in the config's order.

#include "parameter/mapped_file.h"
#include "parameter/model_forms.h"
#include "parameter/parameter_file.h"
#include "parameter/weight_pattern.h"
#include "proto/trainer_config.pb.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

using Bytes = std::span<const std::byte>;

/// Each read removes its bytes from the front of `rest`.
ByteReader readerOf(Bytes& rest) {
  return [&rest](std::span<std::byte> destination) {
    const size_t count = std::min(destination.size(), rest.size());
    std::copy_n(rest.begin(), count, destination.begin());
    rest = rest.subspan(count);
    return count;
  };
}

class MergedModel : public StoredModel {
 public:
  explicit MergedModel(const fs::path& path) : path_(path), file_(path) {
    Bytes rest = file_.bytes();
    config_ = takeConfig(rest);
    for (const ParameterConfig& parameter : config_.model_config().parameters()) {
      starts_[parameter.name()] = rest;
      inContext(describeParameter(parameter.name()), [&] { skipParameter(parameter, rest); });
    }
  }

  std::string form() const override { return "a merged model"; }
  const TrainerConfig* config() const override { return &config_; }

  std::vector<ParameterConfig> parameters() const override {
    const auto& all = config_.model_config().parameters();
    return {all.begin(), all.end()};
  }

  ParameterList load(const ParameterList& wanted) const override {
    const ParameterMatch match = matchParameters(wanted, *this, path_);
    for (const auto& [name, parameter] : match.held) {
      Bytes rest = starts_.at(name);
      readParameter(*parameter, readerOf(rest), path_);
    }
    return match.absent;
  }

 private:
  TrainerConfig takeConfig(Bytes& rest) const {
    uint64_t length = 0;
    readerOf(rest)(std::as_writable_bytes(std::span(&length, 1)));
    require(length <= rest.size(),
            "{} is damaged or cut short: it announces a config of {} bytes, but {} follow", path_,
            length, rest.size());
    require(length <= kLargestConfigBytes, "{} has a config of {} bytes; the limit is {}", path_,
            length, kLargestConfigBytes);
    std::string bytes(length, '\0');
    readerOf(rest)(std::as_writable_bytes(std::span(bytes)));
    return parseBinaryConfig(bytes, path_);
  }

  void skipParameter(const ParameterConfig& parameter, Bytes& rest) const {
    require(!parameter.has_growth(), "{} is damaged: this form cannot hold keys", path_);
    const ParameterHeader header = readParameterHeader(readerOf(rest), path_, parameter.size());
    header.requireValuesIn(rest.size(), path_);
    rest = rest.subspan(header.count * header.bytesPerValue);
    const uint64_t indices = WeightPattern::storedIndexCount(parameter);
    require(indices <= rest.size() / sizeof(int32_t),
            "{} is cut short: it holds {} indices; expected {}", path_,
            rest.size() / sizeof(int32_t), indices);
    rest = rest.subspan(indices * sizeof(int32_t));
  }

  std::string path_;
  MappedFile file_;
  TrainerConfig config_;
  std::map<std::string, Bytes> starts_;
};

/// PaddlePaddle's schema requires these, even where they have their defaults. To ask for a mutable
/// string marks it as set.
void spellOutRequiredFields(TrainerConfig& config) {
  if (config.has_data_config()) config.mutable_data_config()->mutable_type();
  if (config.has_test_data_config()) config.mutable_test_data_config()->mutable_type();
  OptimizationConfig& settings = *config.mutable_opt_config();
  settings.mutable_algorithm();
  settings.set_learning_rate(settings.learning_rate());
}

}  // namespace

std::unique_ptr<StoredModel> openMergedModel(const fs::path& path) {
  return std::make_unique<MergedModel>(path);
}

void saveMergedModel(const fs::path& path, TrainerConfig config, const ParameterList& parameters) {
  for (const auto& parameter : parameters) {
    require(parameter->growingTable() == nullptr,
            "{} is a table that grows, and PaddlePaddle's format has no place for its keys",
            describeParameter(parameter->name()));
  }
  spellOutRequiredFields(config);
  const std::string bytes = config.SerializeAsString();
  const uint64_t length = bytes.size();
  writeAtomically(path, [&](const fs::path& staging) {
    File file = File::create(staging);
    file.write(std::as_bytes(std::span(&length, 1)));
    file.write(std::as_bytes(std::span(bytes)));
    for (const auto& parameter : parameters) writeParameter(*parameter, file);
    file.close();
  });
}

}  // namespace paddle
