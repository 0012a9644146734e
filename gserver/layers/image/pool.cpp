#include "gserver/layers/core/concat.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/image/geometry.h"
#include "gserver/layers/image/pool_steps.h"

namespace paddle {
namespace {

constexpr const char* kDefaultType = "max-projection";
constexpr const char* kTypeWithMask = "max-pool-with-mask";

PoolKind kindNamed(const std::string& type) {
  static const Registry<PoolKind> kKinds = [] {
    Registry<PoolKind> kinds("pool_type");
    for (const char* name : {"max", kDefaultType, "cudnn-max-pool", kTypeWithMask}) {
      kinds.add(name, PoolKind::Max);
    }
    for (const char* name : {"avg", "avg-projection", "cudnn-avg-pool"}) {
      kinds.add(name, PoolKind::Average);
    }
    kinds.add("cudnn-avg-incl-pad-pool", PoolKind::AverageOfWindow);
    return kinds;
  }();
  return kKinds.get(type);
}

PoolKind kindOf(const PoolConfig& conf) {
  const PoolKind kind = kindNamed(conf.pool_type());
  const bool countsPadding = conf.has_exclude_mode() && !conf.exclude_mode();
  return kind == PoolKind::Average && countsPadding ? PoolKind::AverageOfWindow : kind;
}

void expectNoMask(const std::string& type) {
  require(type != kTypeWithMask,
          "its pool_type is '{}', which only a 2-D pool has; expected max or avg", type);
}

BinnedPooling poolingOf(const PoolConfig& conf) {
  BinnedPooling shape;
  shape.in.count = shape.out.count = conf.channels();
  shape.y = {conf.img_size_y(), conf.output_y(), conf.size_y(), conf.stride_y(), conf.padding_y()};
  shape.x = {conf.img_size(), conf.output_x(), conf.size_x(), conf.stride(), conf.padding()};
  shape.kind = kindOf(conf);
  shape.isAdaptive = conf.adaptive();
  return shape;
}

Slide depthOf(const PoolConfig& conf) {
  return {conf.img_size_z(), conf.output_z(), conf.size_z(), conf.stride_z(), conf.padding_z()};
}

void fillWindowDefaults(PoolConfig& conf, bool isVolume) {
  require(conf.has_size_x(), "it has no window size, size_x");
  conf.set_stride(conf.stride());
  conf.set_padding(conf.padding());
  if (!conf.has_size_y()) conf.set_size_y(conf.size_x());
  if (!conf.has_stride_y()) conf.set_stride_y(conf.stride());
  if (!conf.has_padding_y()) conf.set_padding_y(conf.padding());
  if (!isVolume) return;
  if (!conf.has_size_z()) conf.set_size_z(conf.size_x());
  if (!conf.has_stride_z()) conf.set_stride_z(conf.stride());
  if (!conf.has_padding_z()) conf.set_padding_z(conf.padding());
}

bool describesWindows(const PoolConfig& conf) {
  return conf.has_size_x() || conf.has_size_y() || conf.has_size_z() || conf.has_stride() ||
         conf.has_stride_y() || conf.has_stride_z() || conf.has_padding() || conf.has_padding_y() ||
         conf.has_padding_z() || conf.has_ceil_mode();
}

void fillPoolDefaults(PoolConfig& conf, bool isVolume) {
  require(isVolume || conf.size_z() == 1, "size_z is {}; this layer is 2-D", conf.size_z());
  if (conf.adaptive()) {
    require(!describesWindows(conf),
            "it is adaptive, and also has a window size, stride, padding or ceil_mode; expected "
            "only the output's lengths");
  } else {
    fillWindowDefaults(conf, isVolume);
  }
  if (!conf.has_pool_type()) conf.set_pool_type(kDefaultType);
  if (!conf.has_output_y()) conf.set_output_y(conf.output_x());
  if (isVolume && !conf.has_output_z()) conf.set_output_z(conf.output_x());
}

/// A complete config does not record its rounding, so a length that it gives is believed.
int64_t outputLength(const PoolConfig& conf, const Slide& slide, std::string_view axis) {
  if (conf.adaptive()) {
    require(slide.output > 0, "it is adaptive, and its output {} is 0; expected 1 or more", axis);
    return slide.output;
  }
  if (slide.output == 0) {
    return windowCount(slide, conf.ceil_mode() ? Rounding::Up : Rounding::Down, axis);
  }
  const int64_t most = windowCount(slide, Rounding::Up, axis);
  require(slide.output == most || slide.output == windowCount(slide, Rounding::Down, axis),
          "its output {} is given as {}, but its windows make it {}", axis, slide.output, most);
  return slide.output;
}

template <bool kIsVolume>
void inferPool(Inference& layer) {
  PoolConfig& conf = *layer.config.mutable_inputs(0)->mutable_pool_conf();
  fillPoolDefaults(conf, kIsVolume);
  const VolumeShape input =
      volumeOrImageOf(layer, 0, kIsVolume,
                      {conf.channels(), conf.has_img_size_z() ? conf.img_size_z() : 0,
                       conf.img_size_y(), conf.img_size()});
  conf.set_channels(input.channels);
  conf.set_img_size_y(input.height);
  conf.set_img_size(input.width);

  const BinnedPooling shape = poolingOf(conf);
  conf.set_output_y(outputLength(conf, shape.y, "height"));
  conf.set_output_x(outputLength(conf, shape.x, "width"));
  VolumeShape output{input.channels, 1, conf.output_y(), conf.output_x()};
  if (kIsVolume) {
    expectNoMask(conf.pool_type());
    conf.set_img_size_z(input.depth);
    conf.set_output_z(outputLength(conf, depthOf(conf), "depth"));
    output.depth = conf.output_z();
  }
  conf.clear_ceil_mode();
  output.describe(layer.output);
  if (conf.pool_type() == kTypeWithMask) {
    layer.moreOutputs["mask"] = {.size = layer.output.size,
                                 .sequenceLevels = layer.output.sequenceLevels};
  }
}

ValueId lowerPool(const Inference& layer, Lowering& graph) {
  const BinnedPooling shape = poolingOf(layer.config.inputs(0).pool_conf());
  if (layer.moreOutputs.contains("mask")) {
    graph.nameOutput("mask", addMaximaMask(shape, graph.input(0), graph));
  }
  return addPool(shape, graph.input(0), graph);
}

const bool kPoolRegistered = registerLayer({
    .name = "pool",
    .help =
        "The maximum or the mean of each window of each channel, as "
        "[`pool_conf`](images.md#pooling) describes. With `adaptive`, the windows are those that "
        "give `output_x` by `output_y` pixels. The `pool_type` `max-pool-with-mask` has a further "
        "output, `mask`, with y * width + x of each maximum.",
    .aliases = {"mkldnn_pool"},
    .fields = {"pool_conf"},
    .infer = inferPool<false>,
    .lower = lowerPool,
});

/// Pools each plane, and then the planes as the lines of an image. In this order the first maximum
/// of a window still wins.
ValueId lowerVolumePool(const Inference& layer, Lowering& graph) {
  const PoolConfig& conf = layer.config.inputs(0).pool_conf();
  BinnedPooling inPlanes = poolingOf(conf);
  BinnedPooling acrossPlanes = inPlanes;
  acrossPlanes.y = depthOf(conf);
  inPlanes.in.count = inPlanes.out.count = inPlanes.in.count * acrossPlanes.y.input;
  const int64_t pixels = inPlanes.y.output * inPlanes.x.output;
  acrossPlanes.x = {.input = pixels, .output = pixels};

  const ValueId planes = addPool(inPlanes, graph.input(0), graph);
  const Slide eachPlane{.input = acrossPlanes.y.input, .output = acrossPlanes.y.input};
  return acrossPlanes.y == eachPlane ? planes : addPool(acrossPlanes, planes, graph);
}

const bool kVolumePoolRegistered = registerLayer({
    .name = "pool3d",
    .help = "As `pool`, over a [volume](images.md#volumes). The `_z` fields of `pool_conf` are for "
            "the depth.",
    .fields = {"pool_conf"},
    .infer = inferPool<true>,
    .lower = lowerVolumePool,
});

void inferPyramid(Inference& layer) {
  constexpr uint32_t kMostLevels = 16;
  SppConfig& conf = *layer.config.mutable_inputs(0)->mutable_spp_conf();
  require(conf.pyramid_height() >= 1 && conf.pyramid_height() <= kMostLevels,
          "pyramid_height is {}; expected 1 to {}", conf.pyramid_height(), kMostLevels);
  if (!conf.has_pool_type()) conf.set_pool_type(kDefaultType);
  kindNamed(conf.pool_type());
  expectNoMask(conf.pool_type());

  ImageConfig& stated = *conf.mutable_image_conf();
  const ImageShape image =
      imageOf(layer, 0, {stated.channels(), stated.img_size_y(), stated.img_size()});
  stated.set_channels(image.channels);
  stated.set_img_size_y(image.height);
  stated.set_img_size(image.width);
  const int64_t bins = ((int64_t{1} << (2 * conf.pyramid_height())) - 1) / 3;
  ImageShape{image.channels, 1, bins}.describe(layer.output);
}

/// Equal windows that cover `length`, with what they have to spare split between the two ends.
Slide centredWindows(int64_t length, int64_t count) {
  const int64_t window = (length + count - 1) / count;
  return {length, count, window, window, (window * count - length + 1) / 2};
}

ValueId lowerPyramid(const Inference& layer, Lowering& graph) {
  const SppConfig& conf = layer.config.inputs(0).spp_conf();
  BinnedPooling shape;
  shape.in.count = shape.out.count = layer.output.channels;
  shape.kind = kindNamed(conf.pool_type());
  auto joined = std::make_shared<Concat>();
  std::vector<ValueId> levels;
  for (uint32_t level = 0; level < conf.pyramid_height(); ++level) {
    shape.y = centredWindows(conf.image_conf().img_size_y(), int64_t{1} << level);
    shape.x = centredWindows(conf.image_conf().img_size(), int64_t{1} << level);
    joined->append(shape.outputSize());
    levels.push_back(addPool(shape, graph.input(0), graph));
  }
  return graph.add(joined, std::move(levels));
}

const bool kPyramidRegistered = registerLayer({
    .name = "spp",
    .help = "[Spatial pyramid pooling](images.md#spatial-pyramid): the image pooled to 1 x 1, 2 x "
            "2, 4 x 4 and so on, side by side. `spp_conf` gives the number of levels, "
            "`pyramid_height`, and a `pool_type`, `max` (the default) or `avg`.",
    .fields = {"spp_conf"},
    .infer = inferPyramid,
    .lower = lowerPyramid,
});

}  // namespace
}  // namespace paddle
