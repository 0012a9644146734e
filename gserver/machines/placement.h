#pragma once

// Which device has each parameter and runs each step, as NetworkOptions says.

#include "gserver/machines/graph.h"

namespace paddle {

struct NetworkOptions;

/// `upload` for all of an argument.
Argument upload(const Argument& argument, Device& device);

/// Where a network keeps its inputs, until a step needs them elsewhere.
Device& deviceOfInputs(const NetworkOptions& options);

/// Gives memory to the parameters that have none, each on its device.
void allocateParameters(const ModelConfig& model, const ParameterList& parameters,
                        const NetworkOptions& options);

/// Shares the batch among the devices, if there are several, and adds a step for each copy from
/// one device to another. Such a step lies between any two that a pass could otherwise fuse.
Graph placeOnDevices(Graph graph, const ModelConfig& model, const NetworkOptions& options);

/// A step runs where its parameters are. Null if it has none.
Device* deviceOfParameters(const Graph& graph, const Graph::Node& node);

}  // namespace paddle
