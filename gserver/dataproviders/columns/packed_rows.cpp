#include "gserver/dataproviders/columns/packed_rows.h"

#include <cstring>

#include "parameter/key_index.h"

namespace paddle {
namespace {

size_t wordsFor(size_t bytes) { return (bytes + sizeof(uint32_t) - 1) / sizeof(uint32_t); }

}  // namespace

void RowWriter::putKey(std::string_view key) {
  Key::checkLength(key);
  put(key.size());
  std::ranges::copy(key, reinterpret_cast<char*>(extend(wordsFor(key.size())).data()));
}

void RowWriter::endSparse(std::span<const float> values) {
  const bool hasValues = std::ranges::any_of(values, [](float value) { return value != 1; });
  words[list_] = 2 * (words.size() - list_ - 1) + (hasValues ? 1 : 0);
  if (!hasValues) return;
  std::memcpy(extend(values.size()).data(), values.data(), values.size_bytes());
}

RowUnpacker::RowUnpacker(std::vector<SlotType> types, bool asSequences, const RowCrops& crops)
    : asSequences_(asSequences) {
  for (SlotType& type : types) {
    const bool mayHaveValues = type.kind == RowKind::SparseFloat;
    if (mayHaveValues) type.kind = RowKind::SparseBinary;
    if (asSequences) ++type.sequenceLevels;
    slots_.push_back({ColumnBuilder(std::move(type)), mayHaveValues});
  }
  for (size_t i = 0; i < crops.bySlot.size(); ++i) {
    slots_[i].crop = crops.bySlot[i];
    if (crops.random) slots_[i].random = crops.random->fork(slots_[i].column.type().name);
  }
}

void RowUnpacker::addSample(PackedRows rows) {
  const int outerLevels = asSequences_ ? 1 : 0;
  while (!rows.empty()) {
    const uint32_t* next = takeRow(rows).data() + kRowHeaderSize;
    for (Slot& slot : slots_) {
      const bool isSequence = slot.column.type().sequenceLevels > outerLevels;
      for (uint32_t left = isSequence ? *next++ : 1; left > 0; --left) slot.unpackItem(next);
      if (isSequence) slot.column.endSequence(outerLevels);
    }
  }
  if (asSequences_) {
    for (Slot& slot : slots_) slot.column.endSequence(0);
  }
  ++samples_;
}

SampleBlock RowUnpacker::finish(bool willBeJoined) {
  SampleBlock block;
  for (Slot& slot : slots_) {
    SampleBlock::Column& column = block.columns.emplace_back(slot.column.finish());
    if (!slot.values.empty() || (slot.mayHaveValues && willBeJoined)) {
      slot.values.resize(slot.entries, 1);
      column.sparseValues = Tensor::empty(cpu(), {std::ssize(slot.values), 1});
      std::ranges::copy(slot.values, column.sparseValues.host<float>().begin());
    }
    slot.values.clear();
    slot.entries = 0;
  }
  block.weights.assign(std::exchange(samples_, 0), 1);
  return block;
}

void RowUnpacker::Slot::unpackItem(const uint32_t*& next) {
  if (column.type().kind == RowKind::Id) return column.addId(*next++);
  if (column.type().isSparse()) return unpackSparse(next);
  if (column.type().kind == RowKind::StringKey) {
    const uint32_t length = *next++;
    column.addStringKey({reinterpret_cast<const char*>(next), length});
    next += wordsFor(length);
    return;
  }
  if (crop) return unpackImage(next);
  const std::span<float> row = column.addRow();
  std::memcpy(row.data(), next, row.size_bytes());
  next += row.size();
}

void RowUnpacker::Slot::unpackImage(const uint32_t*& next) {
  const auto read = [&](int64_t first, std::span<float> part) {
    std::memcpy(part.data(), next + first, part.size_bytes());
  };
  crop->cut(read, random ? std::optional(random->fork(images++)) : random, column.addRow());
  next += crop->storedSize();
}

void RowUnpacker::Slot::unpackSparse(const uint32_t*& next) {
  const uint32_t count = *next / 2;
  const bool hasValues = *next++ % 2 != 0;
  column.addIds({next, count});
  column.endSparseRow();
  next += count;
  entries += count;
  if (!hasValues) return;
  values.resize(entries, 1);
  std::memcpy(&values[entries - count], next, count * sizeof(float));
  next += count;
}

}  // namespace paddle
