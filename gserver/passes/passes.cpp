#include "gserver/passes/passes.h"

namespace paddle {

namespace {

void fuse(Graph& graph, const Device& device) {
  for (Graph::Node& node : graph.nodes) {
    for (Graph& block : node.blocks) fuse(block, device);
  }
  fuseSoftmaxWithCrossEntropy(graph);
  fuseConvolutionEpilogues(graph);
  fuseBatchNormTails(graph);
  fuseLookupsIntoConcats(graph);
  fuseElementwiseChains(graph);
  fuseRecurrentProjections(graph);
  pairDirections(graph);
  fuseAttention(graph);
  chooseLayouts(graph, device);
}

}  // namespace

void optimize(Graph& graph, const Device& device) {
  liftOutOfLoops(graph);
  fuse(graph, device);
}

}  // namespace paddle
