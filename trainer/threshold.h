#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "proto/trainer_config.pb.h"

namespace paddle {

class NeuralNetwork;

/// The decision threshold of a run: given, or chosen anew on each pass's validation rows.
class Threshold {
 public:
  /// An Error unless the network gives probabilities of two classes, or of several labels.
  Threshold(ThresholdConfig config, NeuralNetwork& network, const DataConfig& data);

  bool isChosen() const;
  /// Counts the rows of the network's last forward.
  void observeBatch();
  /// Those counts, for another threshold of the same config to add to its own.
  std::vector<double> totals() const;
  void addTotals(std::span<const double> totals);
  /// Chooses from those rows, logs what the threshold does to them, and forgets them.
  void finishValidation();

  /// With its `value` and `layer`.
  const ThresholdConfig& config() const { return config_; }

 private:
  struct Counts {
    int64_t rows = 0;
    int64_t positives = 0;
  };
  struct Outcome {
    double threshold, precision, recall, f1;
  };

  void nameClass(const DataConfig& data);
  Outcome outcomeOf(double threshold, const Counts& accepted) const;
  /// From the highest threshold down.
  std::vector<Outcome> candidates() const;
  Outcome choose() const;

  ThresholdConfig config_;
  NeuralNetwork& network_;
  std::string label_;
  /// For the log: which of two classes the threshold is for, if they have names.
  std::string aboutClass_;
  /// Of two classes' columns only the second counts; of several labels', all do.
  bool readsAllColumns_ = false;
  /// By the leading bits of the probability, so that memory does not grow with the rows.
  std::unordered_map<uint32_t, Counts> bins_;
  Counts all_;
  /// The rows that reach a threshold which was given.
  Counts accepted_;
};

/// The content of the threshold's file in a pass folder.
std::string thresholdText(const ThresholdConfig& threshold);
/// Gives `config` the threshold of `model`, if that is a pass folder with one.
void takeSavedThreshold(const std::filesystem::path& model, TrainerConfig& config);

}  // namespace paddle
