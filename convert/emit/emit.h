#pragma once

// A model as Python that a person could have written. Each function fills `folder`, which exists
// and is empty, with the source and its weights.

#include <filesystem>

#include "convert/graph/graph.h"
#include "parameter/parameter.h"

namespace paddle::convert {

/// Writes `config.py`, for the graph's example shapes with any batch, and `weights.paddle` for it.
/// The parameters are as for `emitLayer`.
void emitConfig(const Graph& graph, const ParameterList& parameters,
                const std::filesystem::path& folder);

/// Writes `model.py`, with an eager `Layer` class. Each weight of the graph has its values in the
/// parameter of its name; those in the graph may be absent or stale.
void emitLayer(const Graph& graph, const ParameterList& parameters,
               const std::filesystem::path& folder);

}  // namespace paddle::convert
