#include "convert/graph/rewrites.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "convert/graph/builder.h"
#include "convert/graph/constants.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

/// `known` has the inputs, and any values that stand for others.
Graph replayed(const Graph& graph, Builder& builder, std::map<Value, Value> known) {
  for (const Node& node : graph.body.nodes) builder.replay(node, known);
  for (size_t i = 0; i < graph.outputNames.size(); ++i) {
    const Value& output = graph.body.outputs[i];
    builder.output(graph.outputNames[i], known.contains(output) ? known[output] : output);
  }
  Graph result = builder.finish();
  result.losses = graph.losses;
  return result;
}

Graph rebuildWith(const Graph& graph, std::map<Value, Value> known) {
  Builder builder;
  for (size_t i = 0; i < graph.body.inputs.size(); ++i) {
    const Value& input = graph.body.inputs[i];
    known[input] = builder.input(input->name, input->type, input->dims, graph.exampleDims[i]);
  }
  return replayed(graph, builder, std::move(known));
}

int64_t freeLengthsOf(const Value& value) {
  return value ? std::ranges::count(value->dims, kFreeLength) : 0;
}

/// A branch or a loop may leave one length to the data, and the nodes after it hand that on.
void requireKnownLengths(const Block& block) {
  for (const Node& node : block.nodes) {
    for (const Block& inner : node.blocks) requireKnownLengths(inner);
    const bool mayBeFree = !node.blocks.empty() || std::ranges::any_of(node.inputs, freeLengthsOf);
    for (const Value& output : node.outputs) {
      require(freeLengthsOf(output) <= (mayBeFree ? 1 : 0),
              "node '{}', {}: its shape, {}, depends on the values of the inputs; expected one "
              "that their shapes decide, but for one length that a branch or a loop decides",
              node.name, node.op, textOfLengths(output->dims));
    }
  }
}

class WeightFolder {
 public:
  Graph fold(Graph graph) {
    readers_ = readCountsOf(graph.body);
    fold(graph.body);
    return rebuildWith(graph, folded_);
  }

 private:
  void fold(Block& block) {
    std::vector<Node> others;
    for (Node& node : block.nodes) {
      for (Block& inner : node.blocks) fold(inner);
      if (!foldsAway(node)) others.push_back(std::move(node));
    }
    block.nodes = std::move(others);
  }

  /// Training the result is then as good as training the weight, which is input `place`. That is
  /// not so for a mask, or for a gather that repeats values.
  static bool onlyMovesOrScales(const Node& node, size_t place, const Value& weight) {
    static const std::set<std::string> kMoves = {"reshape",   "flatten",   "squeeze",
                                                 "unsqueeze", "transpose", "slice"};
    if (node.op == "multiply" || (node.op == "divide" && place == 0)) {
      return weight->data && knownNumber(node.inputs[1 - place]).value_or(0) != 0;
    }
    if (node.op != "gather") return kMoves.contains(node.op);
    std::set<int64_t> ids;
    const int64_t length = weight->dims[node.attributes.integer("axis")];
    return std::ranges::all_of(integersOf(node.inputs[1]->data), [&](int64_t id) {
      return ids.insert((id + length) % length).second;
    });
  }

  bool foldsAway(const Node& node) {
    const auto varies = [](const Value& input) { return input && !input->isConstant(); };
    if (std::ranges::count_if(node.inputs, varies) != 1) return false;
    const size_t place = std::ranges::find_if(node.inputs, varies) - node.inputs.begin();
    const Value& source = node.inputs[place];
    const Value weight = folded_.contains(source) ? folded_[source] : source;
    if (!weight->weight || readers_[source] != 1 || !onlyMovesOrScales(node, place, weight)) {
      return false;
    }
    ValueInfo result = *weight;
    result.dims = node.outputs[0]->dims;
    if (weight->data) {
      Builder evaluator;
      Values inputs = node.inputs;
      inputs[place] = evaluator.constant(weight->data);
      result.data = evaluator.add(node.op, inputs, node.attributes)->data;
    }
    folded_.erase(source);
    folded_[node.outputs[0]] = std::make_shared<ValueInfo>(std::move(result));
    return true;
  }

  std::unordered_map<Value, int> readers_;
  std::map<Value, Value> folded_;
};

}  // namespace

Graph rebuild(const Graph& graph) { return rebuildWith(graph, {}); }

Graph foldWeights(const Graph& graph) { return WeightFolder().fold(graph); }

Graph specialize(const Graph& graph, const std::vector<Lengths>& inputDims) {
  const Values& inputs = graph.body.inputs;
  require(inputDims.size() == inputs.size(), "{} shapes are given; expected {}, one for each input",
          inputDims.size(), inputs.size());
  Builder builder;
  builder.unrollLoops();
  std::map<Value, Value> known;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto fits = [](int64_t given, int64_t fixed) { return fixed < 0 || given == fixed; };
    require(std::ranges::equal(inputDims[i], inputs[i]->dims, fits),
            "input '{}': the shape is {}; expected {}, where -1 is any length", inputs[i]->name,
            textOfLengths(inputDims[i]), textOfLengths(inputs[i]->dims));
    known[inputs[i]] = builder.input(inputs[i]->name, inputs[i]->type, inputDims[i], inputDims[i]);
  }
  Graph result = replayed(graph, builder, std::move(known));
  requireKnownLengths(result.body);
  return result;
}

}  // namespace paddle::convert
