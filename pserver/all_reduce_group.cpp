#include "pserver/all_reduce_group.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "parameter/tensor_bytes.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// Hands `change` a copy on the host of each piece of the tensor, and writes that back.
template <class Change>
void changeInPieces(const Tensor& values, const Change& change) {
  require(values && values.type() == DType::Float32, "a process group exchanges only floats");
  const Tensor all = inShortRows(values);
  forEachPiece(all, [&](int64_t begin, int64_t end) {
    const Tensor piece = all.rowRange(begin, end);
    const Tensor onHost = Tensor::empty(cpu(), piece.shape());
    onHost.copyFrom(piece);
    piece.copyFrom(change(onHost));
  });
}

}  // namespace

std::optional<GroupPlace> placeUnderMpirun() {
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  const char* size = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (rank == nullptr || size == nullptr) return std::nullopt;
  return GroupPlace{static_cast<int>(std::strtol(rank, nullptr, 10)),
                    static_cast<int>(std::strtol(size, nullptr, 10))};
}

std::unique_ptr<ProcessGroup> ProcessGroup::join(double timeoutSeconds) {
  Dl_info engine{};
  dladdr(reinterpret_cast<void*>(&placeUnderMpirun), &engine);
  const auto path = std::filesystem::path(engine.dli_fname).replace_filename("libpaddle_mpi.so");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // MPI's own plug-ins look for it
  void* entry = library != nullptr ? dlsym(library, "paddleJoinMpi") : nullptr;
  if (entry == nullptr) fail("all-reduce needs MPI, which cannot be loaded: {}", dlerror());
  return std::unique_ptr<ProcessGroup>(
      reinterpret_cast<ProcessGroup* (*)(double)>(entry)(timeoutSeconds));
}

void ProcessGroup::broadcast(const Tensor& values, int root) {
  require(root >= 0 && root < place().size, "the root of a broadcast is {}; expected 0 to {}", root,
          place().size - 1);
  changeInPieces(values, [&](const Tensor& piece) {
    broadcastOnHost(piece, root);
    return piece;
  });
}

void ProcessGroup::sum(const Tensor& values) {
  changeInPieces(values, [&](const Tensor& piece) {
    Tensor total = Tensor::empty(cpu(), piece.shape());
    wait(startSum(piece, total));
    return total;
  });
}

}  // namespace paddle
