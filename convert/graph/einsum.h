#pragma once

#include "convert/graph/builder.h"

namespace paddle::convert {

/// Writes an equation such as "bij,bjk->bik" as sums, transposes and products of matrices.
Value einsum(Builder& builder, std::string equation, const Values& operands);

/// Whether a term has a letter twice, which `einsum` refuses.
bool takesDiagonal(std::string_view equation);

}  // namespace paddle::convert
