// The archive of PaddlePaddle's v2 API: a tar with the members NAME, a parameter file, and
// NAME.protobuf, its ParameterConfig.

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "parameter/model_forms.h"
#include "parameter/parameter_file.h"
#include "proto/parameter_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// Reads the files of a tar, plain or gzipped, in order. zlib decompresses, because libarchive
/// does not verify gzip's checksum.
class TarReader {
 public:
  explicit TarReader(std::string path) : path_(std::move(path)) {
    require(input_ != nullptr, "cannot open {}: {}", path_, std::generic_category().message(errno));
    archive_read_support_format_tar(tar_.get());
    if (archive_read_open(tar_.get(), this, nullptr, refill, nullptr) != ARCHIVE_OK) failOnDamage();
  }

  /// Moves to the next file and returns its name, or nothing at the end.
  std::optional<std::string> next() {
    pending_ = {};
    archive_entry* entry = nullptr;
    do {
      const int status = archive_read_next_header(tar_.get(), &entry);
      if (status == ARCHIVE_EOF) return std::nullopt;
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) failOnDamage();
    } while (archive_entry_filetype(entry) != AE_IFREG || !archive_entry_pathname(entry));
    size_ = archive_entry_size(entry);
    const std::string name = archive_entry_pathname(entry);
    return name.starts_with("./") ? name.substr(2) : name;
  }

  /// What the present file's header announces.
  int64_t size() const { return size_; }

  size_t read(std::span<std::byte> destination) {
    size_t count = 0;
    while (count < destination.size() && fetch()) {
      const size_t piece = std::min(destination.size() - count, pending_.size());
      std::copy_n(pending_.begin(), piece, destination.subspan(count).begin());
      pending_ = pending_.subspan(piece);
      count += piece;
    }
    return count;
  }

  /// Passes over the rest of the present file, and returns how many bytes that was.
  uint64_t skip() {
    uint64_t count = 0;
    while (fetch()) count += std::exchange(pending_, {}).size();
    return count;
  }

  /// Reads on to gzip's checksum.
  void finish() {
    while (gzread(input_.get(), buffer_.data(), buffer_.size()) > 0) continue;
    if (zlibStatus() != Z_OK) failOnDamage();
  }

 private:
  static la_ssize_t refill(archive* /*tar*/, void* reader, const void** bytes) {
    auto& self = *static_cast<TarReader*>(reader);
    *bytes = self.buffer_.data();
    return gzread(self.input_.get(), self.buffer_.data(), self.buffer_.size());
  }

  /// False at the end of the present file, or of an archive that is cut short inside it.
  bool fetch() {
    if (!pending_.empty()) return true;
    const void* bytes = nullptr;
    size_t count = 0;
    la_int64_t offset = 0;
    if (archive_read_data_block(tar_.get(), &bytes, &count, &offset) != ARCHIVE_OK) {
      if (zlibStatus() != Z_OK && zlibStatus() != Z_BUF_ERROR) failOnDamage();
      return false;
    }
    pending_ = {static_cast<const std::byte*>(bytes), count};
    return true;
  }

  int zlibStatus() const {
    int status = Z_OK;
    gzerror(input_.get(), &status);
    return status;
  }

  [[noreturn]] void failOnDamage() const {
    const char* reason =
        zlibStatus() != Z_OK ? gzerror(input_.get(), nullptr) : archive_error_string(tar_.get());
    fail("{} is damaged, cut short or no tar archive ({})", path_, reason ? reason : "bad header");
  }

  std::string path_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(1 << 16);
  std::unique_ptr<archive, decltype(&archive_read_free)> tar_{archive_read_new(),
                                                              archive_read_free};
  std::unique_ptr<gzFile_s, decltype(&gzclose)> input_{gzopen(path_.c_str(), "rbe"), gzclose};
  std::span<const std::byte> pending_;
  int64_t size_ = 0;
};

class Archive : public StoredModel {
 public:
  explicit Archive(std::string path) : path_(std::move(path)) {
    constexpr std::string_view kConfigSuffix = ".protobuf";
    constexpr size_t kMostParameters = 1'000'000;
    TarReader tar(path_);
    while (const auto member = tar.next()) {
      const bool isConfig = member->ends_with(kConfigSuffix);
      const std::string name =
          isConfig ? member->substr(0, member->size() - kConfigSuffix.size()) : *member;
      inContext(describeParameter(name),
                [&] { isConfig ? noteConfig(tar, name) : noteValues(tar, name); });
      require(counts_.size() + configs_.size() <= 2 * kMostParameters,
              "{} has more than {} parameters", path_, kMostParameters);
    }
    tar.finish();
  }

  std::string form() const override { return "a v2 archive"; }

  std::vector<ParameterConfig> parameters() const override {
    std::vector<ParameterConfig> all;
    for (const auto& [name, count] : counts_) {
      ParameterConfig& config = all.emplace_back();
      config.set_name(name);
      config.set_size(count);
      if (const auto found = configs_.find(name); found != configs_.end()) {
        *config.mutable_dims() = found->second.dims();
      }
    }
    return all;
  }

  ParameterList load(const ParameterList& wanted) const override {
    const ParameterMatch match = matchParameters(wanted, *this, path_);
    TarReader tar(path_);
    while (const auto member = tar.next()) {
      if (const auto found = match.held.find(*member); found != match.held.end()) {
        readParameter(*found->second, std::bind_front(&TarReader::read, &tar), path_);
      }
    }
    return match.absent;
  }

 private:
  void noteValues(TarReader& tar, const std::string& name) {
    const ParameterHeader header =
        readParameterHeader(std::bind_front(&TarReader::read, &tar), path_, std::nullopt);
    header.requireValuesIn(tar.skip(), path_);
    counts_[name] = header.count;
  }

  void noteConfig(TarReader& tar, const std::string& name) {
    constexpr int64_t kLargestConfig = 1 << 12;
    require(tar.size() >= 0 && tar.size() <= kLargestConfig,
            "{} gives it a config of {} bytes; the limit is {}", path_, tar.size(), kLargestConfig);
    std::string bytes(tar.size(), '\0');
    const size_t length = tar.read(std::as_writable_bytes(std::span(bytes)));
    require(length == bytes.size(), "{} is cut short: it has {} bytes of the config; expected {}",
            path_, length, bytes.size());
    require(configs_[name].ParseFromString(bytes), "{} is damaged: its config cannot be read",
            path_);
  }

  std::string path_;
  std::map<std::string, uint64_t> counts_;
  std::map<std::string, ParameterConfig> configs_;
};

}  // namespace

std::unique_ptr<StoredModel> openArchive(const std::filesystem::path& path) {
  return std::make_unique<Archive>(path);
}

}  // namespace paddle
