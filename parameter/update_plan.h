#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "parameter/update_formula.h"

namespace paddle {

class OptimizationConfig;
class ParameterConfig;

/// The parameter's own `learning_method`, or else the global one.
const std::string& learningMethodOf(const OptimizationConfig& global, const ParameterConfig& own);

/// The settings of one parameter, with the global ones filled in.
struct UpdateSettings {
  UpdateSettings(const OptimizationConfig& global, const ParameterConfig& own);

  bool hasSeparateDecay() const { return l1 > 0 || separateL2 > 0; }

  std::string method;
  bool hasOwnMethod;
  double momentum;
  /// These four are 0 under a rule that regularises by itself. At most one L2 is above 0.
  double l1 = 0;
  double l2InStep = 0;
  double separateL2 = 0;
  double weightDecay = 0;
  /// Separate decay is settled once in so many batches.
  int64_t decayPeriod;
  /// Gradients are clipped if this is positive.
  double clipThreshold;
  std::optional<double> sparsityRatio;
  bool hasDecayInGradient = false;
  bool isAveraged;
};

/// Which rows get a step in each batch.
enum class Stepped { AllRows, TouchedRows };

/// How one parameter is updated. The formulas hold only the terms that its settings call for.
struct UpdatePlan {
  UpdatePlan(const OptimizationConfig& global, const ParameterConfig& own,
             Stepped stepped = Stepped::AllRows);

  /// A step with no gradient changes nothing in a row that has never had one.
  bool unusedRowsRest() const;
  /// Nor in any other row, so that it makes no difference which rows are stepped.
  bool idleRowsRest() const;

  /// What the state is made of, in words. A saved state fits only where these are the same.
  std::string describeState(int64_t values) const;

  UpdateSettings settings;
  Stepped stepped;
  /// Masks, clips, steps, decays and adds to the average.
  UpdateFormula step;
  /// Settles decay between two steps, if that can be owed.
  std::optional<UpdateFormula> catchUp;
};

}  // namespace paddle
