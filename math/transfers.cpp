#include "math/transfers.h"

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <utility>

#include "math/device.h"
#include "utils/layer_stack.h"
#include "utils/logging.h"

namespace paddle {
namespace {

thread_local int64_t waits = 0;
thread_local bool areWaitsExpected = false;

using Place = std::pair<const Device*, uintptr_t>;

Place placeOf(const Tensor& tensor) {
  return {&tensor.device(), reinterpret_cast<uintptr_t>(tensor.address())};
}

/// The host's copies of uploaded tensors, by where those start.
struct HostCopies {
  std::mutex mutex;
  std::map<Place, Tensor> byPlace;
};

HostCopies& hostCopies() {
  static HostCopies& copies = *new HostCopies;  // never destroyed: tensors may outlive main
  return copies;
}

/// Keeps the host's copy for as long as any view of the uploaded tensor lives.
class Uploaded {
 public:
  Uploaded(Tensor onDevice, Tensor onHost) : onDevice_(std::move(onDevice)) {
    const std::lock_guard lock(hostCopies().mutex);
    hostCopies().byPlace[placeOf(onDevice_)] = std::move(onHost);
  }
  Uploaded(const Uploaded&) = delete;

  ~Uploaded() {
    const std::lock_guard lock(hostCopies().mutex);
    hostCopies().byPlace.erase(placeOf(onDevice_));
  }

 private:
  Tensor onDevice_;
};

}  // namespace

Tensor upload(const Tensor& tensor, Device& device) {
  if (!tensor || !device.isGpu() || tensor.size() == 0) return tensor.to(device);
  if (&tensor.device() != &cpu()) {
    const Tensor kept = &tensor.device() == &device ? Tensor() : keptOnHost(tensor);
    if (!kept) return tensor.to(device);
    return upload(kept, device);
  }
  Tensor onDevice = device.fetchAhead(tensor);
  if (tensor.type() == DType::Float32 && tensor.cols() > 1) return onDevice;
  return Tensor::share(std::make_shared<Uploaded>(onDevice, tensor.clone()), device,
                       onDevice.address(), tensor.shape(), tensor.type());
}

Tensor keptOnHost(const Tensor& tensor) {
  if (!tensor.device().isGpu()) return {};
  const Place place = placeOf(tensor);
  const std::lock_guard lock(hostCopies().mutex);
  const auto after = hostCopies().byPlace.upper_bound(place);
  if (after == hostCopies().byPlace.begin()) return {};
  const auto& [start, whole] = *std::prev(after);
  const auto offset = static_cast<int64_t>(place.second - start.second);
  if (start.first != place.first || offset >= whole.size() * bytesOf(whole.type())) return {};
  return Tensor::share(std::make_shared<Tensor>(whole), cpu(),
                       static_cast<std::byte*>(whole.address()) + offset, tensor.shape(),
                       tensor.type(), tensor.rowStride());
}

void noteRead(const Device& device) {
  if (!device.isGpu()) return;
  ++waits;
  const char* layer = innermostLayer();
  if (layer != nullptr && !areWaitsExpected) warnOfHostWork(layer);
}

int64_t waitCount() { return waits; }

ExpectedWaits::ExpectedWaits() : wereExpected_(std::exchange(areWaitsExpected, true)) {}

ExpectedWaits::~ExpectedWaits() { areWaitsExpected = wereExpected_; }

void warnOfHostWork(std::string_view who) {
  warnOnce(fmt::format("{} works on the host, so each batch waits for the GPU", who));
}

}  // namespace paddle
