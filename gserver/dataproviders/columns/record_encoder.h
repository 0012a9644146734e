#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gserver/dataproviders/formats/records.h"
#include "gserver/dataproviders/sample_block.h"

namespace paddle {

struct EncodedRecords {
  /// A column for each layer. `gather` and `toArguments` make batches of it.
  SampleBlock samples;
  /// For each sample, the record that it came from.
  std::vector<int64_t> records;
  /// The records that gave no sample, in order. The block's own bad rows are not among them.
  std::vector<BadRow> badRows;
  /// For each of `badRows`, its record.
  std::vector<int64_t> badRecords;
};

/// Turns raw records into the values of some data layers, as was fitted. Each record is one sample.
/// A value that a vocabulary lacks gets the id of <unk>, and a weight is the column's alone.
class RecordEncoder {
 public:
  /// An Error if no slot of `data` feeds one of `layers`.
  RecordEncoder(const DataConfig& data, const std::vector<std::string>& layers);
  ~RecordEncoder();

  /// What to `select` from the reader, which reports any that is missing. More may follow these.
  const std::vector<std::string>& columns() const;
  std::vector<SlotType> slotTypes() const;

  /// Threads may call this at the same time.
  EncodedRecords encode(const RecordBlock& block) const;
  /// At the end: of the categories that were often unknown.
  void warnOfUnknownValues() const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace paddle
