#pragma once

#include "gserver/machines/plan.h"

namespace paddle {

/// An Error if both are sequences, of as many samples, and one of those differs in length.
void expectEqualLengths(const Argument& first, const std::string& firstName, const Argument& other,
                        const std::string& name);

/// An Error, which names the two layers and the sample, unless the operands of a step that works
/// row by row pair up. Parameters do not count.
void checkRows(const Plan& plan, const Graph::Node& node, const Arguments& operands);

}  // namespace paddle
