#include "paddle/binding/process_group.h"

#include <pybind11/stl.h>

#include "pserver/all_reduce_group.h"
#include "utils/error.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;

template <class Change>
void changeInPlace(const py::buffer& array, const Change& change) {
  const py::buffer_info memory = array.request(/*writable=*/true);
  require(memory.format == "f" && memory.ndim == 1 && memory.strides[0] == memory.itemsize,
          "a process group exchanges only flat arrays of float32");
  const py::gil_scoped_release unlock;
  change(Tensor::borrow(memory.ptr, {memory.size}));
}

}  // namespace

void bindProcessGroup(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> unlocked;
  py::class_<ProcessGroup>(module, "ProcessGroup")
      .def(py::init(&ProcessGroup::join), py::arg("timeout"))
      .def("sum",
           [](ProcessGroup& group, const py::buffer& array) {
             changeInPlace(array, [&](const Tensor& values) { group.sum(values); });
           })
      .def("broadcast",
           [](ProcessGroup& group, const py::buffer& array) {
             changeInPlace(array, [&](const Tensor& values) { group.broadcast(values, 0); });
           })
      .def("all_gather", &ProcessGroup::allGather, unlocked)
      .def("leave", &ProcessGroup::leave, unlocked);
  module.def("place_under_mpirun", [] {
    const GroupPlace place = placeUnderMpirun().value_or(GroupPlace());
    return std::pair(place.rank, place.size);
  });
}

}  // namespace paddle::binding
