#include "gserver/passes/passes.h"

#include <array>

namespace paddle {
namespace {

template <void (*kRun)(Graph&)>
void onAnyDevice(Graph& graph, const Device& /*device*/) {
  kRun(graph);
}

/// Each block first, and then the graph itself.
template <void (*kRun)(Graph&, const Device&)>
void withBlocks(Graph& graph, const Device& device) {
  for (Graph::Node& node : graph.nodes) {
    for (Graph& block : node.blocks) withBlocks<kRun>(block, device);
  }
  kRun(graph, device);
}

template <void (*kRun)(Graph&)>
constexpr auto kEverywhere = withBlocks<onAnyDevice<kRun>>;

constexpr std::array kPasses = {
    PlanPass{"dropUnusedLayers", onAnyDevice<dropUnusedLayers>, PlanPurpose::Inference},
    PlanPass{"liftOutOfLoops", onAnyDevice<liftOutOfLoops>},
    PlanPass{"foldDropouts", kEverywhere<foldDropouts>, PlanPurpose::Inference},
    PlanPass{"fuseSoftmaxWithCrossEntropy", kEverywhere<fuseSoftmaxWithCrossEntropy>},
    // These three look for bare products, so they come before the products take on more.
    PlanPass{"fuseAttention", kEverywhere<fuseAttention>},
    PlanPass{"fuseRecurrentProjections", kEverywhere<fuseRecurrentProjections>},
    PlanPass{"mergeSiblingProducts", onAnyDevice<mergeSiblingProducts>},
    PlanPass{"fuseConvolutionEpilogues", kEverywhere<fuseConvolutionEpilogues>},
    PlanPass{"fuseProductEpilogues", kEverywhere<fuseProductEpilogues>},
    PlanPass{"foldBatchNorms", kEverywhere<foldBatchNorms>, PlanPurpose::Inference},
    PlanPass{"fuseBatchNormTails", kEverywhere<fuseBatchNormTails>},
    PlanPass{"recomputeNorms", onAnyDevice<recomputeNorms>},
    PlanPass{"fuseLookupsIntoConcats", kEverywhere<fuseLookupsIntoConcats>},
    PlanPass{"fuseElementwiseChains", kEverywhere<fuseElementwiseChains>},
    PlanPass{"pairDirections", kEverywhere<pairDirections>},
    PlanPass{"chooseLayouts", withBlocks<chooseLayouts>},
};

}  // namespace

std::span<const PlanPass> planPasses() { return kPasses; }

void optimize(Graph& graph, const Device& device, PlanPurpose purpose) {
  for (const PlanPass& pass : kPasses) {
    if (pass.serves(purpose)) pass.run(graph, device);
  }
}

}  // namespace paddle
