#include "gserver/layers/detection/predictions.h"

#include <set>

#include "gserver/layers/detection/records.h"
#include "gserver/layers/softmax.h"
#include "math/device.h"
#include "math/strided.h"
#include "utils/logging.h"

namespace paddle {
namespace {

struct Sides {
  uint64_t height, width;
};

/// In v0.11 some layers declared a shape but sent none with their output. Weights that were trained
/// behind one depend on its output being read as a plain vector.
bool sendsItsShape(const LayerConfig* layer, const LayerFinder& find) {
  static const std::set<std::string> kSilent = {"addto",    "concat", "pad", "prelu",
                                                "roi_pool", "rotate", "spp"};
  while (layer->type().ends_with("batch_norm")) layer = &find(layer->inputs(0).input_layer_name());
  return !kSilent.contains(layer->type()) &&
         (layer->type() != "norm" ||
          layer->inputs(0).norm_conf().norm_type() != "cross-channel-norm");
}

std::optional<Sides> sidesOf(const LayerConfig& map, const LayerFinder& find) {
  if (map.height() * map.width() <= 1) return std::nullopt;
  if (sendsItsShape(&map, find)) return Sides{map.height(), map.width()};
  warnOnce(
      fmt::format("the offsets in layer '{}' ({}) are read as a vector in the order of the "
                  "priors, as in v0.11, and not as an image",
                  map.name(), map.type()));
  return std::nullopt;
}

int mapCount(const Inference& layer, int first) { return (layer.inputCount() - first) / 2; }

int64_t pixelsOf(const Inference& layer, int offsets) {
  const ImageConfig& conf = layer.config.inputs(offsets).image_conf();
  return checkedProduct({std::max(conf.img_size(), 1U), std::max(conf.img_size_y(), 1U)});
}

/// Puts maps side by side, each turned from [channel][pixel] to [pixel][channel].
class JoinMaps final : public LayerWith<NoMemo> {
 public:
  void append(int64_t size, int64_t pixels) {
    maps_.push_back({width_, size / pixels, pixels});
    width_ += size;
  }

  Reach reach() const override { return Reach::Row; }

  NoMemo forward(Forward& call) const override {
    const Tensor& joined = call.newOutput(width_);
    for (int i = 0; i < std::ssize(maps_); ++i) {
      copyStrided(maps_[i].alone(call[i]), maps_[i].within(joined));
    }
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    for (int i = 0; i < std::ssize(maps_); ++i) {
      if (const Target gradient = call.gradient(i)) {
        copyStrided(maps_[i].within(call.outputGradient), maps_[i].alone(gradient.tensor),
                    gradient.write);
      }
    }
  }

 private:
  struct Map {
    int64_t start, channels, pixels;

    StridedView alone(const Tensor& rows) const {
      return StridedView(rows, {rows.rows(), channels, pixels}).permuted({0, 2, 1});
    }
    StridedView within(const Tensor& rows) const {
      return {rows.columnRange(start, start + channels * pixels), {rows.rows(), pixels, channels}};
    }
  };

  std::vector<Map> maps_;
  int64_t width_ = 0;
};

}  // namespace

void noteSidesOfPredictions(LayerConfig& layer, const LayerFinder& find) {
  const bool isLoss = layer.type() == "multibox_loss";
  if (!isLoss && layer.type() != "detection_output") return;
  const int first = isLoss ? 2 : 1;
  for (int i = first; i < first + (layer.inputs_size() - first) / 2; ++i) {
    LayerInputConfig& input = *layer.mutable_inputs(i);
    if (input.has_image_conf()) continue;
    if (const auto sides = sidesOf(find(input.input_layer_name()), find)) {
      input.mutable_image_conf()->set_img_size_y(sides->height);
      input.mutable_image_conf()->set_img_size(sides->width);
    }
  }
}

void checkPredictions(const Inference& layer, int first, int64_t classes, int64_t background) {
  require(classes >= 2 && classes <= kMostDetectedClasses,
          "num_classes is {}; expected 2 to {}, the background included", classes,
          kMostDetectedClasses);
  require(background < classes, "background_id is {}; expected 0 to {}", background, classes - 1);
  require(layer.dense(0).size % kPriorWidth == 0,
          "input '{}' has size {}; expected priors, of {} numbers each", layer.inputName(0),
          layer.inputs[0].size, kPriorWidth);
  const int maps = mapCount(layer, first);
  int64_t offsets = 0, logits = 0;
  for (int i = first; i < first + maps; ++i) {
    for (const int input : {i, i + maps}) {
      require(layer.dense(input).size % pixelsOf(layer, i) == 0,
              "input '{}' has size {}; expected a multiple of the {} pixels of '{}'",
              layer.inputName(input), layer.inputs[input].size, pixelsOf(layer, i),
              layer.inputName(i));
    }
    offsets += layer.inputs[i].size;
    logits += layer.inputs[i + maps].size;
  }
  const int64_t priors = layer.inputs[0].size / kPriorWidth;
  require(offsets == 4 * priors && logits == classes * priors,
          "it is given {} offsets and {} logits; expected {} and {}, which is 4 and {} for each of "
          "the {} priors of '{}'",
          offsets, logits, 4 * priors, classes * priors, classes, priors, layer.inputName(0));
}

ValueId addStepOnPredictions(LayerPtr step, const Inference& layer, int first, Lowering& graph) {
  const int maps = mapCount(layer, first);
  std::vector<ValueId> operands(first);
  for (int i = 0; i < first; ++i) operands[i] = graph.input(i);
  for (const int start : {first, first + maps}) {
    auto join = std::make_shared<JoinMaps>();
    std::vector<ValueId> parts(maps);
    for (int i = 0; i < maps; ++i) {
      join->append(layer.inputs[start + i].size, pixelsOf(layer, first + i));
      parts[i] = graph.input(start + i);
    }
    operands.push_back(graph.add(join, std::move(parts)));
  }
  return graph.add(std::move(step), std::move(operands));
}

Tensor probabilitiesOfPriors(const Tensor& logits, int64_t classes) {
  Forward call{.operands = {{logits.reshaped({logits.size() / classes, classes})}}};
  return Softmax().forward(call);
}

}  // namespace paddle
