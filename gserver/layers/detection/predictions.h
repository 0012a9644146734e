#pragma once

// What multibox_loss and detection_output share. The inputs of both begin with the priors, and end
// with some maps of offsets and then as many maps of logits.

#include <functional>

#include "gserver/layers/definition.h"

namespace paddle {

using LayerFinder = std::function<const LayerConfig&(const std::string& name)>;

/// For the builder. Whether a map of offsets is read as an image depends on the type of layer that
/// made it, which no shape rule sees; so this writes its sides into the input's `image_conf`. It
/// leaves layers of other types alone.
void noteSidesOfPredictions(LayerConfig& layer, const LayerFinder& find);

/// The part of the shape rule that checks the priors, and the maps from input `first` on.
void checkPredictions(const Inference& layer, int first, int64_t classes, int64_t background);

template <class Conf>
void inferPredictions(Inference& layer, int first, Conf& conf) {
  const int maps = layer.inputCount() - first;
  if (!conf.has_input_num()) conf.set_input_num(maps / 2);
  require(maps == 2 * int64_t{conf.input_num()},
          "it has {} maps of predictions; expected {} of offsets, and as many of logits", maps,
          conf.input_num());
  require(conf.height() == 1 && conf.width() == 1,
          "its conf has a height or width; expected them in the image_conf of each map of offsets");
  checkPredictions(layer, first, conf.num_classes(), conf.background_id());
}

/// Adds `step`. Its operands are the inputs before `first`, and then all offsets and all logits,
/// each with a row for each image and in the order of the priors.
ValueId addStepOnPredictions(LayerPtr step, const Inference& layer, int first, Lowering& graph);

/// The softmax of the logits, with a row for each prior of each image.
Tensor probabilitiesOfPriors(const Tensor& logits, int64_t classes);

}  // namespace paddle
