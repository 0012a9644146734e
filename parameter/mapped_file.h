#pragma once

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

 private:
  boost::iostreams::mapped_file_source mapping_;
};

}  // namespace paddle
