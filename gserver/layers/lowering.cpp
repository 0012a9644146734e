#include "gserver/layers/lowering.h"

#include "gserver/layers/elementwise.h"

namespace paddle {

ValueId Lowering::sum(int count, const std::function<ValueId(int)>& term) {
  static const LayerPtr kSum = std::make_shared<Elementwise>(ElementwiseRule::sum());
  ValueId total = term(0);
  for (int i = 1; i < count; ++i) total = add(kSum, {total, term(i)});
  return total;
}

}  // namespace paddle
