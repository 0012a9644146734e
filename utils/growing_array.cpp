#include "utils/growing_array.h"

#include <sys/mman.h>

#include "utils/error.h"

namespace paddle {

Pages::~Pages() {
  if (address_ != nullptr) munmap(address_, bytes_);
}

void Pages::growTo(size_t bytes) {
  constexpr size_t kPage = 4 << 10;
  constexpr size_t kHugePage = 2 << 20;
  const size_t unit = bytes < 4 * kHugePage ? kPage : kHugePage;
  bytes = (bytes + unit - 1) / unit * unit;
  void* address = address_ == nullptr ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                      : mremap(address_, bytes_, bytes, MREMAP_MAYMOVE);
  require(address != MAP_FAILED, "out of memory: cannot grow an array to {} bytes", bytes);
  if (unit == kHugePage) madvise(address, bytes, MADV_HUGEPAGE);
  address_ = address;
  bytes_ = bytes;
}

}  // namespace paddle
