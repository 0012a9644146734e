#pragma once

#include "convert/emit/layer_code.h"

namespace paddle::convert::eager_code {

/// The expression for a node without blocks. `operands` are those of its inputs, and empty for
/// null ones. Each comes at most once in the result, so that none is computed twice.
Code expressionOf(const Node& node, const std::vector<Code>& operands);

Code asTensor(const Code& code);
/// As a number of Python, such as a length must be.
Code asInteger(const Code& code);

}  // namespace paddle::convert::eager_code
