#include "gserver/layers/elementwise.h"
#include "gserver/layers/image/batch_norm.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"

namespace paddle {

void fuseElementwiseChains(Graph& graph) {
  fusePairs<Elementwise, Elementwise>(
      graph, [](const Elementwise& inner, const Elementwise& outer, int position) -> LayerPtr {
        const auto joined = ElementwiseRule::join(inner.rule(), outer.rule(), position);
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
