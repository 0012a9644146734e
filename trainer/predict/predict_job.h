#pragma once

#include "trainer/predict/record_job.h"

namespace paddle::predict {

/// All of `paddle predict` but where the results go.
class PredictJob {
 public:
  /// Those that the constructor reads, for `ModelUse` to parse.
  static std::vector<std::string> flagNames();

  /// Loads the network. `use` outlives this.
  explicit PredictJob(const ModelUse& use);

  /// Writes the results for the inputs that `use` has now.
  void run(const MakeWriter& makeWriter);

 private:
  const ModelUse& use_;
  Predictor predictor_;
  std::string kept_;
  int64_t batchSize_;
};

}  // namespace paddle::predict
