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

/// The completed config of a saved model, or the one that the options name in its place.
TrainerConfig configOfModel(const std::filesystem::path& path, const Options& options,
                            const Host& host);
/// An Error unless the saved model has all of the network's parameters.
void loadValues(const std::filesystem::path& path, const NeuralNetwork& network);
void loadValues(const std::filesystem::path& path, const ParameterList& parameters);

/// What `predict` and `evaluate` start from: a trained model, and the files to run it on.
class ModelUse {
 public:
  /// `more` names the command's own flags. No flag is read after this.
  ModelUse(std::span<const std::string> words, std::vector<std::string> more, const Host& host);

  /// Help for the flags that both commands have, around that for a command's own.
  static std::string describeFlags(const std::string& own);

  const std::filesystem::path& path() const { return path_; }
  const std::vector<std::string>& inputs() const { return flags_.inputs; }
  /// In place of the flags' files. A `format` that is not empty replaces all that is known of
  /// theirs.
  void setInputs(std::vector<std::string> inputs, const std::string& format);
  bool isGiven(const std::string& flag) const { return flags_.given.contains(flag); }
  /// Its network is completed.
  const TrainerConfig& config() const { return config_; }
  int64_t batchSize(int64_t usual) const;

  NetworkOptions networkOptions() const;
  /// `part` is the model's network, or some of it.
  std::unique_ptr<NeuralNetwork> load(const ModelConfig& part) const;

  bool readsColumns() const;
  /// If it does: the input files, with the model's slots.
  DataConfig columnData() const;
  /// The input in batches, with its pass begun. Without columns that is an array for each layer.
  std::unique_ptr<DataProvider> openBatches(const ModelConfig& part, int64_t batchSize) const;

 private:
  DataConfig arrayData(const ModelConfig& part) const;

  FileFlags flags_;
  Options options_;
  std::filesystem::path path_;
  int64_t batchSize_;
  TrainerConfig config_;
  FormatConfig format_;
  std::string formatOfInputs_;
  int64_t maxBadRows_ = 0;
};

}  // namespace paddle::predict
