#include "gserver/layers/core/row_steps.h"
#include "gserver/layers/elementwise.h"
#include "gserver/layers/image/batch_norm.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"

namespace paddle {
namespace {

ElementwiseRule withFirstForEachRow(ElementwiseRule rule) {
  rule.operands.front() = Spread::Row;
  return rule;
}

/// What a step computes, if that is element-wise; scaling and filling rows count.
std::optional<ElementwiseRule> ruleOf(const Graph::Node& node) {
  const Layer* step = node.layer.get();
  if (const auto* elementwise = dynamic_cast<const Elementwise*>(step)) return elementwise->rule();
  const auto* formula = dynamic_cast<const RowFormula*>(step);
  if (formula != nullptr && formula->applies(RowRule::scaling())) {
    return withFirstForEachRow(ElementwiseRule::product());
  }
  const auto* repeat = dynamic_cast<const Repeat*>(step);
  if (repeat != nullptr && repeat->broadcasts()) {
    return withFirstForEachRow(ElementwiseRule::identity());
  }
  return std::nullopt;
}

}  // namespace

void fuseElementwiseChains(Graph& graph) {
  rewriteEdges(graph, [](const Edge& edge) -> LayerPtr {
    if (!edge.isOnlyUse) return nullptr;
    const auto inner = ruleOf(edge.head);
    const auto outer = ruleOf(edge.tail);
    if (!inner || !outer) return nullptr;
    const auto joined = ElementwiseRule::join(*inner, *outer, edge.position);
    return joined ? std::make_shared<Elementwise>(*joined) : nullptr;
  });
}

void fuseBatchNormTails(Graph& graph) {
  fusePairs<BatchNorm, Elementwise>(
      graph, [](const BatchNorm& norm, const Elementwise& next, int position) -> LayerPtr {
        const auto tail = ElementwiseRule::join(norm.tail(), next.rule(), position);
        if (!tail || (tail->channels != 0 && tail->channels != norm.options().channels)) return {};
        return std::make_shared<BatchNorm>(norm.options(), *tail);
      });
}

}  // namespace paddle
