#pragma once

// Primitives that resample planar images, or work on a region of each.

#include "math/tensor.h"

namespace paddle {

/// A batch of images, each a row of planes of this height and width.
struct ImagePlanes {
  Tensor tensor;
  int64_t height, width;
};

/// Each output pixel blends the four nearest of the input. The corners of the two coincide.
void resizeBilinearly(const ImagePlanes& input, const ImagePlanes& output);
/// Adds to `inputGradient`.
void resizeBilinearlyBackward(const ImagePlanes& outputGradient, const ImagePlanes& inputGradient);

/// Multiplies a box of each image by `factor`. A row of `boxes` has the first and last channel,
/// line and column, counted from 1. The output may be the input.
void scaleBoxes(const ImagePlanes& input, const Tensor& boxes, float factor, const Target& output);
/// An Error that names the row unless each box lies in its image.
void checkBoxes(const ImagePlanes& images, const Tensor& boxes);

/// Gives each region the maxima of its bins, as an image. A row of `regions` begins with the index
/// of an image and then x1, y1, x2, y2, which `scale` turns into pixels; a bad one is an Error.
/// With `forBackward`, returns the winners.
Tensor poolRegions(const ImagePlanes& input, const Tensor& regions, float scale,
                   const ImagePlanes& output, bool forBackward);
/// Adds to `inputGradient`.
void poolRegionsBackward(const ImagePlanes& outputGradient, const Tensor& regions,
                         const Tensor& winners, const ImagePlanes& inputGradient);

}  // namespace paddle
