#pragma once

#include "gserver/layers/image/geometry.h"

namespace paddle {

/// Reads an input as `conf` states it, and fills in what that leaves out.
inline ImageShape completeImageConf(const Inference& layer, int input, ImageConfig& conf) {
  const ImageShape image =
      imageOf(layer, input, {conf.channels(), conf.img_size_y(), conf.img_size()});
  conf.set_channels(image.channels);
  conf.set_img_size_y(image.height);
  conf.set_img_size(image.width);
  return image;
}

inline ImageShape imageIn(const ImageConfig& complete) {
  return {complete.channels(), complete.img_size_y(), complete.img_size()};
}

}  // namespace paddle
