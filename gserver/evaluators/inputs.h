#pragma once

#include <span>
#include <string>
#include <vector>

#include "gserver/evaluators/evaluator.h"

namespace paddle {

class DeferredReads;

/// One batch of an evaluator's inputs. Each accessor gives an Error that names the input if it is
/// not of the kind asked for. All are on one device; vectors are copies on the host.
class EvaluatorInputs {
 public:
  EvaluatorInputs(const EvaluatorConfig& config, const LayerOutputs& outputs);

  int size() const { return static_cast<int>(arguments_.size()); }
  const Argument& operator[](int input) const { return arguments_[input]; }
  /// The same; but for a layer that has ids beside its dense output, those.
  Argument preferringIds(int input) const;
  const std::string& name(int input) const;
  /// The layer's further output of that name, or else its own.
  Argument further(int input, const std::string& argument) const;
  /// False for a sub-network that has no data in this batch.
  bool hasSamples() const;
  void expectEqualRows() const;

  /// Puts these rows in the place of the first input's.
  void replaceFirst(Tensor rows);
  /// Whether putting the inputs aside on a GPU costs little.
  bool areNarrow() const;
  /// The same inputs on the host, for use once `reads` are settled. Of further outputs it has only
  /// the ids.
  EvaluatorInputs promised(DeferredReads& reads) const;

  /// A `width` of 0 allows any.
  const Tensor& dense(int input, int64_t width = 0) const;
  const SparseRows& sparse(int input, int64_t width) const;
  /// Where each top-level sequence starts, and where the last one ends.
  std::span<const int64_t> offsets(int input) const;

  std::vector<int64_t> ids(int input) const;
  /// The same, each of which must be from 0 to `most`.
  std::vector<int64_t> ids(int input, int64_t most) const;
  std::vector<float> lastColumn(int input) const;
  /// The same, with no NaN, so that it can be sorted.
  std::vector<float> scores(int input) const;
  /// Ids, or one dense column.
  std::vector<double> numbers(int input) const;
  /// One dense column, or a 1 for each row if there are fewer inputs.
  std::vector<float> weights(int input) const;

  [[noreturn]] void failOnKind(int input, std::string_view expected) const;
  [[noreturn]] void failOnValue(int input, int64_t row, double value,
                                std::string_view expected) const;

 private:
  void expectWidth(int input, int64_t width) const;

  const EvaluatorConfig& config_;
  LayerOutputs outputs_;
  Arguments arguments_;
};

}  // namespace paddle
