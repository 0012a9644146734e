#pragma once

#include <memory>
#include <string>
#include <vector>

#include "math/gradient.h"
#include "math/tensor.h"
#include "utils/random.h"

namespace paddle {

class ParameterConfig;

/// A named weight with its gradient. Layers that name the same parameter share this one object.
class Parameter {
 public:
  explicit Parameter(const ParameterConfig& config);

  const ParameterConfig& config() const { return *config_; }
  const std::string& name() const;
  int64_t size() const;
  /// Never trained: it has no gradient and no optimizer state.
  bool isStatic() const;
  /// A matrix if the config gives two dims, else one row.
  Shape shape() const;

  const Tensor& value() const { return value_; }
  Gradient& gradient() { return gradient_; }

  /// Makes the parameter a view of this memory, which holds `size()` floats.
  void setValueStorage(const Tensor& storage);
  void setGradientStorage(const Tensor& storage);

  /// Draws the configured initial values. They depend only on `random` and the parameter's name.
  void randomize(const Random& random);

 private:
  std::shared_ptr<const ParameterConfig> config_;
  Tensor value_;
  Gradient gradient_;
};

using ParameterList = std::vector<std::shared_ptr<Parameter>>;

/// Gives the parameters that have no values yet their place in one zeroed buffer, and those that
/// are trained a place in a second one for the gradients.
void allocateFlat(const ParameterList& parameters, Device& device, bool withGradients);

}  // namespace paddle
