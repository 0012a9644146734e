// Detection, and the image layers that have no window.

#include <fmt/format.h>

#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

/// `size` random numbers from 0.2 to 0.8 in each row, times `slope` plus `intercept`.
std::string numbers(const std::string& name, int size, float slope, float intercept) {
  return data("unit_sequence_" + name, size) +
         fmt::format(R"(layers {{ name: "{}" type: "slope_intercept" slope: {} intercept: {} }})",
                     name, slope, intercept);
}

std::vector<LayerCase> transformCases() {
  const std::string x = image("x", 4, 3, 5);
  const std::string blocked =
      image("x", 2, 4, 5) +
      R"(layers { name: "c" type: "conv" num_filters: 32 conv { filter_size: 2 } })";
  return {
      {"response_norm",
       x + R"(layers { type: "norm" inputs { norm_conf { size: 4 scale: 0.7 pow: 0.6 } } })"},
      {"response_norm_in_blocks", blocked + R"(
           layers { name: "n" type: "mkldnn_lrn" inputs { norm_conf { size: 5 scale: 2 pow: 0.75 } } }
           layers { type: "addto" input: ["n", "c"] })"},
      {"cross_channel_norm",
       x + R"(layers { type: "norm" inputs { norm_conf { norm_type: "cross-channel-norm" } } })"},
      {"maxout", x + R"(layers { type: "maxout" inputs { maxout_conf { groups: 2 } } })"},
      {"maxout_of_vector", input("x", "size: 6") + R"(
           layers { type: "maxout" inputs { maxout_conf { groups: 3 image_conf { channels: 6 } } } })"},
      {"pad", x + R"(layers { type: "pad" inputs { pad_conf { pad_c: [1, 0] pad_w: [2, 1] } } })"},
      {"crop", x + R"(layers { type: "crop" axis: 1 offset: [1, 0, 2] shape: [1, 2, 2, 3] })"},
      {"crop_like", x + image("y", 4, 2, 3) + R"(
           layers { name: "c" type: "crop" input: ["x", "y"] offset: 1 }
           layers { type: "concat" input: ["c", "x", "y"] })"},
      {"rotate", x + R"(layers { type: "rotate" height: 3 width: 5 })"},
      {"bilinear_interp", x + R"(layers { type: "bilinear_interp"
           inputs { bilinear_interp_conf { out_size_y: 8 out_size_x: 4 } } })"},
      {"bilinear_interp_to_a_line", x + R"(layers { type: "bilinear_interp"
           inputs { bilinear_interp_conf { out_size_y: 1 out_size_x: 11 } } })"},
      {"switch_order", x + R"(layers { type: "switch_order" active_type: "tanh"
                                       reshape_conf { height_axis: [0, 1] } })"},
      {"scale_sub_region", x + numbers("two", 1, 0, 2) + numbers("three", 1, 0, 3) + R"(
           layers { name: "box" type: "concat" input: ["two", "three", "two", "two", "two", "three"] }
           layers { type: "scale_sub_region"
                    inputs { input_layer_name: "x" scale_sub_region_conf { value: -2 } }
                    inputs { input_layer_name: "box" } })"},
  };
}

std::vector<LayerCase> detectionCases() {
  // Three images, the first without truths.
  const std::string detector = data("any_sequence", 12) + R"(
      layers { name: "mean" type: "average" }
      layers { name: "map" type: "pad" inputs { pad_conf { image_conf { channels: 2 } } } }
      layers { name: "priors" type: "priorbox"
               inputs { input_layer_name: "map"
                        priorbox_conf { min_size: 1 aspect_ratio: 2 variance: [1, 1, 2, 2] } }
               inputs { input_layer_name: "map" } }
      layers { name: "offsets" type: "conv" input: "map" num_filters: 12 conv { filter_size: 1 } }
      layers { name: "logits" type: "conv" input: "map" num_filters: 9 conv { filter_size: 1 } })";
  const std::string maps =
      R"(inputs { input_layer_name: "offsets" } inputs { input_layer_name: "logits" })";
  const std::string corners =
      numbers("one", 1, 0, 1) + numbers("low", 2, 0.5, 0) + numbers("high", 2, 0.5, 0.5);
  return {
      {"multibox_loss", detector + corners + R"(
           layers { name: "truths" type: "concat" input: ["one", "low", "high", "one"] }
           layers { type: "multibox_loss"
                    inputs { input_layer_name: "priors" multibox_loss_conf { num_classes: 3 } }
                    inputs { input_layer_name: "truths" })" +
                            maps + "}"},
      {"detection_output",
       detector + R"(
           layers { type: "detection_output"
                    inputs { input_layer_name: "priors"
                             detection_output_conf { num_classes: 3 keep_top_k: 5 } })" +
           maps + "}",
       /*hasTrueGradient=*/false},
      {"roi_pool", image("x", 2, 5, 6) + corners + R"(
           layers { name: "regions" type: "concat" input: ["one", "low", "high"] }
           layers { type: "roi_pool"
                    inputs { input_layer_name: "x"
                             roi_pool_conf { pooled_height: 2 pooled_width: 3 spatial_scale: 7 } }
                    inputs { input_layer_name: "regions" } })"},
  };
}

const bool kTransformsAdded = addLayerCases(transformCases());
const bool kDetectionAdded = addLayerCases(detectionCases());

}  // namespace
}  // namespace paddle::test
