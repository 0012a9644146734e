#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "parameter/parameter.h"
#include "parameter/progress.h"

namespace paddle {

class OptimizationConfig;
class StateReader;
class StateWriter;

/// The mean of each trained parameter over the present window of batches and the one before.
/// Parameters with sparse updates use only its windows; see row_average.h.
class ModelAverage {
 public:
  explicit ModelAverage(const OptimizationConfig& config);

  /// The parameter's update must add its new values to `recentSum` in every batch.
  void add(const Parameter& parameter, const Tensor& recentSum);

  const AverageWindows& windows() const { return windows_; }

  void finishBatch(const Progress& progress);
  void finishPass(const Progress& progress);

  void useAverages();
  void useRawValues();

  /// These include the raw values, but not the recent sums, which are the optimizers'.
  void save(StateWriter& state, const std::string& prefix) const;
  void restore(const StateReader& state, const std::string& prefix);

 private:
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  struct Sums {
    const Parameter* parameter;
    Tensor recent;    // of the present window's latest batches
    Tensor window;    // of its others
    Tensor previous;  // of the window before
    Tensor raw;       // set aside while the averages are in use
  };

  bool isWindowFull(int64_t batch) const;

  double shareOfRun_;
  int64_t longestWindow_;
  std::vector<Sums> sums_;
  AverageWindows windows_;
  int64_t firstPassLength_ = kUnlimited;
  int64_t latestPassLength_ = kUnlimited;
};

}  // namespace paddle
