#pragma once

#include "gserver/layers/elementwise.h"
#include "gserver/layers/layer.h"

namespace paddle {

struct BatchNormMemo {
  /// The operands of the formulas, but for the output's gradient.
  std::vector<Operand> operands;
  Tensor inverseDeviation;
  bool usedBatch;  ///< for its statistics
};

/// Normalises each channel and scales it, then applies a tail: an element-wise rule that rides
/// along in the same passes over memory. The shift is an ordinary bias, and so part of a tail.
class BatchNorm final : public LayerWith<BatchNormMemo> {
 public:
  /// The tail's other operands follow these.
  enum Operands { kInput, kScale, kMovingMean, kMovingVariance, kOwnOperands };

  struct Options {
    int64_t channels;
    float epsilon;
    float keptFraction;  ///< of the moving statistics, at each batch
    bool testsWithBatchStatistics;
    bool isFrozen = false;  ///< training too uses the moving statistics, and does not move them
  };

  BatchNorm(const Options& options, ElementwiseRule tail);

  const Options& options() const { return options_; }
  const ElementwiseRule& tail() const { return tail_; }

  LayoutNeeds layoutNeeds() const override { return {LayoutNeeds::Kind::Keeps, options_.channels}; }
  BatchNormMemo forward(Forward& call) const override;
  void backward(const BatchNormMemo& memo, Backward& call) const override;

  /// Whether the memo holds all that `outputAgain` needs.
  bool canRepeatOutput() const;
  Tensor outputAgain(const BatchNormMemo& memo, Channels layout) const;

 private:
  Options options_;
  ElementwiseRule tail_;
  Formula normalize_;
  Formula tailBackward_;
};

}  // namespace paddle
