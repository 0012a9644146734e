#pragma once

// The shape arithmetic that image layers share.

#include "gserver/layers/call.h"
#include "gserver/layers/inference.h"
#include "math/kernels/window.h"

namespace paddle {

struct ImageShape {
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;

  int64_t size() const { return checkedProduct({channels, height, width}); }
  void describe(ValueShape& value) const {
    value.size = size();
    value.channels = channels;
    value.height = height;
    value.width = width;
  }
  bool operator==(const ImageShape&) const = default;
};

/// Reads an input as an image. What `stated` leaves at 0 comes from the input's own shape; an input
/// that has none is taken to be as near square as its pixels allow.
ImageShape imageOf(const Inference& layer, int input, ImageShape stated);

/// A row of [channel][z][y][x]. With one plane it is an image.
struct VolumeShape {
  int64_t channels = 0;
  int64_t depth = 0;
  int64_t height = 0;
  int64_t width = 0;

  int64_t size() const { return checkedProduct({channels, depth, height, width}); }
  void describe(ValueShape& value) const;
  /// As in "3 x 4", for an error.
  std::string lengths() const;
  bool operator==(const VolumeShape&) const = default;
};

/// Reads an input as a volume, or else as `imageOf` does. A volume's lengths are never guessed.
VolumeShape volumeOrImageOf(const Inference& layer, int input, bool isVolume, VolumeShape stated);

enum class Rounding { Down, Up };

/// How many windows there are along an axis, which `axis` names in errors. Rounding up, the last
/// may hang over the edge.
int64_t windowCount(const Slide& slide, Rounding rounding, std::string_view axis);

/// The shortest input that has the slide's `output` windows.
int64_t shortestInput(const Slide& slide, std::string_view axis);

/// A Convolution or Pooling, in the channel orders that the plan chose.
template <class Shape>
Shape inLayouts(Shape shape, const Layouts& layouts) {
  shape.in.block = layouts.in.block;
  shape.out.block = layouts.out.block;
  return shape;
}

}  // namespace paddle
