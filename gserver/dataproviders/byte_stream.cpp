#include "gserver/dataproviders/byte_stream.h"

#include <algorithm>
#include <boost/iostreams/filter/gzip.hpp>
#include <boost/iostreams/filtering_streambuf.hpp>
#include <utility>

#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace io = boost::iostreams;
namespace {

constexpr std::streamsize kBufferBytes = 1 << 16;
constexpr int64_t kBestDeflateRatio = 1032;
constexpr int64_t kMostPipeBytes = int64_t{1} << 50;

/// Moves the start of `waiting` to the start of `bytes`, and returns its length.
size_t drain(std::string& waiting, std::span<std::byte> bytes) {
  const size_t count = waiting.copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
  waiting.erase(0, count);
  return count;
}

}  // namespace

struct ByteStream::Stored {
  /// As Boost reads it.
  struct Device {
    using char_type = char;
    using category = io::source_tag;

    std::streamsize read(char* bytes, std::streamsize count) const {
      const size_t done = stored->read(std::as_writable_bytes(std::span(bytes, count)));
      return done == 0 ? -1 : std::streamsize(done);
    }

    std::shared_ptr<Stored> stored;
  };

  size_t read(std::span<std::byte> bytes) {
    size_t count = drain(magic, bytes);
    count += file.read(bytes.subspan(count));
    position += count;
    return count;
  }

  File file;
  int64_t size = file.size();
  std::string magic;  ///< already read, and a pipe cannot go back
  int64_t position = 0;
};

ByteStream::ByteStream(const std::filesystem::path& path)
    : stored_(std::make_shared<Stored>(Stored{File::open(path)})) {
  const bool isPipe = !std::filesystem::is_regular_file(path);
  mostBytes_ = isPipe ? kMostPipeBytes : stored_->size;
  if (peek(2) != "\x1F\x8B") return;

  stored_->magic = std::exchange(peeked_, {});
  stored_->position = 0;
  auto chain = std::make_unique<io::filtering_istreambuf>();
  chain->push(io::gzip_decompressor(io::gzip::default_window_bits, kBufferBytes), kBufferBytes);
  chain->push(Stored::Device{stored_}, kBufferBytes);
  unpacked_ = std::move(chain);
  mostBytes_ *= kBestDeflateRatio;
}

size_t ByteStream::read(std::span<std::byte> bytes) {
  const size_t count = drain(peeked_, bytes);
  return count + readOn(bytes.subspan(count));
}

std::string_view ByteStream::peek(size_t count) {
  if (const size_t known = peeked_.size(); known < count) {
    peeked_.resize(count);
    peeked_.resize(known + readOn(std::as_writable_bytes(std::span(peeked_)).subspan(known)));
  }
  return std::string_view(peeked_).substr(0, count);
}

double ByteStream::shareRead() const {
  if (!stored_ || stored_->size == 0) return 0;
  return std::min(1.0, double(stored_->position) / double(stored_->size));
}

size_t ByteStream::readOn(std::span<std::byte> bytes) {
  if (!unpacked_) return stored_->read(bytes);
  try {
    return unpacked_->sgetn(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  } catch (const std::ios_base::failure&) {
    fail("the gzip data is damaged or cut short");
  }
}

}  // namespace paddle
