#include "gserver/machines/row_checks.h"

#include <algorithm>

#include "utils/error.h"

namespace paddle {

void expectEqualLengths(const Argument& first, const std::string& firstName, const Argument& other,
                        const std::string& name) {
  if (!first.sequences || !other.sequences || first.samples() != other.samples()) return;
  const std::span offsets = first.sequences.offsets();
  const auto end = std::ranges::mismatch(offsets, other.sequences.offsets()).in1;
  if (end == offsets.end()) return;
  const int64_t sample = end - offsets.begin() - 1;
  fail("sample {} of the batch has {} rows in '{}' and {} in '{}'; expected as many in each",
       sample, first.sequences.length(sample), firstName, other.sequences.length(sample), name);
}

void checkRows(const Plan& plan, const Graph::Node& node, const Arguments& operands) {
  const Argument& first = operands.front();
  const std::string& firstName = plan.names[node.operands.front()];
  for (size_t i = 1; i < operands.size(); ++i) {
    if (plan.values[node.operands[i]].parameter != nullptr) continue;
    const Argument& other = operands[i];
    const std::string& name = plan.names[node.operands[i]];
    expectEqualLengths(first, firstName, other, name);
    require(first.rows() == other.rows(), "'{}' has {} rows and '{}' {}; expected as many in each",
            firstName, first.rows(), name, other.rows());
  }
}

}  // namespace paddle
