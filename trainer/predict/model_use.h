#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "gserver/dataproviders/data_provider.h"
#include "gserver/machines/neural_network.h"
#include "proto/trainer_config.pb.h"
#include "trainer/command.h"
#include "trainer/file_flags.h"
#include "trainer/options.h"

namespace paddle::predict {

/// What `predict` and `evaluate` start from: a trained model, and the files to run it on.
class ModelUse {
 public:
  /// `more` names the command's own flags.
  ModelUse(std::span<const std::string> words, std::vector<std::string> more, const Host& host);

  /// Help for the flags that both commands have, around that for a command's own.
  static std::string describeFlags(const std::string& own);

  const std::filesystem::path& path() const { return path_; }
  const std::vector<std::string>& inputs() const { return flags_.inputs; }
  bool isGiven(const std::string& flag) const { return flags_.given.contains(flag); }
  /// Its network is completed.
  const TrainerConfig& config() const { return config_; }
  int64_t batchSize(int64_t usual) const;

  /// `part` is the model's network, or some of it.
  std::unique_ptr<NeuralNetwork> load(const ModelConfig& part) const;

  bool readsColumns() const;
  /// If it does: the input files, with the model's slots.
  DataConfig columnData() const;
  /// The input in batches, with its pass begun. Without columns that is an array for each layer.
  std::unique_ptr<DataProvider> openBatches(const ModelConfig& part, int64_t batchSize) const;

 private:
  void readConfig(const Host& host);
  DataConfig arrayData(const ModelConfig& part) const;

  FileFlags flags_;
  Options options_;
  std::filesystem::path path_;
  TrainerConfig config_;
};

}  // namespace paddle::predict
