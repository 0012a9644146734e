#pragma once

#include "gserver/layers/layer.h"
#include "gserver/layers/sequence/stretches.h"

namespace paddle {

struct AverageMemo {
  Ragged stretches;
  Tensor divisors;  ///< empty for a plain sum
};

/// The sum of each stretch of n rows, over n, sqrt(n) or 1.
class AveragePooling final : public LayerWith<AverageMemo> {
 public:
  enum class Strategy { Average, SquareRootN, Sum };

  static void infer(Inference& layer);
  explicit AveragePooling(const Inference& layer);

  Strategy strategy() const { return strategy_; }
  StretchCutter::Level level() const { return cutter_.level(); }

  Reach reach() const override { return Reach::Sample; }
  AverageMemo forward(Forward& call) const override;
  void backward(const AverageMemo& memo, Backward& call) const override;

 private:
  StretchCutter cutter_;
  Strategy strategy_;
};

}  // namespace paddle
