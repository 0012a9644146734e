#pragma once

namespace pybind11 {
class module_;
}

namespace paddle::binding {

/// What paddle/api/ stands on: training, prediction and the gradient machine.
void bindTraining(pybind11::module_& module);
void bindPredicting(pybind11::module_& module);
void bindMachine(pybind11::module_& module);

}  // namespace paddle::binding
