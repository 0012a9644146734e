#pragma once

#include <string>

#include "gserver/layers/layer.h"

namespace paddle {

/// Training zeroes each value with probability `rate` and leaves the rest unscaled; testing scales
/// instead. The memo is the uniform draw of each value.
class Dropout final : public LayerWith<Tensor> {
 public:
  /// With `hasRowForEachSample` it draws by `Forward::stepRows` in a loop.
  Dropout(std::string name, float rate, bool hasRowForEachSample)
      : name_(std::move(name)), rate_(rate), hasRowForEachSample_(hasRowForEachSample) {}

  float rate() const { return rate_; }

  /// The step that drops the same values when it is given all the steps of a loop at once.
  LayerPtr outsideLoop() const { return std::make_shared<Dropout>(name_, rate_, false); }

  Reach reach() const override { return hasRowForEachSample_ ? Reach::Row : Reach::Batch; }
  bool actsAtEachStep() const override { return true; }
  LayoutNeeds layoutNeeds() const override { return {LayoutNeeds::Kind::Keeps}; }

  Tensor forward(Forward& call) const override;
  void backward(const Tensor& draws, Backward& call) const override;

 private:
  Tensor drawsFor(const Tensor& output, const Forward& call) const;
  void scale(const Tensor& values, const Target& result) const;
  void mask(const Tensor& values, const Tensor& draws, const Target& result) const;

  std::string name_;
  float rate_;
  bool hasRowForEachSample_;
};

}  // namespace paddle
