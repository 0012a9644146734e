#pragma once

#include <span>
#include <string>
#include <vector>

#include "math/sparse.h"
#include "utils/random.h"

namespace paddle {

class ParameterConfig;

/// Which entries of a weight with `is_sparse` exist. The others are zero for good.
///
/// In CSR and CSC the parameter's values are those entries, in order. A compacted weight keeps the
/// dense matrix that its files hold, and the pattern says which of its values count.
class WeightPattern {
 public:
  /// An Error unless the config describes a sparse matrix that files can hold.
  static void check(const ParameterConfig& config);
  /// "CSR", "CSC" or "dense": how files hold this parameter.
  static std::string storedForm(const ParameterConfig& config);
  /// How many int32 follow the parameter's values in a file.
  static int64_t storedIndexCount(const ParameterConfig& config);

  explicit WeightPattern(const ParameterConfig& config);

  bool isCompacted() const { return isCompacted_; }
  bool isByColumns() const { return isByColumns_; }
  /// The entries of each row of the matrix or, by columns, of its transpose.
  const SparseRows& lines() const { return lines_; }
  /// For a compacted weight: where each entry is among the parameter's values.
  const Tensor& places() const { return places_; }

  /// Spreads as many entries as the parameter has values evenly over the lines.
  void draw(const Random& random);
  /// Keeps the entries of a compacted weight that are not as good as zero.
  void compact(std::span<const float> values);

  /// The two arrays of a file, the one about rows first.
  std::vector<int32_t> indices() const;
  /// After an Error, which names `path`, the pattern is as it was.
  void setIndices(std::span<const int32_t> indices, const std::string& path);

 private:
  void set(const std::vector<int64_t>& offsets, const std::vector<int64_t>& positions);

  bool isCompacted_;
  bool isByColumns_;
  int64_t lineCount_;
  int64_t lineLength_;
  int64_t valueCount_;
  SparseRows lines_;
  Tensor places_;
};

}  // namespace paddle
