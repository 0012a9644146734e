#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>

#include "gserver/layers/definition.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/shorthands.h"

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
  if (external.has_depth()) agent.set_depth(external.depth());
  return agent;
}

/// The builder makes a group's layer and links itself. A config may list them, and must then agree.
void checkAgrees(const LayerConfig& listed, const LayerConfig& made) {
  require(listed.type() == made.type(), "{}: its group makes it; expected the type '{}'",
          describe(listed), made.type());
  require(listed.size() == 0 || listed.size() == made.size(),
          "{}: its size is given as {}, but its group makes it {}", describe(listed), listed.size(),
          made.size());
  require(listed.inputs().empty() && listed.input().empty() && !listed.has_bias_parameter_name(),
          "{}: it has inputs or a bias; expected neither", describe(listed));
  warnOfUnreadFields(listed, layerTypes().get(listed.type()));
}

/// Replays a whole config on a builder.
class Replay {
 public:
  Replay(const ModelConfig& config, ModelEntry* current)
      : config_(config),
        current_(current != nullptr ? *current : unwatched_),
        owners_(config),
        external_(config.external_config().layer_names().begin(),
                  config.external_config().layer_names().end()) {}

  ModelConfig run() {
    builder_.setModelType(config_.type());
    builder_.setParameterDefaults(config_.parameter_defaults());
    forEach("parameters", config_.parameters(),
            [&](const auto& one) { builder_.declareParameter(one); });
    forEach("layers", config_.layers(), [&](const auto& one) { survey(one); });
    forEach("sub_models", config_.sub_models(), [&](const auto& one) { declare(one); });
    forEach("sub_models", config_.sub_models(), [&](const auto& one) { checkMembers(one); });
    forEach("layers", config_.layers(), [&](const auto& one) { add(one); });
    while (!open_.empty()) endGroup();
    if (!external_.empty())
      fail("external_config names '{}', which is no layer", *external_.begin());
    // By its input, since two sub-networks' evaluators may have the same name.
    forEach("evaluators", config_.evaluators(), [&](const EvaluatorConfig& evaluator) {
      enterNetwork(
          owners_.around(evaluator.input_layers().empty() ? "" : evaluator.input_layers(0)));
      builder_.addEvaluator(evaluator);
    });
    addEnds();
    return builder_.finish();
  }

 private:
  template <class Action>
  void at(const char* field, int index, const Action& action) {
    const ModelEntry before = std::exchange(current_, {field, index});
    action();
    current_ = before;
  }

  template <class Entries, class Action>
  void forEach(const char* field, const Entries& entries, const Action& action) {
    for (int i = 0; i < entries.size(); ++i) at(field, i, [&] { action(entries[i]); });
  }

  void survey(const LayerConfig& layer) {
    if (!layer.name().empty()) listed_.emplace(layer.name(), &layer);
    for (const int owner : owners_.around(layer.name())) lastLayers_[owner] = current_.index;
  }

  void declare(const SubModelConfig& part) {
    if (!isGroup(part)) {
      hasSubNetworks_ |= part.name() != kRootModel;
      return builder_.enterSubModel(part.name());
    }
    require(part.name() != kRootModel && groups_.emplace(part.name(), current_.index).second,
            "there is already a sub-model '{}'", part.name());
    require(part.input_layer_names().empty() && part.output_layer_names().empty(),
            "group '{}' lists input or output layers; expected in_links and out_links",
            part.name());
    const auto marker = listed_.find(part.name());
    require(lastLayers_.contains(current_.index) ||
                (marker != listed_.end() && marker->second->type() == kGroupLayerType),
            "group '{}' has no layers; expected some of the model's in its layer_names",
            part.name());
    for (const MemoryConfig& memory : part.memories()) {
      require(!memory.link_name().empty(), "a memory of group '{}' has no link_name", part.name());
      require(memories_.emplace(memory.link_name(), &memory).second,
              "two memories have the link_name '{}'", memory.link_name());
    }
  }

  void checkMembers(const SubModelConfig& part) const {
    if (!isGroup(part)) return;
    std::set<std::string> inLinks;
    for (const LinkConfig& link : part.in_links()) inLinks.insert(link.link_name());
    for (const std::string& name : part.layer_names()) {
      if (listed_.contains(name) || groups_.contains(name) || memories_.contains(name) ||
          inLinks.contains(name) || owners_.isGroupOutput(name)) {
        continue;
      }
      inContext(fmt::format("group '{}'", part.name()), [&] { failOnUnknownLayer(name, config_); });
    }
  }

  void add(const LayerConfig& layer) {
    const std::string& name = layer.name();
    moveTo(layer);
    if (layer.type() == kGroupLayerType && groups_.contains(name)) {
      require(!links_.contains(name), "{} comes after the layers of its group; expected it first",
              describe(layer));
      beginGroup(groups_.at(name));
    }
    if (links_.erase(name) > 0) {
      checkAgrees(layer, builder_.layer(name));
    } else if (memories_.contains(name)) {
      require(layer.type() == "agent", "{} is the link_name of a memory; expected the type 'agent'",
              describe(layer));
      addMemory(*memories_.at(name), layer);
    } else {
      builder_.addLayer(external_.erase(name) > 0 ? agentFor(layer) : layer);
    }
  }

  /// Ends the groups that the layer is not in, and begins those that it is in.
  void moveTo(const LayerConfig& layer) {
    const std::vector<int> path = owners_.around(layer.name());
    const std::span groups = std::span(path).subspan(startsWithSubNetwork(path) ? 1 : 0);
    const auto shared = std::ranges::mismatch(open_, groups).in1 - open_.begin();
    while (std::ssize(open_) > shared) {
      if (const int last = lastLayers_[open_.back()]; last > current_.index) {
        fail(
            "{} is not in group '{}', but comes before its layer '{}'; expected a group's layers "
            "to lie together",
            describe(layer), config_.sub_models(open_.back()).name(), config_.layers(last).name());
      }
      endGroup();
    }
    if (open_.empty()) enterNetwork(path);
    for (const int group : groups.subspan(shared)) beginGroup(group);
  }

  bool startsWithSubNetwork(const std::vector<int>& path) const {
    return !path.empty() && !isGroup(config_.sub_models(path.front()));
  }

  void enterNetwork(const std::vector<int>& path) {
    builder_.enterSubModel(startsWithSubNetwork(path) ? config_.sub_models(path.front()).name()
                                                      : kRootModel);
  }

  void beginGroup(int index) {
    const SubModelConfig& group = config_.sub_models(index);
    at("sub_models", index, [&] {
      builder_.beginGroup(group);
      for (const MemoryConfig& memory : group.memories()) {
        if (!listed_.contains(memory.link_name())) addMemory(memory, {});
      }
    });
    links_.insert(group.name());
    for (const LinkConfig& link : group.in_links()) links_.insert(link.link_name());
    open_.push_back(index);
  }

  /// Shorthands: the size is that of the layer remembered, and with a boot layer but no such layer
  /// it is a static input.
  void addMemory(MemoryConfig memory, LayerConfig agent) {
    if (!memory.has_layer_name() && memory.has_boot_layer_name()) {
      memory.set_layer_name(memory.link_name());
    }
    if (const auto remembered = listed_.find(memory.layer_name());
        remembered != listed_.end() && agent.size() == 0) {
      agent.set_size(remembered->second->size());
    }
    builder_.addMemory(memory, agent);
  }

  void endGroup() {
    const SubModelConfig& group = config_.sub_models(open_.back());
    at("sub_models", open_.back(), [&] { builder_.endGroup(group); });
    for (const LinkConfig& link : group.out_links()) links_.insert(link.link_name());
    open_.pop_back();
  }

  void addEnds() {
    if (!hasSubNetworks_) {
      forEach("input_layer_names", config_.input_layer_names(),
              [&](const std::string& name) { builder_.addInput(name); });
      forEach("output_layer_names", config_.output_layer_names(),
              [&](const std::string& name) { builder_.addOutput(name); });
      return;
    }
    forEach("sub_models", config_.sub_models(), [&](const SubModelConfig& part) {
      if (isGroup(part)) return;
      builder_.enterSubModel(part.name());
      for (const std::string& name : part.input_layer_names()) builder_.addInput(name);
      for (const std::string& name : part.output_layer_names()) builder_.addOutput(name);
    });
  }

  const ModelConfig& config_;
  ModelEntry unwatched_;
  ModelEntry& current_;
  LayerOwners owners_;
  std::set<std::string> external_;  // those not yet met
  std::unordered_map<std::string, const LayerConfig*> listed_;
  std::unordered_map<std::string, const MemoryConfig*> memories_;  // by agent
  std::unordered_map<std::string, int> groups_;                    // indices into sub_models
  std::unordered_map<int, int> lastLayers_;  // of each sub-model, at any depth
  std::vector<int> open_;                    // groups, outermost first
  std::set<std::string> links_;              // made by the builder, and not yet met in the config
  bool hasSubNetworks_ = false;
  ModelBuilder builder_;
};

}  // namespace

ModelConfig completeModel(const ModelConfig& config, ModelEntry* current) {
  return Replay(config, current).run();
}

}  // namespace paddle
