#pragma once

// What the oneDNN kernels share. Only their own source files include this.

#include <oneapi/dnnl/dnnl.hpp>

#include <map>
#include <string>
#include <vector>

#include "math/cpu/threads.h"
#include "math/primitives.h"

namespace paddle::onednn {

using Layout = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

const dnnl::engine& engine();

Layout imageLayout(int64_t images, Channels channels, int64_t height, int64_t width);
inline Layout inputLayout(int64_t images, const Windows& shape) {
  return imageLayout(images, shape.in, shape.y.input, shape.x.input);
}
inline Layout outputLayout(int64_t images, const Windows& shape) {
  return imageLayout(images, shape.out, shape.y.output, shape.x.output);
}

/// The attributes that every kernel needs: its scratch memory comes from our arena.
dnnl::primitive_attr baseAttributes();

/// A compiled primitive, with the reorders between our layouts and the ones that it chose.
class Kernel {
 public:
  struct Port {
    int role;  // a DNNL_ARG_ constant
    Layout ours;
    bool isOutput = false;
    bool isAddedTo = false;  // an output that is read too
  };

  Kernel(const dnnl::primitive_desc_base& description, const std::vector<Port>& ports);

  /// One tensor for each port, in order.
  void run(const std::vector<Tensor>& tensors) const;

  int64_t bytesAt(size_t port) const { return bindings_[port].port.ours.get_size(); }

 private:
  struct Binding {
    Port port;
    dnnl::memory ours;
    dnnl::memory theirs;
    // Each is empty if the two layouts agree, or no values go that way.
    dnnl::reorder before;
    dnnl::reorder after;
  };

  dnnl::primitive primitive_;
  std::vector<Binding> bindings_;
  dnnl::memory scratch_;
};

/// Compiling a kernel takes milliseconds. Each `make` has a cache of its own, in each thread.
template <class Make, class... Key>
const Kernel& cachedKernel(const Make& make, const Key&... key) {
  static_assert((std::has_unique_object_representations_v<Key> && ...));
  constexpr size_t kMostCached = 1024;
  thread_local std::map<std::string, Kernel> cache;
  std::string bytes = std::to_string(threadCount()) + ':';
  (bytes.append(reinterpret_cast<const char*>(&key), sizeof key), ...);
  if (const auto found = cache.find(bytes); found != cache.end()) return found->second;
  if (cache.size() >= kMostCached) cache.clear();
  return cache.emplace(bytes, make()).first->second;
}

}  // namespace paddle::onednn
