#pragma once

// The rows that detection layers and their evaluator exchange.

#include <vector>

#include "gserver/argument.h"
#include "math/boxes.h"

namespace paddle {

/// A box, then four variances.
constexpr int64_t kPriorWidth = 8;
/// A class, a box, and whether it is difficult.
constexpr int64_t kTruthWidth = 6;
/// The index of an image in its batch, a class, a score and a box.
constexpr int64_t kDetectionWidth = 7;

/// A float tells whole numbers apart only up to this.
constexpr int64_t kMostDetectedClasses = 1 << 24;

struct TrueObject {
  int64_t label;
  Box box;
  bool isDifficult;
};

/// `value` as a whole number below `count`; else an Error, which calls it the `what` of `row`.
int64_t indexInRow(float value, int64_t count, int64_t row, std::string_view what);

/// The objects of each image, from a sequence of truths for each. An Error names a bad row.
std::vector<std::vector<TrueObject>> readTruths(const Argument& truths, int64_t classes);

/// Those of the first row.
std::vector<PriorBox> readPriors(const Tensor& priors);

}  // namespace paddle
