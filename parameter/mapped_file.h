#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <boost/iostreams/device/mapped_file.hpp>
#include <filesystem>
#include <span>

#include "utils/error.h"

namespace paddle {

/// A file's bytes, which the system reads as they are used.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path) {
    try {
      mapping_.open(path.string());
    } catch (const std::ios::failure& failure) {
      fail("cannot read {}: {}", path.string(), failure.what());
    }
  }

  std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(mapping_.data(), mapping_.size()));
  }

  /// Takes a part that has been read out of the process's resident memory. It stays readable.
  void release(std::span<const std::byte> part) const {
    const size_t intoPage = (part.data() - bytes().data()) % getpagesize();
    madvise(const_cast<std::byte*>(part.data()) - intoPage, intoPage + part.size(), MADV_DONTNEED);
  }

 private:
  boost::iostreams::mapped_file_source mapping_;
};

}  // namespace paddle
