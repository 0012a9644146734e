// What moves values to, from, within and between GPUs.

#include <algorithm>

#include "math/contiguous.h"
#include "math/gpu/device_kernels.h"
#include "math/gpu/gpu_device.h"
#include "math/launch.h"

namespace paddle::gpu {
namespace {

/// Larger copies are those of loading a model, and not worth keeping pinned memory for.
constexpr int64_t kMostStagedBytes = 64 << 20;

int64_t bytesIn(const Tensor& tensor) { return tensor.size() * bytesOf(tensor.type()); }
int64_t pitchOf(const Tensor& tensor) { return tensor.rowStride() * bytesOf(tensor.type()); }

bool mayOverlap(const Tensor& a, const Tensor& b) {
  const auto begin = [](const Tensor& of) { return reinterpret_cast<uintptr_t>(of.address()); };
  const auto end = [&](const Tensor& of) {
    return begin(of) + (of.rows() - 1) * pitchOf(of) + of.cols() * bytesOf(of.type());
  };
  return begin(a) < end(b) && begin(b) < end(a);
}

template <class Word>
void copyAs(void* source, int64_t pitch, const Tensor& to) {
  constexpr int64_t kBytes = sizeof(Word);
  const int64_t words = to.cols() * bytesOf(to.type()) / kBytes;
  launch(to.device(), to.rows(), words,
         CopyWords<Word>{{static_cast<Word*>(source), pitch / kBytes, words},
                         {to.device().data<Word>(to), pitchOf(to) / kBytes, words}});
}

/// A kernel, unlike a copy by the driver, can be recorded and then given other addresses.
void copyByKernel(void* source, int64_t pitch, const Tensor& to) {
  (to.type() == DType::Bool ? copyAs<uint8_t> : copyAs<uint32_t>)(source, pitch, to);
}

/// Lets a copy that needs contiguous memory write to any.
template <class Fill>
void fillPacked(const Tensor& destination, const Fill& fill) {
  if (destination.isContiguous()) return fill(destination);
  const Tensor whole = Tensor::empty(destination.device(), destination.shape(), destination.type());
  fill(whole);
  destination.copyFrom(whole);
}

}  // namespace

void GpuDevice::copy(const Tensor& source, const Tensor& destination) {
  if (&destination.device() != this) return download(source, destination);
  if (&source.device() == this) return copyWithin(source, destination);
  if (source.device().isGpu()) return copyFromPeer(source, destination);
  upload(source.to(cpu()), destination);
}

void GpuDevice::copyFromPeer(const Tensor& source, const Tensor& destination) {
  auto& peer = dynamic_cast<GpuDevice&>(source.device());
  const Tensor from = packed(source);
  noteSender(peer);
  fillPacked(destination, [&](const Tensor& to) {
    const bool locksFirst = name() < peer.name();  // in the order of `sumAcross`
    const auto first = (locksFirst ? *this : peer).queue_.flush();
    const auto second = (locksFirst ? peer : *this).queue_.flush();
    (locksFirst ? first : second)
        ->copyFromPeer(data<void>(to), *(locksFirst ? second : first).backend,
                       peer.data<void>(from), bytesIn(from));
  });
}

void GpuDevice::copyWithin(const Tensor& source, const Tensor& destination) {
  const Tensor apart = mayOverlap(source, destination) ? source.clone() : source;
  copyByKernel(data<void>(apart), pitchOf(apart), destination);
}

std::shared_ptr<void> GpuDevice::pinnedCopyOf(const Tensor& onHost) {
  queue_.collect();
  std::shared_ptr<void> pinned = pinned_.allocate(bytesIn(onHost));
  Tensor::borrow(pinned.get(), onHost.shape(), onHost.type()).copyFrom(onHost);
  return pinned;
}

void GpuDevice::upload(const Tensor& onHost, const Tensor& destination) {
  const int64_t bytes = bytesIn(onHost);
  if (bytes > kMostStagedBytes) {
    const Tensor source = packed(onHost);
    return fillPacked(destination, [&](const Tensor& to) {
      queue_.flush()->transfer(data<void>(to), source.address(), bytes);
    });
  }
  std::shared_ptr<void> pinned = pinnedCopyOf(onHost);
  copyByKernel(pinned.get(), onHost.cols() * bytesOf(onHost.type()), destination);
  queue_.keepUntilDone(std::move(pinned), bytes);
}

void GpuDevice::download(const Tensor& source, const Tensor& onHost) {
  const Tensor from = packed(source);
  reportIdFault();
  fillPacked(onHost, [&](const Tensor& to) {
    queue_.flush()->transfer(cpu().data<void>(to), data<void>(from), bytesIn(from));
  });
}

/// The copy does not wait for queued work, so it cannot go to a block that such work may still use.
Tensor GpuDevice::fetchAhead(const Tensor& onHost) {
  if (!onHost || &onHost.device() != &cpu() || onHost.size() == 0) return onHost.to(*this);
  const int64_t bytes = bytesIn(onHost);
  std::shared_ptr<void> pinned = pinnedCopyOf(onHost);
  std::shared_ptr<void> block = incoming_.allocate(bytes);
  void* address = block.get();
  queue_.access()->sendAhead(masked(address), pinned.get(), bytes);
  queue_.keepUntilDone(std::move(pinned), bytes);
  const auto giveBack = [this, block, bytes](void*) { queue_.keepUntilDone(block, bytes); };
  return Tensor::share({address, giveBack}, *this, address, onHost.shape(), onHost.type());
}

void GpuDevice::sumAcross(std::span<const Tensor> tensors) {
  if (tensors.size() < 2 || tensors.front().size() == 0) return;
  if (!std::ranges::all_of(tensors, [](const Tensor& each) { return each.device().isGpu(); })) {
    return Device::sumAcross(tensors);
  }
  // In one order, whoever asks: for the locks, and for the bits of the sum.
  std::vector<Tensor> ordered(tensors.begin(), tensors.end());
  std::ranges::sort(ordered, {}, [](const Tensor& each) { return each.device().name(); });
  std::vector<CommandQueue::Access> backends;
  std::vector<Backend::Summand> summands;
  for (const Tensor& tensor : ordered) {
    auto& device = dynamic_cast<GpuDevice&>(tensor.device());
    for (const Tensor& other : ordered) device.noteSender(dynamic_cast<GpuDevice&>(other.device()));
    backends.push_back(device.queue_.flush());
    summands.push_back({backends.back().backend, device.data<float>(tensor)});
  }
  backends.front()->sumAcross(summands, tensors.front().size());
}

}  // namespace paddle::gpu
