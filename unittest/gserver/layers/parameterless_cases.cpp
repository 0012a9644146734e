#include <fmt/core.h>

#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> rowCases() {
  const std::string a = input("a", "size: 5");
  const std::string ab = a + input("b", "size: 5");
  const std::string w = input("w", "size: 1");
  const std::string longer = a + input("b", "size: 15");
  const std::string positive = input("a", "size: 5", "positive");
  const std::string both = R"(input: ["a", "b"])";
  return {
      {"cos", ab + layer("cos", both + " cos_scale: -2")},
      {"cos_with_data", a + data("b", 5) + layer("cos", both)},
      {"cos_vm", longer + layer("cos_vm", both + " cos_scale: 1.5")},
      {"dot_prod", ab + layer("dot_prod", both)},
      {"dot_prod_with_itself", a + layer("dot_prod", R"(input: ["a", "a"])")},
      {"l2_distance", ab + layer("l2_distance", both)},
      {"sum_to_one_norm", positive + layer("sum_to_one_norm")},
      {"row_l2_norm", a + layer("row_l2_norm")},
      {"slope_intercept", a + layer("slope_intercept", "slope: -1.5 intercept: 2")},
      {"clip", a + layer("clip", "inputs { clip_conf { min: -0.4 max: 0.6 } }")},
      {"scaling", w + a + layer("scaling", R"(input: ["w", "a"])")},
      {"scaling_by_itself", w + layer("scaling", R"(input: ["w", "w"])")},
      {"interpolation", w + ab + layer("interpolation", R"(input: ["w", "a", "b"])")},
      {"power", w + positive + layer("power", R"(input: ["w", "a"])")},
      {"out_prod", longer + layer("out_prod", both)},
      {"out_prod_with_itself", a + layer("out_prod", R"(input: ["a", "a"])")},
      {"convex_comb", longer + layer("convex_comb", both)},
      {"conv_shift", a + input("b", "size: 3") + layer("conv_shift", both)},
      {"conv_shift_long_filter", longer + layer("conv_shift", both)},
      {"conv_shift_of_data", data("a", 4) + input("b", "size: 3") + layer("conv_shift", both)},
      {"repeat_rows", a + layer("featmap_expand", R"(num_filters: 3 active_type: "tanh")")},
      {"repeat_values", a + layer("featmap_expand", R"(num_filters: 3 user_arg: "as_col_vec")")},
      {"multiplex",
       data("label", 3) + ab + layer("multiplex", R"(input: ["label", "a", "b", "a"])")},
      {"trans", input("a", "size: 19") + layer("trans") + layer("slope_intercept", "slope: 2")},
      {"resize", a + layer("resize", "size: 3") + layer("fc", "size: 2")},
      {"maxid", data("a", 5) + layer("maxid", "beam_size: 2")},
      {"sampling_id", data("unit", 3) + layer("sampling_id")},
      {"eos_id", data("label", 3) + layer("eos_id", "eos_id: 1")},
      {"print", data("label", 3) + layer("print", R"(user_arg: "%s")") + a},
  };
}

std::vector<LayerCase> poolingCases() {
  const std::string rows = input("a", "size: 4", "sequence");
  return {
      {"max", rows + layer("max", R"(active_type: "tanh")")},
      {"max_windows", rows + layer("max", "seq_pool_stride: 2")},
      {"max_index", rows + layer("max", "output_max_index: true")},
      {"average", rows + layer("average")},
      {"average_windows",
       rows + layer("average", R"(average_strategy: "squarerootn" seq_pool_stride: 2)")},
      {"last", rows + layer("seqlastins")},
      {"first_windows", rows + layer("seqlastins", "select_first: true seq_pool_stride: 2")},
  };
}

const bool kParameterlessCasesAdded = addLayerCases(rowCases()) && addLayerCases(poolingCases());

}  // namespace
}  // namespace paddle::test
