#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gserver/dataproviders/byte_stream.h"

namespace paddle {

/// The lines of a text file, which may be gzipped and have any system's line ends.
class LineReader {
 public:
  LineReader(const std::filesystem::path& path, int64_t mostLineBytes);

  /// The next line, without its end or a byte order mark. It is valid until the next call.
  std::optional<std::string_view> next();
  /// Of the line that `next` last gave or failed on, from 1.
  int64_t lineNumber() const { return lineNumber_; }

 private:
  bool hasMore();

  ByteStream stream_;
  int64_t mostLineBytes_;
  std::vector<char> buffer_;
  std::string_view unread_;
  std::string line_;
  int64_t lineNumber_ = 0;
};

}  // namespace paddle
