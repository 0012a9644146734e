#pragma once

#include <functional>

#include "gserver/layers/layer.h"

namespace paddle {

/// A step whose weights, the operands after the first, are updated before it sends the gradient on
/// to its input. That gradient then comes from the new weights. A few layers of PaddlePaddle v0.11
/// train in this order, and their configs need it to train to the same numbers. Where backward
/// updates nothing, as in a gradient check, the gradient is exact.
class WeightsFirst final : public Layer {
 public:
  explicit WeightsFirst(LayerPtr step) : step_(std::move(step)) {}

  LayoutNeeds layoutNeeds() const override { return step_->layoutNeeds(); }
  std::any runForward(Forward& call) const override { return step_->runForward(call); }
  void runBackward(const std::any& memo, Backward& call) const override {
    step_->runBackward(memo, call);
  }

  void runBackwardAround(const std::function<void()>& update, const std::any& memo,
                         Backward& call) const {
    Gradient* const ofInput = std::exchange(call.gradients.front(), nullptr);
    runBackward(memo, call);
    update();
    if (ofInput == nullptr) return;
    call.gradients.assign(call.gradients.size(), nullptr);
    call.gradients.front() = ofInput;
    runBackward(memo, call);
  }

 private:
  LayerPtr step_;
};

inline LayerPtr withWeightsFirst(LayerPtr step) {
  return std::make_shared<WeightsFirst>(std::move(step));
}

}  // namespace paddle
