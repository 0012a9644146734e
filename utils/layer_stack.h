#pragma once

#include <cstdint>
#include <string>

#include "utils/error.h"

namespace paddle {

/// Records, for its lifetime, that this thread is inside a layer.
class LayerScope {
 public:
  /// `stage` is "forward" or "backward". Both strings must outlive the scope. A loop gives the
  /// number of its `step`, from 0.
  LayerScope(const char* stage, const char* layer, int64_t step = -1);
  LayerScope(const LayerScope&) = delete;
  ~LayerScope();
};

/// The layers that this thread is inside, innermost first, one a line; empty outside any layer.
std::string layerStackTrace();
/// The first of those; null outside any layer.
const char* innermostLayer();

/// An Error whose message already ends in the layer stack trace.
class TracedError : public Error {
 public:
  using Error::Error;
};

/// Runs `action`, and adds the layer stack trace to what it throws.
template <class Action>
void withLayerStackTrace(const Action& action) {
  try {
    action();
  } catch (const TracedError&) {
    throw;
  } catch (const std::exception& error) {
    throw TracedError(error.what() + ("\n" + layerStackTrace()));
  }
}

/// Makes a fatal signal print every thread's layer stack, and then the native stack.
void installCrashHandler();

}  // namespace paddle
