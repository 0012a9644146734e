#pragma once

#include <cstdint>
#include <optional>

#include "parameter/update_formula.h"

namespace paddle {

class OptimizationConfig;
class ParameterConfig;

/// The tensors of an update that are not a rule's own.
namespace update_tensor {
inline constexpr const char* kValue = "value";
inline constexpr const char* kGradient = "gradient";
inline constexpr const char* kMask = "pruning_mask";
inline constexpr const char* kRecentSum = "average_recent_sum";
}  // namespace update_tensor

/// The settings of one parameter, with the global ones filled in.
struct UpdateSettings {
  UpdateSettings(const OptimizationConfig& global, const ParameterConfig& own);

  bool hasSeparateDecay() const { return l1 > 0 || separateL2 > 0; }

  double momentum;
  double l1;
  /// At most one of these two is above 0.
  double l2InStep = 0;
  double separateL2 = 0;
  double weightDecay;
  /// Separate decay is settled once in so many batches.
  int64_t decayPeriod;
  /// Gradients are clipped if this is positive.
  double clipThreshold;
  std::optional<double> sparsityRatio;
  bool isAveraged;
};

/// How one parameter is updated. The formulas hold only the terms that its settings call for.
struct UpdatePlan {
  UpdatePlan(const OptimizationConfig& global, const ParameterConfig& own);

  UpdateSettings settings;
  /// Masks, clips, steps, decays and adds to the average.
  UpdateFormula step;
  /// Settles separate decay between two steps, if that can be owed.
  std::optional<UpdateFormula> catchUp;
};

}  // namespace paddle
