#pragma once

namespace pybind11 {
class module_;
}

namespace paddle::binding {

/// What paddle/api/ stands on: training, prediction and the gradient machine.
void bindDrivers(pybind11::module_& module);

}  // namespace paddle::binding
