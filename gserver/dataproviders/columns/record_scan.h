#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "gserver/dataproviders/columns/cells.h"

namespace paddle {

class DataConfig;

/// The files of `data`. If they will be read more than once, a stream among them is first copied to
/// a temporary file, which stands for it for the rest of the process.
std::vector<InputFile> inputFilesOf(const DataConfig& data, bool willReread);

/// Whether some records name picture files, whose content is then data too.
bool readsPictures(const DataConfig& data);

/// Records that follow each other in a scan, and the bad rows between them.
struct RecordRun {
  std::vector<Record> records;
  std::vector<BadRow> badRows;
  /// The share of the files that ends with these, if that is known.
  std::optional<double> progress;
  std::shared_ptr<const void> storage;
};

/// Runs on the scanning thread, in the order of the records. False ends the scan.
using InOrder = std::function<bool()>;

/// One reading of some columns of `files`. `prepare` runs on up to `threads` threads at once.
/// Pictures for training come in a fixed random order, since their lists are sorted by class and
/// few of them fit a shuffle buffer. Returns whether the scan reached its end.
bool scanRecords(const DataConfig& data, const std::vector<InputFile>& files,
                 const ColumnList& columns, int threads,
                 const std::function<InOrder(RecordRun)>& prepare);

}  // namespace paddle
