#include "gserver/layers/finishing.h"

#include <glog/logging.h>

#include <algorithm>

#include "gserver/layers/activations.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/dropout.h"
#include "gserver/layers/printing.h"
#include "math/dry_device.h"

namespace paddle {
namespace {

using E = const Expr&;

/// Changes nothing forward, and clamps each element of the gradient.
class ErrorClipping final : public LayerWith<NoMemo> {
 public:
  explicit ErrorClipping(const LayerConfig& config)
      : name_(config.name()), threshold_(static_cast<float>(config.error_clipping_threshold())) {}

  Reach reach() const override { return Reach::Row; }
  bool actsAtEachStep() const override { return true; }

  LayoutNeeds layoutNeeds() const override { return {LayoutNeeds::Kind::Keeps}; }

  NoMemo forward(Forward& call) const override {
    call.output = call.operands.front();
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    static const Formula kClipped =
        Formula::of([](E g, E low, E high) { return clamp(g, low, high); });
    if (call.logClipping) logIfClipped(call.outputGradient);
    const Target gradient = call.gradientOverOutput(0);
    map(kClipped, {call.outputGradient, -threshold_, threshold_}, {gradient});
  }

 private:
  void logIfClipped(const Tensor& gradient) const {
    static const Formula kSizes = Formula::of([](E g) { return std::vector{abs(g), abs(g)}; });
    const Tensor figures = Tensor::empty(gradient.device(), {2});
    map(kSizes, {gradient}, {maxOfAll(figures.rowRange(0, 1)), sumOfAll(figures.rowRange(1, 2))});
    const std::vector<float> mostAndSum = figures.toVector<float>();
    LOG_IF(INFO, mostAndSum[0] > threshold_)
        << fmt::format("layer={} need clipping, max error={:g} avg error={:g}", name_,
                       mostAndSum[0], mostAndSum[1] / static_cast<float>(gradient.size()));
  }

  std::string name_;
  float threshold_;
};

/// Changes nothing, and logs the gradient that passes through it.
class GradientLog final : public LayerWith<NoMemo> {
 public:
  explicit GradientLog(std::string name) : name_(std::move(name)) {}

  NoMemo forward(Forward& call) const override {
    call.output = call.operands.front();
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    const Tensor& gradient = call.outputGradient;
    if (gradient.rows() > 0 && &gradient.device() != &dryDevice()) {
      logText(fmt::format("layer={} grad matrix:\n{}", name_, matrixText(gradient)));
    }
    copy(gradient, call.gradient(0));
  }

 private:
  std::string name_;
};

}  // namespace

ValueId addGradientPrinter(const ModelConfig& model, const std::string& layer, ValueId value,
                           Lowering& graph) {
  const bool isPrinted = std::ranges::any_of(model.evaluators(), [&](const auto& evaluator) {
    return evaluator.type() == "gradient_printer" &&
           std::ranges::count(evaluator.input_layers(), layer) > 0;
  });
  return isPrinted ? graph.add(std::make_shared<GradientLog>(layer), {value}) : value;
}

void checkFinishingSteps(const LayerConfig& config, const ValueShape& output) {
  checkActivation(config.active_type(), output);
  require(config.drop_rate() >= 0 && config.drop_rate() <= 1, "drop_rate is {}; expected 0 to 1",
          config.drop_rate());
  require(config.error_clipping_threshold() >= 0,
          "error_clipping_threshold is {}; expected 0 or more", config.error_clipping_threshold());
}

ValueId addFinishingSteps(const LayerConfig& config, ValueId value, Lowering& graph,
                          bool isSequence) {
  if (LayerPtr step = activationNamed(config.active_type())) value = graph.add(step, {value});
  if (config.drop_rate() > 0) {
    const auto rate = static_cast<float>(config.drop_rate());
    value = graph.add(std::make_shared<Dropout>(config.name(), rate, !isSequence), {value});
  }
  if (config.error_clipping_threshold() > 0) {
    value = graph.add(std::make_shared<ErrorClipping>(config), {value});
  }
  return value;
}

}  // namespace paddle
