#include "gserver/dataproviders/line_reader.h"

#include <algorithm>

#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

constexpr size_t kPieceBytes = 1 << 16;

bool endsLine(char byte) { return byte == '\n' || byte == '\r'; }

}  // namespace

LineReader::LineReader(const std::filesystem::path& path, int64_t mostLineBytes)
    : stream_(path), mostLineBytes_(mostLineBytes), buffer_(kPieceBytes) {}

std::optional<std::string_view> LineReader::next() {
  ++lineNumber_;
  if (!hasMore()) return std::nullopt;
  line_.clear();
  while (hasMore() && !endsLine(unread_.front())) {
    const size_t length = std::ranges::find_if(unread_, endsLine) - unread_.begin();
    line_ += unread_.substr(0, length);
    unread_.remove_prefix(length);
    require(std::ssize(line_) <= mostLineBytes_, "the line is longer than {} bytes",
            mostLineBytes_);
  }
  for (const char end : {'\r', '\n'}) {
    if (hasMore() && unread_.front() == end) unread_.remove_prefix(1);
  }
  require(line_.find('\0') == std::string::npos,
          "the file is binary or UTF-16; expected UTF-8 text");
  return std::string_view(line_).substr(line_.starts_with(kByteOrderMark) ? kByteOrderMark.size()
                                                                          : 0);
}

bool LineReader::hasMore() {
  if (unread_.empty()) {
    unread_ = {buffer_.data(), stream_.read(std::as_writable_bytes(std::span(buffer_)))};
  }
  return !unread_.empty();
}

}  // namespace paddle
