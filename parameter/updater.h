#pragma once

#include <cstdint>
#include <memory>

#include "parameter/parameter.h"

namespace paddle {

class OptimizationConfig;
class StateReader;
class StateWriter;

/// Turns gradients into new values. A pass is `startPass`, then for each batch `startBatch`, one
/// `update` for each trained parameter and `finishBatch`, then `finishPass`.
class ParameterUpdater {
 public:
  virtual ~ParameterUpdater() = default;

  /// Begins training from the parameters' present values. A resumed run calls `restore` instead.
  virtual void start() = 0;

  /// Not called again for a pass that `restore` left in the middle.
  virtual void startPass(int pass) = 0;
  virtual void startBatch(int64_t samples) = 0;
  /// Applies the parameter's gradient, and clears it. With `sparse_update` the values may change
  /// only in `finishBatch`.
  virtual void update(Parameter& parameter) = 0;
  virtual void finishBatch() = 0;
  virtual void finishPass() = 0;

  /// Settles the decay that parameters still owe. Call it before a test or a scheduled save.
  virtual void catchUp() = 0;

  /// With model averaging, puts the averages in the parameters until `useRawValues`.
  virtual void useAverages() = 0;
  virtual void useRawValues() = 0;

  /// Everything but the saved parameter files that an identical continuation needs; with averaging
  /// that includes the raw values. Both are called with the raw values in use.
  virtual void save(StateWriter& state) const = 0;
  virtual void restore(StateReader& state) = 0;
};

struct UpdaterOptions {
  bool logClipping = false;
  /// False where the parameters are only a part of the model, which has been reviewed as a whole.
  bool reviewsSettings = true;
};

/// The updater for one machine. A setting that it cannot honour is an Error here, before any batch.
std::unique_ptr<ParameterUpdater> makeLocalUpdater(const OptimizationConfig& config,
                                                   const ParameterList& parameters,
                                                   const UpdaterOptions& options = {});

}  // namespace paddle
