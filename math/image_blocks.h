#pragma once

#include "math/kernels/image_blocks.h"
#include "math/tensor.h"

namespace paddle {

/// Returns a row for each window of each planar image, with zeros outside the image.
Tensor cutIntoBlocks(const Tensor& images, const ImageBlocks& shape);
/// Adds each value of the blocks to the pixel that it was cut from.
void addBlocks(const Tensor& blocks, const ImageBlocks& shape, const Tensor& images);

}  // namespace paddle
