#include "paddle/binding/provider.h"

namespace paddle::binding {

void registerPythonProvider() {}

}  // namespace paddle::binding
