#include "gserver/dataproviders/columns/encoded_files.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <random>

#include "math/cpu/threads.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

/// So many rows tell how much room the rest of their run needs.
constexpr size_t kRowsForSize = 32;

uint64_t hashOf(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

/// The time of the last change of status is there for programs that restore the time of writing.
uint64_t identityOf(const fs::path& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return hashOf(fmt::format("{} {} {} {}.{} {}.{}", path.string(), status.st_ino, status.st_size,
                            status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                            status.st_ctim.tv_nsec));
}

/// For rows whose source cannot be checked for changes.
uint64_t identityOfThisProcess() {
  static const uint64_t kIdentity = uint64_t{std::random_device()()} << 32 | std::random_device()();
  return kIdentity;
}

/// The settings that decide the rows.
std::string encodingOf(DataConfig data) {
  data.clear_slot();  // the fitted ones count
  data.clear_cache();
  data.clear_cache_dir();
  data.clear_shuffle_megabytes();
  return data.SerializeAsString();
}

}  // namespace

struct EncodedFiles::EncodedRun {
  /// What became of a record. Without a key, it is a bad row whatever the split.
  struct Outcome {
    std::optional<uint64_t> key;
    bool isRefused = false;
  };

  Words words;
  std::vector<Outcome> outcomes;
  std::vector<Refusal> refusals;
  std::vector<BadRow> badRows;
  std::optional<double> progress;
};

struct EncodedFiles::Reading {
  Split split;
  BadRows badRows;
  int64_t unscorable = 0;
  BadRow firstUnscorable;
};

EncodedFiles::EncodedFiles(const DataConfig& data, std::vector<std::string> layers,
                           const ProviderOptions& options, bool isOwner)
    : data_(data),
      layers_(std::move(layers)),
      encoder_(data, layers_, columns_),
      split_(data, columns_),
      files_(inputFilesOf(data, hasSplit(data) || (data.for_test() && !options.isReadOnce))),
      cacheFolder_(data.cache_dir().empty() ? options.cacheFolder : data.cache_dir()),
      isOwner_(isOwner),
      writesCache_(isOwner && (data.cache() || !options.isReadOnce)),
      threads_(threadCount()) {
  if (data.has_cache() && !data.cache()) cacheFolder_.clear();
  if (!cacheFolder_.empty()) cacheFolder_ /= options.cacheSubfolder;
  if (options.share.count > 1) keepShare(options.share);
  // A missing column should not wait for the end of the first pass.
  if (!hasStream()) RecordReader(files_, data.format()).select(columns_.names());
}

EncodedFiles::~EncodedFiles() {
  if (!isOwner_ || !(hasStream() || readsPictures(data_))) return;
  std::error_code absent;
  if (const std::optional<CacheFile> cache = findCache()) fs::remove(cache->path, absent);
}

/// Files cannot be read apart if they are the columns of one table, if a query may go on in the
/// next, or if a row's place among all rows decides its side of the split.
void EncodedFiles::keepShare(DataShare share) {
  const auto isBound = [](const InputFile& file) { return file.isStream || !file.column.empty(); };
  const auto joinsQueries = [](const FittedSlot& one) { return one.slot().sequences(); };
  if (split_.countsRows() || std::ranges::any_of(files_, isBound) ||
      std::ranges::any_of(data_.fitted().slot(), joinsQueries)) {
    return;
  }
  std::vector<InputFile> own;
  int64_t count = 0;
  for (const InputFile& file : files_) {
    std::error_code unknown;
    if (!fs::is_empty(file.path, unknown) && share.takes(count++)) own.push_back(file);
  }
  isShareOfFiles_ = count >= share.count;
  if (isShareOfFiles_) files_ = std::move(own);
}

bool EncodedFiles::hasStream() const { return std::ranges::any_of(files_, &InputFile::isStream); }

/// The name depends only on which files these are, so that a new cache replaces a stale one.
std::optional<CacheFile> EncodedFiles::findCache() const {
  if (cacheFolder_.empty()) return std::nullopt;
  std::string name = data_.for_test() ? "test" : "training";
  std::string key = fmt::format("{} {}", fmt::join(layers_, "\n"), encodingOf(data_));
  for (const InputFile& file : files_) {
    name += '\n' + file.name;
    if (!file.isStream) key += fmt::format(" {}", identityOf(file.path));
  }
  if (hasStream() || readsPictures(data_)) key += fmt::format(" {}", identityOfThisProcess());
  return CacheFile{cacheFolder_ / fmt::format("{:016x}.rows", hashOf(name)), hashOf(key)};
}

bool EncodedFiles::read(const Take& take) {
  const std::optional<CacheFile> cache = findCache();
  if (!cache) return readFiles(0, cache, take);

  CacheReader reader(*cache);
  size_t wordsTaken = 0;
  while (const std::optional<PackedRows> rows = reader.next()) {
    if (!take(*rows, reader.progress())) return false;
    wordsTaken += rows->size();
  }
  if (!reader.wasWhole()) return readFiles(wordsTaken, cache, take);
  if (reader.badRows() > 0 && isOwner_ && !hasReadFiles_) {
    warnOnce(fmt::format("{} bad row(s) of {} were skipped when its cache was made",
                         reader.badRows(), files_.front().name));
  }
  return true;
}

bool EncodedFiles::readFiles(size_t wordsTaken, const std::optional<CacheFile>& cache,
                             const Take& take) {
  require(!std::exchange(hasReadFiles_, true) || !hasStream(),
          "standard input or a pipe can be read only once, and there is no cache for a second "
          "pass; expected a file, a cache folder that can be written, or --num_passes=1");
  std::optional<CacheWriter> writer;
  if (cache && writesCache_) writer.emplace(*cache);
  Reading reading{split_, BadRows(data_.max_bad_rows())};

  const bool hasEnded = scanRecords(data_, files_, columns_, threads_, [&](RecordRun records) {
    return [&, run = encode(std::move(records))]() mutable {
      applySplit(run, reading);
      if (writer) writer->add(run.words, reading.badRows.count());
      const size_t repeated = std::min(wordsTaken, run.words.size());
      wordsTaken -= repeated;
      return take(PackedRows(run.words).subspan(repeated), run.progress);
    };
  });
  if (!hasEnded) return false;

  if (writer) writesCache_ = writer->commit(reading.badRows.count());
  reading.badRows.warn();
  encoder_.warnOfUnknownValues();
  if (reading.unscorable > 0) {
    const BadRow& first = reading.firstUnscorable;
    warnOnce(
        fmt::format("validation leaves out {} row(s) of classes that no training row has; the "
                    "first is {}, line {}: {}",
                    reading.unscorable, first.file, first.line, first.problem));
  }
  return true;
}

EncodedFiles::EncodedRun EncodedFiles::encode(RecordRun run) const {
  EncodedRun encoded{.badRows = std::move(run.badRows), .progress = run.progress};
  encoded.outcomes.reserve(run.records.size());
  RowWriter rows;
  for (const Record& record : run.records) {
    EncodedRun::Outcome& outcome = encoded.outcomes.emplace_back();
    Cells cells(record);
    try {
      outcome.key = split_.keyOf(cells);
    } catch (const Error& error) {
      encoded.badRows.push_back(cells.blame(error));
      continue;
    }
    if (std::optional<Refusal> refusal = encoder_.encode(record, rows)) {
      outcome.isRefused = true;
      encoded.refusals.push_back(std::move(*refusal));
    }
    if (encoded.outcomes.size() == kRowsForSize) {
      rows.words.reserve(rows.words.size() * run.records.size() / kRowsForSize * 5 / 4);
    }
  }
  encoded.words = std::move(rows.words);
  return encoded;
}

/// A class that chance put wholly into validation is not the user's fault, so it is no bad row.
void EncodedFiles::applySplit(EncodedRun& run, Reading& reading) {
  auto refusal = run.refusals.begin();
  size_t row = 0;
  for (const auto& [key, isRefused] : run.outcomes) {
    if (!key) continue;
    const bool isHeldOut = reading.split.holdsOut(*key);
    if (!isRefused) {
      run.words[row + kRowIsHeldOut] = isHeldOut ? 1 : 0;
      row += run.words[row + kRowSize];
      continue;
    }
    if (!isHeldOut || !refusal->hasUnknownClass) {
      run.badRows.push_back(refusal->row);
    } else if (reading.unscorable++ == 0) {
      reading.firstUnscorable = refusal->row;
    }
    ++refusal;
  }
  std::ranges::stable_sort(run.badRows, {}, &BadRow::line);
  for (const BadRow& bad : run.badRows) reading.badRows.add(bad);
}

}  // namespace paddle
