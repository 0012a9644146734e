#include "gserver/dataproviders/formats/text_input.h"

#include <iconv.h>
#include <simdjson.h>

#include <cerrno>

#include "gserver/dataproviders/formats/scan.h"
#include "gserver/dataproviders/formats/source.h"
#include "utils/error.h"

namespace paddle::formats {
namespace {

static_assert(kPaddingBytes >= simdjson::SIMDJSON_PADDING);

constexpr size_t kMostUtf8Growth = 4;

iconv_t openConverter(std::string name) {
  // Python's names, which the C library spells otherwise.
  std::ranges::transform(name, name.begin(), lowered);
  std::ranges::replace(name, '_', '-');
  if (name == "utf-8" || name == "utf8" || name == "utf-8-sig") return nullptr;
  if (name.starts_with("latin-") || name.ends_with("-le") || name.ends_with("-be")) {
    name.erase(name.rfind('-'), 1);
  }
  iconv_t converter = iconv_open("UTF-8", name.c_str());
  require(reinterpret_cast<intptr_t>(converter) != -1,
          "unknown encoding '{}'; expected one that `iconv -l` lists, such as windows-1252", name);
  return converter;
}

bool isText(std::string_view text) {
  return simdjson::validate_utf8(text) && !contains(text, '\0');
}

int64_t countLines(std::string_view text) {
  int64_t count = 0;
  for (size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) {
    ++count;
  }
  return count;
}

}  // namespace

TextInput::TextInput(ByteStream stream, std::string encoding)
    : stream_(std::move(stream)),
      encoding_(std::move(encoding)),
      converter_(openConverter(encoding_), iconv_close) {
  if (stream_.peek(kByteOrderMark.size()) == kByteOrderMark) converter_.reset();
}

bool TextInput::seemsMisnamedUtf8() {
  if (!converter_) return false;
  std::string_view head = stream_.peek(kChunkBytes);
  if (head.size() == kChunkBytes) head = head.substr(0, head.rfind('\n'));
  return isText(head) && std::ranges::any_of(head, [](uint8_t byte) { return byte >= 0x80; });
}

double TextInput::shareTaken() const {
  return stream_.shareRead() * double(takenBytes_) / std::max(1.0, double(takenBytes_ + bytes_));
}

void TextInput::readMore() {
  if (isAllRead_) return;
  const size_t from = bytes_;
  converter_ ? readEncoded() : readPlain();
  if (takenBytes_ == 0 && from == 0 && buffer_.starts_with(kByteOrderMark)) {
    buffer_.erase(0, kByteOrderMark.size());
    bytes_ -= kByteOrderMark.size();
  }
  unifyLineEnds(from);
  if (isAllRead_ && bytes_ > 0 && buffer_[bytes_ - 1] != '\n') buffer_[bytes_++] = '\n';

  const std::string_view added(&buffer_[from], bytes_ - from);
  if (from + std::min(added.find('\n'), added.size()) - wholeBytes_ > kMostRecordBytes) {
    fail("line {} is longer than the limit of {} MiB", lineAt(wholeBytes_), kMostRecordBytes >> 20);
  }
  if (const size_t last = added.rfind('\n'); last != std::string_view::npos) {
    check(std::exchange(wholeBytes_, from + last + 1));
  }
}

std::string TextInput::take(size_t count) {
  if (count == 0) return {};
  std::string rest;
  rest.reserve(bytes_ - count + kChunkBytes + 2 * kPaddingBytes);
  rest.append(buffer_, count, bytes_ - count).append(kPaddingBytes, '\0');
  lineNumber_ = lineAt(count);
  takenBytes_ += int64_t(count);
  bytes_ -= count;
  wholeBytes_ -= count;
  buffer_.resize(count + kPaddingBytes);
  return std::exchange(buffer_, std::move(rest));
}

void TextInput::readPlain() {
  buffer_.resize(bytes_ + kChunkBytes + 2 * kPaddingBytes);
  bytes_ += stream_.read(std::as_writable_bytes(std::span(&buffer_[bytes_], kChunkBytes)));
  isAllRead_ = stream_.peek(1).empty();
}

void TextInput::readEncoded() {
  const size_t kept = undecoded_.size();
  undecoded_.resize(kept + kChunkBytes);
  size_t unread = kept + stream_.read(std::as_writable_bytes(std::span(undecoded_)).subspan(kept));
  isAllRead_ = stream_.peek(1).empty();

  size_t room = unread * kMostUtf8Growth;
  buffer_.resize(bytes_ + room + 2 * kPaddingBytes);
  char* source = undecoded_.data();
  char* target = &buffer_[bytes_];
  if (iconv(converter_.get(), &source, &unread, &target, &room) == size_t(-1) &&
      (errno == EILSEQ || isAllRead_)) {
    *target++ = '\xFF';  // never valid, so `check` finds its line
    isAllRead_ = true;
  }
  bytes_ = target - buffer_.data();
  undecoded_ = std::string(source, unread);
}

void TextInput::unifyLineEnds(size_t from) {
  std::string_view rest(&buffer_[from], bytes_ - from);
  if (!followsReturn_ && !contains(rest, '\r')) return;
  for (bytes_ = from; !rest.empty();) {
    if (followsReturn_) takePrefix(rest, "\n");
    followsReturn_ = contains(rest, '\r');
    const std::string_view part = takeUntil(rest, '\r');
    std::memmove(&buffer_[bytes_], part.data(), part.size());
    bytes_ += part.size();
    if (followsReturn_) buffer_[bytes_++] = '\n';
  }
}

void TextInput::check(size_t from) const {
  std::string_view rest = lines().substr(from);
  if (isText(rest)) return;
  int64_t line = lineAt(from);
  std::string_view text;
  while (isText(text = takeUntil(rest, '\n'))) ++line;
  fail(
      "line {} is not valid {} text{}. If the file is text, set `encoding` to its own, such as "
      "\"windows-1252\" or \"utf-16\"",
      line, converter_ ? encoding_ : "UTF-8", contains(text, '\0') ? ": it has a zero byte" : "");
}

int64_t TextInput::lineAt(size_t offset) const {
  return lineNumber_ + countLines({buffer_.data(), offset});
}

}  // namespace paddle::formats
