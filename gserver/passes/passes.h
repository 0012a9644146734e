#pragma once

#include "gserver/machines/graph.h"

namespace paddle {

/// Runs every pass below, in order. None changes what the graph computes, beyond rounding.
void optimize(Graph& graph, const Device& device);

/// What no memory of a recurrent group feeds runs before its loop, and what feeds none after it,
/// for all steps at once. What depends only on static inputs runs once for each sample.
void liftOutOfLoops(Graph& graph);
/// Cross-entropy sends its gradient straight to the input of the softmax before it.
void fuseSoftmaxWithCrossEntropy(Graph& graph);
/// A convolution adds its bias and applies ReLU before it stores its output.
void fuseConvolutionEpilogues(Graph& graph);
/// Batch normalisation takes over the element-wise steps after it: shift, residual sum, activation.
void fuseBatchNormTails(Graph& graph);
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

}  // namespace paddle
