#pragma once

#include <any>
#include <memory>

#include "gserver/layers/call.h"

namespace paddle {

/// Which channel orders a layer can work in.
struct LayoutNeeds {
  enum class Kind {
    Planar,   ///< only the order of configs and data
    Keeps,    ///< any, the same for all its inputs and its output
    Chooses,  ///< reads any, and writes the one that the device prefers
  };

  Kind kind = Kind::Planar;
  int64_t inputChannels =
      0;  ///< how many channels it takes its inputs to have; 0 if it does not care
  int64_t outputChannels = 0;  ///< for Chooses
};

/// What a row of a layer's outputs, and of its operands' gradients, can depend on beside weights.
/// The less, the more freely a plan can move the layer out of a loop, or split the batch.
enum class Reach : uint8_t {
  Row,     ///< that row of each operand; and the output has the sequences of operand 0
  Sample,  ///< that sample of each operand; and each output has one row or sequence a sample
  Batch,   ///< anything: other samples, their order, random draws or the log
};

/// One step of a plan. It is immutable and remembers nothing about a call, so one object can serve
/// any number of batches, threads and time steps. Derive from LayerWith.
class Layer {
 public:
  virtual ~Layer() = default;

  virtual LayoutNeeds layoutNeeds() const { return {}; }
  /// A cost starts the gradient, and ignores any that reaches its output.
  virtual bool isCost() const { return false; }

  virtual bool hasGradient() const { return true; }
  /// Whether the frame should insist that all inputs have as many rows.
  virtual bool worksRowByRow() const { return true; }

  virtual Reach reach() const { return Reach::Batch; }
  /// In a loop it must run for every step, even on operands that never change.
  virtual bool actsAtEachStep() const { return isCost(); }
  /// The outputs after the first go in `Forward::moreOutputs`.
  virtual int outputCount() const { return 1; }

  virtual std::any runForward(Forward& call) const = 0;
  virtual void runBackward(const std::any& memo, Backward& call) const = 0;
};

using LayerPtr = std::shared_ptr<const Layer>;

/// `Memo` is all that backward needs from forward. The caller holds it, and memory that no memo
/// holds is free as soon as its last reader has run.
template <class Memo>
class LayerWith : public Layer {
 public:
  virtual Memo forward(Forward& call) const = 0;
  virtual void backward(const Memo& memo, Backward& call) const = 0;

  std::any runForward(Forward& call) const final { return forward(call); }
  void runBackward(const std::any& memo, Backward& call) const final {
    backward(std::any_cast<const Memo&>(memo), call);
  }
};

struct NoMemo {};

/// A step that passes no gradient back, such as one whose output is ids.
class ForwardOnlyLayer : public Layer {
 public:
  virtual void forward(Forward& call) const = 0;

  bool hasGradient() const final { return false; }
  std::any runForward(Forward& call) const final {
    forward(call);
    return {};
  }
  void runBackward(const std::any& /*memo*/, Backward& /*call*/) const final {}
};

}  // namespace paddle
