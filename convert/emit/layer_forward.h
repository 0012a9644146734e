#pragma once

#include "convert/emit/layer_members.h"

namespace paddle::convert::eager_code {

/// The method `forward`. The modules and parameters that it uses are added to `members`.
std::string forwardOf(const Graph& graph, Members& members);

}  // namespace paddle::convert::eager_code
