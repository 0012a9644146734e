#pragma once

#include <vector>

#include "parameter/parameter.h"

namespace paddle {

/// Copies of some parameters on each of several devices. A device's values lie in one buffer and
/// its gradients in another, so that each kind travels in one piece.
class Replicas {
 public:
  /// The originals are on the first device, and must outlive this.
  Replicas(std::vector<Parameter*> originals, const std::vector<Device*>& devices);

  /// Null for a parameter that is not among the originals.
  Parameter* of(const Parameter* original, size_t device) const;

  /// Gives every copy its original's present values.
  void refresh();
  /// Gives the copies memory for gradients, unless they have it, and sets those to zero.
  void startBackward();
  /// Adds the sum of its copies' gradients to each original's, unless none of them has any.
  void finishBackward();

 private:
  struct Copies {
    ParameterList parameters;
    Tensor values;
    Tensor gradients;
  };

  Tensor partOf(const Tensor& buffer, size_t parameter) const;

  std::vector<Parameter*> originals_;
  std::vector<int64_t> starts_ = {0};
  std::vector<Copies> byDevice_;
};

}  // namespace paddle
