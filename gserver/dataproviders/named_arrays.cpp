#include "gserver/dataproviders/named_arrays.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <clocale>

#include "utils/error.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kArchiveBufferBytes = 1 << 16;

using Archive = std::unique_ptr<archive, decltype(&archive_free)>;

/// libarchive recodes the names of members for the thread's locale. Ours are UTF-8.
class NamesInUtf8 {
 public:
  NamesInUtf8() = default;
  NamesInUtf8(const NamesInUtf8&) = delete;
  ~NamesInUtf8() { uselocale(before_); }

 private:
  static locale_t utf8() {
    static auto* const kLocale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return kLocale;
  }

  locale_t before_ = uselocale(utf8());
};

const char* problemOf(archive* zip) {
  const char* problem = archive_error_string(zip);
  return problem != nullptr ? problem : "bad header";
}

/// The content of the member that the archive is at.
class Member : public std::streambuf {
 public:
  explicit Member(archive* zip) : zip_(zip) {}

 private:
  int_type underflow() override {
    const la_ssize_t count = archive_read_data(zip_, buffer_.data(), buffer_.size());
    if (count < 0) fail("it is damaged or cut short ({})", problemOf(zip_));
    setg(buffer_.data(), buffer_.data(), buffer_.data() + count);
    return count == 0 ? traits_type::eof() : traits_type::to_int_type(buffer_[0]);
  }

  archive* zip_;
  std::array<char, kArchiveBufferBytes> buffer_;
};

void add(const std::string& name, ArrayFile file, StoredArrays& arrays) {
  require(!arrays.contains(name), "{}; expected an .npz file, or --input=NAME=FILE for each array",
          name.empty() ? "two input files name no input" : "input '" + name + "' is given twice");
  arrays.emplace(name, std::move(file).read(/*channelsLast=*/false));
}

void readNpz(const std::string& path, StoredArrays& arrays) {
  constexpr int64_t kBestDeflateRatio = 1032;
  const NamesInUtf8 names;
  const Archive zip(archive_read_new(), archive_free);
  archive_read_support_format_zip_seekable(zip.get());
  int status = archive_read_open_filename(zip.get(), path.c_str(), kArchiveBufferBytes);
  const auto mostBytes = static_cast<int64_t>(fs::file_size(path)) * kBestDeflateRatio;
  archive_entry* entry = nullptr;
  while (status == ARCHIVE_OK &&
         (status = archive_read_next_header(zip.get(), &entry)) == ARCHIVE_OK) {
    const char* member = archive_entry_pathname(entry);
    std::string name = member != nullptr ? member : "";
    require(name.ends_with(kSuffix), "{} holds '{}'; expected only .npy files in it", path, name);
    name.resize(name.size() - kSuffix.size());
    ByteStream content(std::make_unique<Member>(zip.get()),
                       std::min(mostBytes, archive_entry_size(entry)));
    add(name, {fmt::format("{}, array '{}'", path, name), std::move(content), ArrayFile::Rank::Any},
        arrays);
  }
  require(status == ARCHIVE_EOF, "{} is damaged or cut short ({})", path, problemOf(zip.get()));
}

/// Both a name and a path may hold a "=".
std::pair<std::string, std::string> nameAndPath(const std::string& input) {
  std::error_code absent;
  const size_t first = input.find('=');
  if (first == std::string::npos || fs::exists(input, absent)) return {"", input};
  size_t equals = first;
  while (equals != std::string::npos && !fs::exists(input.substr(equals + 1), absent)) {
    equals = input.find('=', equals + 1);
  }
  if (equals == std::string::npos) equals = first;
  return {input.substr(0, equals), input.substr(equals + 1)};
}

std::string npyHeader(const Tensor& values) {
  constexpr size_t kPrefixBytes = 10;
  constexpr size_t kAlignment = 64;
  std::string dictionary = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (",
                                       numPyTypeOf(values.type()));
  for (int axis = 0; axis < values.shape().rank(); ++axis) {
    dictionary += fmt::format("{},", values.shape()[axis]);
  }
  dictionary += ")}";
  dictionary.append(kAlignment - 1 - (kPrefixBytes + dictionary.size()) % kAlignment, ' ') += '\n';
  return fmt::format("\x93NUMPY\x01{}{}{}{}", '\0', char(dictionary.size() % 256),
                     char(dictionary.size() / 256), dictionary);
}

std::string_view contentOf(const Tensor& values) {
  return {static_cast<const char*>(values.address()),
          size_t(values.size() * bytesOf(values.type()))};
}

void checkWritten(bool isDone) {
  if (!isDone) fail("cannot write the output: {}", std::generic_category().message(errno));
}

}  // namespace

StoredArrays readArrays(const std::vector<std::string>& inputs) {
  StoredArrays arrays;
  for (const std::string& input : inputs) {
    auto [name, path] = nameAndPath(input);
    if (path == "-") path = "/dev/stdin";
    ByteStream stream(path);
    if (name.empty() && stream.peek(2) == "PK") {
      require(fs::is_regular_file(path), "{}: an .npz file cannot come down a pipe", path);
      readNpz(path, arrays);
    } else {
      add(name, {path, std::move(stream), ArrayFile::Rank::Any}, arrays);
    }
  }
  return arrays;
}

const char* numPyTypeOf(DType type) {
  if (type == DType::Float32) return "<f4";
  return type == DType::Int64 ? "<i8" : "|b1";
}

void writeNpy(const Tensor& values, std::FILE* stream) {
  const std::string header = npyHeader(values);
  for (const std::string_view part : {std::string_view(header), contentOf(values)}) {
    checkWritten(part.empty() || std::fwrite(part.data(), part.size(), 1, stream) == 1);
  }
  checkWritten(std::fflush(stream) == 0);
}

void writeNpz(const std::vector<NamedArray>& arrays, std::FILE* stream) {
  const NamesInUtf8 names;
  const Archive zip(archive_write_new(), archive_free);
  archive_write_set_format_zip(zip.get());
  archive_write_zip_set_compression_store(zip.get());
  archive_write_set_bytes_in_last_block(zip.get(), 1);
  checkWritten(archive_write_open_FILE(zip.get(), stream) == ARCHIVE_OK);
  for (const auto& [name, values] : arrays) {
    const std::string header = npyHeader(values);
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), (name + std::string(kSuffix)).c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(header) + std::ssize(contentOf(values)));
    checkWritten(archive_write_header(zip.get(), entry.get()) >= ARCHIVE_WARN);
    for (std::string_view part : {std::string_view(header), contentOf(values)}) {
      while (!part.empty()) {
        const la_ssize_t count = archive_write_data(zip.get(), part.data(), part.size());
        checkWritten(count > 0);
        part.remove_prefix(count);
      }
    }
  }
  checkWritten(archive_write_close(zip.get()) == ARCHIVE_OK && std::fflush(stream) == 0);
}

}  // namespace paddle
