#pragma once

namespace paddle::binding {

/// Adds the provider type "py2", which runs a `@provider` function. Such a provider takes the GIL
/// on its own thread, so it must be read and destroyed with the GIL released.
void registerPythonProvider();

}  // namespace paddle::binding
