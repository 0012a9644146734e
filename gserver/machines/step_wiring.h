#pragma once

#include <string>
#include <vector>

#include "gserver/layers/layer.h"
#include "gserver/layers/value_shape.h"

namespace paddle {

/// How the node of a recurrent group is joined to its one block, the step.
struct StepWiring {
  /// What an operand gives the step's input of the same number.
  enum class Feed : uint8_t {
    Clock,      ///< operand 0: a sequence with a row for each step; in a search, a row a sample
    EachStep,   ///< a sequence gives one row, and a nested one a sub-sequence
    Static,     ///< the whole sample
    Memory,     ///< the whole sample at the first step; after that, an output of the step before
    Parameter,  ///< nothing: the step reads it by itself
  };

  struct Input {
    Feed feed;
    int remembers = -1;  ///< for a memory: which of the step's outputs
    std::string layer;   ///< for messages
  };

  /// The step's first outputs, which make those of the node.
  struct Output {
    std::string layer;
    ValueShape shape;  ///< at one step
    /// Its steps simply follow one another, for evaluators; else each sample's form a sequence.
    bool isTrace = false;
  };

  std::string group;  ///< as a stack trace names it
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

/// A layer that runs a step many times: over sequences, or in a search.
class StepRunner : public Layer {
 public:
  explicit StepRunner(StepWiring wiring) : wiring_(std::move(wiring)) {}

  const StepWiring& wiring() const { return wiring_; }
  /// The same layer around a step that a pass has changed.
  virtual LayerPtr rewired(StepWiring wiring) const = 0;

  bool worksRowByRow() const final { return false; }
  int outputCount() const override { return static_cast<int>(wiring_.outputs.size()); }

 private:
  StepWiring wiring_;
};

}  // namespace paddle
