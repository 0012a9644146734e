#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gserver/dataproviders/data_provider.h"

namespace paddle {

/// In the order of Python's `DataType`.
enum class RowKind { Dense, SparseBinary, SparseFloat, Id, IntegerKey, StringKey };

/// What each sample holds for one input.
struct SlotType {
  std::string name;
  RowKind kind = RowKind::Dense;
  int64_t dim = 0;  ///< the width of a row; for ids, their range
  int sequenceLevels = 0;
  bool refusesRepeatedColumns = false;

  bool isSparse() const { return kind == RowKind::SparseBinary || kind == RowKind::SparseFloat; }
  bool isKey() const { return kind == RowKind::IntegerKey || kind == RowKind::StringKey; }
};

/// An entry for each sequence level, outermost first. Sequence i of a level holds the items from
/// [i] up to [i + 1] of the next, and the items of the last are rows.
using Nesting = std::vector<std::vector<int64_t>>;

/// Some samples, stored slot by slot, so that neighbours make a batch without being copied.
struct SampleBlock {
  /// A sparse row is stored as one more level of sequence, whose rows are its columns.
  struct Column {
    Tensor rows;
    Nesting nesting;
    Tensor sparseValues;
    int64_t sparseWidth = 0;
    /// For string keys, whose rows are positions in it.
    std::shared_ptr<const std::vector<std::string>> texts;
  };

  std::vector<Column> columns;
  /// What each sample adds to the size of its batch.
  std::vector<int64_t> weights;

  int64_t samples() const { return std::ssize(weights); }
};

using SharedBlock = std::shared_ptr<const SampleBlock>;

/// One sample of a block, which it keeps alive.
struct Sample {
  SharedBlock block;
  int64_t index = 0;

  int64_t weight() const { return block->weights[index]; }
};

/// Samples that follow each other in one block, which it keeps alive.
struct SampleRun {
  SharedBlock block;
  int64_t begin, end;
};

/// Makes the last run longer if it can.
void appendSample(const SharedBlock& block, int64_t index, std::vector<SampleRun>& runs);

/// A block of these samples; there is at least one. A single run is viewed in place.
SampleBlock gather(std::span<const SampleRun> runs);
SampleBlock gather(std::span<const Sample> samples);

Arguments toArguments(const SampleBlock& block);

/// Collects the values of one slot as they are read.
class ColumnBuilder {
 public:
  explicit ColumnBuilder(SlotType type);

  const SlotType& type() const { return type_; }

  /// Room for a dense row, valid until the next call.
  std::span<float> addRow();
  /// An id, an integer key, or a column of a sparse row.
  void addId(int64_t id) { ids_.push_back(id); }
  void addIds(std::span<const uint32_t> ids) { ids_.insert(ids_.end(), ids.begin(), ids.end()); }
  /// An Error if it is too long.
  void addStringKey(std::string_view key);
  /// The value of the last column.
  void addSparseValue(float value) { values_.push_back(value); }
  /// The columns that were added since the last call make one more row.
  void endSparseRow();
  /// What was added since the last sequence of this level makes one more.
  void endSequence(int level);

  /// Forgets everything after the first so many samples.
  void truncate(int64_t samples);
  /// Hands over what was added, and starts again.
  SampleBlock::Column finish();

 private:
  int64_t storedRows() const;

  SlotType type_;
  std::vector<float> values_;
  std::vector<int64_t> ids_;
  std::vector<std::string> texts_;
  Nesting nesting_;
};

}  // namespace paddle
