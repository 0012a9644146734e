#pragma once

namespace pybind11 {
class module_;
}

namespace paddle::binding {

/// `Tensor`, `Parameter` and the functions of tensors.
void bindTensors(pybind11::module_& module);
/// `Operation`, `Model`, `Optimizer` and `trace`; after the tensors.
void bindOperations(pybind11::module_& module);

}  // namespace paddle::binding
