#pragma once

// The steps that run a part of the graph only if, or for as long as, the data says so. Their layers
// are lowered flat like any others, and `nestControlFlow` then gives them their blocks.

#include <optional>
#include <string>

#include "gserver/layers/layer.h"
#include "gserver/layers/whole_batch.h"

namespace paddle {

constexpr int64_t kMostLoopSteps = 100'000;

/// Flat, its operands are the condition, the values if it holds, and the values if not. Nested,
/// they are the condition and all that the two blocks read.
class Branch final : public Layer, public NeedsWholeBatch {
 public:
  explicit Branch(int outputCount) : outputCount_(outputCount) {}

  bool worksRowByRow() const override { return false; }
  int outputCount() const override { return outputCount_; }

  std::any runForward(Forward& call) const override;
  void runBackward(const std::any& memo, Backward& call) const override;

 private:
  int outputCount_;
};

/// Stands for a state or the index of a loop in a flat graph. Its operand is the value at the first
/// step. In the loop's block it is an input, so it never runs.
class LoopInput final : public ForwardOnlyLayer {
 public:
  explicit LoopInput(bool isIndex, bool isDense) : isIndex_(isIndex), isDense_(isDense) {}

  bool isIndex() const { return isIndex_; }
  bool isDense() const { return isDense_; }
  void forward(Forward& call) const override;

 private:
  bool isIndex_, isDense_;
};

/// Flat, its operands are its own and then the block's outputs. Nested, they are its own, with each
/// LoopInput's operand in its place, and then all else that the block reads.
class While final : public Layer, public NeedsWholeBatch {
 public:
  /// Its own operands are the states, [index], [count] and [condition]. The block's outputs are the
  /// next states, the values to stack, and [whether it goes on].
  struct Wiring {
    std::string label;  ///< as a stack trace names it
    int states;
    bool hasIndex, hasCount, hasCondition, hasGoesOn;
    std::optional<int64_t> fixedCount;
    /// For each value to stack, the stack of no steps.
    std::vector<std::pair<Shape, DType>> emptyStacks;

    int loopInputs() const { return states + (hasIndex ? 1 : 0); }
    int ownOperands() const { return loopInputs() + (hasCount ? 1 : 0) + (hasCondition ? 1 : 0); }
  };

  explicit While(Wiring wiring) : wiring_(std::move(wiring)) {}

  const Wiring& wiring() const { return wiring_; }
  bool worksRowByRow() const override { return false; }
  int outputCount() const override {
    return wiring_.states + static_cast<int>(wiring_.emptyStacks.size());
  }

  std::any runForward(Forward& call) const override;
  void runBackward(const std::any& memo, Backward& call) const override;

 private:
  int64_t mostSteps(const Forward& call) const;

  Wiring wiring_;
};

}  // namespace paddle
