#include "gserver/layers/cost/cost.h"

#include <cmath>

namespace paddle {
namespace {

Expr clampedLogit(const Expr& z) { return clamp(z, -40, 40); }

}  // namespace

void inferCost(Inference& layer, int weight) {
  if (layer.inputCount() > weight) {
    layer.dense(weight);
    layer.expectSize(weight, 1, "one weight for each row");
  }
  require(std::isfinite(layer.config.coeff()), "coeff is {}; expected a finite number",
          layer.config.coeff());
  layer.output.size = 1;
}

void acceptAnyWidth(Inference& layer, int input) {
  layer.dense(input);
  layer.accepts[input].anyWidth = true;
}

void acceptOneColumn(Inference& layer, int input) {
  acceptAnyWidth(layer, input);
  if (!layer.inputs[input].widthVaries) layer.expectSize(input, 1, "one number for each row");
}

void checkOneColumn(const Tensor& values, std::string_view role) {
  require(values.cols() == 1 || values.rows() == 0,
          "the {} has rows of {} values in this batch; expected 1", role, values.cols());
}

Tensor numbersOf(const Argument& input) {
  if (input.sparse) return toDense(input.sparse);
  if (input.isDense()) return input.value;
  const std::vector<int64_t> ids = input.value.toVector<int64_t>();
  return Tensor::of(std::vector<float>(ids.begin(), ids.end())).to(input.device());
}

Expr logisticLoss(const Expr& z, const Expr& t) {
  return log(1 + exp(clampedLogit(z))) - t * clampedLogit(z);
}

Expr logisticSlope(const Expr& z, const Expr& t) { return 1 / (1 + exp(-clampedLogit(z))) - t; }

}  // namespace paddle
