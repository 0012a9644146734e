// A file of packed rows, in this machine's byte order. It begins with "PADCACHE", its version and
// its key, 8 bytes each. Then come blocks: the number of words, the bad rows so far and a checksum,
// 8 bytes each, and the words. The last block has none.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "gserver/dataproviders/columns/packed_rows.h"
#include "utils/files.h"

namespace paddle {

struct CacheFile {
  std::filesystem::path path;
  /// A hash of everything that decides the rows.
  uint64_t key = 0;
};

/// Never throws. Where it cannot go on it warns, and leaves no file.
class CacheWriter {
 public:
  explicit CacheWriter(CacheFile cache);
  CacheWriter(const CacheWriter&) = delete;
  ~CacheWriter();

  void add(PackedRows rows, int64_t badRows);
  /// Gives the file its name. Returns whether it is whole.
  bool commit(int64_t badRows);

 private:
  void writeBlock(PackedRows rows, int64_t badRows);
  void attempt(const std::function<void()>& step);

  CacheFile cache_;
  std::filesystem::path staging_;
  std::optional<File> file_;
  uint64_t checksum_;
  int64_t room_ = 0;
};

class CacheReader {
 public:
  /// A file that is absent, or has another version or key, ends at once.
  explicit CacheReader(const CacheFile& cache);

  /// Valid until the next call. Nothing at the end, or at the first block that is damaged.
  std::optional<PackedRows> next();

  bool wasWhole() const { return wasWhole_; }
  int64_t badRows() const { return badRows_; }
  double progress() const { return 1 - double(bytesLeft_) / double(bytes_); }

 private:
  bool read(std::span<std::byte> bytes);
  bool readBlock();

  std::filesystem::path path_;
  std::optional<File> file_;
  int64_t bytes_ = 0;
  int64_t bytesLeft_ = 0;
  uint64_t checksum_;
  Words words_;
  int64_t badRows_ = 0;
  bool wasWhole_ = false;
};

}  // namespace paddle
