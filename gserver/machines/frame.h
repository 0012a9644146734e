#pragma once

#include <any>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "gserver/machines/plan.h"

namespace paddle {

/// One batch, or one step of a loop, going through a plan: its values, the layers' memos and the
/// gradients.
class Frame {
 public:
  using Update = std::function<void(Parameter&)>;

  /// Runs the forward pass. `inputs` are where the plan expects them; those that are parameters may
  /// be left empty, or else stand in for their values. `call` has no operands, and gives what all
  /// steps share, such as the pass. A test can go backward only if `call` expects that.
  Frame(std::shared_ptr<const Plan> plan, Arguments inputs, Forward call);

  bool keeps(const std::string& layer) const { return plan_->kept.contains(layer); }
  const Argument& output(const std::string& keptLayer) const;
  /// Hands over a block's outputs, and lets go of all that backward does not need.
  Arguments takeOutputs();

  /// Stores the running statistics that the layers returned.
  void commitStatistics();
  /// Hands them over instead.
  std::vector<std::pair<Parameter*, Tensor>> takeStatistics() { return std::move(statistics_); }

  /// Makes backward add an input's gradient to `sum`, which must outlive it. By default a
  /// parameter's goes to the parameter, and another input's waits for `takeInputGradient`.
  void sendGradient(size_t input, Gradient& sum);
  /// Adds a gradient from outside to an output; nothing if nothing trained lies behind it. For a
  /// kept layer it may be on any device.
  void addGradient(const std::string& keptLayer, const Tensor& gradient);
  void addGradient(size_t blockOutput, Tensor gradient);

  /// Lets go of each memo once it is used, so it runs only once. `call` is as for forward.
  void backward(Backward call, const Update& update = {});

  /// After `backward`, for an input that is trained elsewhere. Empty if it got no gradient.
  Tensor takeInputGradient(size_t input);

 private:
  struct GradientPlace {
    ValueId value;
    Device* device;
    Shape shape;
  };

  void forwardStep(size_t index, Forward& call);
  void store(ValueId value, Argument argument);
  void prepareGradients();
  void waitForStep(size_t index) const;
  void settleGradients(const Plan::Step& step);
  bool hasGradientToPass(const Plan::Step& step) const;
  void backwardStep(size_t index, Backward& call, const std::function<void()>& finishWeights);

  std::shared_ptr<const Plan> plan_;
  std::vector<Device*> stepDevices_;  // only if each step is waited for
  bool expectsBackward_;
  Arguments values_;
  std::vector<std::any> memos_;
  std::vector<std::pair<Parameter*, Tensor>> statistics_;
  // A long loop keeps many frames, so until backward they hold only the gradients' shapes.
  std::vector<GradientPlace> gradientPlaces_;
  std::vector<Gradient> ownGradients_;
  std::vector<Gradient*> gradients_;  // for each value; null if it needs none
};

}  // namespace paddle
