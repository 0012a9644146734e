#pragma once

#include <string>

namespace paddle {

/// The layer reference, in Markdown, from what the registered types declare.
std::string layerReference();

}  // namespace paddle
