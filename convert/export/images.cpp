// The layers on images and volumes. The steps of sequences count as further images.

#include <algorithm>
#include <limits>

#include "convert/export/site.h"
#include "gserver/layers/image/conv_shapes.h"
#include "gserver/layers/image/image_conf.h"
#include "math/kernels/pool_bins.h"

namespace paddle::convert::exporting {
namespace {

/// One for each spatial axis.
using Slides = std::vector<Slide>;

Lengths each(const Slides& slides, int64_t Slide::*field, Lengths first = {}) {
  for (const Slide& slide : slides) first.push_back(slide.*field);
  return first;
}

Lengths dimsOf(const ImageShape& image) {
  return {kFreeLength, image.channels, image.height, image.width};
}

Lengths outputDims(const Site& site) {
  const ValueShape& shape = site.layer.output;
  return dimsOf({shape.channels, shape.height, shape.width});
}

/// The engine reads zeros wherever the last window hangs over, which ONNX says with more padding.
Settings windowsOf(const Slides& slides) {
  Lengths pads = each(slides, &Slide::padding);
  for (const Slide& slide : slides) pads.push_back(std::max(slide.padding, slide.overhang()));
  return {{"kernel_shape", each(slides, &Slide::window)},
          {"strides", each(slides, &Slide::stride)},
          {"pads", pads}};
}

Name convolveTransposed(Site& site, const Slides& slides, const Names& operands,
                        Settings settings) {
  Lengths pads = each(slides, &Slide::padding);
  Lengths extras;
  for (const Slide& slide : slides) {
    const int64_t extra = slide.padding - slide.overhang();
    // Without caffe_mode there is one more pixel even at a stride of 1, which ONNX does not allow.
    const bool isTooMuch = extra >= slide.stride;
    if (isTooMuch && slide.padding == 0) {
      throw Refusal("a transposed convolution with no caffe_mode, stride or padding");
    }
    pads.push_back(slide.padding - (isTooMuch ? 1 : 0));
    extras.push_back(extra - (isTooMuch ? 1 : 0));
  }
  settings.insert(settings.end(), {{"kernel_shape", each(slides, &Slide::window)},
                                   {"strides", each(slides, &Slide::stride)},
                                   {"pads", pads},
                                   {"output_padding", extras}});
  return site.add("ConvTranspose", operands, std::move(settings));
}

Array convolve(Site& site, int input, const ConvShape& shape, const Name& bias = "") {
  const Convolution& plane = shape.convolution.plane;
  Slides slides = {plane.y, plane.x};
  if (shape.kind.isVolume) slides.insert(slides.begin(), shape.convolution.z);
  const Lengths large = each(slides, &Slide::input, {kFreeLength, plane.in.count});
  const Lengths small = each(slides, &Slide::output, {kFreeLength, plane.out.count});

  Tensor filters = site.weightValues(input);
  if (shape.convolution.storesFiltersLast) {
    const int64_t inGroup = plane.out.count / plane.groups;
    filters =
        permuted(filters, {plane.groups, filters.size() / plane.out.count, inGroup}, {0, 2, 1});
  }
  Names operands = {
      site.read(input, shape.kind.isTransposed ? small : large),
      site.graph.constant(filters,
                          each(slides, &Slide::window, {plane.out.count, plane.groupChannels()}),
                          site.config.inputs(input).input_parameter_name())};
  if (!bias.empty()) operands.push_back(bias);
  Settings settings = {{"group", plane.groups}, {"dilations", each(slides, &Slide::dilation)}};
  if (shape.kind.isTransposed) return {convolveTransposed(site, slides, operands, settings), large};
  std::ranges::move(windowsOf(slides), std::back_inserter(settings));
  return {site.add("Conv", operands, settings), small};
}

template <bool kIsTransposed, bool kIsVolume>
Array convolution(Site& site) {
  const int64_t filters = site.config.num_filters();
  const Name bias = site.layer.bias->size == filters ? site.takeBias({filters}) : "";
  Array sum;
  for (int i = 0; i < site.inputCount(); ++i) {
    const ConvShape shape(site.config.inputs(i).conv_conf(), filters, {kIsTransposed, kIsVolume});
    const Array term = convolve(site, i, shape, i == 0 ? bias : "");
    sum = {i == 0 ? term.name : site.add("Add", {sum.name, term.name}), term.dims};
  }
  return sum;
}

PoolKind poolKind(const std::string& type, bool countsPadding) {
  if (type.find("max") != std::string::npos) return PoolKind::Max;
  return countsPadding || type == "cudnn-avg-incl-pad-pool" ? PoolKind::AverageOfWindow
                                                            : PoolKind::Average;
}

/// Pools one axis by gathering each window, for the windows that ONNX's pools do not have: uneven
/// ones, and those that lie outside the image, which give 0.
Name poolBins(Site& site, const Name& x, const BinnedPooling& pool, const Slides& slides,
              int64_t index) {
  const Slide& slide = slides[index];
  int64_t widest = 1;
  for (int64_t i = 0; i < slide.output; ++i) widest = std::max(widest, pool.binOf(slide, i).size());
  const bool isMax = pool.kind == PoolKind::Max;
  const bool countsPadding = pool.kind == PoolKind::AverageOfWindow && !pool.isAdaptive;
  Lengths places;
  std::vector<float> factors;
  for (int64_t i = 0; i < slide.output; ++i) {
    const PoolBin bin = pool.binOf(slide, i);
    const auto count = static_cast<float>(countsPadding ? slide.window : bin.size());
    for (int64_t at = bin.begin; at < bin.begin + widest; ++at) {
      places.push_back(bin.size() == 0 ? 0 : std::min(at, bin.end - 1));
      const bool counts = isMax ? bin.size() > 0 : at < bin.end;
      factors.push_back(counts ? 1 / (isMax ? 1 : count) : 0);
    }
  }
  const int64_t axis = 2 + index;
  Lengths dims = {slide.output, widest};
  const Name windows =
      site.add("Gather", {x, site.graph.constant(Tensor::of(places), dims)}, {{"axis", axis}});
  dims.resize(1 + slides.size() - index, 1);
  const Name weighted = site.add("Mul", {windows, site.graph.constant(Tensor::of(factors), dims)});
  if (!isMax) return site.graph.sum(weighted, axis + 1, false);
  return site.add("ReduceMax", {weighted}, {{"axes", Lengths{axis + 1}}, {"keepdims", 0}});
}

Array poolAlong(Site& site, int64_t channels, Slides slides, BinnedPooling pool) {
  Name x = site.read(0, each(slides, &Slide::input, {kFreeLength, channels}));
  const Lengths dims = each(slides, &Slide::output, {kFreeLength, channels});
  const bool isMax = pool.kind == PoolKind::Max;
  const auto all = [&](bool (*holds)(const Slide&)) { return std::ranges::all_of(slides, holds); };
  if (pool.isAdaptive && all([](const Slide& s) { return s.input % s.output == 0; })) {
    pool.isAdaptive = false;
    for (Slide& slide : slides) slide.window = slide.stride = slide.input / slide.output;
  }
  if (pool.isAdaptive ||
      !all([](const Slide& s) { return std::max(s.padding, s.overhang()) < s.window; })) {
    for (int64_t i = 0; i < std::ssize(slides); ++i) x = poolBins(site, x, pool, slides, i);
    return {x, dims};
  }
  if (all([](const Slide& s) { return s.window == s.input && s.padding == 0 && s.output == 1; })) {
    return {site.add(isMax ? "GlobalMaxPool" : "GlobalAveragePool", {x}), dims};
  }
  Settings settings = windowsOf(slides);
  if (pool.kind == PoolKind::AverageOfWindow) settings.emplace_back("count_include_pad", 1);
  return {site.add(isMax ? "MaxPool" : "AveragePool", {x}, settings), dims};
}

Array pool(Site& site) {
  const PoolConfig& conf = site.config.inputs(0).pool_conf();
  Slides slides = {
      {conf.img_size_y(), conf.output_y(), conf.size_y(), conf.stride_y(), conf.padding_y()},
      {conf.img_size(), conf.output_x(), conf.size_x(), conf.stride(), conf.padding()}};
  if (site.config.type() == "pool3d") {
    slides.insert(slides.begin(), {conf.img_size_z(), conf.output_z(), conf.size_z(),
                                   conf.stride_z(), conf.adaptive() ? 0 : conf.padding_z()});
  }
  BinnedPooling shape;
  shape.kind = poolKind(conf.pool_type(), conf.has_exclude_mode() && !conf.exclude_mode());
  shape.isAdaptive = conf.adaptive();
  return poolAlong(site, conf.channels(), slides, shape);
}

/// Equal windows that cover `length`, with what they have to spare split between the two ends.
Slide centredWindows(int64_t length, int64_t count) {
  const int64_t window = (length + count - 1) / count;
  return {length, count, window, window, (window * count - length + 1) / 2};
}

Array pyramid(Site& site) {
  const SppConfig& conf = site.config.inputs(0).spp_conf();
  const ImageShape image = imageIn(conf.image_conf());
  BinnedPooling shape;
  shape.kind = poolKind(conf.pool_type(), false);
  Names levels;
  for (uint32_t level = 0; level < conf.pyramid_height(); ++level) {
    const int64_t count = int64_t{1} << level;
    const Slides slides = {centredWindows(image.height, count), centredWindows(image.width, count)};
    levels.push_back(site.add("Flatten", {poolAlong(site, image.channels, slides, shape).name}));
  }
  return {site.add("Concat", levels, {{"axis", 1}}), {kFreeLength, site.size()}};
}

Array normalizeByBatch(Site& site) {
  if (site.steps) throw Refusal("batch_norm of a sequence, with use_global_stats: false");
  const int64_t channels = site.layer.output.channels;
  const Lengths dims = {kFreeLength, channels, site.size() / channels};
  const auto mean = [&](const Name& x) {
    return site.add("ReduceMean", {x}, {{"axes", Lengths{0, 2}}});
  };
  const Name x = site.read(0, dims);
  const Name centred = site.add("Sub", {x, mean(x)});
  const Name variance = site.add(
      "Add", {mean(site.add("Mul", {centred, centred})), site.graph.number(site.config.epsilon())});
  const Name gain = site.add("Div", {site.weight(0, {channels, 1}), site.add("Sqrt", {variance})});
  return {site.add("Mul", {centred, gain}), dims};
}

Array batchNorm(Site& site) {
  if (site.config.has_use_global_stats() && !site.config.use_global_stats()) {
    return normalizeByBatch(site);
  }
  const int64_t channels = site.layer.output.channels;
  Lengths dims = site.inputs[0].array.dims;
  const bool fits = dims.size() > 1 && dims[0] >= kFreeLength && dims[1] == channels &&
                    productOf(std::span(dims).subspan(1)) == site.size();
  if (!fits) dims = {kFreeLength, channels, site.size() / channels};
  Name shift = site.takeBias({channels});
  if (shift.empty()) shift = site.graph.constant(Tensor::zeros(cpu(), {channels}), {channels});
  std::vector<float> variances = site.weightValues(2).toVector<float>();
  for (float& variance : variances) variance = std::max(variance, 0.F);
  const Name variance = site.graph.constant(Tensor::of(variances), {channels},
                                            site.config.inputs(2).input_parameter_name());
  return {site.add("BatchNormalization",
                   {site.read(0, dims), site.weight(0, {channels}), shift,
                    site.weight(1, {channels}), variance},
                   {{"epsilon", static_cast<float>(site.config.epsilon())}}),
          dims};
}

Array channelNorm(Site& site) {
  const NormConfig& conf = site.config.inputs(0).norm_conf();
  const Lengths dims = outputDims(site);
  const Name x = site.read(0, dims);
  const Name squares = site.add("Mul", {x, x});
  if (conf.norm_type() == "cross-channel-norm") {
    const Name sums = site.add("Add", {site.graph.sum(squares, 1, true), site.graph.number(1e-6)});
    const Name unit = site.add("Div", {x, site.add("Sqrt", {sums})});
    return {site.add("Mul", {unit, site.weight(0, {dims[1], 1, 1})}), dims};
  }
  const int64_t size = conf.size();
  const auto alpha =
      static_cast<float>(conf.scale() * double(site.config.type() == "mkldnn_lrn" ? 1 : size));
  const auto beta = static_cast<float>(conf.pow());
  // ONNX Runtime's LRN takes no others.
  if (size % 2 == 1 && alpha > 0 && beta > 0) {
    return {site.add("LRN", {x}, {{"size", size}, {"alpha", alpha}, {"beta", beta}}), dims};
  }
  const Name means =
      site.add("AveragePool", {site.graph.reshape(squares, {-1, 1, dims[1], dims[2] * dims[3]})},
               {{"kernel_shape", Lengths{size, 1}},
                {"pads", Lengths{(size - 1) / 2, 0, size / 2, 0}},
                {"count_include_pad", 1}});
  const Name scaled = site.add("Mul", {site.graph.reshape(means, dims), site.graph.number(alpha)});
  const Name base = site.add("Add", {scaled, site.graph.number(1)});
  return {site.add("Mul", {x, site.add("Pow", {base, site.graph.number(-beta)})}), dims};
}

Array maxOut(Site& site) {
  const Lengths dims = outputDims(site);
  Lengths rivals = dims;
  rivals.insert(rivals.begin() + 2, site.config.inputs(0).maxout_conf().groups());
  return {site.add("ReduceMax", {site.read(0, rivals)}, {{"axes", Lengths{2}}, {"keepdims", 0}}),
          dims};
}

Array pad(Site& site) {
  const PadConfig& conf = site.config.inputs(0).pad_conf();
  const Name pads = site.graph.integers({0, conf.pad_c(0), conf.pad_h(0), conf.pad_w(0),  //
                                         0, conf.pad_c(1), conf.pad_h(1), conf.pad_w(1)});
  return {site.add("Pad", {site.read(0, dimsOf(imageIn(conf.image_conf()))), pads}),
          outputDims(site)};
}

Array crop(Site& site) {
  const LayerConfig& config = site.config;
  const Lengths dims = outputDims(site);
  Name x = site.read(0, dimsOf(imageIn(config.inputs(0).image_conf())));
  for (int axis = std::max(1, config.axis()); axis < 4; ++axis) {
    const int place = config.offset_size() == 1 ? 0 : axis - config.axis();
    const int64_t offset = config.offset().empty() ? 0 : config.offset(place);
    x = site.graph.slice(x, axis, offset, offset + dims[axis]);
  }
  return {x, dims};
}

Array rotate(Site& site) {
  const Lengths dims = outputDims(site);
  const Name x = site.read(0, {kFreeLength, dims[1], dims[3], dims[2]});
  const Name flipped = site.graph.slice(x, 2, -1, std::numeric_limits<int64_t>::min(), -1);
  return {site.add("Transpose", {flipped}, {{"perm", Lengths{0, 1, 3, 2}}}), dims};
}

Array switchOrder(Site& site) {
  if (site.steps && site.size() != site.sizeOf(0)) throw Refusal("switch_order of a sequence");
  const int64_t known = site.inputs[0].shape.channels;
  const int64_t channels = known > 0 ? known : imageOf(site.layer, 0, {}).channels;
  const int64_t pixels = site.sizeOf(0) / channels;
  site.share = site.inputs[0].share;
  const Name x = site.read(0, {kFreeLength, channels, pixels});
  const Array moved = {site.add("Transpose", {x}, {{"perm", Lengths{0, 2, 1}}}),
                       {kFreeLength, pixels, channels}};
  return site.asRows(reshaped(site.graph, moved, rowDims(site.steps, {site.size()}), site.steps));
}

}  // namespace

Array convolveProjection(Site& site, int input) {
  const ProjectionConfig& config = site.config.inputs(input).proj_conf();
  return convolve(site, input,
                  {config.conv_conf(), config.num_filters(), {config.type() == "convt"}});
}

Mappers imageMappers() {
  return {
      {"exconv", {convolution<false, false>}},
      {"exconvt", {convolution<true, false>}},
      {"conv3d", {convolution<false, true>}},
      {"deconv3d", {convolution<true, true>}},
      {"pool", {pool}},
      {"pool3d", {pool}},
      {"spp", {pyramid}},
      {"batch_norm", {batchNorm}},
      {"frozen_batch_norm", {batchNorm}},
      {"norm", {channelNorm}},
      {"mkldnn_lrn", {channelNorm}},
      {"maxout", {maxOut}},
      {"pad", {pad}},
      {"crop", {crop}},
      {"rotate", {rotate}},
      {"switch_order", {switchOrder}},
  };
}

}  // namespace paddle::convert::exporting
