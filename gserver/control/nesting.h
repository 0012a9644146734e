#pragma once

#include "gserver/machines/graph.h"

namespace paddle {

/// How many branches and loops may lie inside one another.
constexpr int kDeepestNesting = 64;

/// Gives each Branch and While its blocks, by moving there the nodes that only they read. A node
/// that comes before a loop's first state stays outside that loop, and so runs once.
void nestControlFlow(Graph& graph, const ModelConfig& model);

}  // namespace paddle
