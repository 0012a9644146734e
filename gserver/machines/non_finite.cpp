#include "gserver/machines/non_finite.h"

#include <fmt/core.h>

#include "gserver/machines/frame.h"
#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "proto/model_config.pb.h"

namespace paddle {
namespace {

bool isBroken(const Argument& argument) {
  const Tensor& floats = argument.isDense() ? argument.value : argument.sparse.values;
  return floats && !allFinite(floats);
}

}  // namespace

std::optional<std::string> describeNonFinite(const ModelConfig& model, Graph graph,
                                             const Arguments& inputs, PassType pass,
                                             const Random& random) {
  for (int i = 0; i < model.input_layer_names_size(); ++i) {
    if (isBroken(inputs[i])) {
      return fmt::format("the data of layer '{}' holds a NaN or an infinity",
                         model.input_layer_names(i));
    }
  }
  Profile unused;
  const auto plan = std::make_shared<Plan>(std::move(graph), model, unused);
  std::optional<std::string> first;
  const auto inspect = [&](const Plan::Step& step, const Forward& call) {
    if (first || !isBroken(call.output)) return;
    first = fmt::format("{} is the first whose output holds a NaN or an infinity", step.label);
    for (const ValueId operand : step.node.operands) {
      const Parameter* parameter = plan->values[operand].parameter;
      if (parameter != nullptr && !allFinite(parameter->value())) {
        *first += fmt::format("; so does its parameter '{}'", parameter->name());
      }
    }
  };
  const FlushDenormals flush;
  const Frame frame(plan, inputs, {.pass = pass, .random = random}, inspect);
  return first;
}

}  // namespace paddle
