#pragma once

#include <string>

#include "gserver/layers/inference.h"
#include "gserver/layers/layer.h"

namespace paddle {

/// Repeats each row of operand 0 over a sample, or a sub-sequence, of operand 1, whose values it
/// never reads. The memo is the runs of rows that are equal.
class Expand final : public LayerWith<Ragged> {
 public:
  /// What operand 0 has one row for.
  enum class Level { Sample, SubSequence };

  static void infer(Inference& layer);
  explicit Expand(const Inference& layer);

  Level level() const { return level_; }

  Reach reach() const override { return Reach::Sample; }
  bool worksRowByRow() const override { return false; }
  Ragged forward(Forward& call) const override;
  void backward(const Ragged& runs, Backward& call) const override;

  /// An Error that names both layers unless `data` has a row for each part of `pattern`.
  void checkFit(const Argument& data, const Argument& pattern) const;

 private:
  Level level_;
  std::string dataName_;
  std::string patternName_;
};

}  // namespace paddle
