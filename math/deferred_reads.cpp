#include "math/deferred_reads.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "math/device.h"
#include "math/dry_device.h"
#include "math/transfers.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

constexpr int64_t kWordBytes = bytesOf(DType::Int64);
constexpr int64_t kPageWords = (1 << 20) / kWordBytes;
/// With this much put aside, one wait is cheap beside the copy.
constexpr int64_t kMostWords = (64 << 20) / kWordBytes;

thread_local DeferredReads* currentReads = nullptr;

/// A tensor like `model`, in the page from word `first` on.
Tensor placeIn(const Tensor& page, int64_t first, const Tensor& model) {
  return Tensor::share(std::make_shared<Tensor>(page), page.device(),
                       page.rowRange(first, first).address(), model.shape(), model.type());
}

}  // namespace

DeferredReads::Scope::Scope(DeferredReads* reads) : before_(std::exchange(currentReads, reads)) {}

DeferredReads::Scope::~Scope() { currentReads = before_; }

DeferredReads* DeferredReads::current() { return currentReads; }

Tensor DeferredReads::promise(const Tensor& values) {
  if (!values) return {};
  if (&values.device() == &cpu()) return values.clone();
  if (!values.device().isGpu() || values.size() == 0) return values.to(cpu());
  if (Tensor kept = keptOnHost(values)) return kept;

  const int64_t words = (values.size() * bytesOf(values.type()) + kWordBytes - 1) / kWordBytes;
  const std::lock_guard lock(mutex_);
  Page& page = pageFor(values.device(), words);
  const int64_t first = std::exchange(page.used, page.used + words);
  moves_.emplace_back(values, placeIn(page.onDevice, first, values));
  return placeIn(page.onHost, first, values);
}

DeferredReads::Page& DeferredReads::pageFor(Device& device, int64_t words) {
  for (Page& page : pages_) {
    if (&page.onDevice.device() == &device && page.used + words <= page.onDevice.size()) {
      return page;
    }
  }
  const Shape shape = {std::max(words, kPageWords)};
  return pages_.emplace_back(
      Page{Tensor::empty(device, shape, DType::Int64), Tensor::empty(cpu(), shape, DType::Int64)});
}

void DeferredReads::then(std::function<void()> use) {
  const std::lock_guard lock(mutex_);
  uses_.push_back({std::move(use), layerStackTrace()});
}

/// Not as each is promised: a batch that wrote to new places could not be replayed.
void DeferredReads::putAside() {
  for (const auto& [values, place] : std::exchange(moves_, {})) place.copyFrom(values);
}

void DeferredReads::finishBatch(const std::string& name) {
  putAside();
  for (Use& use : std::views::reverse(uses_)) {
    if (!use.batch.empty()) break;
    use.batch = name;
  }
  int64_t words = 0;
  for (const Page& page : pages_) words += page.onDevice.size();
  if (words > kMostWords) settle();
}

void DeferredReads::settle() {
  putAside();
  const std::vector<Use> uses = std::exchange(uses_, {});
  for (const auto& [onDevice, onHost, used] : std::exchange(pages_, {})) {
    onHost.rowRange(0, used).copyFrom(onDevice.rowRange(0, used));
  }
  for (const auto& [run, layers, batch] : uses) {
    try {
      run();
    } catch (const Error& error) {
      fail("{}: {}{}{}", batch, error.what(), layers.empty() ? "" : "\n", layers);
    }
  }
}

void checkLater(const Tensor& values, std::function<void(const std::vector<float>&)> check) {
  if (&values.device() == &dryDevice()) return;  // it has no values
  DeferredReads* reads = DeferredReads::current();
  if (reads == nullptr || !values.device().isGpu()) {
    const ExpectedWaits asAsked;
    return check(values.toVector<float>());
  }
  reads->then([onHost = reads->promise(values), check = std::move(check)] {
    check(onHost.toVector<float>());
  });
}

}  // namespace paddle
