#pragma once

// The steps around a recurrent group's loop. Between `unfold` and `fold` each step of each sample
// counts as a sample of its own, in input order: so a layer that treats samples apart gives the
// same there as inside the loop.

#include <optional>
#include <string>
#include <vector>

#include "gserver/layers/layer.h"

namespace paddle {

/// Checks that its operands, the layers `names`, have as many samples, and that the first
/// `timedCount` have as many steps in each. The output numbers the steps, in a sequence for each
/// sample; with no timed operand it numbers the samples.
LayerPtr makeClock(std::vector<std::string> names, int timedCount);

/// Those samples of operand 0 that have steps on the clock, operand 1. The loop's static inputs and
/// boots hold no others, so that nothing is computed on what the step as written never sees.
LayerPtr makeDropStepless();

/// A row of zeros, or one id, for each sample of the clock that is to run.
LayerPtr makeBoot(int64_t size, std::optional<int64_t> id);

/// Drops the outer level of a sequence, or of a nested one.
LayerPtr makeUnfold();

/// Gives each step of the clock, operand 1, its sample's row of such an operand 0.
LayerPtr makeSpread();

/// Joins the steps of operand 0 into the samples of the clock, operand 1.
class Fold final : public LayerWith<NoMemo> {
 public:
  bool worksRowByRow() const override { return false; }
  NoMemo forward(Forward& call) const override;
  void backward(const NoMemo& memo, Backward& call) const override;
};

}  // namespace paddle
