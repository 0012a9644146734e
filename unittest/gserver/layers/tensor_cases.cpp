#include <fmt/format.h>

#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::string read(const std::string& layer, const std::string& dims) {
  return fmt::format(R"(inputs {{ input_layer_name: "{}" dims: [{}] }})", layer, dims);
}

std::string weight(const std::string& dims) {
  return fmt::format(R"(inputs {{ input_layer_name: "a" dims: [{}]
                         param_attr {{ name: "w" initial_mean: 1 initial_std: 0.3 }} }})",
                     dims);
}

std::string onTensors(const std::string& type, const std::string& inputs,
                      const std::string& options) {
  return fmt::format(R"(layers {{ type: "tensor_{}" {} tensor {{ {} }} }})", type, inputs, options);
}

std::string function(const std::string& name, const std::string& inputs,
                     const std::string& more = "") {
  return onTensors("elementwise", inputs, fmt::format(R"(function: "{}" {})", name, more));
}

std::vector<LayerCase> tensorCases() {
  const std::string ab = input("a", "size: 12") + input("b", "size: 12");
  const std::string a = read("a", "-1, 3, 4");
  const std::string b = read("b", "-1, 3, 4");
  const std::string abc = ab + input("c", "size: 4");
  const std::string c = read("c", "-1, 1, 4");
  const std::string positive =
      input("a", "size: 12", "positive") + input("c", "size: 4", "positive");
  const std::string outputs = R"(output_layer_names: ["one", "two"])";
  const auto named = [](const char* name, const std::string& inputs) {
    return fmt::format(R"(name: "{}" {})", name, inputs);
  };
  std::vector<LayerCase> cases = {
      {"tensor_reshape",
       ab + onTensors("reshape", a, "dims: [-1, 2]") + R"(layers { type: "fc" size: 2 })"},
      {"tensor_reshape_to_sequences",
       ab + onTensors("reshape", a, "dims: [-1, 4] steps: 3") + R"(layers { type: "average" })"},
      {"tensor_reshape_of_weight", ab + onTensors("reshape", weight("2, 3"), "dims: [3, 2]") +
                                       onTensors("matmul", read("a", "-1, 3") + "inputs {}", "")},
      {"tensor_transpose", ab + onTensors("transpose", a, "axes: [2, 0, 1]")},
      {"tensor_slice",
       ab + onTensors("slice", a, "axes: [2, 0] starts: [-1, 1] ends: [0, 99] steps: [-2, 2]")},
      {"tensor_concat", abc + onTensors("concat", a + c + a, "axes: -2")},
      {"tensor_gather_rows",
       ab + data("label", 5) +
           onTensors("gather", weight("5, 2") + read("label", "-1, 3"), "axes: 0")},
      {"tensor_gather_inside",
       ab + data("label", 3) + onTensors("gather", a + read("label", "-1"), "axes: 1")},
      {"tensor_matmul_stacks", ab + onTensors("matmul", a + b, "transpose_y: true")},
      {"tensor_matmul_transposed", ab + onTensors("matmul", a + b, "transpose_x: true")},
      {"tensor_matmul_by_weight", ab + onTensors("matmul", a + weight("4, 2"), "")},
      {"tensor_matmul_repeated", ab + onTensors("matmul", weight("2, 3") + a, "")},
      {"tensor_matmul_by_vector", ab + onTensors("matmul", a + weight("4"), "")},
      {"tensor_weight_first", ab + function("subtract", weight("3, 1") + a)},
      {"tensor_weight_inside", ab + function("multiply", a + weight("4"))},
      {"tensor_number_first", ab + function("subtract", a + " reversed: true", "values: 2")},
      {"tensor_chain", ab + function("multiply", a + b) + function("tanh", "") +
                           function("subtract", R"(inputs { input_layer_name: "a" } inputs {})")},
      {"tensor_for_each_row",
       ab + input("r", "size: 1") + function("multiply", a + read("r", "-1, 1, 1"))},
      {"tensor_ids", data("label", 5) +
                         function("modulo", read("label", "-1") + " size: 3", "values: 3") +
                         R"(layers { type: "embedding" size: 2 })"},
      {"tensor_argmax", ab + onTensors("reduce", a, R"(function: "argmax" axes: 2)") +
                            R"(layers { type: "embedding" size: 2 })"},
      {"tensor_expand", abc + onTensors("expand", c, "dims: [2, -1, 3, 4]")},
      {"tensor_expand_for_batch", ab + onTensors("expand", weight("1, 2") + a, "dims: [-1, 3, 2]")},
      {"tensor_softmax_inside", ab + onTensors("softmax", a, "axes: 1")},
      {"tensor_log_softmax", ab + onTensors("softmax", a, R"(function: "log_softmax" axes: 2)")},
      {"tensor_cumsum", ab + onTensors("cumsum", a, "axes: 1")},
      {"tensor_top_k", ab + onTensors("top_k", named("places", a), "axes: 1 dims: 2") +
                           onTensors("gather_elements", b + read("places", "-1, 2, 4"), "axes: 1")},
      {"tensor_conv",
       ab + onTensors("conv", a + weight("3, 1, 2") + " num_filters: 3", "steps: 1 dims: 2")},
      {"tensor_conv_transposed",
       ab + onTensors("conv",
                      read("a", "-1, 2, 2, 1, 3") + weight("2, 3, 2, 1, 2") + " num_filters: 3",
                      R"(function: "conv_transpose" steps: [1, 1, 2] dims: [2, 1, 1])")},
      {"tensor_power", positive + function("power", a + c)},
      {"tensor_divide", positive + function("divide", a + c)},
      {"tensor_clip", ab + function("clip", a, "values: [-0.5, 0.5]")},
      {"tensor_where", abc + function("greater", named("is", a), "values: 0") +
                           function("where", read("is", "-1, 3, 4") + b + c)},
  };
  for (const char* name : {"sum", "mean", "max", "min"}) {
    cases.push_back({fmt::format("tensor_{}", name),
                     ab + onTensors("reduce", a, fmt::format(R"(function: "{}" axes: 1)", name))});
  }
  cases.push_back({"tensor_sum_of_ends",
                   ab + onTensors("reduce", a, R"(function: "sum" axes: [0, 2] keep_dims: true)")});
  for (const char* name : {"constant", "reflect", "edge", "wrap"}) {
    const std::string options =
        fmt::format(R"(function: "{}" axes: [1, 2] starts: [2, 0] ends: [1, 5])", name);
    cases.push_back({fmt::format("tensor_pad_{}", name), ab + onTensors("pad", a, options)});
  }
  for (const char* name : {"nearest", "linear", "cubic"}) {
    const std::string options = fmt::format(
        R"(function: "{}" axes: [1, 2] dims: [5, 3] values: [0.6, -0.2, 1.3, 0])", name);
    cases.push_back({fmt::format("tensor_resize_{}", name), ab + onTensors("resize", a, options)});
  }
  for (const char* name : {"negative", "softplus", "sin", "cos"}) {
    cases.push_back({fmt::format("tensor_{}", name), ab + function(name, a)});
  }
  const std::string one = named("one", a + b);
  const std::string two = named("two", c + a);
  for (const char* name :
       {"add", "subtract", "multiply", "maximum", "minimum", "leaky_relu", "elu"}) {
    cases.push_back(
        {fmt::format("tensor_{}", name),
         fmt::format("{}{}{}{}", abc, function(name, one), function(name, two), outputs)});
  }
  return cases;
}

const bool kTensorCasesAdded = addLayerCases(tensorCases());

}  // namespace
}  // namespace paddle::test
