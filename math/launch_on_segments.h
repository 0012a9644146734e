#pragma once

#include <glog/logging.h>

#include <algorithm>

#include "math/launch.h"
#include "math/ragged.h"

namespace paddle {

/// Launches `kernel` on each segment of `matrix`. `work` is roughly the operations for each value.
template <class Kernel>
void launchOnSegments(const Tensor& matrix, const Ragged& segments, const Kernel& kernel,
                      int64_t work = 1) {
  CHECK_EQ(matrix.rows(), segments.rows());
  const int64_t count = segments.count();
  launch(matrix.device(), count, work * matrix.size() / std::max<int64_t>(1, count), kernel);
}

}  // namespace paddle
