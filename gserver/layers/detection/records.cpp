#include "gserver/layers/detection/records.h"

#include <cmath>

#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// A box may stick out of the image, but not by more than the image's own size.
void warnIfOdd(const Box& box) {
  if (box.width() >= 0 && box.height() >= 0 && std::min(box.left, box.top) >= -1 &&
      std::max(box.right, box.bottom) <= 2) {
    return;
  }
  warnOnce(
      "some true boxes are inside out or far outside the image; expected xmin, ymin, xmax "
      "and ymax as fractions of its width and height");
}

}  // namespace

int64_t indexInRow(float value, int64_t count, int64_t row, std::string_view what) {
  require(value >= 0 && value < double(count) && value == std::floor(value),
          "row {} has the {} {}; expected a whole number from 0 to {}", row, what, value,
          count - 1);
  return static_cast<int64_t>(value);
}

std::vector<std::vector<TrueObject>> readTruths(const Argument& truths, int64_t classes) {
  const std::vector<float> values = truths.value.toVector<float>();
  const std::span offsets = truths.sequences.offsets();
  std::vector<std::vector<TrueObject>> images(truths.samples());
  for (size_t image = 0; image < images.size(); ++image) {
    for (int64_t row = offsets[image]; row < offsets[image + 1]; ++row) {
      const std::span truth(&values[row * kTruthWidth], kTruthWidth);
      for (const float value : truth) {
        require(std::isfinite(value), "row {} has {}; expected finite numbers", row, value);
      }
      images[image].push_back(
          {indexInRow(truth[0], classes, row, "class"), Box::at(&truth[1]), truth[5] != 0});
      warnIfOdd(images[image].back().box);
    }
  }
  return images;
}

std::vector<PriorBox> readPriors(const Tensor& priors) {
  static_assert(sizeof(PriorBox) == kPriorWidth * sizeof(float));
  require(priors.rows() > 0, "its priors have no row; expected one");
  std::vector<PriorBox> boxes(priors.cols() / kPriorWidth);
  Tensor::borrow(boxes.data(), {1, priors.cols()}).copyFrom(priors.rowRange(0, 1));
  return boxes;
}

}  // namespace paddle
