#include "math/gpu/gpu_device.h"

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <exception>

#include "math/gpu/device_kernels.h"
#include "math/launch.h"
#include "utils/layer_stack.h"

namespace paddle::gpu {
namespace {

/// BLAS wants rows at least their length apart, even if there is only one.
int64_t leadingOf(const Tensor& matrix) {
  return matrix.isContiguous() ? matrix.cols() : matrix.rowStride();
}

}  // namespace

GpuDevice::GpuDevice(std::string name, std::unique_ptr<Backend> backend, uintptr_t addressMask)
    : name_(std::move(name)),
      addressMask_(addressMask),
      queue_(std::move(backend)),
      arena_(arenaOf(Memory::Device, fmt::format("{}, which has {} MiB", name_,
                                                 queue_.access()->memoryBytes() >> 20))),
      incoming_(arenaOf(Memory::Incoming, name_ + ", for inputs")),
      pinned_(arenaOf(Memory::Pinned, "the host, for copies to " + name_)),
      fault_(scratch(sizeof(IdFault))) {
  const auto locked = queue_.access();
  for (const CompiledKernel& kernel : locked->kernels()) kernels_[*kernel.type] = &kernel;
  const IdFault none{};
  locked->transfer(data<IdFault>(fault_), &none, sizeof none);
}

Arena GpuDevice::arenaOf(Memory kind, const std::string& place) {
  const auto shown = [this, kind](void* block) {
    return kind == Memory::Pinned ? block : masked(block);
  };
  return {[=, this](int64_t bytes) { return shown(queue_.access()->allocate(kind, bytes)); },
          [=, this](void* block) { queue_.flush()->release(kind, shown(block)); }, place};
}

void* GpuDevice::masked(void* address) const {
  if (address == nullptr) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ addressMask_);
}

void* GpuDevice::kernelAddress(const Tensor& tensor) const {
  if (!tensor) return nullptr;
  require(&tensor.device() == this, "a kernel of device '{}' was given a tensor on device '{}'",
          name_, tensor.device().name());
  return masked(tensor.address());
}

void GpuDevice::setOptions(const GpuOptions& options) {
  const Rounding otherwise = options.tf32 ? Rounding::Tf32 : Rounding::None;
  rounding_ = options.bfloat16 ? Rounding::BFloat16 : otherwise;
}

void GpuDevice::wait() {
  const std::unique_ptr<Fence> fence = queue_.flush()->fence();
  fence->wait();
  queue_.collect();
  reportIdFault();
}

void GpuDevice::replay(const std::function<void()>& work) {
  arena_.sortIdle();  // so that the same work gets the same addresses
  queue_.beginStretch();
  try {
    work();
  } catch (...) {
    queue_.endStretch();
    throw;
  }
  queue_.endStretch();
}

void GpuDevice::launch(const Launch& launch) {
  const auto found = kernels_.find(launch.kernel);
  if (found == kernels_.end()) {
    fail("the kernel {} was not compiled for a GPU; those of math/gpu/kernel_list.h were",
         boost::core::demangle(launch.kernel.name()));
  }
  const CompiledKernel& kernel = *found->second;
  const Grid grid{launch.count, kernel.blocksFor(launch.arguments, launch.count),
                  data<IdFault>(fault_)};
  const auto* bytes = static_cast<const std::byte*>(launch.arguments);
  if (grid.blocks > 0) queue_.push(KernelCall{&kernel, grid, {bytes, bytes + kernel.bytes}});
}

void GpuDevice::checkIds(const Tensor& ids, int64_t least, int64_t most) {
  paddle::launch(*this, ids.rows(), 1,
                 CheckIds{rowsOf<int64_t>(ids, *this), least, most,
                          numberOfPlace(layerStackTrace()), data<IdFault>(fault_)});
  hasNewChecks_ = true;
}

int64_t GpuDevice::numberOfPlace(const std::string& trace) {
  const std::lock_guard lock(placesMutex_);
  return places_.try_emplace(trace, std::ssize(places_)).first->second;
}

void GpuDevice::noteSender(GpuDevice& peer) {
  const std::lock_guard lock(sendersMutex_);
  if (&peer != this) senders_.insert(&peer);
}

/// A GPU that has halted still sends values, and may never be waited for itself. Its fault is the
/// cause of any that follow, so it is the one reported; all are cleared.
void GpuDevice::reportIdFault() {
  std::set<GpuDevice*> senders;
  // During a pass other threads drive them, and would go on to follow an id whose fault we cleared.
  if (!queue_.isInStretch()) {
    const std::lock_guard lock(sendersMutex_);
    senders.swap(senders_);
  }
  std::exception_ptr first;
  const auto keepFirstError = [&](const auto& report) {
    try {
      report();
    } catch (const Error&) {
      if (!first) first = std::current_exception();
    }
  };
  for (GpuDevice* sender : senders) keepFirstError([&] { sender->reportIdFault(); });
  keepFirstError([&] { reportOwnIdFault(); });
  if (first) std::rethrow_exception(first);
}

void GpuDevice::reportOwnIdFault() {
  if (!hasNewChecks_.exchange(false)) return;
  IdFault fault{};
  {
    const auto backend = queue_.flush();
    backend->transfer(&fault, data<IdFault>(fault_), sizeof fault);
    if (fault.isSet == 0) return;
    const IdFault none{};
    backend->transfer(data<IdFault>(fault_), &none, sizeof none);
  }
  const std::string message = fmt::format("row {} of the batch has the id {}; expected {} to {}",
                                          fault.row, fault.id, fault.least, fault.most);
  const std::lock_guard lock(placesMutex_);
  const std::string& trace =
      std::ranges::find(places_, fault.place, &decltype(places_)::value_type::second)->first;
  if (trace.empty()) throw Error(message);
  throw TracedError(message + "\n" + trace);
}

void GpuDevice::fillUniform(const Tensor& tensor, const Random& random) {
  paddle::launch(*this, piecesOf(tensor.size(), 4), 1,
                 FillUniform{data<float>(tensor), tensor.size(), random.key()});
}

/// Read by columns, each of our matrices is its transpose; and (L R)' is R' L'.
void GpuDevice::multiply(const Factor& left, const Factor& right, const Target& product) {
  const auto sideOf = [this](const Factor& factor) {
    return ProductCall::Side{data<float>(factor.matrix), leadingOf(factor.matrix),
                             factor.isTransposed};
  };
  queue_.push(ProductCall{.m = right.cols(),
                          .n = left.rows(),
                          .k = left.cols(),
                          .a = sideOf(right),
                          .b = sideOf(left),
                          .c = data<float>(product.tensor),
                          .leadingOfC = leadingOf(product.tensor),
                          .adds = product.write == Write::Add,
                          .rounding = rounding_});
}

void GpuDevice::sortByUpperHalf(const Tensor& keys, const Tensor& sorted) {
  if (keys.size() == 0) return;
  const int64_t bytes = queue_.access()->workspaceToSort(keys.size());
  const Tensor workspace = scratch(bytes);
  queue_.push(SortCall{data<uint64_t>(keys), data<uint64_t>(sorted), keys.size(),
                       data<void>(workspace), bytes});
}

}  // namespace paddle::gpu
