#include "convert/export/translation.h"

#include <algorithm>

#include "gserver/layers/definition.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/sub_models.h"

namespace paddle::convert::exporting {
namespace {

using Kind = ValueShape::Kind;

/// The steps of the first input that has any. Padding must meet padding.
StepsPtr sharedSteps(const Site& site) {
  const auto padded = std::ranges::count_if(site.inputs, &Output::isPadded);
  require(padded == 0 || padded == site.inputCount(),
          "a layer that reads sequences and plain rows side by side");
  const auto first = std::ranges::find_if(site.inputs, [](const Output& x) { return !!x.steps; });
  return first == site.inputs.end() ? nullptr : first->steps;
}

/// Those that the shape rule would report as inputs of the wrong kind.
void refuseSettings(const LayerConfig& layer) {
  if (layer.trans_type() == "seq") throw Refusal("nested sequences");
  if (layer.type() == "selective_fc" && layer.has_selected_colums()) {
    throw Refusal("selective_fc with a selection");
  }
  if (layer.type() == "crf_decoding" && layer.inputs_size() > 1) {
    throw Refusal("crf_decoding with the true tags");
  }
}

void prepare(Site& site, Reads reads) {
  if (reads == Reads::Anything) return;
  const Output& leader = site.inputs[reads == Reads::Pattern ? 1 : 0];
  if (reads == Reads::Pattern) site.steps = leader.steps;
  if (reads == Reads::Rows || reads == Reads::Steps) site.steps = sharedSteps(site);
  const bool needsSteps = reads == Reads::Steps || reads == Reads::Pattern;
  require(site.steps || !needsSteps, "input '{}' is no sequence; expected one",
          site.layer.inputName(reads == Reads::Pattern ? 1 : 0));
  const int64_t width = site.layer.output.kind == Kind::Ids ? 1 : site.size();
  if (leader.share > 0 && leader.share % leader.width() == 0) {
    site.share = leader.share / leader.width() * width;
  }
}

Output finished(Site& site, Array array) {
  const LayerType& type = layerTypes().get(site.config.type());
  const bool addsBias = !type.addsOwnBias || site.config.type() == "max";
  if (const Tensor bias = site.biasValues(); bias && addsBias && !site.wasBiasTaken()) {
    array = site.byChannel("Add", array, bias, site.config.bias_parameter_name());
  }
  const Name linear = array.name;
  if (type.hasActivation) {
    array = activate(site.graph, site.config.active_type(), array, site.size(), site.steps);
    array = afterDropout(site, array);
  }
  Output output{array, site.layer.output, site.steps};
  output.shape.sequenceLevels = site.steps ? 1 : 0;
  output.share = site.share;
  if (array.name == linear) output.product = site.product;
  return output;
}

/// What one step sees of a sequence, or of a memory.
Output oneStepOf(const Output& whole, const Name& name) {
  Output step{{name, whole.holdsIds() ? Lengths{kFreeLength} : Lengths{kFreeLength, whole.width()}},
              whole.shape};
  if (!whole.holdsIds()) step.shape.kind = Kind::Dense;
  step.shape.sequenceLevels = 0;
  return step;
}

/// In the form of `Site::rows`.
Terminal rowsOf(OnnxGraph& graph, const Output& output) {
  const Lengths dims =
      rowDims(output.steps, output.holdsIds() ? Lengths{} : Lengths{output.width()});
  return {reshaped(graph, denseArray(graph, output), dims, output.steps), output.type()};
}

}  // namespace

Translation::Translation(const ModelConfig& network, const ParameterList& parameters,
                         OnnxGraph& graph)
    : network_(network), graph_(graph) {
  for (const auto& parameter : parameters) parameters_[parameter->name()] = parameter.get();
  for (const LayerConfig& layer : network.layers()) layers_[layer.name()] = &layer;
  for (const SubModelConfig& part : network.sub_models()) {
    if (isGroup(part)) groups_[part.name()] = &part;
  }
}

void Translation::run() {
  const LayerOwners owners(network_);
  for (const LayerConfig& layer : network_.layers()) {
    if (owners.depthOf(layer.name()) == 0) add(layer);
  }
  unsupported_.throwIfAny("export");
}

const Output& Translation::outputOf(const std::string& layer) const {
  const auto found = outputs_.find(layer);
  if (found == outputs_.end()) failOnUnfedLayer(this->layer(layer));
  return found->second;
}

void Translation::add(const LayerConfig& layer) {
  if (outputs_.contains(layer.name())) return;
  graph_.setScope(layer.name());
  const auto group = groups_.find(layer.name());
  try {
    group != groups_.end() ? addGroup(*group->second) : addLayer(layer);
  } catch (const Refusal& refusal) {
    refuse(layer, refusal.what());
  } catch (const Error& error) {
    // After a missing layer the kinds of the inputs are only guesses.
    readsMissing(layer) ? leaveOut(layer) : refuse(layer, error.what());
  }
}

void Translation::addLayer(const LayerConfig& layer) {
  const Mapper* mapper = findMapper(layer.type());
  if (mapper == nullptr) throw Refusal(fmt::format("the layer type '{}'", layer.type()));
  refuseSettings(layer);
  std::vector<Output> inputs = inputsOf(layer);
  std::vector<ValueShape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Output::shape);
  const Inference inferred = infer(layer, std::move(shapes));

  Site site(inferred, std::move(inputs), parameters_, graph_);
  prepare(site, mapper->reads);
  Output output = finished(site, mapper->map(site));
  output.isMissing = readsMissing(layer);
  if (output.isMissing) output.shape.sequenceLevels = ValueShape::kUnknownLevels;
  for (const auto& [name, array] : site.moreOutputs) {
    moreOutputs_[{layer.name(), name}] = {.array = array,
                                          .shape = inferred.moreOutputs.at(name),
                                          .share = site.shareOfMore,
                                          .isMissing = output.isMissing};
  }
  define(layer.name(), std::move(output));
}

std::vector<Output> Translation::inputsOf(const LayerConfig& layer) const {
  std::vector<Output> inputs;
  for (const LayerInputConfig& input : layer.inputs()) {
    const std::string& argument = input.input_layer_argument();
    const Output& own = outputOf(input.input_layer_name());
    require(!own.isMissing || own.shape.size > 0, "the size of its input is not known");
    const auto more = moreOutputs_.find({input.input_layer_name(), argument});
    if (!argument.empty() && more == moreOutputs_.end()) {
      require(!own.isMissing, "the shape of '{}' is not known", argument);
      throw Refusal(fmt::format("the further output '{}'", argument));
    }
    inputs.push_back(more == moreOutputs_.end() ? own : more->second);
  }
  return inputs;
}

bool Translation::readsMissing(const LayerConfig& layer) const {
  const auto isMissing = [&](const std::string& name) {
    const auto found = outputs_.find(name);
    return found != outputs_.end() && found->second.isMissing;
  };
  if (const auto group = groups_.find(layer.name()); group != groups_.end()) {
    return std::ranges::any_of(group->second->in_links(), isMissing, &LinkConfig::layer_name) ||
           std::ranges::any_of(group->second->memories(), isMissing,
                               &MemoryConfig::boot_layer_name);
  }
  return std::ranges::any_of(layer.inputs(), isMissing, &LayerInputConfig::input_layer_name);
}

void Translation::refuse(const LayerConfig& layer, const std::string& what) {
  unsupported_.add(what, layer.name());
  leaveOut(layer);
}

/// Its readers get a stand-in, on which they can still say what they would refuse.
void Translation::leaveOut(const LayerConfig& layer) {
  ValueShape shape{.size = static_cast<int64_t>(layer.size()),
                   .height = static_cast<int64_t>(layer.height()),
                   .width = static_cast<int64_t>(layer.width()),
                   .kind = Kind::Unknown,
                   .sequenceLevels = ValueShape::kUnknownLevels};
  if (const int64_t pixels = shape.height * shape.width; pixels > 0)
    shape.channels = shape.size / pixels;
  define(layer.name(),
         {.array = {"missing", {kFreeLength, shape.size}}, .shape = shape, .isMissing = true});
  if (groups_.contains(layer.name())) leaveOutGroup(*groups_.at(layer.name()));
}

void Translation::leaveOutGroup(const SubModelConfig& group) {
  for (const auto* links : {&group.in_links(), &group.out_links()}) {
    for (const LinkConfig& link : *links) leaveOut(layer(link.link_name()));
  }
  for (const MemoryConfig& memory : group.memories()) leaveOut(layer(memory.link_name()));
  for (const std::string& name : group.layer_names()) add(layer(name));
}

Output Translation::bootOf(const MemoryConfig& memory, const Steps& clock) {
  if (memory.has_boot_layer_name()) return outputOf(memory.boot_layer_name());
  if (memory.has_boot_with_const_id()) throw Refusal("a memory that starts from an id");
  ValueShape shape = infer(layer(memory.link_name()), {}).output;
  shape.kind = Kind::Dense;
  shape.sequenceLevels = 0;
  Array rows{zeroRows(graph_, clock, shape.size), {kFreeLength, shape.size}};
  if (memory.has_boot_bias_parameter_name()) {
    const std::string& name = memory.boot_bias_parameter_name();
    const Name bias = graph_.constant(parameters_.at(name)->value(), {shape.size}, name);
    rows.name = graph_.add("Add", {rows.name, bias});
    rows = activate(graph_, memory.boot_bias_active_type(), rows, shape.size, nullptr);
  }
  return {rows, shape};
}

/// A Scan, whose memories stand still in the padding. So a reversed one starts at each sequence's
/// own end.
void Translation::addGroup(const SubModelConfig& group) {
  if (group.has_generator()) throw Refusal("a group that generates");
  StepsPtr clock;
  int64_t share = 0;
  std::vector<const LinkConfig*> links;
  Terminals sequences;
  for (const LinkConfig& link : group.in_links()) {
    const Output& source = outputOf(link.layer_name());
    define(link.link_name(), source);
    if (!source.steps) continue;
    if (!clock) clock = source.steps;
    share = source.share == source.width() ? 1 : 0;
    links.push_back(&link);
    sequences.push_back(rowsOf(graph_, source));
  }
  require(clock != nullptr, "a group that has no sequence to count its steps");
  sequences.push_back({clock->mask, DType::Bool});

  std::vector<const MemoryConfig*> memories;
  Terminals states;
  for (const MemoryConfig& memory : group.memories()) {
    const Output boot = bootOf(memory, *clock);
    define(memory.link_name(), boot);
    if (memory.layer_name() == memory.link_name()) continue;  // a static input
    if (boot.steps || boot.holdsIds()) throw Refusal("a memory of sequences or of ids");
    memories.push_back(&memory);
    states.push_back(rowsOf(graph_, boot));
  }

  const auto step = [&](const Names& given) {
    auto next = given.begin();
    const auto enter = [&](const std::string& agent) {
      define(agent, oneStepOf(outputOf(agent), *next++));
    };
    for (const MemoryConfig* memory : memories) enter(memory->link_name());
    for (const LinkConfig* link : links) enter(link->link_name());
    for (const std::string& name : group.layer_names()) add(layer(name));

    const auto resultOf = [&](const std::string& name) {
      if (outputOf(name).steps) unsupported_.add("nested sequences", name);
      return rowsOf(graph_, outputOf(name));
    };
    Terminals results;
    for (size_t i = 0; i < memories.size(); ++i) {
      const Name remembered = resultOf(memories[i]->layer_name()).name;
      results.push_back({graph_.add("Where", {given.back(), remembered, given[i]})});
    }
    for (const LinkConfig& link : group.out_links()) results.push_back(resultOf(link.layer_name()));
    return results;
  };
  const Names results = graph_.scan(states, sequences, group.reversed(), step);

  auto next = results.begin() + std::ssize(states);
  for (const LinkConfig& link : group.out_links()) {
    const Output& inner = outputOf(link.layer_name());
    Output whole{{*next++, rowDims(clock, inner.holdsIds() ? Lengths{} : Lengths{inner.width()})},
                 inner.shape,
                 clock};
    whole.shape.sequenceLevels = 1;
    whole.share = share * whole.width();
    whole.isMissing = inner.isMissing || readsMissing(layer(group.name()));
    define(link.link_name(), std::move(whole));
  }
}

}  // namespace paddle::convert::exporting
