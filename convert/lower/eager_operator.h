#pragma once

#include "convert/graph/graph.h"
#include "gserver/eager/operation.h"

namespace paddle::convert {

/// One operator of the graph on eager tensors of given shapes. It runs the very layers that a
/// converted model has for it.
class EagerOperator {
 public:
  /// A tensor's dims, and whether it holds ids.
  using TensorInput = std::pair<Lengths, bool>;
  /// Absent, a length, or a tensor.
  using Input = std::variant<std::monostate, int64_t, TensorInput>;

  EagerOperator(const std::string& op, const std::vector<Input>& inputs,
                const Attributes::Map& attributes);

  /// `operands` are the inputs that are tensors.
  eager::Variables run(eager::Variables operands) const;

 private:
  std::optional<eager::Operation> operation_;
  eager::Variables constants_;
  std::vector<Lengths> outputDims_;
};

}  // namespace paddle::convert
