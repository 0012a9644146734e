#include "gserver/control/nesting.h"

#include <algorithm>
#include <unordered_map>

#include "gserver/control/steps.h"
#include "gserver/machines/layer_names.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

template <class Step>
const Step* stepOf(const Graph::Node& node) {
  return dynamic_cast<const Step*>(node.layer.get());
}

/// Finds each node's scope from those of its readers, last node first; then builds the blocks,
/// first node first. Neither recurses.
class Nesting {
 public:
  Nesting(Graph& graph, const ModelConfig& model)
      : graph_(graph),
        model_(model),
        makers_(graph.values.size(), kNone),
        readIn_(graph.values.size(), kNone),
        places_(graph.nodes.size()) {
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      std::fill_n(makers_.begin() + graph.nodes[i].output, graph.nodes[i].layer->outputCount(), i);
    }
  }

  void run() {
    for (const auto& [name, value] : graph_.kept) read(value, kRoot);
    for (const ValueId value : graph_.outputs) read(value, kRoot);
    for (int i = static_cast<int>(graph_.nodes.size()) - 1; i >= 0; --i) {
      inContext(describe(model_.layers(graph_.nodes[i].sources.front())), [&] { place(i); });
    }
    for (size_t i = 0; i < places_.size(); ++i) {
      Graph::Node& node = graph_.nodes[i];
      if (stepOf<LoopInput>(node) != nullptr) continue;
      if (!places_[i].blocks.empty()) addBlocks(node, places_[i]);
      scopes_[places_[i].scope].nodes.push_back(std::move(node));
    }
    graph_.nodes = std::move(scopes_[kRoot].nodes);
  }

 private:
  static constexpr int kNone = -1;
  static constexpr int kRoot = 0;

  /// The graph itself, a branch, or the body of a loop.
  struct Scope {
    int parent = kNone;
    int depth = 0;
    int firstNode = 0;  ///< none before it can be inside
    int layer = 0;      ///< that of its owner
    std::vector<ValueId> outputs;
    std::vector<Graph::Node> nodes;
  };

  struct Place {
    int scope = kNone;  ///< of a LoopInput, the body of its loop
    int ownOperands = 0;
    std::vector<int> blocks;
  };

  int around(int a, int b) const {
    if (a == kNone || b == kNone) return std::max(a, b);
    while (a != b) {
      int& deeper = scopes_[a].depth > scopes_[b].depth ? a : b;
      deeper = scopes_[deeper].parent;
    }
    return a;
  }

  void read(ValueId value, int scope) { readIn_[value] = around(readIn_[value], scope); }

  int readersOf(const Graph::Node& node) const {
    int scope = kNone;
    for (int i = 0; i < node.layer->outputCount(); ++i) {
      scope = around(scope, readIn_[node.output + i]);
    }
    return scope;
  }

  /// A node that nothing reads, such as a check, goes with the rest of its layer. A whole layer
  /// that nothing reads, such as a printer, stays in the loop that it stands in.
  int scopeIfUnread(int last) {
    const std::vector<Graph::Node>& nodes = graph_.nodes;
    int scope = kNone;
    for (int i = last; i >= 0 && nodes[i].sources == nodes[last].sources; --i) {
      scope = around(scope, readersOf(nodes[i]));
    }
    while (!openLoops_.empty() && scopes_[openLoops_.back()].firstNode > last)
      openLoops_.pop_back();
    if (scope != kNone) return scope;
    return openLoops_.empty() ? kRoot : openLoops_.back();
  }

  void place(int index) {
    const Graph::Node& node = graph_.nodes[index];
    const bool endsLayer =
        index + 1 == std::ssize(graph_.nodes) || graph_.nodes[index + 1].sources != node.sources;
    if (endsLayer) ofUnread_ = scopeIfUnread(index);
    if (stepOf<LoopInput>(node) != nullptr) return placeLoopInput(index);

    Place& place = places_[index];
    place.scope = readersOf(node) == kNone ? ofUnread_ : readersOf(node);
    for (int scope = place.scope; scope != kRoot; scope = scopes_[scope].parent) {
      if (index < scopes_[scope].firstNode) place.scope = scopes_[scope].parent;
    }
    const std::span<const ValueId> operands = node.operands;
    place.ownOperands = static_cast<int>(operands.size());
    if (const auto* branch = stepOf<Branch>(node)) {
      place.ownOperands = 1;
      addScope(index, operands.subspan(1, branch->outputCount()));
      addScope(index, operands.last(branch->outputCount()));
    } else if (const auto* loop = stepOf<While>(node)) {
      place.ownOperands = loop->wiring().ownOperands();
      addScope(index, operands.subspan(place.ownOperands));
      claimLoopInputs(node, loop->wiring(), place.blocks.front());
    }
    const auto* loop = stepOf<While>(node);
    for (int i = loop == nullptr ? 0 : loop->wiring().loopInputs(); i < place.ownOperands; ++i) {
      read(operands[i], place.scope);
    }
  }

  void addScope(int owner, std::span<const ValueId> outputs) {
    Place& place = places_[owner];
    const int depth = scopes_[place.scope].depth + 1;
    require(depth <= kDeepestNesting, "it is inside {} branches and loops; the limit is {} in all",
            depth - 1, kDeepestNesting);
    place.blocks.push_back(static_cast<int>(scopes_.size()));
    scopes_.push_back({.parent = place.scope,
                       .depth = depth,
                       .layer = graph_.nodes[owner].sources.front(),
                       .outputs = {outputs.begin(), outputs.end()}});
    for (const ValueId value : outputs) read(value, place.blocks.back());
  }

  void claimLoopInputs(const Graph::Node& node, const While::Wiring& wiring, int body) {
    scopes_[body].firstNode = static_cast<int>(graph_.nodes.size());
    for (int i = 0; i < wiring.loopInputs(); ++i) {
      const int maker = makers_[node.operands[i]];
      const auto* input = maker == kNone ? nullptr : stepOf<LoopInput>(graph_.nodes[maker]);
      const bool isIndex = i == wiring.states;
      require(input != nullptr && input->isIndex() == isIndex, "its {} is no {} layer",
              isIndex ? "index" : fmt::format("state {}", i),
              isIndex ? "tensor_loop_index" : "tensor_loop_state");
      require(places_[maker].scope == kNone, "{} is given to a loop twice; expected once",
              describe(model_.layers(graph_.nodes[maker].sources.front())));
      places_[maker].scope = body;
      scopes_[body].firstNode = std::min(scopes_[body].firstNode, maker);
    }
    openLoops_.push_back(body);
  }

  void placeLoopInput(int index) {
    const Graph::Node& node = graph_.nodes[index];
    const int body = places_[index].scope;
    require(body != kNone,
            "no tensor_while layer reads it; a layer inside a loop has no value without that loop");
    require(around(readersOf(node), body) == body,
            "it, or a layer that depends on it, is read outside the loop '{}'; only a loop's own "
            "outputs can be",
            model_.layers(scopes_[body].layer).name());
    read(node.operands.front(), scopes_[body].parent);
  }

  void addBlocks(Graph::Node& node, const Place& place) {
    node.operands.resize(place.ownOperands);
    const auto* loop = stepOf<While>(node);
    const int loopInputs = loop == nullptr ? 0 : loop->wiring().loopInputs();
    addOuterOperands(node, place, loopInputs);
    for (const int scope : place.blocks) {
      node.blocks.push_back(blockOf(scopes_[scope], node.operands, loopInputs, place.ownOperands));
    }
    for (int i = 0; i < loopInputs; ++i) {
      const Graph::Node& input = graph_.nodes[makers_[node.operands[i]]];
      Graph& body = node.blocks.front();
      body.values[body.inputs[i]].isFedBack = stepOf<LoopInput>(input)->isDense();
      node.operands[i] = input.operands.front();
    }
  }

  /// Appends all that the node's blocks read and do not make.
  void addOuterOperands(Graph::Node& node, const Place& place, int loopInputs) const {
    std::set<ValueId> known(node.operands.begin(), node.operands.begin() + loopInputs);
    const auto need = [&](ValueId value) {
      if (known.insert(value).second) node.operands.push_back(value);
    };
    for (const int scope : place.blocks) {
      for (const Graph::Node& inner : scopes_[scope].nodes) {
        std::ranges::for_each(inner.operands, need);
        for (int i = 0; i < inner.layer->outputCount(); ++i) known.insert(inner.output + i);
      }
      std::ranges::for_each(scopes_[scope].outputs, need);
    }
  }

  /// Its values get numbers of their own, since each run of it makes room for all of them.
  Graph blockOf(Scope& scope, const std::vector<ValueId>& operands, int loopInputs,
                int ownOperands) const {
    Graph block;
    std::unordered_map<ValueId, ValueId> inside;
    const auto add = [&](ValueId value) {
      return inside[value] = block.addValue(graph_.values[value]);
    };
    for (int i = 0; i < std::ssize(operands); ++i) {
      const bool isRead = i < loopInputs || i >= ownOperands;
      block.inputs.push_back(isRead ? add(operands[i]) : block.addValue({}));
    }
    block.nodes = std::move(scope.nodes);
    for (Graph::Node& node : block.nodes) {
      for (ValueId& operand : node.operands) operand = inside.at(operand);
      for (int i = 0; i < node.layer->outputCount(); ++i) add(node.output + i);
      node.output = inside.at(node.output);
    }
    for (const ValueId value : scope.outputs) block.outputs.push_back(inside.at(value));
    return block;
  }

  Graph& graph_;
  const ModelConfig& model_;
  std::vector<int> makers_;  // of each value
  std::vector<int> readIn_;  // for each value, the scope around all its readers
  std::vector<Place> places_;
  std::vector<Scope> scopes_{1};
  std::vector<int> openLoops_;  // around the present node, innermost last
  int ofUnread_ = kRoot;        // for the present layer
};

}  // namespace

void nestControlFlow(Graph& graph, const ModelConfig& model) {
  bool hasControl = false;
  for (Graph::Node& node : graph.nodes) {
    for (Graph& groupStep : node.blocks) nestControlFlow(groupStep, model);
    hasControl = hasControl || stepOf<Branch>(node) != nullptr || stepOf<While>(node) != nullptr ||
                 stepOf<LoopInput>(node) != nullptr;
  }
  if (hasControl) Nesting(graph, model).run();
}

}  // namespace paddle
