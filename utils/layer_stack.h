#pragma once

#include <string>

namespace paddle {

/// Records, for its lifetime, that this thread is inside a layer.
class LayerScope {
 public:
  /// `stage` is "forward" or "backward". Both strings must outlive the scope.
  LayerScope(const char* stage, const char* layer);
  LayerScope(const LayerScope&) = delete;
  ~LayerScope();
};

/// The layers that this thread is inside, innermost first, one a line; empty outside any layer.
std::string layerStackTrace();

/// Makes a fatal signal print every thread's layer stack, and then the native stack.
void installCrashHandler();

}  // namespace paddle
