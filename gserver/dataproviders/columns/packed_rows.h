// Encoded rows as runs of 32-bit words, one row after another. A row in one piece is cheap to
// shuffle, and is stored in the cache as it is. After its header come its slots:
//
//   dense        the floats              sequence   a count, then the ids or keys
//   id           the id                  key        its length, then its bytes, padded
//   sparse       2 * the count, plus 1 if there are values; the columns; then any values
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "gserver/dataproviders/columns/tokenizer.h"
#include "gserver/dataproviders/image_crop.h"
#include "gserver/dataproviders/sample_block.h"

namespace paddle {

using Words = std::vector<uint32_t>;
/// Whole rows.
using PackedRows = std::span<const uint32_t>;

/// The words that begin a row. Its size counts them too.
enum RowHeader { kRowSize, kRowClass, kRowQuery, kRowIsHeldOut, kRowHeaderSize };

inline PackedRows takeRow(PackedRows& rows) {
  const PackedRows row = rows.first(rows[kRowSize]);
  rows = rows.subspan(row.size());
  return row;
}

/// Packs rows, and lends encoders their working space.
class RowWriter {
 public:
  void beginRow() {
    start_ = words.size();
    words.resize(start_ + kRowHeaderSize);
  }
  void endRow() { words[start_ + kRowSize] = words.size() - start_; }
  void dropRow() { words.resize(start_); }
  uint32_t& header(RowHeader field) { return words[start_ + field]; }

  void put(uint32_t word) { words.push_back(word); }
  void putFloat(float value) { put(std::bit_cast<uint32_t>(value)); }
  void putKey(std::string_view key);
  /// Puts so many zeros, and returns them.
  std::span<uint32_t> extend(size_t count) {
    words.resize(words.size() + count);
    return std::span(words).last(count);
  }

  /// A sequence or a sparse row is begun, then has its ids put, and is ended.
  void beginList() {
    list_ = words.size();
    put(0);
  }
  void endSequence(size_t count) { words[list_] = count; }
  /// `values` has one for each id, or none.
  void endSparse(std::span<const float> values = {});

  Words words;
  TokenList tokens;
  std::vector<float> floats;

 private:
  size_t start_ = 0;
  size_t list_ = 0;
};

/// How the images of each slot are cut. Rows hold them whole, so that each pass can cut anew.
struct RowCrops {
  std::vector<std::optional<ImageCrop>> bySlot;
  std::optional<Random> random;  ///< the pass's own, in training
};

/// Collects packed rows into the columns of a block.
class RowUnpacker {
 public:
  /// With `asSequences`, the rows of a sample become one more level of sequence in every slot.
  RowUnpacker(std::vector<SlotType> types, bool asSequences, const RowCrops& crops = {});

  void addSample(PackedRows rows);
  int64_t samples() const { return samples_; }
  /// Hands over what was added, and starts again. Sparse values that are all 1 are left out, which
  /// is faster, unless the block `willBeJoined` with others.
  SampleBlock finish(bool willBeJoined);

 private:
  struct Slot {
    /// It takes sparse rows as binary ones.
    ColumnBuilder column;
    bool mayHaveValues = false;
    /// Those of the first entries; the rest are 1.
    std::vector<float> values;
    size_t entries = 0;
    std::optional<ImageCrop> crop;
    std::optional<Random> random;
    uint64_t images = 0;  ///< cut so far

    void unpackItem(const uint32_t*& next);
    void unpackImage(const uint32_t*& next);
    void unpackSparse(const uint32_t*& next);
  };

  std::vector<Slot> slots_;
  bool asSequences_;
  int64_t samples_ = 0;
};

}  // namespace paddle
