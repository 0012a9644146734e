#pragma once

#include "gserver/machines/graph.h"

namespace paddle {

/// Makes one node, which is no layer's, of most of a graph as written. It deals the samples out to
/// the devices, runs a block on each, and joins the outputs and gradients on the first device,
/// which has the parameters. Lookups in tables stay before it, so that rows travel and tables do
/// not.
void shareBatches(Graph& graph, const std::vector<Device*>& devices);

}  // namespace paddle
