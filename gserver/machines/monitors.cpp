#include "gserver/machines/monitors.h"

#include "gserver/layers/definition.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/placement.h"
#include "math/deferred_reads.h"
#include "math/transfers.h"

namespace paddle {

Monitors::Monitors(const ModelConfig& model) {
  for (const LayerConfig& layer : model.layers()) {
    if (layerTypes().get(layer.type()).makeMonitor != nullptr) layers_.push_back(&layer);
  }
}

std::vector<std::string> Monitors::inputNames() const {
  std::vector<std::string> names;
  for (const LayerConfig* layer : layers_) {
    for (const auto& input : layer->inputs()) names.push_back(input.input_layer_name());
  }
  return names;
}

void Monitors::observe(PassType pass, const LayerOutputs& outputs) {
  if (pass == PassType::GradientCheck) return;
  isTesting_ = pass == PassType::Test;
  const DeferredReads::Scope atOnce(nullptr);  // a monitor reports, and ends, with the pass
  auto& monitors = running_[isTesting_];
  for (size_t i = 0; i < layers_.size(); ++i) {
    const LayerConfig& layer = *layers_[i];
    if (i == monitors.size()) monitors.push_back(layerTypes().get(layer.type()).makeMonitor(layer));
    Arguments inputs;
    for (const auto& input : layer.inputs()) inputs.push_back(outputs(input.input_layer_name()));
    for (Argument& input : inputs) input = upload(input, inputs.front().device());
    const int64_t waits = waitCount();
    inContext(describe(layer), [&] { monitors[i]->observe(inputs); });
    if (waitCount() > waits) warnOfHostWork(describe(layer));
  }
}

void Monitors::finishPass(const std::string& predictFile) {
  for (const auto& monitor : std::exchange(running_[isTesting_], {}))
    monitor->finishPass(predictFile);
}

std::vector<std::string> watchedLayers(const ModelConfig& model) {
  std::vector<std::string> names(model.output_layer_names().begin(),
                                 model.output_layer_names().end());
  for (const EvaluatorConfig& evaluator : model.evaluators()) {
    names.insert(names.end(), evaluator.input_layers().begin(), evaluator.input_layers().end());
  }
  std::ranges::move(Monitors(model).inputNames(), std::back_inserter(names));
  return names;
}

}  // namespace paddle
