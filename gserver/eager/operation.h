#pragma once

#include <map>
#include <optional>

#include "gserver/eager/variable.h"
#include "parameter/parameter.h"

namespace paddle {
class ModelConfig;
}

namespace paddle::eager {

struct Prepared;

/// Layers of a config that run as one entry of the tape, on given inputs and weights. It has a plan
/// for each combination of their kinds and widths, and of the gradients that they want.
class Operation {
 public:
  /// How a tensor becomes the rows of a data layer.
  struct Input {
    static constexpr int kAllButFirst = -1;

    std::string name;
    /// How many of its last axes make a row. Of ids, each is a row.
    int rowAxes = kAllButFirst;
    int64_t idRange = 1;
  };

  enum class Outputs {
    Rows,         ///< one leading axis, and then the width or the image
    LeadingAxes,  ///< the same with those of the first input, if it has as many rows
    SameShape,    ///< that of the first input
  };

  /// Of short layers, in front of which the inputs become data layers. With no `outputs` it gives
  /// the last one.
  Operation(const ModelConfig& layers, std::vector<Input> inputs, std::vector<std::string> outputs,
            Outputs form);
  /// Of a complete model. Its parameters are static, and give no values unless they grow.
  Operation(const ModelConfig& model, ParameterList parameters, std::vector<std::string> outputs);

  /// The operands are the inputs and then the weights, in the order of the completed config.
  Variables run(const Variables& operands, bool isTraining) const;
  /// For a caller that knows the shape of the only output. That gets the sequences of `leader`.
  VariablePtr runTo(const Shape& shape, const Variables& operands, const Variable* leader) const;

  ModelConfig configFor(const Variables& inputs) const;
  const std::vector<Input>& inputs() const { return inputs_; }

 private:
  struct Call;

  void start(Call& call) const;
  Shape rowsOf(const Variable& variable, size_t input) const;
  std::shared_ptr<Prepared> prepare(const Call& call) const;
  VariablePtr resultOf(const Call& call, size_t output) const;
  [[noreturn]] void failOn(const Variables& operands, std::string_view problem) const;

  std::shared_ptr<const ModelConfig> config_;
  std::optional<ParameterList> parameters_;  // of a complete model
  std::vector<Input> inputs_;
  std::vector<std::string> outputs_;
  Outputs form_;
  mutable std::map<std::vector<int64_t>, std::shared_ptr<Prepared>> plans_;
};

}  // namespace paddle::eager
