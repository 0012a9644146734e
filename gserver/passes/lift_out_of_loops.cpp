#include <algorithm>
#include <numeric>
#include <ranges>

#include "gserver/layers/dropout.h"
#include "gserver/layers/softmax.h"
#include "gserver/machines/group_steps.h"
#include "gserver/machines/loop.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"

namespace paddle {
namespace {

using Feed = StepWiring::Feed;

/// Rewrites one group's node as the nodes before its loop, the loop, and the nodes after it.
class Lifting {
 public:
  Lifting(Graph& outer, Graph::Node group)
      : outer_(outer),
        group_(std::move(group)),
        runner_(dynamic_cast<const StepRunner&>(*group_.layer)),
        isSearch_(dynamic_cast<const Loop*>(&runner_) == nullptr),
        step_(group_.blocks.front()),
        facts_(step_.values.size()) {}

  /// Returns the values that stand for the node's outputs.
  std::vector<ValueId> run() {
    noteInputs();
    for (Graph::Node& node : step_.nodes) liftBefore(node);
    std::erase_if(step_.nodes, [](const Graph::Node& node) { return !node.layer; });
    std::vector<Graph::Node> after = isSearch_ ? std::vector<Graph::Node>() : takeNodesAfter();
    addLoop(after);
    for (Graph::Node& node : after) place(node, Feed::EachStep);
    addTracesOfLifted();
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i] < 0) results_[i] = forAllSteps(step_.outputs[i]);
    }
    return results_;
  }

 private:
  /// What is known about a value of the step.
  struct Facts {
    /// How a loop would be fed it from `outside`. Memory: only the loop can compute it.
    Feed feed = Feed::Memory;
    ValueId outside = -1;
    ValueId spread = -1;     // a static one, repeated for each step
    bool isPlain = false;    // no sequence
    bool isRegular = false;  // has one sample for each sample that is going
  };

  const StepWiring& wiring() const { return runner_.wiring(); }
  ValueId clock() const { return group_.operands.front(); }
  bool isLifted(ValueId value) const { return facts_[value].feed != Feed::Memory; }

  void noteInputs() {
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      const ValueId value = step_.inputs[i];
      facts_[value] = {.feed = wiring().inputs[i].feed,
                       .outside = group_.operands[i],
                       .isPlain = step_.values[value].isPlain,
                       .isRegular = true};
      // The loop checks these.
      if (const int output = wiring().inputs[i].remembers; output >= 0) {
        facts_[step_.outputs[output]].isRegular = true;
      }
    }
  }

  /// Whether the value can be had for all steps at once without copying a sequence for each.
  bool suitsAllSteps(ValueId value) const {
    const Facts& facts = facts_[value];
    return facts.feed == Feed::Parameter || facts.feed == Feed::EachStep ||
           (facts.isPlain && facts.isRegular);
  }

  void liftBefore(Graph::Node& node) {
    const Layer& layer = *node.layer;
    const auto allOperands = [&](const auto& holds) {
      return std::ranges::all_of(node.operands, holds);
    };
    const bool canMove = layer.reach() != Reach::Batch;
    for (ValueId value = node.output; value < node.output + layer.outputCount(); ++value) {
      Facts& facts = facts_[value];
      facts.isPlain = step_.values[value].isPlain ||
                      (layer.reach() == Reach::Row && facts_[node.operands.front()].isPlain);
      facts.isRegular = facts.isRegular ||
                        (canMove && allOperands([&](ValueId v) { return facts_[v].isRegular; }));
    }
    if (!canMove || !allOperands([&](ValueId v) { return isLifted(v); })) return;
    if (!layer.actsAtEachStep() &&
        allOperands([&](ValueId v) { return facts_[v].feed != Feed::EachStep; })) {
      place(node, Feed::Static);
    } else if (!isSearch_ && allOperands([&](ValueId v) { return suitsAllSteps(v); })) {
      place(node, Feed::EachStep);
    }
  }

  /// Removes the nodes that nothing in the loop waits for.
  std::vector<Graph::Node> takeNodesAfter() {
    std::vector<bool> isAwaited(facts_.size());
    for (const StepWiring::Input& input : wiring().inputs) {
      if (input.remembers >= 0) isAwaited[step_.outputs[input.remembers]] = true;
    }
    std::vector<Graph::Node> after;
    for (Graph::Node& node : std::views::reverse(step_.nodes)) {
      const auto outputs = isAwaited.begin() + node.output;
      const bool canMove =
          node.layer->reach() != Reach::Batch &&
          std::count(outputs, outputs + node.layer->outputCount(), true) == 0 &&
          std::ranges::all_of(node.operands, [&](ValueId v) { return suitsAllSteps(v); });
      if (canMove) {
        after.push_back(std::exchange(node, {}));
      } else {
        for (const ValueId operand : node.operands) isAwaited[operand] = true;
      }
    }
    std::erase_if(step_.nodes, [](const Graph::Node& node) { return !node.layer; });
    std::ranges::reverse(after);
    return after;
  }

  ValueId forAllSteps(ValueId value) {
    Facts& facts = facts_[value];
    if (facts.feed != Feed::Static) return facts.outside;
    if (facts.spread < 0) {
      facts.spread = outer_.addNode(makeSpread(), {facts.outside, clock()}, group_.sources);
    }
    return facts.spread;
  }

  /// Moves a node to the outer graph, where it runs once for each sample or for all their steps.
  void place(Graph::Node& node, Feed feed) {
    std::vector<ValueId> operands;
    operands.reserve(node.operands.size());
    for (const ValueId operand : node.operands) {
      operands.push_back(feed == Feed::Static ? facts_[operand].outside : forAllSteps(operand));
    }
    LayerPtr layer = std::exchange(node.layer, nullptr);
    if (const auto* dropout = dynamic_cast<const Dropout*>(layer.get()))
      layer = dropout->outsideLoop();
    const ValueId first = outer_.addNode(layer, std::move(operands), node.sources);
    outer_.nodes.back().isFromLoop = true;
    for (int i = 0; i < layer->outputCount(); ++i) {
      facts_[node.output + i].feed = feed;
      facts_[node.output + i].outside = first + i;
    }
  }

  /// Adds a node that runs `step`, whose outputs are set, and feeds it what it reads.
  ValueId addRunner(Graph step, StepWiring runs, std::vector<ValueId> operands) {
    std::vector<bool> isFed(facts_.size());
    for (const ValueId input : step.inputs) isFed[input] = true;
    const auto feed = [&](ValueId value) {
      if (!isLifted(value) || isFed[value]) return;
      isFed[value] = true;
      step.inputs.push_back(value);
      runs.inputs.push_back({facts_[value].feed});
      operands.push_back(facts_[value].outside);
    };
    for (const Graph::Node& node : step.nodes) std::ranges::for_each(node.operands, feed);
    std::ranges::for_each(step.outputs, feed);
    return outer_.addNode(runner_.rewired(std::move(runs)), std::move(operands), group_.sources,
                          {std::move(step)});
  }

  void addLoop(const std::vector<Graph::Node>& after) {
    std::vector<bool> comesAfter(facts_.size());
    for (const Graph::Node& node : after) {
      std::fill_n(comesAfter.begin() + node.output, node.layer->outputCount(), true);
    }
    Graph step{.values = step_.values, .nodes = step_.nodes};
    StepWiring runs{.group = wiring().group};
    std::vector<int> places;  // of the group's outputs among the loop's
    for (size_t i = 0; i < wiring().outputs.size(); ++i) {
      const ValueId value = step_.outputs[i];
      const bool leaves =
          !isSearch_ && (comesAfter[value] || (isLifted(value) && suitsAllSteps(value)));
      places.push_back(leaves ? -1 : static_cast<int>(step.outputs.size()));
      if (leaves) continue;
      step.outputs.push_back(value);
      runs.outputs.push_back(wiring().outputs[i]);
    }
    std::vector<std::pair<ValueId, int>> collected;  // for the nodes after the loop
    for (const Graph::Node& node : after) {
      for (const ValueId value : node.operands) {
        if (isLifted(value) || comesAfter[value]) continue;
        comesAfter[value] = true;
        collected.emplace_back(value, collect(value, step, runs));
      }
    }
    const bool isNeeded = !step.outputs.empty() || !step.nodes.empty();
    if (step.outputs.empty()) collect(step_.inputs.front(), step, runs);

    const std::vector<ValueId> operands = addMemories(step, runs);
    const ValueId first = isNeeded ? addRunner(std::move(step), std::move(runs), operands) : -1;
    for (const int place : places) results_.push_back(place < 0 ? -1 : first + place);
    // A search may have outputs of its own after those of its step.
    while (std::ssize(results_) < runner_.outputCount()) results_.push_back(results_.back() + 1);
    for (const auto& [value, place] : collected) {
      facts_[value].feed = Feed::EachStep;
      facts_[value].outside = first + place;
    }
  }

  /// The place of a value among the loop's outputs, where it is added if need be.
  static int collect(ValueId value, Graph& step, StepWiring& runs) {
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] == value && !runs.outputs[i].isTrace) return static_cast<int>(i);
    }
    step.outputs.push_back(value);
    runs.outputs.emplace_back();
    return static_cast<int>(step.outputs.size()) - 1;
  }

  /// Gives the new step the clock and the memories of the old one, and returns their operands.
  std::vector<ValueId> addMemories(Graph& step, StepWiring& runs) const {
    std::vector<ValueId> operands;
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      StepWiring::Input input = wiring().inputs[i];
      if (input.feed != Feed::Clock && input.feed != Feed::Memory) continue;
      if (input.remembers >= std::ssize(wiring().outputs)) {
        step.outputs.push_back(step_.outputs[input.remembers]);
        input.remembers = static_cast<int>(step.outputs.size()) - 1;
      }
      step.inputs.push_back(step_.inputs[i]);
      runs.inputs.push_back(input);
      operands.push_back(group_.operands[i]);
    }
    return operands;
  }

  /// An evaluator needs all its inputs in one order, which a loop that computes nothing gives them.
  void addTracesOfLifted() {
    Graph step{.values = step_.values, .inputs = {step_.inputs.front()}};
    StepWiring runs{.group = wiring().group, .inputs = {{Feed::Clock}}};
    std::vector<size_t> traces;
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i] >= 0 || !wiring().outputs[i].isTrace) continue;
      traces.push_back(i);
      step.outputs.push_back(step_.outputs[i]);
      runs.outputs.push_back(wiring().outputs[i]);
    }
    if (traces.empty()) return;
    ValueId next = addRunner(std::move(step), std::move(runs), {clock()});
    for (const size_t i : traces) results_[i] = next++;
  }

  Graph& outer_;
  Graph::Node group_;
  const StepRunner& runner_;
  bool isSearch_;
  Graph& step_;
  std::vector<Facts> facts_;
  std::vector<ValueId> results_;  // -1 until known
};

/// A cost fuses with a softmax only if nothing comes between them.
void foldBeforeSoftmax(Graph& graph) {
  match<Softmax, Fold>(graph, [](const Softmax&, const Fold&, const Edge& edge) {
    if (edge.isOnlyUse) {
      std::swap(edge.head.layer, edge.tail.layer);
      std::swap(edge.head.sources, edge.tail.sources);
      edge.head.operands.push_back(edge.tail.operands.back());
      edge.tail.operands.pop_back();
    }
    return nullptr;
  });
}

}  // namespace

void liftOutOfLoops(Graph& graph) {
  std::vector<ValueId> standIns(graph.values.size());
  std::iota(standIns.begin(), standIns.end(), 0);
  for (Graph::Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& operand : node.operands) operand = standIns[operand];
    for (Graph& block : node.blocks) liftOutOfLoops(block);
    if (dynamic_cast<const StepRunner*>(node.layer.get()) == nullptr) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const ValueId first = node.output;
    std::ranges::copy(Lifting(graph, std::move(node)).run(), standIns.begin() + first);
  }
  for (auto& [name, value] : graph.kept) value = standIns[value];
  for (ValueId& value : graph.outputs) value = standIns[value];
  foldBeforeSoftmax(graph);
}

}  // namespace paddle
