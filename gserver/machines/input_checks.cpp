#include "gserver/machines/input_checks.h"

#include <algorithm>

#include "gserver/machines/layer_names.h"
#include "math/indexing.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

void checkSparse(const SparseRows& sparse) {
  require(
      sparse.columns && sparse.columns.type() == DType::Int64 &&
          sparse.columns.shape() == Shape{sparse.entries.rows()} &&
          (!sparse.values || sparse.values.size() == sparse.columns.size()),
      "its sparse rows have {} entries; expected a column for each, and a value for each or none",
      sparse.entries.rows());
  inContext("its sparse columns", [&] { checkIds(sparse.columns, 0, sparse.width - 1); });
}

void checkShape(const LayerConfig& layer, const Argument& input) {
  require(input.isDense() || input.holdsIds() || input.sparse,
          "it is given neither floats nor ids");
  require(input.holdsIds() || !layer.holds_keys(), "it is given floats; expected keys");
  require(!input.texts || layer.holds_keys(), "it is given strings, but does not hold keys");
  if (input.sparse) checkSparse(input.sparse);
  const int64_t width = input.holdsIds() ? 1 : static_cast<int64_t>(layer.size());
  require(input.width() == width, "it is given rows of {} {}; expected {}", input.width(),
          input.holdsIds() ? "ids" : "values", width);
  require(input.sequences || !input.subSequences, "it is given sub-sequences but no sequences");
  for (const Ragged& level : {input.sequences, input.subSequences}) {
    if (level && level.rows() != input.rows()) {
      fail("it is given {} rows, but its sequences cover {}", input.rows(), level.rows());
    }
  }
  if (!input.subSequences) return;
  for (const int64_t start : input.sequences.offsets()) {
    require(std::ranges::binary_search(input.subSequences.offsets(), start),
            "a sequence starts at row {}, inside a sub-sequence", start);
  }
}

}  // namespace

void checkInput(const LayerConfig& layer, const Argument& input) {
  try {
    checkShape(layer, input);
  } catch (const Error& error) {
    fail("{}: {}", describe(layer), error.what());
  }
}

ValueShape::Kind kindOf(const Argument& input) {
  if (input.sparse) return ValueShape::Kind::Sparse;
  return input.holdsIds() ? ValueShape::Kind::Ids : ValueShape::Kind::Dense;
}

}  // namespace paddle
