#pragma once

#include <any>
#include <functional>
#include <memory>
#include <vector>

#include "gserver/machines/plan.h"

namespace paddle {

/// One batch going through a plan: its values, the layers' memos and the gradients.
class Frame {
 public:
  /// Sees each step's call just after it ran.
  using Observer = std::function<void(const Plan::Step& step, const Forward& call)>;

  /// Runs the forward pass. `inputs` are on the parameters' device.
  Frame(std::shared_ptr<const Plan> plan, const Arguments& inputs, PassType pass,
        const Random& random, const Observer& observer = {});

  bool keeps(const std::string& layer) const { return plan_->kept.contains(layer); }
  const Argument& output(const std::string& keptLayer) const;

  /// Stores the running statistics that the layers returned.
  void commitStatistics();

  /// Adds a gradient from outside to a layer's output; nothing if nothing trained lies behind it.
  void addGradient(const std::string& keptLayer, const Tensor& gradient);

  /// Lets go of each memo once it is used, so it runs only once.
  void backward(const std::function<void(Parameter&)>& update, bool logClipping);

  /// After `backward`, for an input that is trained elsewhere. Empty if it got no gradient.
  Tensor takeInputGradient(size_t input);

 private:
  void forwardStep(size_t index, Forward& call);
  void backwardStep(size_t index, Backward& call, const std::function<void()>& finishWeights);

  std::shared_ptr<const Plan> plan_;
  Arguments values_;
  std::vector<Gradient> gradients_;
  std::vector<std::any> memos_;
  std::vector<std::pair<Parameter*, Tensor>> statistics_;
};

}  // namespace paddle
