#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "gserver/dataproviders/columns/cells.h"
#include "utils/random.h"

namespace paddle {

class DataConfig;

/// Whether some rows of the training files are kept for validation.
bool hasSplit(const DataConfig& data);

/// An Error if the settings of `data.validation()` are out of range or contradict each other.
void checkValidation(const DataConfig& data);

/// For a split by time and share: the time from which on that share of the rows lies. This reads
/// the files.
double findValidationStart(const DataConfig& data);

/// Tells which records of one scan are for validation. With no split, none is.
class Split {
 public:
  /// The column that it reads is added to `columns`.
  Split(const DataConfig& data, ColumnList& columns);

  /// All that `holdsOut` needs of a record. Any thread may call this. An Error makes it a bad row.
  uint64_t keyOf(Cells& cells) const;
  /// Called in order, once for each record that has a key.
  bool holdsOut(uint64_t key);
  /// Whether its answer depends on the records before.
  bool countsRows() const { return rule_ == Rule::Position || rule_ == Rule::Class; }

 private:
  enum class Rule { None, Position, Time, Group, Class };

  bool holdsOutOfClass(uint64_t key);

  Rule rule_ = Rule::None;
  std::vector<size_t> column_;
  double share_;
  double since_ = 0;
  Random random_;
  uint64_t position_ = 0;
  std::unordered_map<uint64_t, int64_t> rowsByClass_;
};

}  // namespace paddle
