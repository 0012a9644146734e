#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <streambuf>

namespace paddle {

/// The content of a file, which is unpacked on the way if it is gzipped.
class ByteStream {
 public:
  explicit ByteStream(const std::filesystem::path& path);

  /// Fills `bytes`; returns how many were read, which is fewer only at the end.
  size_t read(std::span<std::byte> bytes);
  /// The content is no longer than this.
  int64_t mostBytes() const { return mostBytes_; }

 private:
  std::unique_ptr<std::streambuf> buffer_;
  int64_t mostBytes_;
};

}  // namespace paddle
