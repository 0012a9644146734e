#include "gserver/layers/activations.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "gserver/machines/beam_search.h"
#include "gserver/machines/graph_builder.h"
#include "gserver/machines/group_steps.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/loop.h"

namespace paddle {
namespace {

using Feed = StepWiring::Feed;
using Output = GraphBuilder::Output;

/// Only a search for what a model without data can be fed lowers a group on such values.
bool isUnknown(const ValueShape& shape) {
  return shape.kind == ValueShape::Kind::Unknown ||
         shape.sequenceLevels == ValueShape::kUnknownLevels;
}

std::string inWords(const ValueShape& shape) {
  constexpr std::array kLevels = {"", "a sequence of ", "a nested sequence of "};
  const bool isPlain = shape.sequenceLevels == 0;
  const char* content = isPlain ? "a row of values" : "rows of values";
  if (shape.kind == ValueShape::Kind::Ids) content = isPlain ? "an id" : "ids";
  if (shape.kind == ValueShape::Kind::Sparse) content = isPlain ? "a sparse row" : "sparse rows";
  return std::string(kLevels.at(shape.sequenceLevels)) + content;
}

class GroupLowering {
 public:
  GroupLowering(const SubModelConfig& group, GraphBuilder& outer)
      : group_(group), model_(outer.model()), outer_(outer), step_(model_) {
    wiring_.group = fmt::format("group '{}'", group.name());
  }

  void run() {
    addClock();
    for (const LinkConfig& link : group_.in_links()) addInLink(link);
    for (const MemoryConfig& memory : group_.memories()) addMemory(memory);
    for (const std::string& layer : group_.layer_names()) {
      if (!isDoneBySearch(layer)) step_.lower(layer);
    }
    addOutputs();
    for (const auto& [memory, input] : memories_) closeMemory(*memory, input);
    addParameters();

    const LayerPtr runner =
        generates() ? makeSearch() : std::make_shared<Loop>(wiring_, group_.reversed());
    defineResults(outer_.graph().addNode(runner, operands_, {model_.positions.at(group_.name())},
                                         {std::move(step_.graph())}));
  }

 private:
  bool generates() const { return group_.has_generator(); }

  const LayerConfig& chooser() const { return model_.layer(group_.out_links(0).layer_name()); }

  /// The search picks the tokens, and sees where they end. With a beam of one the step's own layers
  /// give the same, for others to read.
  bool isDoneBySearch(const std::string& layer) const {
    return generates() && group_.generator().beam_size() > 1 &&
           (layer == chooser().name() || layer == group_.generator().eos_layer_name());
  }

  bool ranksResults() const { return group_.generator().num_results_per_sample() > 1; }

  LayerPtr makeSearch() const {
    const GeneratorConfig& generator = group_.generator();
    for (const auto& [name, around] : model_.groups) {
      require(!ranksResults() || std::ranges::count(around->layer_names(), group_.name()) == 0,
              "num_results_per_sample is {}; expected 1 inside the group '{}'",
              generator.num_results_per_sample(), name);
    }
    return makeBeamSearch(wiring_, generator, model_.layer(generator.eos_layer_name()).eos_id());
  }

  void addClock() {
    std::vector<std::string> timed;
    std::vector<std::string> others;
    for (const LinkConfig& link : group_.in_links()) {
      const bool isTimed = outer_.outputOf(link.layer_name()).shape.sequenceLevels != 0;
      (isTimed ? timed : others).push_back(link.layer_name());
    }
    for (const MemoryConfig& memory : group_.memories()) {
      if (memory.has_boot_layer_name()) others.push_back(memory.boot_layer_name());
    }
    require(generates() || !timed.empty(),
            "none of its inputs is a sequence; expected at least one, to count the steps");
    require(!generates() || !others.empty(),
            "it has no static input or boot layer; expected at least one, to count the samples");

    std::vector<std::string> names = timed;
    names.insert(names.end(), others.begin(), others.end());
    std::vector<ValueId> values;
    values.reserve(names.size());
    for (const std::string& name : names) values.push_back(outer_.outputOf(name).value);
    addInput({Feed::Clock}, outer_.add(makeClock(names, static_cast<int>(timed.size())), values));
  }

  ValueId clock() const { return operands_.front(); }

  ValueId addInput(StepWiring::Input input, ValueId operand, std::optional<ValueId> inside = {}) {
    wiring_.inputs.push_back(std::move(input));
    operands_.push_back(operand);
    Graph& graph = step_.graph();
    return graph.inputs.emplace_back(inside ? *inside : graph.addValue({}));
  }

  ValueId withoutStepless(ValueId value) {
    return generates() ? value : outer_.add(makeDropStepless(), {value, clock()});
  }

  void addInLink(const LinkConfig& link) {
    auto [value, shape] = outer_.outputOf(link.layer_name());
    const bool isTimed = shape.sequenceLevels != 0;
    if (isTimed) {
      value = outer_.add(makeUnfold(), {value});
      if (shape.sequenceLevels > 0) --shape.sequenceLevels;
    } else {
      value = withoutStepless(value);
    }
    const StepWiring::Input input{.feed = isTimed ? Feed::EachStep : Feed::Static,
                                  .layer = link.layer_name()};
    step_.define(link.link_name(), {addInput(input, value), shape});
  }

  Output bootOf(const MemoryConfig& memory) {
    if (memory.has_boot_layer_name()) {
      const Output& boot = outer_.outputOf(memory.boot_layer_name());
      require(boot.shape.sequenceLevels < 2,
              "the static input or boot layer '{}' is nested; expected rows or a plain sequence",
              memory.boot_layer_name());
      return {withoutStepless(boot.value), boot.shape};
    }
    ValueShape shape = infer(model_.layer(memory.link_name()), {}).output;
    shape.sequenceLevels = 0;
    if (memory.has_boot_with_const_id()) {
      shape.kind = ValueShape::Kind::Ids;
      return {outer_.add(makeBoot(shape.size, memory.boot_with_const_id()), {clock()}), shape};
    }
    shape.kind = ValueShape::Kind::Dense;
    ValueId value = outer_.add(makeBoot(shape.size, std::nullopt), {clock()});
    if (!memory.has_boot_bias_parameter_name()) return {value, shape};
    const ValueId bias = outer_.valueOf(*model_.parameters.at(memory.boot_bias_parameter_name()));
    value =
        outer_.add(std::make_shared<Elementwise>(ElementwiseRule::bias(shape.size)), {value, bias});
    checkActivation(memory.boot_bias_active_type(), shape);
    if (const LayerPtr activation = activationNamed(memory.boot_bias_active_type())) {
      value = outer_.add(activation, {value});
    }
    return {value, shape};
  }

  void addMemory(const MemoryConfig& memory) {
    const auto [boot, shape] = bootOf(memory);
    const bool isStatic = memory.layer_name() == memory.link_name();
    if (!isStatic) memories_.emplace_back(&memory, wiring_.inputs.size());
    const ValueId inside = addInput(
        {.feed = isStatic ? Feed::Static : Feed::Memory, .layer = memory.layer_name()}, boot);
    step_.graph().values[inside].isFedBack = !isStatic && shape.kind == ValueShape::Kind::Dense;
    step_.define(memory.link_name(), {inside, shape});
  }

  void closeMemory(const MemoryConfig& memory, size_t input) {
    const ValueShape& boot = step_.outputOf(memory.link_name()).shape;
    const bool holdsToken = generates() && memory.layer_name() == chooser().name();
    const Output remembered = holdsToken ? Output{0, {.kind = ValueShape::Kind::Ids}}
                                         : step_.outputOf(memory.layer_name());
    if (!isUnknown(boot) && !isUnknown(remembered.shape)) {
      require(remembered.shape.kind == boot.kind &&
                  remembered.shape.sequenceLevels == boot.sequenceLevels,
              "the memory '{}' starts from {}, but '{}' gives {}; expected a boot of the same kind",
              memory.link_name(), inWords(boot), memory.layer_name(), inWords(remembered.shape));
    }
    std::vector<ValueId>& outputs = step_.graph().outputs;
    wiring_.inputs[input].remembers = holdsToken ? 0 : static_cast<int>(outputs.size());
    if (!holdsToken) outputs.push_back(remembered.value);
  }

  void addOutput(const std::string& layer, bool isTrace) {
    const auto& [value, shape] = step_.outputOf(layer);
    require(shape.kind != ValueShape::Kind::None, "'{}' has no output to collect", layer);
    require(isTrace || shape.sequenceLevels < 2,
            "it returns '{}', which is nested at each step; expected a row or a plain sequence",
            layer);
    wiring_.outputs.push_back({layer, shape, isTrace});
    step_.graph().outputs.push_back(value);
  }

  void addOutputs() {
    for (const LinkConfig& link : group_.out_links()) {
      if (!generates() || !wiring_.outputs.empty()) {
        addOutput(link.layer_name(), false);
        continue;
      }
      require(chooser().type() == "maxid", "it generates with {}; expected a maxid layer",
              describe(chooser()));
      addOutput(chooser().inputs(0).input_layer_name(), false);
    }
    for (const std::string& name : step_.keptNames()) addOutput(name, true);
    if (wiring_.outputs.empty()) {
      wiring_.outputs.emplace_back();  // a node needs one
      step_.graph().outputs.push_back(step_.graph().inputs.front());
    }
  }

  void addParameters() {
    const std::vector<Graph::Value>& values = step_.graph().values;
    for (ValueId value = 0; value < std::ssize(values); ++value) {
      if (Parameter* parameter = values[value].parameter) {
        addInput({Feed::Parameter}, outer_.valueOf(*parameter), value);
      }
    }
  }

  void defineResults(ValueId first) {
    for (int i = 0; i < std::ssize(wiring_.outputs); ++i) {
      Output result{first + i, wiring_.outputs[i].shape};
      if (wiring_.outputs[i].isTrace) outer_.keep(wiring_.outputs[i].layer, result);
      if (i >= group_.out_links_size()) continue;
      if (result.shape.sequenceLevels >= 0) ++result.shape.sequenceLevels;
      if (!generates()) {
        result.value = outer_.add(std::make_shared<Fold>(), {result.value, clock()});
      } else if (i == 0) {
        result.shape = describeGenerated(first);
      }
      outer_.define(group_.out_links(i).link_name(), result);
    }
  }

  /// The shape of the search's first output. It keeps the two that several results add.
  ValueShape describeGenerated(ValueId first) {
    const ValueShape tokens{
        .size = wiring_.outputs[0].shape.size, .kind = ValueShape::Kind::Ids, .sequenceLevels = 1};
    if (!ranksResults()) return tokens;
    const std::string& layer = group_.out_links(0).link_name();
    const ValueId ids = first + static_cast<int>(wiring_.outputs.size());
    outer_.keep(outputName(layer, "ids"), {ids, tokens});
    outer_.keep(outputName(layer, "scores"),
                {ids + 1, {.size = group_.generator().num_results_per_sample()}});
    return {.size = 1, .sequenceLevels = 1};
  }

  const SubModelConfig& group_;
  const ModelIndex& model_;
  GraphBuilder& outer_;
  GraphBuilder step_;
  StepWiring wiring_;
  std::vector<ValueId> operands_;
  std::vector<std::pair<const MemoryConfig*, size_t>> memories_;  // with their inputs' numbers
};

}  // namespace

void lowerGroup(const SubModelConfig& group, GraphBuilder& outer) {
  GroupLowering(group, outer).run();
}

}  // namespace paddle
