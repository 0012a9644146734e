#include <set>
#include <unordered_map>

#include "gserver/machines/model_builder.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// Another engine runs an external layer. Here only its output matters, which an agent stands for.
LayerConfig agentFor(const LayerConfig& external) {
  LayerConfig agent;
  agent.set_name(external.name());
  agent.set_type("agent");
  agent.set_size(external.size());
  if (external.has_height()) agent.set_height(external.height());
  if (external.has_width()) agent.set_width(external.width());
  return agent;
}

/// Replays a whole config on a builder.
class Replay {
 public:
  Replay(const ModelConfig& config, ModelEntry* current)
      : config_(config),
        current_(current),
        external_(config.external_config().layer_names().begin(),
                  config.external_config().layer_names().end()) {}

  ModelConfig run() {
    builder_.setModelType(config_.type());
    builder_.setParameterDefaults(config_.parameter_defaults());
    forEach("parameters", config_.parameters(),
            [&](const auto& one) { builder_.declareParameter(one); });
    forEach("sub_models", config_.sub_models(), [&](const auto& one) { declare(one); });
    forEach("layers", config_.layers(), [&](const LayerConfig& layer) {
      enterOwnerOf(layer.name());
      builder_.addLayer(external_.erase(layer.name()) > 0 ? agentFor(layer) : layer);
    });
    if (!external_.empty())
      fail("external_config names '{}', which is no layer", *external_.begin());
    // By its input, since two sub-networks' evaluators may have the same name.
    forEach("evaluators", config_.evaluators(), [&](const EvaluatorConfig& evaluator) {
      enterOwnerOf(evaluator.input_layers().empty() ? "" : evaluator.input_layers(0));
      builder_.addEvaluator(evaluator);
    });
    addEnds();
    return builder_.finish();
  }

 private:
  template <class Entries, class Action>
  void forEach(const char* field, const Entries& entries, const Action& action) {
    for (int i = 0; i < entries.size(); ++i) {
      if (current_ != nullptr) *current_ = {field, i};
      action(entries[i]);
    }
    if (current_ != nullptr) *current_ = {};
  }

  void declare(const SubModelConfig& subModel) {
    if (subModel.name() == kRootModel) return;
    require(!subModel.is_recurrent_layer_group(),
            "sub-model '{}' is a recurrent group, which this version cannot run", subModel.name());
    builder_.enterSubModel(subModel.name());
    for (const std::string& layer : subModel.layer_names()) {
      require(owners_.emplace(layer, subModel.name()).second, "layer '{}' is in two sub-models",
              layer);
    }
  }

  void enterOwnerOf(const std::string& layer) {
    const auto owner = owners_.find(layer);
    builder_.enterSubModel(owner == owners_.end() ? kRootModel : owner->second);
  }

  void addEnds() {
    if (owners_.empty()) {
      forEach("input_layer_names", config_.input_layer_names(),
              [&](const std::string& name) { builder_.addInput(name); });
      forEach("output_layer_names", config_.output_layer_names(),
              [&](const std::string& name) { builder_.addOutput(name); });
      return;
    }
    forEach("sub_models", config_.sub_models(), [&](const SubModelConfig& subModel) {
      builder_.enterSubModel(subModel.name());
      for (const std::string& name : subModel.input_layer_names()) builder_.addInput(name);
      for (const std::string& name : subModel.output_layer_names()) builder_.addOutput(name);
    });
  }

  const ModelConfig& config_;
  ModelEntry* current_;
  std::set<std::string> external_;  // those not yet met
  std::unordered_map<std::string, std::string> owners_;
  ModelBuilder builder_;
};

}  // namespace

ModelConfig completeModel(const ModelConfig& config, ModelEntry* current) {
  return Replay(config, current).run();
}

}  // namespace paddle
