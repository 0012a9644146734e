#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gserver/dataproviders/columns/slot_types.h"

namespace paddle {

/// A record that could not be encoded.
struct Refusal {
  BadRow row;
  bool hasUnknownClass = false;
};

/// Packs records into rows that hold the slots of some data layers.
class RowEncoder {
 public:
  /// `data` outlives this. The columns that it reads are added to `columns`.
  RowEncoder(const DataConfig& data, const std::vector<std::string>& layers, ColumnList& columns);

  std::vector<SlotType> slotTypes() const;
  /// For its rows. With the pass's `crops`, images are cut at random.
  RowUnpacker unpacker(bool asSequences, const std::optional<Random>& crops = {}) const;
  /// The label whose id is in a row's header: the one with class weights, or else the first.
  const FittedSlot* label() const { return label_; }

  /// Adds one row, or else nothing.
  std::optional<Refusal> encode(const Record& record, RowWriter& rows) const;
  /// At the end of files other than those of training: of categories that were often unknown.
  void warnOfUnknownValues() const;

 private:
  struct Slot {
    const FittedSlot* fitted;
    std::unique_ptr<SlotEncoder> encoder;
    std::vector<size_t> columns;
  };

  std::vector<Slot> slots_;
  const FittedSlot* label_ = nullptr;
  const FittedSlot* query_ = nullptr;
};

}  // namespace paddle
