#pragma once

#include <algorithm>
#include <functional>

#include "gserver/layers/layer.h"

namespace paddle {

/// A step whose weights, the operands after its inputs, are updated before it sends the gradient on
/// to its inputs. That gradient then comes from the new weights. A few layers of PaddlePaddle v0.11
/// train in this order, and their configs need it to train to the same numbers. Where backward
/// updates nothing, as in a gradient check, the gradient is exact.
class WeightsFirst : public Layer {
 public:
  explicit WeightsFirst(LayerPtr step, int inputCount = 1)
      : step_(std::move(step)), inputCount_(inputCount) {}

  bool isCost() const override { return step_->isCost(); }
  Reach reach() const override { return step_->reach(); }
  LayoutNeeds layoutNeeds() const override { return step_->layoutNeeds(); }
  std::any runForward(Forward& call) const override { return step_->runForward(call); }
  void runBackward(const std::any& memo, Backward& call) const override {
    step_->runBackward(memo, call);
  }

  void runBackwardAround(const std::function<void()>& update, const std::any& memo,
                         Backward& call) const {
    std::vector<Gradient*> ofInputs(call.gradients.size());
    std::swap_ranges(ofInputs.begin(), ofInputs.begin() + inputCount_, call.gradients.begin());
    runBackward(memo, call);
    update();
    if (std::ranges::count(ofInputs, nullptr) == std::ssize(ofInputs)) return;
    call.gradients = std::move(ofInputs);
    runBackward(memo, call);
  }

 private:
  LayerPtr step_;
  int inputCount_;
};

inline LayerPtr withWeightsFirst(LayerPtr step) {
  return std::make_shared<WeightsFirst>(std::move(step));
}

}  // namespace paddle
