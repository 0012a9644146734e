#pragma once

#include <filesystem>

#include "gserver/eager/operation.h"

namespace paddle {
class TrainerConfig;
}

namespace paddle::eager {

/// A whole config, whose parameters are eager weights. Tables that grow stay inside it.
class Model {
 public:
  /// Completes the config, and draws the values as it says.
  explicit Model(TrainerConfig config);

  const TrainerConfig& config() const { return *config_; }
  /// In the config's order, and under its names.
  const std::vector<std::pair<std::string, WeightPtr>>& weights() const { return weights_; }

  /// Takes values from a saved model of any form, and returns the names that it lacks.
  std::vector<std::string> load(const std::filesystem::path& path);
  /// These two merge `settings` into the config. The first writes a model file, the second text.
  void save(const std::filesystem::path& path, const TrainerConfig& settings) const;
  void saveConfig(const std::filesystem::path& path, const TrainerConfig& settings) const;

  /// What computes these layers, by default the config's outputs, and the names of its weights.
  std::pair<Operation, std::vector<std::string>> operation(std::vector<std::string> outputs) const;

 private:
  /// Makes the placeholders views of these values, one for each weight, which they do not own.
  void show(const std::vector<Tensor>& values) const;
  std::vector<Tensor> values() const;
  TrainerConfig configWith(const TrainerConfig& settings) const;

  std::shared_ptr<const TrainerConfig> config_;
  ParameterList placeholders_;
  std::vector<std::pair<std::string, WeightPtr>> weights_;
};

}  // namespace paddle::eager
