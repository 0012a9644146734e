// The file is a FileHeader, the entries, and the 64-bit XXH3 hash of all that. An entry is an
// EntryHeader, its name and its values; the last two are each padded with zeros to 8 bytes. If
// the format checks each entry, the hash of those three follows.

#include "parameter/state_file.h"

#include <glog/logging.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <set>

#include "parameter/mapped_file.h"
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

class Hash {
 public:
  Hash() { reset(); }

  void reset() { XXH3_64bits_reset(CHECK_NOTNULL(state_.get())); }
  void add(Bytes bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }
  XXH64_hash_t value() const { return XXH3_64bits_digest(state_.get()); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

bool endsInItsHash(Bytes bytes, const MappedFile& file) {
  constexpr size_t kPiece = 1 << 20;
  Hash hash;
  for (Bytes rest = bytes.first(bytes.size() - sizeof(XXH64_hash_t)); !rest.empty();) {
    const Bytes piece = rest.first(std::min(kPiece, rest.size()));
    hash.add(piece);
    file.release(piece);
    rest = rest.subspan(piece.size());
  }
  return hash.value() == decode<XXH64_hash_t>(bytes.last(sizeof(XXH64_hash_t)));
}

/// Comes before the checksum, which a later version may compute in another way.
MappedFile openWithHeader(const std::string& path, const EntryFormat& format) {
  FileHeader header{};
  const size_t length = File::open(path).read(std::as_writable_bytes(std::span(&header, 1)));
  require(length == sizeof header, "{} is cut short: it has only {} bytes", path, length);
  require(asText(bytesIn(header.magic)) == format.magic, "{} is damaged or is no {}", path,
          format.name);
  require(header.version <= format.version,
          "{} has format version {}, from a newer Paddlewheel; this one reads up to version {}",
          path, header.version, format.version);
  return MappedFile(path);
}

}  // namespace

class StateWriter::Output {
 public:
  Output(const std::filesystem::path& path, const EntryFormat& format)
      : file_(File::create(path)), checksEachEntry_(format.checksEachEntry) {
    append(std::as_bytes(std::span(format.magic)));
    append(bytesIn(format.version));
  }

  void beginEntry(Kind kind, const std::string& name, uint64_t valueBytes) {
    CHECK(names_.insert(name).second) << "two state entries are named " << name;
    entryHash_.reset();
    append(bytesIn(EntryHeader{kind, static_cast<uint32_t>(name.size()), valueBytes}));
    append(std::as_bytes(std::span(name)));
    pad();
  }

  void writeEntry(Kind kind, const std::string& name, Bytes values) {
    beginEntry(kind, name, values.size());
    append(values);
    endEntry();
  }

  void endEntry() {
    pad();
    if (checksEachEntry_) append(bytesIn(entryHash_.value()));
  }

  void append(Bytes bytes) {
    file_.write(bytes);
    fileHash_.add(bytes);
    if (checksEachEntry_) entryHash_.add(bytes);
    length_ += bytes.size();
  }

  void pad() {
    constexpr std::array<std::byte, kAlignment> kZeros{};
    append(Bytes(kZeros).first(paddingAfter(length_)));
  }

  void close() {
    file_.write(bytesIn(fileHash_.value()));
    file_.close();
  }

 private:
  File file_;
  bool checksEachEntry_;
  Hash fileHash_;
  Hash entryHash_;
  size_t length_ = 0;
  std::set<std::string> names_;
};

StateWriter::StateWriter(const std::filesystem::path& path, const EntryFormat& format)
    : path_(path), output_(std::make_unique<Output>(path, format)) {}

StateWriter::StateWriter(StateEntries& entries) : entries_(&entries) {}

StateWriter::~StateWriter() = default;

void StateWriter::writeInteger(const std::string& name, int64_t value) {
  if (entries_ != nullptr) return void(entries_->insert_or_assign(name, value));
  output_->writeEntry(Kind::Integers, name, bytesIn(value));
}

void StateWriter::writeDouble(const std::string& name, double value) {
  if (entries_ != nullptr) return void(entries_->insert_or_assign(name, value));
  output_->writeEntry(Kind::Doubles, name, bytesIn(value));
}

void StateWriter::writeDoubles(const std::string& name, const std::vector<double>& values) {
  output_->writeEntry(Kind::Doubles, name, std::as_bytes(std::span(values)));
}

void StateWriter::writeText(const std::string& name, const std::string& text) {
  writeBytes(name, std::as_bytes(std::span(text)));
}

void StateWriter::writeBytes(const std::string& name, Bytes bytes) {
  if (entries_ != nullptr) return void(entries_->insert_or_assign(name, asText(bytes)));
  output_->writeEntry(Kind::Text, name, bytes);
}

void StateWriter::writeBytes(const std::string& name, uint64_t count,
                             const std::function<void(const ByteSink&)>& produce) {
  if (entries_ != nullptr) {
    std::string& text = (*entries_)[name].emplace<std::string>();
    return produce([&](Bytes bytes) { text += asText(bytes); });
  }
  constexpr size_t kPiece = 1 << 16;
  output_->beginEntry(Kind::Text, name, count);
  std::vector<std::byte> piece;
  produce([&](Bytes bytes) {
    piece.insert(piece.end(), bytes.begin(), bytes.end());
    if (piece.size() < kPiece) return;
    output_->append(piece);
    piece.clear();
  });
  output_->append(piece);
  output_->endEntry();
}

void StateWriter::writeTensor(const std::string& name, const Tensor& tensor) {
  if (entries_ != nullptr) return void(entries_->insert_or_assign(name, tensor));
  output_->beginEntry(Kind::Floats, name, tensor.size() * sizeof(float));
  streamBytes(tensor, [&](Bytes bytes) { output_->append(bytes); });
  output_->endEntry();
}

void StateWriter::writeFloats(const std::string& name, int64_t count, const FloatSource& values) {
  output_->beginEntry(Kind::Floats, name, count * sizeof(float));
  drain(values, count,
        [&](std::span<const float> piece) { output_->append(std::as_bytes(piece)); });
  output_->endEntry();
}

void StateWriter::writeAll(const std::string& prefix, const StateEntries& entries) {
  for (const auto& [name, entry] : entries) {
    if (const auto* integer = std::get_if<int64_t>(&entry)) writeInteger(prefix + name, *integer);
    if (const auto* number = std::get_if<double>(&entry)) writeDouble(prefix + name, *number);
    if (const auto* text = std::get_if<std::string>(&entry)) writeText(prefix + name, *text);
    if (const auto* tensor = std::get_if<Tensor>(&entry)) writeTensor(prefix + name, *tensor);
  }
}

void StateWriter::close() { output_->close(); }

class StateReader::Contents {
 public:
  Contents(std::filesystem::path path, const EntryFormat& format)
      : path_(std::move(path)), file_(openWithHeader(path_, format)) {
    // Entries that have checksums come first, for the better message.
    if (!format.checksEachEntry) verifyWhole();
    for (Bytes rest = file_->bytes().subspan(sizeof(FileHeader));
         rest.size() > sizeof(XXH64_hash_t);) {
      takeEntry(rest, format);
    }
    if (format.checksEachEntry) verifyWhole();
  }

  Contents(const StateEntries& entries, std::filesystem::path origin) : path_(std::move(origin)) {
    for (const auto& [name, entry] : entries) {
      Entry& own = entries_[name];
      if (const auto* integer = std::get_if<int64_t>(&entry))
        own = {Kind::Integers, bytesIn(*integer)};
      if (const auto* number = std::get_if<double>(&entry)) own = {Kind::Doubles, bytesIn(*number)};
      if (const auto* text = std::get_if<std::string>(&entry))
        own = {Kind::Text, std::as_bytes(std::span(*text))};
      if (const auto* tensor = std::get_if<Tensor>(&entry)) own = {Kind::Floats, {}, *tensor};
    }
  }

  const std::filesystem::path& path() const { return path_; }
  const MappedFile& file() const { return *file_; }
  /// Set only for an entry of floats in memory.
  Tensor tensor(const std::string& name) const {
    return has(name) ? entries_.at(name).tensor : Tensor();
  }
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
    Tensor tensor;
  };

  void verifyWhole() const {
    const Bytes file = file_->bytes();
    require(file.size() >= sizeof(FileHeader) + sizeof(XXH64_hash_t) && endsInItsHash(file, *file_),
            "{} is damaged or cut short: its {} bytes do not match their checksum", path_.string(),
            file.size());
  }

  void takeEntry(Bytes& rest, const EntryFormat& format) {
    constexpr size_t kLongestShownName = 300;
    const Bytes start = rest;
    const auto header = decode<EntryHeader>(take(rest, sizeof(EntryHeader), "an entry's header"));
    const std::string name = asText(take(rest, header.nameBytes, "an entry's name"));
    const std::string entry = fmt::format("entry '{}'", name.substr(0, kLongestShownName));
    entries_[name] = {header.kind, take(rest, header.valueBytes, entry)};
    if (!format.checksEachEntry) return;
    take(rest, sizeof(XXH64_hash_t), "the checksum of " + entry);
    require(endsInItsHash(start.first(start.size() - rest.size()), *file_),
            "{} is damaged: {} does not match its checksum", path_.string(), entry);
  }

  /// Removes `length` bytes, and their padding, from the front of `rest`.
  Bytes take(Bytes& rest, uint64_t length, const std::string& what) const {
    require(length <= rest.size(), "{} is damaged or cut short: {} has {} bytes; expected {}",
            path_.string(), what, rest.size(), length);
    const Bytes taken = rest.first(length);
    rest = rest.subspan(std::min(length + paddingAfter(length), rest.size()));
    return taken;
  }

  std::filesystem::path path_;
  std::optional<MappedFile> file_;
  std::map<std::string, Entry> entries_;
};

StateReader::StateReader(const std::filesystem::path& path, const EntryFormat& format)
    : contents_(std::make_unique<const Contents>(path, format)) {}

StateReader::StateReader(const StateEntries& entries, const std::filesystem::path& origin)
    : contents_(std::make_unique<const Contents>(entries, origin)) {}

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

std::string_view StateReader::viewBytes(const std::string& name) const {
  const auto bytes = contents_->values<char>(Kind::Text, name);
  return {bytes.data(), bytes.size()};
}

std::span<const uint32_t> StateReader::viewWords(const std::string& name, size_t count) const {
  return {contents_->exactly<uint32_t>(count, Kind::Text, name), count};
}

size_t StateReader::tensorSize(const std::string& name) const {
  return contents_->values<float>(Kind::Floats, name).size();
}

void StateReader::readTensor(const std::string& name, const Tensor& destination) const {
  const Tensor view = contents_->tensor(name);
  if (view && view.address() == destination.address()) return;
  fillInPieces(destination, readFloats(name, destination.size()));
}

FloatSource StateReader::findFloats(const std::string& name, int64_t count) const {
  if (!has(name)) return fallback_ ? fallback_(name, count) : nullptr;
  if (const Tensor view = contents_->tensor(name); view && view.size() == count)
    return sourceOf(view);
  const auto* values = contents_->exactly<float>(count, Kind::Floats, name);
  return [this, values](int64_t first, std::span<float> piece) {
    const Bytes stored = std::as_bytes(std::span(values + first, piece.size()));
    std::memcpy(piece.data(), stored.data(), stored.size());
    contents_->file().release(stored);
  };
}

FloatSource StateReader::readFloats(const std::string& name, int64_t count) const {
  FloatSource values = findFloats(name, count);
  require(values != nullptr, "{} has no entry '{}'", path().string(), name);
  return values;
}

}  // namespace paddle
