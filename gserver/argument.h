#pragma once

#include <memory>
#include <string>
#include <vector>

#include "math/ragged.h"
#include "math/sparse.h"
#include "math/tensor.h"

namespace paddle {

/// What flows between layers: a batch of rows, and how they group into sequences. It holds dense
/// rows, ids or sparse rows; or nothing, if it comes from a layer that has no output.
struct Argument {
  /// Dense rows as float32 [rows, width], or ids as int64 [rows].
  Tensor value;
  /// Both levels count rows. A nested sequence has both, a plain one only the first.
  Ragged sequences;
  Ragged subSequences;
  SparseRows sparse;
  /// Set where the ids stand for string keys: each is a position in this list.
  std::shared_ptr<const std::vector<std::string>> texts;

  bool isDense() const { return value && value.type() == DType::Float32; }
  bool holdsIds() const { return value && value.type() == DType::Int64; }
  bool isEmpty() const { return !value && !sparse; }

  int64_t rows() const { return sparse ? sparse.rows() : value.rows(); }
  int64_t width() const { return sparse ? sparse.width : value.cols(); }
  Device& device() const { return sparse ? sparse.device() : value.device(); }
  int sequenceLevels() const { return (sequences ? 1 : 0) + (subSequences ? 1 : 0); }
  /// Top-level sequences, or rows if there are none.
  int64_t samples() const { return sequences ? sequences.count() : rows(); }

  /// The same sequences around other values.
  Argument with(Tensor other) const { return {std::move(other), sequences, subSequences}; }
  Argument with(SparseRows other) const { return {{}, sequences, subSequences, std::move(other)}; }
  Argument to(Device& device) const {
    return {value.to(device), sequences.to(device), subSequences.to(device), sparse.to(device),
            texts};
  }
};

using Arguments = std::vector<Argument>;

}  // namespace paddle
