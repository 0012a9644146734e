#pragma once

#include "gserver/machines/step_wiring.h"

namespace paddle {

/// Runs a recurrent group's step over sequences. The operands that it feeds at each step, and its
/// outputs, are unfolded: see group_steps.h.
class Loop final : public StepRunner {
 public:
  Loop(StepWiring wiring, bool isReversed)
      : StepRunner(std::move(wiring)), isReversed_(isReversed) {}

  LayerPtr rewired(StepWiring wiring) const override {
    return std::make_shared<Loop>(std::move(wiring), isReversed_);
  }

  std::any runForward(Forward& call) const override;
  void runBackward(const std::any& memo, Backward& call) const override;

 private:
  int laneCount(const Forward& call) const;

  bool isReversed_;
};

}  // namespace paddle
