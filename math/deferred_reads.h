#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "math/tensor.h"

namespace paddle {

/// Small results of many batches, such as their costs, that stay on a GPU until someone asks. One
/// copy then brings them all, and what was to be done with each is done in the order of the
/// batches.
class DeferredReads {
 public:
  /// While one lives, `current` on this thread is `reads`, which may be null.
  class Scope {
   public:
    explicit Scope(DeferredReads* reads);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    DeferredReads* before_;
  };

  /// Null where results are wanted at once.
  static DeferredReads* current();

  /// A tensor on the host that will have these values by the time of `settle`. They must not change
  /// before `finishBatch`.
  Tensor promise(const Tensor& values);
  /// Leaves `use` for `settle`.
  void then(std::function<void()> use);

  /// Puts the batch's values aside. An Error from one of its uses will start with `name`.
  void finishBatch(const std::string& name);
  /// Waits, if anything is promised.
  void settle();

 private:
  /// Memory for values on a GPU, and as much on the host.
  struct Page {
    Tensor onDevice;
    Tensor onHost;
    int64_t used = 0;
  };

  struct Use {
    std::function<void()> run;
    std::string layers;  ///< the stack trace, if a layer left it
    std::string batch;
  };

  Page& pageFor(Device& device, int64_t words);
  void putAside();

  std::mutex mutex_;  // the threads that share a batch all promise
  std::vector<Page> pages_;
  std::vector<std::pair<Tensor, Tensor>> moves_;  // from the batch's tensors to the pages
  std::vector<Use> uses_;
};

/// Calls `check` with the floats: later if they are on a GPU and reads are deferred, else at once.
void checkLater(const Tensor& values, std::function<void(const std::vector<float>&)> check);

}  // namespace paddle
