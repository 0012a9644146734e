#include <algorithm>

#include "gserver/layers/core/matrix_product.h"
#include "gserver/layers/recurrent/recurrence.h"
#include "gserver/machines/placement.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"

namespace paddle {
namespace {

/// How many nodes ahead the other direction is looked for.
constexpr size_t kFarthest = 64;

/// Null unless the node runs exactly one cell.
const Recurrence::Member* loneMember(const Graph::Node& node) {
  const auto* layer = dynamic_cast<const Recurrence*>(node.layer.get());
  return layer != nullptr && layer->outputCount() == 1 ? &layer->members().front() : nullptr;
}

bool areTwins(const Recurrence::Member& first, const Recurrence::Member* second) {
  return second != nullptr && first.isReversed != second->isReversed &&
         first.cell->units() == second->cell->units() &&
         first.cell->width() == second->cell->width();
}

/// Makes `second` do the work of both nodes, under new numbers for their outputs.
void join(Graph& graph, const Graph::Node& first, Graph::Node& second) {
  const ValueId output = graph.addValue({.layer = first.sources.back()});
  const ValueId secondOutput = graph.addValue({.layer = second.sources.back()});
  renameValues(graph, {{first.output, output}, {second.output, secondOutput}});
  second.output = output;
  second.layer = std::make_shared<Recurrence>(std::vector{*loneMember(first), *loneMember(second)});
  second.operands.insert(second.operands.begin(), first.operands.begin(), first.operands.end());
  second.sources.insert(second.sources.begin(), first.sources.begin(), first.sources.end());
}

/// Joins the node with the next twin that does not depend on it, if there is one. The nodes between
/// them that do, move behind the twin.
bool joinWithTwin(Graph& graph, size_t first) {
  std::vector<Graph::Node>& nodes = graph.nodes;
  std::set<ValueId> dependents = {nodes[first].output};
  const auto depends = [&](ValueId value) { return dependents.contains(value); };
  for (size_t next = first + 1; next < std::min(nodes.size(), first + kFarthest); ++next) {
    const Graph::Node& node = nodes[next];
    if (std::ranges::any_of(node.operands, depends)) {
      for (int i = 0; i < node.layer->outputCount(); ++i) dependents.insert(node.output + i);
    } else if (node.isFromLoop == nodes[first].isFromLoop &&
               areTwins(*loneMember(nodes[first]), loneMember(node)) &&
               deviceOfParameters(graph, node) == deviceOfParameters(graph, nodes[first])) {
      join(graph, nodes[first], nodes[next]);
      std::stable_partition(nodes.begin() + first + 1, nodes.begin() + next + 1,
                            [&](const Graph::Node& between) { return !depends(between.output); });
      nodes.erase(nodes.begin() + first);
      return true;
    }
  }
  return false;
}

}  // namespace

void fuseRecurrentProjections(Graph& graph) {
  match<MatrixProduct, Recurrence>(
      graph,
      [&](const MatrixProduct& product, const Recurrence& /*layer*/, const Edge& edge) -> LayerPtr {
        const Recurrence::Member* lone = loneMember(edge.tail);
        const Parameter* weight = graph.values[edge.head.operands[1]].parameter;
        // The gain is in reordering the narrower rows.
        const bool widens = weight != nullptr && weight->shape().rows() <= weight->shape().cols();
        if (!edge.isOnlyUse || !widens || product.transposesWeights() || lone == nullptr ||
            lone->projects) {
          return nullptr;
        }
        Recurrence::Member member = *lone;
        member.projects = true;
        return std::make_shared<Recurrence>(std::vector{member});
      });
}

void pairDirections(Graph& graph) {
  for (size_t index = 0; index < graph.nodes.size();) {
    if (loneMember(graph.nodes[index]) == nullptr || !joinWithTwin(graph, index)) ++index;
  }
}

}  // namespace paddle
