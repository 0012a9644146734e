#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "math/gradient.h"
#include "math/tensor.h"
#include "utils/random.h"

namespace paddle {

class GrowingTable;
class ParameterConfig;
class RowTable;
class WeightPattern;

/// A named weight with its gradient. Layers that name the same parameter share this one object.
class Parameter {
 public:
  explicit Parameter(const ParameterConfig& config);

  const ParameterConfig& config() const { return *config_; }
  const std::string& name() const;
  int64_t size() const;
  /// Never trained: it has no gradient and no optimizer state.
  bool isStatic() const;
  /// A matrix if the config gives two dims and all its entries are stored, else one row.
  Shape shape() const;
  /// Null unless the config says `is_sparse`.
  WeightPattern* pattern() const { return pattern_.get(); }

  /// For a table, a view whose rows lie apart, and which does not keep it alive.
  const Tensor& value() const;
  Gradient& gradient() { return gradient_; }

  /// Makes the parameter a view of this memory, which holds `size()` floats.
  void setValueStorage(const Tensor& storage);
  void setGradientStorage(const Tensor& storage);

  /// Keeps the values in a RowTable of `rows` rows, which can grow to `mostRows`. Size and shape
  /// then follow the table, and the gradient takes memory only if it is wanted for all rows.
  void makeTable(Device& device, int64_t rows, int64_t mostRows);
  /// Null if there is none.
  RowTable* table() const { return table_.get(); }
  /// Between two batches; any gradient is dropped.
  void resizeTable(int64_t rows);

  /// For a config with `growth`: makes a table that has no keys yet.
  void makeGrowingTable(Device& device);
  GrowingTable* growingTable() const { return growingTable_.get(); }

  /// Draws the configured initial values. They depend only on `random` and the parameter's name. A
  /// growing table forgets its keys, and draws each row when it is made.
  void randomize(const Random& random);
  /// Values from the configured distribution: those of `random` from number `first` on.
  void drawInitialValues(const Random& random, int64_t first, std::span<float> values) const;

 private:
  std::shared_ptr<const ParameterConfig> config_;
  std::shared_ptr<WeightPattern> pattern_;
  Tensor value_;
  std::shared_ptr<RowTable> table_;
  std::shared_ptr<GrowingTable> growingTable_;
  Gradient gradient_;
};

using ParameterList = std::vector<std::shared_ptr<Parameter>>;

/// Gives the parameters that have no values yet their place in one zeroed buffer, and those that
/// are trained, tables aside, a place in a second one for the gradients.
void allocateFlat(const ParameterList& parameters, Device& device, bool withGradients);

}  // namespace paddle
