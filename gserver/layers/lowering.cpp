#include "gserver/layers/lowering.h"

#include "gserver/layers/elementwise.h"
#include "utils/error.h"

namespace paddle {

const Parameter& Lowering::parameter(int index) {
  fail("the weight of input {} must be a parameter of a network", index);
}

ValueId Lowering::sum(int count, const std::function<ValueId(int)>& term) {
  static const LayerPtr kSum = std::make_shared<Elementwise>(ElementwiseRule::sum());
  ValueId total = term(0);
  for (int i = 1; i < count; ++i) total = add(kSum, {total, term(i)});
  return total;
}

}  // namespace paddle
