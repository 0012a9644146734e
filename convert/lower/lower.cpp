#include "convert/lower/lower.h"

#include "convert/graph/rewrites.h"
#include "convert/lower/draft.h"
#include "convert/lower/free_batch.h"

namespace paddle::convert {
namespace {

/// The weights are those of the whole graph, since other shapes may read others.
LoweredModel layersOf(const Graph& specialized, const Graph& whole) {
  Draft draft(specialized, weightsOf(whole));
  draft.lower(specialized.body);
  return draft.finish();
}

}  // namespace

LoweredModel lowerFor(const Graph& graph, const std::vector<Lengths>& inputDims) {
  return layersOf(specialize(graph, inputDims), graph);
}

LoweredModel lower(const Graph& graph) {
  try {
    return layersOf(withFreeBatch(graph), graph);
  } catch (const Error&) {
    // If the model itself is at fault, this says so again.
    return lowerFor(graph, graph.exampleDims);
  }
}

}  // namespace paddle::convert
