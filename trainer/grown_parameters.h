#pragma once

#include <filesystem>
#include <vector>

#include "trainer/fine_tuning.h"

namespace paddle {

class StoredModel;

/// The tables and heads that are larger than a starting model's, because its vocabularies or
/// classes were extended.
class GrownParameters {
 public:
  GrownParameters(const TrainerConfig& config, const std::filesystem::path& model);

  /// Takes the parameter on, if an extension explains how it differs from the stored one.
  bool add(const std::shared_ptr<Parameter>& parameter, const ParameterConfig& stored);
  /// Puts the stored values in each one's first rows and columns, and leaves the rest.
  LoadedRows load(const StoredModel& model) const;

 private:
  struct Extension {
    std::string slot;
    int64_t before, after;
  };
  struct Grown {
    std::shared_ptr<Parameter> parameter;
    int64_t storedRows, storedColumns;
  };

  bool hasRowForEachId(const std::string& parameter, const std::string& slot) const;

  const ModelConfig& network_;
  std::vector<Extension> extensions_;
  std::vector<Grown> grown_;
};

}  // namespace paddle
