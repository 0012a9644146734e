// The file is a FileHeader, the entries, and the 64-bit XXH3 hash of all that. An entry is an
// EntryHeader, its name and its values; the last two are each padded with zeros to 8 bytes.

#include "parameter/state_file.h"

#include <glog/logging.h>
#include <xxhash.h>

#include <array>
#include <boost/iostreams/device/mapped_file.hpp>
#include <cstring>
#include <map>
#include <set>

#include "parameter/tensor_bytes.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

using Bytes = std::span<const std::byte>;

struct FileHeader {
  std::array<char, 8> magic;
  uint64_t version;
};

constexpr FileHeader kFileHeader = {{'P', 'A', 'D', 'S', 'T', 'A', 'T', 'E'}, 1};
constexpr size_t kAlignment = 8;

enum class Kind : uint32_t { Integers = 1, Doubles = 2, Text = 3, Floats = 4 };

const char* nameOf(Kind kind) {
  // clang-format off
  switch (kind) {
    case Kind::Integers: return "integers";
    case Kind::Doubles: return "doubles";
    case Kind::Text: return "text";
    case Kind::Floats: return "floats";
  }
  // clang-format on
  return "values of an unknown kind";
}

struct EntryHeader {
  Kind kind;
  uint32_t nameBytes;
  uint64_t valueBytes;
};

size_t paddingAfter(size_t length) { return (kAlignment - length % kAlignment) % kAlignment; }

template <class T>
Bytes bytesIn(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <class T>
T decode(Bytes bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

std::string asText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Comes before the checksum, which a later version may compute in another way.
void checkHeader(const std::string& path) {
  FileHeader header{};
  const size_t length = File::open(path).read(std::as_writable_bytes(std::span(&header, 1)));
  require(length == sizeof header, "{} is cut short: it has only {} bytes", path, length);
  require(header.magic == kFileHeader.magic, "{} is damaged or is no trainer state file", path);
  require(header.version <= kFileHeader.version,
          "{} has format version {}, from a newer Paddlewheel; this one reads up to version {}",
          path, header.version, kFileHeader.version);
}

}  // namespace

class StateWriter::Output {
 public:
  explicit Output(const std::filesystem::path& path) : file_(File::create(path)) {
    XXH3_64bits_reset(CHECK_NOTNULL(hash_.get()));
    append(bytesIn(kFileHeader));
  }

  void beginEntry(Kind kind, const std::string& name, uint64_t valueBytes) {
    CHECK(names_.insert(name).second) << "two state entries are named " << name;
    append(bytesIn(EntryHeader{kind, static_cast<uint32_t>(name.size()), valueBytes}));
    append(std::as_bytes(std::span(name)));
    pad();
  }

  void writeEntry(Kind kind, const std::string& name, Bytes values) {
    beginEntry(kind, name, values.size());
    append(values);
    pad();
  }

  void append(Bytes bytes) {
    file_.write(bytes);
    XXH3_64bits_update(hash_.get(), bytes.data(), bytes.size());
    length_ += bytes.size();
  }

  void pad() {
    constexpr std::array<std::byte, kAlignment> kZeros{};
    append(Bytes(kZeros).first(paddingAfter(length_)));
  }

  void close() {
    file_.write(bytesIn(XXH3_64bits_digest(hash_.get())));
    file_.close();
  }

 private:
  File file_;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_{XXH3_createState(),
                                                                 XXH3_freeState};
  size_t length_ = 0;
  std::set<std::string> names_;
};

StateWriter::StateWriter(const std::filesystem::path& path)
    : output_(std::make_unique<Output>(path)) {}

StateWriter::~StateWriter() = default;

void StateWriter::writeInteger(const std::string& name, int64_t value) {
  output_->writeEntry(Kind::Integers, name, bytesIn(value));
}

void StateWriter::writeDouble(const std::string& name, double value) {
  output_->writeEntry(Kind::Doubles, name, bytesIn(value));
}

void StateWriter::writeDoubles(const std::string& name, const std::vector<double>& values) {
  output_->writeEntry(Kind::Doubles, name, std::as_bytes(std::span(values)));
}

void StateWriter::writeText(const std::string& name, const std::string& text) {
  output_->writeEntry(Kind::Text, name, std::as_bytes(std::span(text)));
}

void StateWriter::writeTensor(const std::string& name, const Tensor& tensor) {
  output_->beginEntry(Kind::Floats, name, tensor.size() * sizeof(float));
  streamBytes(tensor, [&](Bytes bytes) { output_->append(bytes); });
  output_->pad();
}

void StateWriter::close() { output_->close(); }

class StateReader::Contents {
 public:
  explicit Contents(std::filesystem::path path) : path_(std::move(path)) {
    checkHeader(path_);
    try {
      mapping_.open(path_.string());
    } catch (const std::ios::failure& failure) {
      fail("cannot read {}: {}", path_.string(), failure.what());
    }
    for (Bytes rest = verifiedEntries(); !rest.empty();) {
      const auto header = decode<EntryHeader>(take(rest, sizeof(EntryHeader)));
      const std::string name = asText(take(rest, header.nameBytes));
      entries_[name] = {header.kind, take(rest, header.valueBytes)};
    }
  }

  const std::filesystem::path& path() const { return path_; }
  bool has(const std::string& name) const { return entries_.contains(name); }

  template <class T>
  std::span<const T> values(Kind kind, const std::string& name) const {
    const auto found = entries_.find(name);
    require(found != entries_.end(), "{} has no entry '{}'", path_.string(), name);
    const Entry& entry = found->second;
    require(entry.kind == kind, "{}: entry '{}' holds {}; expected {}", path_.string(), name,
            nameOf(entry.kind), nameOf(kind));
    return {reinterpret_cast<const T*>(entry.values.data()), entry.values.size() / sizeof(T)};
  }

  template <class T>
  const T* exactly(size_t count, Kind kind, const std::string& name) const {
    const std::span<const T> found = values<T>(kind, name);
    require(found.size() == count, "{}: entry '{}' holds {} values; expected {}", path_.string(),
            name, found.size(), count);
    return found.data();
  }

 private:
  struct Entry {
    Kind kind;
    Bytes values;
  };

  Bytes verifiedEntries() const {
    const Bytes file = std::as_bytes(std::span(mapping_.data(), mapping_.size()));
    const Bytes hashed = file.first(file.size() - sizeof(XXH64_hash_t));
    require(hashed.size() >= sizeof(FileHeader) &&
                XXH3_64bits(hashed.data(), hashed.size()) ==
                    decode<XXH64_hash_t>(file.last(sizeof(XXH64_hash_t))),
            "{} is damaged or cut short: its {} bytes do not match their checksum", path_.string(),
            file.size());
    return hashed.subspan(sizeof(FileHeader));
  }

  /// Removes `length` bytes, and their padding, from the front of `rest`.
  Bytes take(Bytes& rest, uint64_t length) const {
    require(length <= rest.size() && paddingAfter(length) <= rest.size() - length,
            "{} is damaged: an entry runs past its end", path_.string());
    const Bytes taken = rest.first(length);
    rest = rest.subspan(length + paddingAfter(length));
    return taken;
  }

  std::filesystem::path path_;
  boost::iostreams::mapped_file_source mapping_;
  std::map<std::string, Entry> entries_;
};

StateReader::StateReader(const std::filesystem::path& path)
    : contents_(std::make_unique<const Contents>(path)) {}

StateReader::~StateReader() = default;

const std::filesystem::path& StateReader::path() const { return contents_->path(); }
bool StateReader::has(const std::string& name) const { return contents_->has(name); }

int64_t StateReader::readInteger(const std::string& name) const {
  return *contents_->exactly<int64_t>(1, Kind::Integers, name);
}

double StateReader::readDouble(const std::string& name) const {
  return *contents_->exactly<double>(1, Kind::Doubles, name);
}

std::vector<double> StateReader::readDoubles(const std::string& name) const {
  const auto values = contents_->values<double>(Kind::Doubles, name);
  return {values.begin(), values.end()};
}

std::string StateReader::readText(const std::string& name) const {
  return asText(contents_->values<std::byte>(Kind::Text, name));
}

void StateReader::readTensor(const std::string& name, const Tensor& destination) const {
  const auto* values = contents_->exactly<float>(destination.size(), Kind::Floats, name);
  destination.copyFrom(Tensor::borrow(const_cast<float*>(values), destination.shape()));
}

}  // namespace paddle
