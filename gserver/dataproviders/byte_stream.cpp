#include "gserver/dataproviders/byte_stream.h"

#include <array>
#include <boost/iostreams/filter/gzip.hpp>
#include <boost/iostreams/filtering_streambuf.hpp>

#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace io = boost::iostreams;
namespace {

constexpr std::streamsize kBufferBytes = 1 << 16;
constexpr int64_t kBestDeflateRatio = 1032;

struct FileSource {
  using char_type = char;
  using category = io::source_tag;

  std::streamsize read(char* bytes, std::streamsize count) const {
    const size_t done = file->read(std::as_writable_bytes(std::span(bytes, count)));
    return done == 0 ? -1 : std::streamsize(done);
  }

  std::shared_ptr<File> file;
};

bool isGzipped(const std::filesystem::path& path) {
  std::array<std::byte, 2> magic{};
  File::open(path).read(magic);
  return magic == std::array{std::byte{0x1F}, std::byte{0x8B}};
}

}  // namespace

ByteStream::ByteStream(const std::filesystem::path& path) {
  const FileSource source{std::make_shared<File>(File::open(path))};
  mostBytes_ = source.file->size();
  auto chain = std::make_unique<io::filtering_istreambuf>();
  if (isGzipped(path)) {
    chain->push(io::gzip_decompressor(io::gzip::default_window_bits, kBufferBytes), kBufferBytes);
    mostBytes_ *= kBestDeflateRatio;
  }
  chain->push(source, kBufferBytes);
  buffer_ = std::move(chain);
}

size_t ByteStream::read(std::span<std::byte> bytes) {
  try {
    return buffer_->sgetn(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  } catch (const std::ios_base::failure&) {
    fail("the gzip data is damaged or cut short");
  }
}

}  // namespace paddle
