#pragma once

namespace paddle::binding {

/// Adds the provider types "py2" and "py", which run a `@provider` function. Such a provider takes
/// the GIL on its own thread, so it must be read and destroyed with the GIL released.
void registerPythonProvider();

}  // namespace paddle::binding
