#include "gserver/dataproviders/columns/row_cache.h"

#include <xxhash.h>

#include <array>

#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

constexpr auto kMagic = std::bit_cast<uint64_t>(std::array{'P', 'A', 'D', 'C', 'A', 'C', 'H', 'E'});
/// Raise it with any change to how rows are packed or encoded.
constexpr uint64_t kVersion = 1;

using FileHeader = std::array<uint64_t, 3>;

struct BlockHeader {
  uint64_t words;
  int64_t badRows;
  uint64_t checksum;
};

/// Each is seeded with the one before, so a block is sound only in its own place.
uint64_t checksumOf(PackedRows rows, int64_t badRows, uint64_t before) {
  return XXH3_64bits_withSeed(rows.data(), rows.size_bytes(), before + badRows);
}

}  // namespace

CacheWriter::CacheWriter(CacheFile cache)
    : cache_(std::move(cache)),
      staging_(fs::path(cache_.path) += ".partial"),
      checksum_(cache_.key) {
  attempt([&] {
    fs::create_directories(cache_.path.parent_path());
    fs::remove(cache_.path);
    fs::remove(staging_);
    room_ = int64_t(fs::space(cache_.path.parent_path()).available / 2);
    file_ = File::create(staging_);
    const FileHeader header{kMagic, kVersion, cache_.key};
    file_->write(std::as_bytes(std::span(header)));
  });
}

CacheWriter::~CacheWriter() {
  std::error_code absent;
  if (file_) fs::remove(staging_, absent);
}

void CacheWriter::add(PackedRows rows, int64_t badRows) {
  if (file_ && !rows.empty()) attempt([&] { writeBlock(rows, badRows); });
}

bool CacheWriter::commit(int64_t badRows) {
  if (!file_) return false;
  attempt([&] {
    writeBlock({}, badRows);
    file_->close();
    fs::rename(staging_, cache_.path);
  });
  return std::exchange(file_, std::nullopt).has_value();
}

void CacheWriter::writeBlock(PackedRows rows, int64_t badRows) {
  room_ -= int64_t(rows.size_bytes());
  require(room_ > 0, "it would take more than half of the disk's free space");
  checksum_ = checksumOf(rows, badRows, checksum_);
  const BlockHeader header{rows.size(), badRows, checksum_};
  file_->write(std::as_bytes(std::span(&header, 1)));
  file_->write(std::as_bytes(rows));
}

void CacheWriter::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::runtime_error& error) {
    warnOnce(fmt::format("no cache is kept in {}, so each pass reads the files: {}",
                         cache_.path.parent_path().string(), error.what()));
    file_.reset();
    std::error_code absent;
    fs::remove(staging_, absent);
  }
}

CacheReader::CacheReader(const CacheFile& cache) : path_(cache.path), checksum_(cache.key) {
  try {
    file_ = File::open(path_);
    bytesLeft_ = bytes_ = file_->size();
  } catch (const Error&) {
    return;  // there is none yet
  }
  FileHeader header{};
  if (!read(std::as_writable_bytes(std::span(header))) ||
      header != FileHeader{kMagic, kVersion, cache.key}) {
    file_.reset();
  }
}

std::optional<PackedRows> CacheReader::next() {
  if (!file_) return std::nullopt;
  const bool isSound = readBlock();
  if (isSound && !words_.empty()) return words_;
  if (!isSound) warnOnce(fmt::format("the cache {} is damaged; reading the files", path_.string()));
  wasWhole_ = isSound;
  file_.reset();
  return std::nullopt;
}

bool CacheReader::read(std::span<std::byte> bytes) {
  bytesLeft_ -= std::ssize(bytes);
  try {
    return bytesLeft_ >= 0 && file_->read(bytes) == bytes.size();
  } catch (const Error&) {
    return false;
  }
}

bool CacheReader::readBlock() {
  BlockHeader header{};
  if (!read(std::as_writable_bytes(std::span(&header, 1)))) return false;
  if (header.words > bytesLeft_ / sizeof(uint32_t)) return false;
  words_.resize(header.words);
  if (!read(std::as_writable_bytes(std::span(words_)))) return false;
  badRows_ = header.badRows;
  checksum_ = checksumOf(words_, badRows_, checksum_);
  return checksum_ == header.checksum;
}

}  // namespace paddle
