#include "math/regions.h"

#include <glog/logging.h>

#include <array>

#include "math/dry_device.h"
#include "math/kernels/regions.h"
#include "math/launch.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr int kBoxWidth = 6;
constexpr int kRegionWidth = 5;
constexpr float kFarthestPixel = 1 << 24;

int64_t channelsOf(const ImagePlanes& images) {
  CHECK_EQ(images.tensor.cols() % (images.height * images.width), 0);
  return images.tensor.cols() / (images.height * images.width);
}

int64_t planeCount(const ImagePlanes& images) { return images.tensor.rows() * channelsOf(images); }

PlanarImages on(const Device& device, const ImagePlanes& images) {
  return {rowsOf(images.tensor, device), channelsOf(images), images.height, images.width};
}

bool isWholeFrom(float least, float value, int64_t most) {
  return value >= least && value <= double(most) && value == std::floor(value);
}

void checkRegions(const Tensor& regions, int64_t images, float scale) {
  const std::vector<float> all = regions.columnRange(0, kRegionWidth).toVector<float>();
  for (int64_t row = 0; row < regions.rows(); ++row) {
    const std::span region(&all[row * kRegionWidth], kRegionWidth);
    require(isWholeFrom(0, region[0], images - 1),
            "region {} names image {}; expected the index of one of the batch's {}, from 0", row,
            region[0], images);
    for (const float corner : region.subspan(1)) {
      require(std::abs(corner * scale) <= kFarthestPixel,
              "region {} has the coordinate {}; expected a number of at most {} pixels of the map",
              row, corner, kFarthestPixel);
    }
  }
}

}  // namespace

void resizeBilinearly(const ImagePlanes& input, const ImagePlanes& output) {
  CHECK_EQ(planeCount(input), planeCount(output));
  Device& device = input.tensor.device();
  launch(device, planeCount(output) * output.height, 16 * output.width,
         ResizeBilinearly{on(device, input), on(device, output)});
}

void resizeBilinearlyBackward(const ImagePlanes& outputGradient, const ImagePlanes& inputGradient) {
  CHECK_EQ(planeCount(inputGradient), planeCount(outputGradient));
  Device& device = inputGradient.tensor.device();
  launch(device, planeCount(inputGradient) * inputGradient.height,
         32 * outputGradient.width * (outputGradient.height / inputGradient.height + 1),
         ResizeBilinearlyBackward{on(device, inputGradient), on(device, outputGradient)});
}

void scaleBoxes(const ImagePlanes& input, const Tensor& boxes, float factor, const Target& output) {
  CHECK(output.tensor.rows() == input.tensor.rows() && output.tensor.cols() == input.tensor.cols());
  CHECK(boxes.rows() == input.tensor.rows() && boxes.cols() == kBoxWidth);
  Device& device = input.tensor.device();
  launch(device, planeCount(input) * input.height, 4 * input.width,
         ScaleBoxes{on(device, input), on(device, {output.tensor, input.height, input.width}),
                    rowsOf(boxes, device), factor, output.write == Write::Add});
}

void checkBoxes(const ImagePlanes& images, const Tensor& boxes) {
  if (&boxes.device() == &dryDevice()) return;  // it has no values
  constexpr std::array kAxes = {"channels", "rows", "columns"};
  const std::array lengths = {channelsOf(images), images.height, images.width};
  const std::vector<float> ends = boxes.toVector<float>();
  for (size_t i = 0; i < ends.size(); i += 2) {
    const size_t axis = i % kBoxWidth / 2;
    require(
        isWholeFrom(1, ends[i], lengths[axis]) && isWholeFrom(ends[i], ends[i + 1], lengths[axis]),
        "box {} of the batch has the {} {} to {}; expected whole numbers in order, from 1 to {}",
        i / kBoxWidth, kAxes[axis], ends[i], ends[i + 1], lengths[axis]);
  }
}

Tensor poolRegions(const ImagePlanes& input, const Tensor& regions, float scale,
                   const ImagePlanes& output, bool forBackward) {
  CHECK(regions.rows() == output.tensor.rows() && channelsOf(input) == channelsOf(output));
  checkRegions(regions, input.tensor.rows(), scale);
  Device& device = input.tensor.device();
  Tensor winners;
  if (forBackward) winners = Tensor::empty(device, output.tensor.shape(), DType::Int64);
  launch(device, planeCount(output), 32 * output.height * output.width,
         PoolRegions{on(device, input), on(device, output), rowsOf(regions, device),
                     device.data<int64_t>(winners), scale});
  return winners;
}

void poolRegionsBackward(const ImagePlanes& outputGradient, const Tensor& regions,
                         const Tensor& winners, const ImagePlanes& inputGradient) {
  CHECK(winners.shape() == outputGradient.tensor.shape() && winners.rows() == regions.rows());
  Device& device = inputGradient.tensor.device();
  launch(
      device, planeCount(inputGradient),
      regions.rows() * outputGradient.height * outputGradient.width,
      PoolRegionsBackward{on(device, inputGradient), on(device, outputGradient),
                          rowsOf(regions, device), device.data<int64_t>(winners), regions.rows()});
}

}  // namespace paddle
