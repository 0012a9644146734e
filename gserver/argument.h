#pragma once

#include <vector>

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

/// What flows between layers: a batch of rows, and how they group into sequences.
struct Argument {
  /// Dense rows as float32 [rows, width], or ids as int64 [rows].
  Tensor value;
  /// Both levels count rows. A nested sequence has both, a plain one only the first.
  Ragged sequences;
  Ragged subSequences;

  bool holdsIds() const { return value.type() == DType::Int64; }
  int sequenceLevels() const { return (sequences ? 1 : 0) + (subSequences ? 1 : 0); }
  /// Top-level sequences, or rows if there are none.
  int64_t samples() const { return sequences ? sequences.count() : value.rows(); }

  /// The same sequences around other values.
  Argument with(Tensor other) const { return {std::move(other), sequences, subSequences}; }
  Argument to(Device& device) const {
    return {value.to(device), sequences.to(device), subSequences.to(device)};
  }
};

using Arguments = std::vector<Argument>;

}  // namespace paddle
