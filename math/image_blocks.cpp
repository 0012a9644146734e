#include "math/image_blocks.h"

#include <glog/logging.h>

#include "math/launch.h"

namespace paddle {
namespace {

int64_t sizeOfBlock(const ImageBlocks& shape) {
  return shape.channels * shape.y.window * shape.x.window;
}

template <class Kernel>
void launchOnImages(const Tensor& images, const Tensor& blocks, const ImageBlocks& shape) {
  CHECK_EQ(images.cols(), shape.channels * shape.y.input * shape.x.input);
  CHECK(blocks.rows() == images.rows() * shape.count() && blocks.cols() == sizeOfBlock(shape));
  Device& device = images.device();
  launch(device, images.rows(), 8 * shape.count() * blocks.cols(),
         Kernel{rowsOf(images, device), rowsOf(blocks, device), shape});
}

}  // namespace

Tensor cutIntoBlocks(const Tensor& images, const ImageBlocks& shape) {
  Tensor blocks =
      Tensor::empty(images.device(), {images.rows() * shape.count(), sizeOfBlock(shape)});
  launchOnImages<CutIntoBlocks>(images, blocks, shape);
  return blocks;
}

void addBlocks(const Tensor& blocks, const ImageBlocks& shape, const Tensor& images) {
  launchOnImages<AddBlocks>(images, blocks, shape);
}

}  // namespace paddle
