#include "convert/export/input_kinds.h"

#include <ranges>
#include <set>
#include <utility>

#include "convert/export/site.h"

namespace paddle::convert::exporting {
namespace {

using Kind = ValueShape::Kind;

/// Sets of layers that have the same rows.
class RowSets {
 public:
  void join(const std::string& a, const std::string& b) {
    const std::string first = rootOf(a);
    const std::string second = rootOf(b);
    if (first == second) return;
    parents_[first] = second;
    if (sequences_.contains(first)) sequences_.insert(second);
  }
  void markSequence(const std::string& layer) { sequences_.insert(rootOf(layer)); }
  bool isSequence(const std::string& layer) { return sequences_.contains(rootOf(layer)); }

 private:
  std::string rootOf(std::string layer) {
    std::string root = layer;
    while (parents_.contains(root)) root = parents_[root];
    while (layer != root) layer = std::exchange(parents_[layer], root);
    return root;
  }

  std::map<std::string, std::string> parents_;
  std::set<std::string> sequences_;
};

bool isOnTensors(const LayerConfig& layer) { return layer.type().starts_with("tensor_"); }

bool readsWeight(const LayerConfig& layer, int input) {
  return isOnTensors(layer) && layer.inputs(input).has_input_parameter_name();
}

void relateRows(const LayerConfig& layer, RowSets& sets) {
  const Mapper* mapper = findMapper(layer.type());
  Reads reads = mapper != nullptr ? mapper->reads : Reads::Anything;
  if (isOnTensors(layer) && layer.type() != "tensor_reshape") reads = Reads::Rows;
  if (layer.active_type() == "sequence_softmax") sets.markSequence(layer.name());
  for (int i = 0; i < layer.inputs_size(); ++i) {
    const std::string& input = layer.inputs(i).input_layer_name();
    if (readsWeight(layer, i) || (reads == Reads::Pattern && i == 0)) continue;
    const bool needsSteps = reads == Reads::Steps || reads == Reads::Whole ||
                            reads == Reads::Pattern || layer.type() == "seqreshape" ||
                            layer.inputs(i).proj_conf().type() == "context";
    if (needsSteps) sets.markSequence(input);
    if (reads != Reads::Whole && reads != Reads::Anything) sets.join(input, layer.name());
  }
}

bool needsIds(const LayerConfig& layer, int input, bool givesIds) {
  const std::string& type = layer.type();
  if (layer.inputs(input).proj_conf().type() == "table") return true;
  if (type == "embedding" || type == "eos_id") return true;
  if (type == "multiplex") return input == 0;
  if (type.starts_with("tensor_gather") && input == 1) return true;
  const std::string& function = layer.tensor().function();
  return givesIds && isOnTensors(layer) && !readsWeight(layer, input) && function != "to_ids" &&
         !function.starts_with("arg");
}

}  // namespace

std::map<std::string, InputKind> inputKindsOf(const ModelConfig& network,
                                              const std::map<std::string, InputKind>& known) {
  RowSets sets;
  std::map<std::string, std::string> sources;  // of the agents in groups
  for (const SubModelConfig& group : network.sub_models()) {
    for (const LinkConfig& link : group.in_links()) {
      sets.markSequence(sources[link.link_name()] = link.layer_name());
      sets.join(link.layer_name(), group.name());
    }
    for (const LinkConfig& link : group.out_links()) sets.join(link.link_name(), group.name());
    for (const MemoryConfig& memory : group.memories()) {
      if (!memory.has_boot_layer_name()) continue;
      sets.join(sources[memory.link_name()] = memory.boot_layer_name(), memory.link_name());
    }
  }
  for (const auto& [layer, kind] : known) {
    if (kind.sequenceLevels > 0) sets.markSequence(layer);
  }

  std::set<std::string> ids;
  for (const LayerConfig& layer : std::views::reverse(network.layers())) {
    relateRows(layer, sets);
    const bool givesIds = ids.contains(layer.name());
    if (givesIds && sources.contains(layer.name())) ids.insert(sources[layer.name()]);
    for (int i = 0; i < layer.inputs_size(); ++i) {
      if (needsIds(layer, i, givesIds)) ids.insert(layer.inputs(i).input_layer_name());
    }
  }

  std::map<std::string, InputKind> kinds = known;
  for (const LayerConfig& layer : network.layers()) {
    if (layer.type() != "data") continue;
    const bool holdsIds =
        layer.has_port() ? layer.port().type() == PortConfig::INT64 : ids.contains(layer.name());
    const bool isSequence = !layer.has_port() && sets.isSequence(layer.name());
    kinds.emplace(layer.name(), InputKind{holdsIds ? Kind::Ids : Kind::Dense, isSequence ? 1 : 0});
  }
  return kinds;
}

}  // namespace paddle::convert::exporting
