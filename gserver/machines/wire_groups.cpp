#include "gserver/machines/wire_groups.h"

#include <algorithm>

#include "gserver/layers/activations.h"
#include "gserver/layers/core/key_lookup.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/beams.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/shorthands.h"
#include "gserver/machines/sub_models.h"
#include "utils/logging.h"

namespace paddle::wiring {
namespace {

using Kind = ValueShape::Kind;
using Links = google::protobuf::RepeatedPtrField<LinkConfig>;

std::string placeOf(const SubModelConfig& group) { return fmt::format("group '{}'", group.name()); }

std::string placeOf(const MemoryConfig& memory) {
  return fmt::format("memory '{}'", memory.link_name());
}

/// The shape on the other side of a link. Only the data says how many levels of sequences it has.
ValueShape linkedShape(ModelDraft& draft, const SubModelConfig& owner, const std::string& layer) {
  const ModelDraft::Entry& source = draft.entryIn(owner, layer);
  require(source.shape.kind != Kind::None, "{} has no output to read", describe(*source.config));
  ValueShape shape = source.shape;
  shape.sequenceLevels = ValueShape::kUnknownLevels;
  return shape;
}

/// Checks links that start in the current sub-model, and returns the names of the layers they make.
std::vector<std::string> checkLinks(ModelDraft& draft, const Links& links) {
  std::vector<std::string> names;
  for (const LinkConfig& link : links) {
    linkedShape(draft, draft.current(), link.layer_name());
    require(!link.link_name().empty(), "the link from '{}' has no link_name", link.layer_name());
    names.push_back(link.link_name());
  }
  return names;
}

void copyGeometry(const ValueShape& shape, LayerConfig& layer) {
  if (shape.height * shape.width == 0 || shape.size % (shape.height * shape.width) != 0) return;
  layer.set_height(shape.height);
  layer.set_width(shape.width);
  if (shape.depth > 0) layer.set_depth(shape.depth);
}

ModelDraft::Entry& addLink(ModelDraft& draft, const std::string& name, const char* type,
                           const ValueShape& shape) {
  LayerConfig layer;
  layer.set_name(name);
  layer.set_type(type);
  layer.set_active_type("");
  if (shape.size > 0) layer.set_size(shape.size);
  copyGeometry(shape, layer);
  return draft.add(std::move(layer), shape);
}

void checkBoots(const MemoryConfig& memory) {
  const int boots = static_cast<int>(memory.has_boot_layer_name()) +
                    static_cast<int>(memory.has_boot_bias_parameter_name()) +
                    static_cast<int>(memory.has_boot_with_const_id());
  require(boots <= 1, "it has {} boots; expected at most one of a layer, a bias and an id", boots);
  if (!memory.has_boot_bias_parameter_name() && !memory.boot_bias_active_type().empty()) {
    warnOnce(placeOf(memory) + ": boot_bias_active_type has no effect without a boot bias");
  }
}

/// The shape of a memory's agent. One that gives no size or geometry takes its boot layer's.
ValueShape completeAgent(ModelDraft& draft, const MemoryConfig& memory, LayerConfig& agent) {
  std::optional<ValueShape> boot;
  if (memory.has_boot_layer_name()) {
    boot = linkedShape(draft, **(draft.open.end() - 2), memory.boot_layer_name());
    if (agent.size() == 0) agent.set_size(boot->size);
    require(agent.size() == boot->size, "its size is {}, but its boot layer '{}' has size {}",
            agent.size(), memory.boot_layer_name(), boot->size);
    if (holdsKeys(*boot)) return *boot;
    if (agent.height() == 0 && agent.width() == 0) copyGeometry(*boot, agent);
  } else if (const auto* remembered = draft.find(memory.layer_name());
             remembered != nullptr && agent.size() == 0) {
    agent.set_size(remembered->shape.size);
  }
  ValueShape shape = infer(agent, {}).output;
  shape.kind = memory.has_boot_with_const_id() ? Kind::Ids : Kind::Dense;
  if (boot) shape.kind = boot->kind;
  require(!memory.has_boot_with_const_id() || memory.boot_with_const_id() < shape.size,
          "it starts with the id {}; expected 0 to {}", memory.boot_with_const_id(),
          shape.size - 1);
  return shape;
}

/// The parameter is made as the agent's own bias would be, though the agent does not name it.
void makeBootBias(ModelDraft& draft, const MemoryConfig& memory, const LayerConfig& agent) {
  const auto size = static_cast<int64_t>(agent.size());
  checkActivation(memory.boot_bias_active_type(), {.size = size});
  Inference biased{.config = agent, .bias = ParameterSpec::matrix(1, size, {{0, 0}})};
  biased.config.set_bias_parameter_name(memory.boot_bias_parameter_name());
  draft.parameters.bind(biased);
}

void checkRemembered(ModelDraft& draft, const MemoryConfig& memory) {
  const std::string& name = memory.layer_name();
  require(!name.empty(), "it remembers no layer; give it a name, or call its set_input()");
  const ValueShape remembered = linkedShape(draft, draft.current(), name);
  const ValueShape& own = draft.entry(memory.link_name()).shape;
  require(own.size == remembered.size, "its size is {}, but layer '{}' has size {}", own.size, name,
          remembered.size);
  require(own.kind != Kind::Dense || remembered.kind != Kind::Ids,
          "layer '{}' gives ids; expected the memory to boot with an id, or from a layer of ids",
          name);
  require(own.kind != Kind::Ids || remembered.kind != Kind::Dense,
          "it starts with ids, but layer '{}' gives dense values", name);
}

void checkSearch(const GeneratorConfig& search, const SubModelConfig& group) {
  SearchRules::checkLimits(search);
  if (search.num_results_per_sample() > search.beam_size()) {
    warnOnce(fmt::format("{} cannot run: num_results_per_sample is {}, more than beam_size, {}",
                         placeOf(group), search.num_results_per_sample(), search.beam_size()));
  }
}

const ModelDraft::Entry& layerOfIds(ModelDraft& draft, const std::string& name, const char* role) {
  const ModelDraft::Entry& layer = draft.entryIn(draft.current(), name);
  require(layer.shape.kind == Kind::Ids, "{} is {}; expected a layer that gives ids", role,
          describe(*layer.config));
  return layer;
}

void completeGenerator(ModelDraft& draft, const GeneratorConfig& search, const LinkConfig& tokens) {
  const SubModelConfig& group = draft.current();
  require(group.in_links().empty(), "it generates, so it can have only static inputs");
  require(!group.reversed(), "it generates, so it cannot be reversed");
  require(std::ranges::any_of(group.memories(), &MemoryConfig::has_boot_layer_name),
          "it generates, and needs a static input or a boot layer to tell how many samples there "
          "are");
  checkSearch(search, group);
  require(!search.eos_layer_name().empty(), "its generator has no eos_layer_name");
  const LayerConfig& end = *layerOfIds(draft, search.eos_layer_name(), "its eos layer").config;
  LayerConfig& chooser = *layerOfIds(draft, tokens.layer_name(), "its first output").config;
  require(end.type() == "eos_id" && end.inputs(0).input_layer_name() == chooser.name(),
          "its eos layer is {}; expected an eos_id layer that reads '{}'", describe(end),
          chooser.name());
  if (chooser.type() != "maxid" || chooser.has_beam_size()) return;
  chooser.set_beam_size(std::min<uint64_t>(search.beam_size(), chooser.size()));
}

}  // namespace

void beginGroup(ModelDraft& draft, const SubModelConfig& group) {
  SubModelConfig& added = inContext(placeOf(group), [&]() -> SubModelConfig& {
    require(draft.open.size() <= kDeepestGroups, "groups may be nested {} deep at most",
            kDeepestGroups);
    std::vector<std::string> names = checkLinks(draft, group.in_links());
    names.push_back(group.name());
    draft.expectRoomFor(names);
    return draft.addSubModel(group.name());
  });
  added.set_is_recurrent_layer_group(true);
  added.set_reversed(group.reversed());
  *added.mutable_in_links() = group.in_links();

  addLink(draft, group.name(), kGroupLayerType, {.kind = Kind::None});
  const SubModelConfig& outer = draft.current();
  draft.open.push_back(&added);
  for (const LinkConfig& link : group.in_links()) {
    addLink(draft, link.link_name(), "scatter_agent", linkedShape(draft, outer, link.layer_name()));
  }
}

const LayerConfig& addMemory(ModelDraft& draft, const MemoryConfig& memory, LayerConfig agent) {
  const ValueShape shape = inContext(placeOf(memory), [&] {
    require(draft.isInGroup(), "it is outside any recurrent group");
    require(!memory.link_name().empty(), "it has no name");
    draft.expectRoomFor({memory.link_name()});
    checkBoots(memory);
    agent.set_name(memory.link_name());
    agent.set_type("agent");
    agent.set_active_type(agent.active_type());
    warnOfUnreadFields(agent, layerTypes().get("agent"));
    require(agent.inputs().empty() && !agent.has_bias_parameter_name(),
            "its agent has inputs or a bias; expected neither");
    const ValueShape completed = completeAgent(draft, memory, agent);
    if (memory.has_boot_bias_parameter_name()) makeBootBias(draft, memory, agent);
    return completed;
  });
  agent.clear_bias_attr();
  *draft.current().add_memories() = memory;
  return *draft.add(std::move(agent), shape).config;
}

void setMemoryInput(ModelDraft& draft, const std::string& agent, const std::string& layer) {
  auto& memories = *draft.current().mutable_memories();
  const auto found = std::find_if(memories.rbegin(), memories.rend(),
                                  [&](const auto& memory) { return memory.link_name() == agent; });
  require(found != memories.rend(), "'{}' is no memory of the group that is being written", agent);
  found->set_layer_name(layer);
}

void endGroup(ModelDraft& draft, const SubModelConfig& group) {
  require(draft.isInGroup(), "a recurrent group ends, but none has begun");
  SubModelConfig& ended = draft.current();
  inContext(placeOf(ended), [&] {
    for (const MemoryConfig& memory : ended.memories()) {
      inContext(placeOf(memory), [&] { checkRemembered(draft, memory); });
    }
    require(!group.out_links().empty(), "it has no output; expected at least one out-link");
    const std::vector<std::string> names = checkLinks(draft, group.out_links());
    inContext("its outputs become layers outside it", [&] { draft.expectRoomFor(names); });
    if (group.has_generator())
      return completeGenerator(draft, group.generator(), group.out_links(0));
    require(!ended.in_links().empty(), "it has no input to step through; expected a sequence");
  });
  *ended.mutable_out_links() = group.out_links();
  if (group.has_generator()) *ended.mutable_generator() = group.generator();

  draft.open.pop_back();
  for (const LinkConfig& link : group.out_links()) {
    ModelDraft::Entry& output =
        addLink(draft, link.link_name(), group.has_generator() ? "data" : "gather_agent",
                linkedShape(draft, ended, link.layer_name()));
    output.isGroupOutput = true;
    output.isCost = draft.entry(link.layer_name()).isCost;
  }
}

void checkIsNoLink(const ModelDraft& draft, const LayerConfig& layer) {
  const std::string& type = layer.type();
  require(type != kGroupLayerType, "no sub-model of its name is a recurrent group");
  require(type != "scatter_agent", "it is the link_name of none of a group's in_links");
  require(type != "gather_agent", "it is the link_name of no out-link of a group before it");
  if (!draft.isInGroup()) return;
  require(type != "agent", "it is in {}, but is none of its memories", placeOf(draft.current()));
  require(type != "data", "it is inside {}; make it outside, and give it to the group as an input",
          placeOf(draft.current()));
}

}  // namespace paddle::wiring
