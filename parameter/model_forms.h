#pragma once

// What the implementations of StoredModel share.

#include <map>

#include "parameter/stored_model.h"

namespace paddle {

std::unique_ptr<StoredModel> openModelFile(const std::filesystem::path& path);
std::unique_ptr<StoredModel> openMergedModel(const std::filesystem::path& path);
std::unique_ptr<StoredModel> openArchive(const std::filesystem::path& path);

struct ParameterMatch {
  std::map<std::string, Parameter*> held;
  ParameterList absent;
};

/// Pairs parameters with a model's by name. A pair that differs in size or shape is an Error.
ParameterMatch matchParameters(const ParameterList& wanted, const StoredModel& model,
                               const std::string& path);

}  // namespace paddle
