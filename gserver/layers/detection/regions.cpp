// priorbox, which lays boxes over a map, and roi_pool, which reads a map under boxes.

#include "math/regions.h"

#include <cmath>

#include "gserver/layers/definition.h"
#include "gserver/layers/detection/records.h"
#include "gserver/layers/image/image_conf.h"
#include "gserver/layers/whole_batch.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr int64_t kMostPriors = 1 << 22;

bool isPositive(float value) { return value > 0 && std::isfinite(value); }

struct BoxSize {
  double width, height;
};

/// The boxes of one cell, in pixels.
std::vector<BoxSize> sizesOf(const PriorBoxConfig& conf) {
  std::vector<BoxSize> sizes;
  for (int i = 0; i < conf.min_size_size(); ++i) {
    const double side = conf.min_size(i);
    sizes.push_back({side, side});
    if (!conf.max_size().empty()) {
      const double larger = std::sqrt(side * conf.max_size(i));
      sizes.push_back({larger, larger});
    }
    for (const double ratio : conf.aspect_ratio()) {
      if (std::abs(ratio - 1) < 1e-6) continue;
      sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
      sizes.push_back({side / std::sqrt(ratio), side * std::sqrt(ratio)});
    }
    require(std::ssize(sizes) <= kMostPriors, "a cell has over {} priors, the limit", kMostPriors);
  }
  return sizes;
}

void checkPriorConf(const PriorBoxConfig& conf) {
  require(!conf.min_size().empty() && std::ranges::count(conf.min_size(), 0U) == 0 &&
              std::ranges::count(conf.max_size(), 0U) == 0,
          "expected at least one min_size, and no size of 0");
  require(conf.max_size().empty() || conf.max_size_size() == conf.min_size_size(),
          "it has {} of max_size; expected none, or one for each of its {} of min_size",
          conf.max_size_size(), conf.min_size_size());
  require(std::ranges::all_of(conf.aspect_ratio(), isPositive),
          "aspect_ratio is [{}]; expected numbers above 0", fmt::join(conf.aspect_ratio(), ", "));
  require(conf.variance_size() == 4 && std::ranges::all_of(conf.variance(), isPositive),
          "variance is [{}]; expected four numbers above 0", fmt::join(conf.variance(), ", "));
}

/// The priors never change, so they are made once. The operand only tells the device.
class PriorBoxes final : public ForwardOnlyLayer, public NeedsWholeBatch {
 public:
  enum Input { kMap, kImage };

  static void infer(Inference& layer) {
    const PriorBoxConfig& conf = layer.config.inputs(kMap).priorbox_conf();
    checkPriorConf(conf);
    require(layer.inputs[kImage].height > 0,
            "input '{}' has no height and width; expected an image", layer.inputName(kImage));
    const ImageShape map = imageOf(layer, kMap, {});
    const int64_t each = std::ssize(sizesOf(conf));
    const int64_t priors = checkedProduct({map.height, map.width, each});
    require(priors <= kMostPriors, "it makes {} priors; the limit is {}", priors, kMostPriors);
    layer.output = {.size = kPriorWidth * priors, .channels = 4 * each};
    layer.accepts[kImage].sparse = true;
    if (each == 1 + conf.max_size_size() + 2 * conf.aspect_ratio_size()) return;
    warnOnce(fmt::format(
        "layer '{}' has {} priors in each cell, where v0.11 counted {}: each "
        "min_size has its own boxes, and an aspect_ratio of 1 adds none",
        layer.config.name(), each, 1 + conf.max_size_size() + 2 * conf.aspect_ratio_size()));
    layer.config.clear_size();
  }

  explicit PriorBoxes(const Inference& layer) {
    const PriorBoxConfig& conf = layer.config.inputs(kMap).priorbox_conf();
    const std::vector<BoxSize> sizes = sizesOf(conf);
    const ImageShape map = imageOf(layer, kMap, {});
    std::vector<float> values;
    for (int64_t cell = 0; cell < map.height * map.width; ++cell) {
      const int64_t line = cell / map.width;
      const double x = (double(cell % map.width) + 0.5) / double(map.width);
      const double y = (double(line) + 0.5) / double(map.height);
      for (const BoxSize& size : sizes) {
        const double across = size.width / 2 / double(layer.inputs[kImage].width);
        const double down = size.height / 2 / double(layer.inputs[kImage].height);
        const Box box{float(x - across), float(y - down), float(x + across), float(y + down)};
        std::ranges::copy(box.clipped(), std::back_inserter(values));
        std::ranges::copy(conf.variance(), std::back_inserter(values));
      }
    }
    priors_ = Tensor::of(values).reshaped({1, std::ssize(values)});
  }

  void forward(Forward& call) const override { call.output = {priors_.to(call.device())}; }

 private:
  Tensor priors_;
};

const bool kPriorsRegistered = registerLayer({
    .name = "priorbox",
    .help = "The default boxes of an [SSD detector](detection.md), as one row for the whole batch. "
            "Inputs: a feature map and the image, of which only the shapes are read. For each "
            "`min_size` of `priorbox_conf`, a cell has a square, a larger one if there is a "
            "`max_size`, and a wide and a tall box for each `aspect_ratio`. The four numbers of "
            "`variance` follow each box.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"priorbox_conf"},
    .infer = PriorBoxes::infer,
    .lower =
        [](const Inference& layer, Lowering& graph) {
          return graph.add(std::make_shared<PriorBoxes>(layer), {graph.input(PriorBoxes::kImage)});
        },
});

struct PooledRegions {
  Tensor regions;
  Tensor winners;
};

class RoiPool final : public LayerWith<PooledRegions>, public NeedsWholeBatch {
 public:
  static void infer(Inference& layer) {
    LayerInputConfig& input = *layer.config.mutable_inputs(0);
    const ROIPoolConfig& conf = input.roi_pool_conf();
    require(conf.pooled_height() > 0 && conf.pooled_width() > 0 && isPositive(conf.spatial_scale()),
            "pooled_height is {}, pooled_width {} and spatial_scale {}; expected each above 0",
            conf.pooled_height(), conf.pooled_width(), conf.spatial_scale());
    require(layer.dense(1).size >= 5,
            "input '{}' has size {}; expected 5 or more: an image's index, x1, y1, x2 and y2",
            layer.inputName(1), layer.inputs[1].size);
    ImageConfig& map = *input.mutable_image_conf();
    // A config of v0.11 has the channels only in its size.
    if (!map.has_channels()) {
      map.set_channels(layer.config.size() / conf.pooled_height() / conf.pooled_width());
    }
    if (!map.has_img_size() && conf.has_width()) {
      map.set_img_size_y(conf.height());
      map.set_img_size(conf.width());
    }
    ImageShape{completeImageConf(layer, 0, map).channels, conf.pooled_height(), conf.pooled_width()}
        .describe(layer.output);
  }

  explicit RoiPool(const Inference& layer)
      : map_(imageIn(layer.config.inputs(0).image_conf())),
        pooled_(layer.output),
        scale_(layer.config.inputs(0).roi_pool_conf().spatial_scale()) {}

  bool worksRowByRow() const override { return false; }

  PooledRegions forward(Forward& call) const override {
    const Argument& maps = call.operands.front();
    const Tensor& regions = call[1];
    require(!maps.sequences || maps.rows() == regions.rows(),
            "it has {} regions for sequences of {} images; expected as many, since its output "
            "keeps those sequences",
            regions.rows(), maps.rows());
    call.output = maps.with(Tensor::empty(call.device(), {regions.rows(), pooled_.size}));
    return {regions,
            poolRegions({maps.value, map_.height, map_.width}, regions, scale_,
                        {call.output.value, pooled_.height, pooled_.width}, call.expectsBackward)};
  }

  void backward(const PooledRegions& memo, Backward& call) const override {
    if (!call.wants(0)) return;
    poolRegionsBackward({call.outputGradient, pooled_.height, pooled_.width}, memo.regions,
                        memo.winners, {call.gradients[0]->sum(), map_.height, map_.width});
  }

 private:
  ImageShape map_;
  ValueShape pooled_;
  float scale_;
};

const bool kPoolRegistered = registerLayer({
    .name = "roi_pool",
    .help =
        "Inputs: a feature map, and any number of regions, each a row of an image's index in "
        "the batch and x1, y1, x2, y2, ends included. `roi_pool_conf` gives the `spatial_scale` "
        "that turns those into pixels of the map, and `pooled_height` by `pooled_width` bins. "
        "Each region gives a row: the maximum of each bin of each channel, or 0 for a bin "
        "outside the map.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"roi_pool_conf", "image_conf"},
    .infer = RoiPool::infer,
    .lower = lowerTo<RoiPool>,
});

}  // namespace
}  // namespace paddle
