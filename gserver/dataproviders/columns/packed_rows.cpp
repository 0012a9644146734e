#include "gserver/dataproviders/columns/packed_rows.h"

#include <cstring>

#include "parameter/key_index.h"

namespace paddle {
namespace {

size_t wordsFor(size_t bytes) { return (bytes + sizeof(uint32_t) - 1) / sizeof(uint32_t); }

void unpackSparse(const uint32_t*& next, ColumnBuilder& column) {
  const uint32_t count = *next / 2;
  const bool hasValues = *next++ % 2 != 0;
  for (uint32_t i = 0; i < count; ++i) column.addId(*next++);
  if (column.type().kind == RowKind::SparseFloat) {
    for (uint32_t i = 0; i < count; ++i) {
      column.addSparseValue(hasValues ? std::bit_cast<float>(*next++) : 1);
    }
  }
  column.endSparseRow();
}

void unpackItem(const uint32_t*& next, ColumnBuilder& column) {
  if (column.type().kind == RowKind::Id) return column.addId(*next++);
  if (column.type().isSparse()) return unpackSparse(next, column);
  if (column.type().kind == RowKind::StringKey) {
    const uint32_t length = *next++;
    column.addStringKey({reinterpret_cast<const char*>(next), length});
    next += wordsFor(length);
    return;
  }
  const std::span<float> row = column.addRow();
  std::memcpy(row.data(), next, row.size_bytes());
  next += row.size();
}

}  // namespace

void RowWriter::putKey(std::string_view key) {
  Key::checkLength(key);
  put(key.size());
  const size_t at = words.size();
  words.resize(at + wordsFor(key.size()));
  std::ranges::copy(key, reinterpret_cast<char*>(words.data() + at));
}

void RowWriter::endSparse(std::span<const float> values) {
  const bool hasValues = std::ranges::any_of(values, [](float value) { return value != 1; });
  words[list_] = 2 * (words.size() - list_ - 1) + (hasValues ? 1 : 0);
  if (!hasValues) return;
  for (const float value : values) putFloat(value);
}

RowUnpacker::RowUnpacker(std::vector<SlotType> types, bool asSequences)
    : asSequences_(asSequences) {
  for (SlotType& type : types) {
    if (asSequences) ++type.sequenceLevels;
    columns_.emplace_back(std::move(type));
  }
}

void RowUnpacker::addSample(PackedRows rows) {
  const int outerLevels = asSequences_ ? 1 : 0;
  while (!rows.empty()) {
    const uint32_t* next = takeRow(rows).data() + kRowHeaderSize;
    for (ColumnBuilder& column : columns_) {
      const bool isSequence = column.type().sequenceLevels > outerLevels;
      for (uint32_t left = isSequence ? *next++ : 1; left > 0; --left) unpackItem(next, column);
      if (isSequence) column.endSequence(outerLevels);
    }
  }
  if (asSequences_) {
    for (ColumnBuilder& column : columns_) column.endSequence(0);
  }
  ++samples_;
}

SampleBlock RowUnpacker::finish() {
  SampleBlock block;
  for (ColumnBuilder& column : columns_) block.columns.push_back(column.finish());
  block.weights.assign(std::exchange(samples_, 0), 1);
  return block;
}

}  // namespace paddle
