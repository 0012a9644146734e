#pragma once

#include <string>

#include "gserver/argument.h"

namespace paddle {

/// What a layer counts over a whole pass, such as a validation layer's AUC. Layers are immutable,
/// so the network holds it: one for training and one for testing, made anew for each pass.
class Monitor {
 public:
  virtual ~Monitor() = default;

  /// The layer's inputs, for one batch.
  virtual void observe(const Arguments& inputs) = 0;
  /// Logs the result. `predictFile` is empty, or names a file for the rows that were seen.
  virtual void finishPass(const std::string& predictFile) = 0;
};

}  // namespace paddle
