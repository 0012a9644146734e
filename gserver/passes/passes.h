#pragma once

#include <span>
#include <string_view>

#include "gserver/machines/graph.h"

namespace paddle {

enum class PlanPurpose : uint8_t {
  Any,
  Inference,  ///< test passes alone, with no state carried between batches
};

struct PlanPass {
  std::string_view name;
  void (*run)(Graph& graph, const Device& device);
  PlanPurpose purpose = PlanPurpose::Any;

  bool serves(PlanPurpose wanted) const { return purpose == PlanPurpose::Any || purpose == wanted; }
};

/// The passes below, in their order. None needs another, and none changes what the graph computes,
/// beyond rounding.
std::span<const PlanPass> planPasses();
/// Runs all that serve the purpose.
void optimize(Graph& graph, const Device& device, PlanPurpose purpose = PlanPurpose::Any);

/// What no memory of a recurrent group feeds runs before its loop, and what feeds none after it,
/// for all steps at once. What depends only on static inputs runs once for each sample.
void liftOutOfLoops(Graph& graph);
/// Cross-entropy sends its gradient straight to the input of the softmax before it.
void fuseSoftmaxWithCrossEntropy(Graph& graph);
/// A convolution takes over its bias, a residual sum and the activation.
void fuseConvolutionEpilogues(Graph& graph);
/// So does a product, which adds itself to the residual where that is free to overwrite.
void fuseProductEpilogues(Graph& graph);
/// Narrow products of one input become one product.
void mergeSiblingProducts(Graph& graph);
/// Batch normalisation takes over the element-wise steps after it: shift, residual sum, activation.
void fuseBatchNormTails(Graph& graph);
/// Large images between a batch norm and a convolution are not kept, but made again for backward.
void recomputeNorms(Graph& graph);
/// A concatenation looks up the embeddings that only it reads, all in one step and with no copy.
void fuseLookupsIntoConcats(Graph& graph);
/// A chain of element-wise steps, such as bias and activation, becomes one formula.
void fuseElementwiseChains(Graph& graph);
/// A recurrent layer takes over the product before it, and computes it just ahead of each step.
void fuseRecurrentProjections(Graph& graph);
/// The two directions of a bidirectional recurrent layer become one step, and share the cores.
void pairDirections(Graph& graph);
/// Scores and weighted sums over a sequence are computed without a copy for each of its rows.
void fuseAttention(Graph& graph);
/// Images stay in the device's channel order from a convolution to the first step that cannot.
void chooseLayouts(Graph& graph, const Device& device);

// For inference alone.

/// Removes the layers that lead to nothing that is kept or printed.
void dropUnusedLayers(Graph& graph);
/// Dropout becomes a factor, which the steps around it take over.
void foldDropouts(Graph& graph);
/// Batch normalisation becomes part of the convolution or product before it.
void foldBatchNorms(Graph& graph);

}  // namespace paddle
