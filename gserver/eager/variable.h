#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gserver/argument.h"
#include "math/gradient.h"

namespace paddle {
class ParameterConfig;
}

namespace paddle::eager {

class TapeEntry;

/// A tensor of eager mode. Its memory never changes while anything else can see it, be that the
/// tape or an array: who writes to it first calls `ownValue`.
///
/// One thread at a time may use variables. `compute` lets the others have their turn.
struct Variable {
  explicit Variable(Argument argument);
  virtual ~Variable() = default;

  const Tensor& value() const { return data.value; }
  const Shape& shape() const { return data.value.shape(); }
  DType type() const { return data.value.type(); }
  bool wantsGradient() const { return !stopsGradient && type() == DType::Float32; }
  /// As its gradient is kept, and as an optimizer sees it.
  Shape matrix() const;

  /// The value, in memory that may be overwritten.
  const Tensor& ownValue();
  /// These two take a copy of as many values.
  void setValue(const Tensor& values);
  void setGradient(const Tensor& values);
  /// A dense copy; empty until there has been a gradient.
  Tensor copyOfGradient() const;
  void clearGradient();

  /// Contiguous and of any rank. The sequences divide its first axis.
  Argument data;
  bool stopsGradient = true;
  Gradient gradient;
  bool hasHadGradient = false;
  /// The entry that made it, if a gradient can go on from it, and which of its outputs it is.
  std::shared_ptr<TapeEntry> origin;
  int originOutput = 0;

  std::string name;
  bool isPersistable = false;
};

/// A variable that an optimizer can update.
struct Weight final : Variable {
  /// Takes a copy of the value.
  Weight(const Tensor& value, const ParameterConfig& config);

  std::shared_ptr<const ParameterConfig> attributes;
};

using VariablePtr = std::shared_ptr<Variable>;
using Variables = std::vector<VariablePtr>;
using WeightPtr = std::shared_ptr<Weight>;

inline VariablePtr variableOf(Tensor value) {
  return std::make_shared<Variable>(Argument{std::move(value)});
}

const char* nameOf(DType type);
/// As "[2, 3] and int64 [2]", for errors.
std::string describeShapes(const Variables& variables);

}  // namespace paddle::eager
