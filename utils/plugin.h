#pragma once

#include <string>

namespace paddle {

/// Loads a shared library, whose initialisers register its layers, evaluators or network types.
/// It stays loaded; loading it again does nothing.
void loadPlugin(const std::string& path);

}  // namespace paddle
