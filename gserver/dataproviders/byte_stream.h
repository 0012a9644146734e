#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <streambuf>
#include <string>
#include <string_view>

namespace paddle {

/// The content of a file or a pipe, which is unpacked on the way if it is gzipped.
class ByteStream {
 public:
  explicit ByteStream(const std::filesystem::path& path);
  /// Of what is no file of its own, such as a member of an archive.
  ByteStream(std::unique_ptr<std::streambuf> content, int64_t mostBytes)
      : unpacked_(std::move(content)), mostBytes_(mostBytes) {}

  /// Fills `bytes`; returns how many were read, which is fewer only at the end.
  size_t read(std::span<std::byte> bytes);
  /// Up to `count` of the bytes that `read` will give next.
  std::string_view peek(size_t count);
  /// The content is no longer than this.
  int64_t mostBytes() const { return mostBytes_; }
  /// The share of the file, as it is stored, that has been read. It is 0 for a pipe.
  double shareRead() const;

 private:
  struct Stored;

  size_t readOn(std::span<std::byte> bytes);

  std::shared_ptr<Stored> stored_;
  std::unique_ptr<std::streambuf> unpacked_;  ///< null for a plain file
  std::string peeked_;
  int64_t mostBytes_;
};

}  // namespace paddle
