#pragma once

namespace pybind11 {
class module_;
}

namespace paddle::binding {

/// The all-reduce under `DataParallel`.
void bindProcessGroup(pybind11::module_& module);

}  // namespace paddle::binding
