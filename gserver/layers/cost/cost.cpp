#include "gserver/layers/cost/cost.h"

#include <cmath>

namespace paddle {

void inferCost(Inference& layer) {
  layer.dense(kPrediction);
  if (layer.inputCount() > kWeight) {
    layer.dense(kWeight);
    layer.expectSize(kWeight, 1, "one weight for each row");
  }
  require(std::isfinite(layer.config.coeff()), "coeff is {}; expected a finite number",
          layer.config.coeff());
  layer.output.size = 1;
}

}  // namespace paddle
