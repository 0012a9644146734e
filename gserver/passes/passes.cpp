#include "gserver/passes/passes.h"

namespace paddle {

void optimize(Graph& graph, const Device& device) {
  fuseSoftmaxWithCrossEntropy(graph);
  fuseConvolutionEpilogues(graph);
  fuseBatchNormTails(graph);
  fuseElementwiseChains(graph);
  chooseLayouts(graph, device);
}

}  // namespace paddle
