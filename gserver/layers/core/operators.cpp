#include "gserver/layers/core/operators.h"

#include <cmath>

#include "gserver/layers/elementwise.h"
#include "gserver/layers/image/conv_terms.h"

namespace paddle {
namespace {

int64_t inferDotMul(Inference& layer, OperatorConfig& config) {
  const int a = config.input_indices(0);
  const int b = config.input_indices(1);
  layer.dense(b);
  layer.expectSize(b, layer.dense(a).size, fmt::format("as '{}' has", layer.inputName(a)));
  require(std::isfinite(config.dotmul_scale()), "dotmul_scale is {}; expected a finite number",
          config.dotmul_scale());
  return layer.inputs[a].size;
}

ValueId lowerDotMul(const Inference& /*layer*/, const OperatorConfig& config, Lowering& graph) {
  const auto scale = static_cast<float>(config.dotmul_scale());
  const auto scaled = [scale](const Expr& x) { return scale == 1 ? x : x * scale; };
  const ElementwiseRule rule{
      .name = "product",
      .operands = {Spread::Element, Spread::Element},
      .value = [=](const Exprs& x) { return scaled(x[0]) * x[1]; },
      .gradients =
          [=](const Exprs& x, const Expr& /*y*/, const Expr& g) {
            return Exprs{scaled(g) * x[1], scaled(g) * x[0]};
          },
  };
  return graph.add(std::make_shared<Elementwise>(rule),
                   {graph.input(config.input_indices(0)), graph.input(config.input_indices(1))});
}

Registry<OperatorType> allOperators() {
  Registry<OperatorType> all("operator type");
  all.add("dot_mul",
          {
              .help = "Two inputs of one size multiplied value by value, and by `dotmul_scale` "
                      "(default 1).",
              .infer = inferDotMul,
              .lower = lowerDotMul,
          });
  all.add("conv", convOperator(false));
  all.add("convt", convOperator(true));
  return all;
}

}  // namespace

const Registry<OperatorType>& operatorTypes() {
  static const Registry<OperatorType> all = allOperators();
  return all;
}

void inferOperator(Inference& layer, OperatorConfig& config) {
  const OperatorType& type = operatorTypes().get(config.type());
  require(config.input_indices_size() == type.operandCount,
          "its {} operator has {} operands; expected {}", config.type(),
          config.input_indices_size(), type.operandCount);
  config.clear_input_sizes();
  for (const int input : config.input_indices()) {
    require(input >= 0 && input < layer.inputCount(),
            "its {} operator has the input index {}; expected 0 to {}", config.type(), input,
            layer.inputCount() - 1);
    require(!layer.config.inputs(input).has_proj_conf(),
            "input '{}' is an operand and also has a proj_conf; list the layer once for each use",
            layer.inputName(input));
    config.add_input_sizes(layer.inputs[input].size);
  }
  const int64_t size = type.infer(layer, config);
  require(config.output_size() == 0 || config.output_size() == size,
          "its {} operator is given the size {}, but its operands make it {}", config.type(),
          config.output_size(), size);
  config.set_output_size(size);
}

}  // namespace paddle
