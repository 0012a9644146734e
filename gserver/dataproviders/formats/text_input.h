#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "gserver/dataproviders/byte_stream.h"

namespace paddle::formats {

constexpr size_t kMostRecordBytes = 32 << 20;
/// So many bytes can be read beyond the end of any text, which vector loops need.
constexpr size_t kPaddingBytes = 64;

/// A file as valid UTF-8 in whole lines, each of which ends with "\n".
class TextInput {
 public:
  TextInput(ByteStream stream, std::string encoding);

  /// What has been read and not yet taken.
  std::string_view lines() const { return {buffer_.data(), wholeBytes_}; }
  /// Of the first of `lines`, from 1.
  int64_t lineNumber() const { return lineNumber_; }
  bool isAllRead() const { return isAllRead_; }
  double shareTaken() const;
  /// Before any is read: whether another encoding is set, and yet the file begins as UTF-8 does.
  bool seemsMisnamedUtf8();

  /// Reads about a chunk more, which may not yet complete a line.
  void readMore();
  /// The first `count` bytes of `lines`, and then padding.
  std::string take(size_t count);

 private:
  /// Both put text in the buffer, at `bytes_`.
  void readPlain();
  void readEncoded();
  void unifyLineEnds(size_t from);
  void check(size_t from) const;
  int64_t lineAt(size_t offset) const;

  ByteStream stream_;
  std::string encoding_;
  std::unique_ptr<void, int (*)(void*)> converter_;  ///< null for UTF-8
  std::string undecoded_;
  std::string buffer_;
  size_t bytes_ = 0;
  size_t wholeBytes_ = 0;
  int64_t takenBytes_ = 0;
  int64_t lineNumber_ = 1;
  bool followsReturn_ = false;
  bool isAllRead_ = false;
};

}  // namespace paddle::formats
