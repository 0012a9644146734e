#pragma once

// Values that may be too many to hold at once, and how those of a table are cut into parts.

#include <functional>
#include <span>
#include <vector>

#include "math/tensor.h"

namespace paddle {

/// Fills `values` with those from number `first` on. It is asked for each value once, in order.
using FloatSource = std::function<void(int64_t first, std::span<float> values)>;

/// For a tensor on any device.
FloatSource sourceOf(const Tensor& tensor);
/// Hands `consume` so many values, a piece at a time.
void drain(const FloatSource& source, int64_t count,
           const std::function<void(std::span<const float>)>& consume);

/// Which part has each row of a table. A part keeps its rows in the table's order.
struct RowOwners {
  /// Each part has so many rows, one part after another.
  static RowOwners inRuns(const std::vector<int64_t>& counts);

  int64_t rows;
  int parts;
  std::function<int(int64_t row)> ownerOf;
};

/// Rows dealt out as cards are: a block to each part in turn, beginning with part `first`.
struct RowDeal {
  int64_t rows = 0;
  int64_t block = 1;
  int first = 0;
  int parts = 1;

  int ownerOf(int64_t row) const { return static_cast<int>((row / block + first) % parts); }
  /// The row's number within its part, and the reverse.
  int64_t placeOf(int64_t row) const { return row / (block * parts) * block + row % block; }
  int64_t rowAt(int part, int64_t place) const {
    return (place / block * parts + turnOf(part)) * block + place % block;
  }
  int64_t rowsOf(int part) const;
  RowOwners owners() const;

  bool operator==(const RowDeal&) const = default;

 private:
  int turnOf(int part) const { return (part + parts - first) % parts; }
};

/// The whole table. Each part is asked only for whole rows.
FloatSource joinRows(RowOwners owners, int64_t width, std::vector<FloatSource> parts);
/// The reverse. `give` gets rows of one part, and the place of the first of them in that part.
void splitRows(const RowOwners& owners, int64_t width, const FloatSource& whole,
               const std::function<void(int part, int64_t place, const Tensor& rows)>& give);

}  // namespace paddle
