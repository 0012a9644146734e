// Resizing, and the other layers on tensors that give axes new lengths.

#include "gserver/layers/tensor/resampling.h"

#include <algorithm>
#include <cmath>

#include "convert/export/operands.h"

namespace paddle::convert::exporting {
namespace {

/// To the height and width of `dims`.
Name resized(OnnxGraph& graph, const Name& images, const Lengths& dims, Settings settings) {
  // Scales would be rounded, and sizes must include the batch's.
  const Name leading = graph.slice(graph.add("Shape", {images}), 0, 0, 2);
  const Name sizes =
      graph.add("Concat", {leading, graph.integers({dims[2], dims[3]})}, {{"axis", 0}});
  return graph.add("Resize", {images, "", "", sizes}, std::move(settings));
}

Array bilinearInterp(Site& site) {
  const ImageConfig& from = site.config.inputs(0).bilinear_interp_conf().image_conf();
  const ValueShape& to = site.layer.output;
  const Lengths dims = {kFreeLength, to.channels, to.height, to.width};
  const Name x = site.read(0, {kFreeLength, to.channels, from.img_size_y(), from.img_size()});
  return {resized(site.graph, x, dims,
                  {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}),
          dims};
}

Array convolveTensor(Site& site) {
  const TensorConfig& config = site.config.tensor();
  const Operands x(site);
  const bool isTransposed = config.function() == "conv_transpose";
  const int64_t filters = site.config.num_filters();
  const Settings settings = {{"group", (isTransposed ? filters : x.dims[0][1]) / x.dims[1][1]},
                             {"strides", Lengths(config.steps().begin(), config.steps().end())},
                             {"dilations", Lengths(config.dims().begin(), config.dims().end())}};
  return x.result(site.add(isTransposed ? "ConvTranspose" : "Conv", x.names, settings),
                  resampledLengths(site.layer));
}

/// Gathers and weighs the very places that the engine reads, one axis after another.
Name sumsOfTaps(const Operands& x) {
  OnnxGraph& graph = x.site.graph;
  Name values = x.names[0];
  for (int index = 0; const int axis : x.axes()) {
    if (x.dims[0][axis] == kFreeLength) throw Refusal("resampling along the batch's axis");
    const Taps taps = resamplingTaps(x.site.layer, index++, x.dims[0][axis]);
    std::vector<std::vector<Taps::Tap>> byPlace(taps.toLength);
    for (const Taps::Tap& tap : taps.all) byPlace[tap.to].push_back(tap);
    const int64_t most = std::ssize(std::ranges::max(byPlace, {}, &std::vector<Taps::Tap>::size));
    Lengths places;
    std::vector<float> weights;
    for (std::vector<Taps::Tap>& own : byPlace) {
      own.resize(most, {.from = own.front().from, .weight = 0});
      std::ranges::transform(own, std::back_inserter(places), &Taps::Tap::from);
      std::ranges::transform(own, std::back_inserter(weights), &Taps::Tap::weight);
    }
    Lengths dims = most == 1 ? Lengths{taps.toLength} : Lengths{taps.toLength, most};
    values =
        graph.add("Gather", {values, graph.constant(Tensor::of(places), dims)}, {{"axis", axis}});
    if (most == 1) continue;
    dims.resize(1 + x.dims[0].size() - axis, 1);
    values = graph.sum(graph.add("Mul", {values, graph.constant(Tensor::of(weights), dims)}),
                       axis + 1, false);
  }
  return values;
}

Array padTensor(Site& site) {
  const TensorConfig& config = site.config.tensor();
  const Operands x(site);
  const std::string mode = config.function().empty() ? "constant" : config.function();
  const Lengths& given = x.dims[0];
  Lengths pads(2 * given.size());
  // Opset 17 cannot wrap, and runtimes reflect only once.
  bool fitsOperator = mode != "wrap";
  bool keepsFreeAxis = true;
  for (int i = 0; const int axis : x.axes()) {
    pads[axis] = config.starts(i);
    pads[given.size() + axis] = config.ends(i);
    if (mode == "reflect" && std::max(config.starts(i), config.ends(i)) >= given[axis])
      fitsOperator = false;
    if (given[axis] == kFreeLength) keepsFreeAxis = false;
    ++i;
  }
  Names operands = {x.names[0], site.graph.integers(pads)};
  if (!config.values().empty()) operands.push_back(site.graph.number(config.values(0)));
  return x.result(fitsOperator ? site.add("Pad", operands, {{"mode", mode}}) : sumsOfTaps(x),
                  resampledLengths(site.layer), keepsFreeAxis);
}

/// ONNX's name for the places that the layer reads in an image; empty if it has none.
std::string coordinatesOf(const Operands& x) {
  const TensorConfig& config = x.site.config.tensor();
  if (x.dims[0].size() != 4 || x.axes() != std::vector{2, 3}) return "";
  std::set<std::string> fitting = {"align_corners", "asymmetric", "half_pixel"};
  for (const int i : {0, 1}) {
    const auto from = static_cast<double>(x.dims[0][2 + i]);
    const auto to = static_cast<double>(config.dims(i));
    const auto keepIf = [&](const char* name, double step, double first) {
      const double error =
          std::abs(config.values(2 * i) - step) + std::abs(config.values(2 * i + 1) - first);
      if (from < 0 || to < 2 || error > 1e-12) fitting.erase(name);
    };
    keepIf("align_corners", (from - 1) / std::max(1., to - 1), 0);
    keepIf("asymmetric", from / to, 0);
    keepIf("half_pixel", from / to, (from / to - 1) / 2);
    // Other ratios leave it to a runtime's rounding which pixel a place gets.
    const bool isExact = std::fmod(to, from) == 0 && fitting.contains("asymmetric");
    if (config.function() == "nearest" && !isExact) return "";
  }
  if (config.function() == "nearest") return "asymmetric";
  return fitting.empty() ? "" : *fitting.begin();
}

Array resize(Site& site) {
  const Operands x(site);
  const Lengths dims = resampledLengths(site.layer);
  const std::string coordinates = coordinatesOf(x);
  if (coordinates.empty()) return x.result(sumsOfTaps(x), dims);
  const float slope = site.config.has_slope() ? static_cast<float>(site.config.slope()) : -0.75F;
  return x.result(resized(site.graph, x.names[0], dims,
                          {{"mode", site.config.tensor().function()},
                           {"coordinate_transformation_mode", coordinates},
                           {"nearest_mode", "floor"},
                           {"cubic_coeff_a", slope}}),
                  dims);
}

}  // namespace

Mappers resamplingMappers() {
  return {
      {"bilinear_interp", {bilinearInterp}},
      {"tensor_conv", {convolveTensor, Reads::Anything}},
      {"tensor_pad", {padTensor, Reads::Anything}},
      {"tensor_resize", {resize, Reads::Anything}},
  };
}

}  // namespace paddle::convert::exporting
