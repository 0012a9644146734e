#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/job.h"
#include "trainer/tally.h"
#include "utils/timer.h"

namespace paddle {

/// The last line of a terminal, which says how far training has come. Elsewhere it does nothing.
class ProgressBar {
 public:
  ProgressBar(const Job& job, const NeuralNetwork& network, const DataProvider& data);
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() { hide(); }

  bool isShown() const { return isShown_; }

  /// `samples` are those that an earlier run has done of this pass.
  void startPass(int pass, int endPass, int64_t samples);
  /// After a batch, with the samples of the pass so far and its latest figures.
  void showTraining(int64_t samples, const Tally& figures);
  /// After a batch of validation or test data.
  void showScoring(const char* title, const Tally& figures);
  void finishPass(int64_t samples) { lastPassSamples_ = samples; }
  void hide();

 private:
  struct Figure {
    std::string label;
    std::string key;
  };

  bool isDue();
  std::string describe(const Tally& figures) const;

  Console& console_;
  const DataProvider& data_;
  bool isShown_;
  std::vector<Figure> figures_;
  int pass_ = 0;
  int endPass_ = 0;
  int64_t samplesInPass_ = 0;
  std::optional<int64_t> lastPassSamples_;
  /// From the end of the first batch, which also starts the readers and plans the network.
  std::optional<Stopwatch> sinceStart_;
  int64_t samplesSinceStart_ = 0;
  std::optional<Stopwatch> sinceDrawn_;
};

}  // namespace paddle
