#pragma once

#include <functional>
#include <optional>

#include "gserver/dataproviders/columns/record_scan.h"
#include "gserver/dataproviders/columns/row_cache.h"
#include "gserver/dataproviders/columns/row_encoder.h"
#include "gserver/dataproviders/columns/split.h"

namespace paddle {

/// All rows of some files, packed and marked for training or validation, in the same order each
/// time: from the cache where it is sound, and otherwise from the files.
class EncodedFiles {
 public:
  /// `progress` is the share of all rows that ends with these, if known. False ends the reading.
  using Take = std::function<bool(PackedRows rows, std::optional<double> progress)>;

  /// `data` outlives this. The validation side of a split is not `isOwner`: it uses the cache that
  /// the training side writes, and leaves the reports of bad rows to it.
  EncodedFiles(const DataConfig& data, std::vector<std::string> layers,
               const ProviderOptions& options, bool isOwner);
  EncodedFiles(const EncodedFiles&) = delete;
  ~EncodedFiles();

  const RowEncoder& encoder() const { return encoder_; }

  /// It reads only the files of `options.share`. Otherwise that share is the caller's to pick.
  bool isShareOfFiles() const { return isShareOfFiles_; }

  /// Returns whether it reached the end.
  bool read(const Take& take);

 private:
  struct EncodedRun;
  struct Reading;

  void keepShare(DataShare share);
  bool hasStream() const;
  std::optional<CacheFile> findCache() const;
  bool readFiles(size_t wordsTaken, const std::optional<CacheFile>& cache, const Take& take);
  EncodedRun encode(RecordRun run) const;
  static void applySplit(EncodedRun& run, Reading& reading);

  const DataConfig& data_;
  std::vector<std::string> layers_;
  ColumnList columns_;
  RowEncoder encoder_;
  const Split split_;  // each reading starts from a copy
  std::vector<InputFile> files_;
  std::filesystem::path cacheFolder_;
  bool isOwner_;
  bool writesCache_;
  int threads_;
  bool hasReadFiles_ = false;
  bool isShareOfFiles_ = false;
};

}  // namespace paddle
