#pragma once

// Model averaging for a table that does no work for the rows that stay as they are.
//
// In place of a window's sum, a row keeps by how much that sum exceeds the present value times the
// window's length. That changes only when the value does, or a window closes; and the second can
// wait until the row is next used.

#include "parameter/update_formula.h"

namespace paddle {

/// Makes a formula that changes the values from `before` to `after` keep the average right.
void noteChangeForAverage(UpdateBuilder& update, const Expr& before, const Expr& after);

/// The first sets the values aside and puts the averages in their place; the second undoes that.
UpdateFormula compileUseAverages();
UpdateFormula compileUseRawValues();

}  // namespace paddle
