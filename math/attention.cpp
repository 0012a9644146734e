#include "math/attention.h"

#include <glog/logging.h>

#include <algorithm>
#include <vector>

#include "math/kernels/attention.h"
#include "math/lanes.h"
#include "math/launch.h"

namespace paddle {
namespace {

constexpr int64_t kLeastWorkOfLane = 1 << 17;

AttentionBatch batchOf(const Attended& attended) {
  const Device& device = attended.projected.device();
  return {rowsOf(attended.projected, device), rowsOf(attended.output, device),
          rowsOf(attended.logSums, device),   device.data<int64_t>(attended.sequences.onDevice()),
          attended.options.isCausal,          0};
}

/// For each head of each sequence, and then for the end: the work of all that come before.
std::vector<int64_t> workBeforeEachHead(const Attended& attended) {
  const int64_t heads = attended.options.heads;
  const int64_t workOfPair = 4 * attended.output.cols() / heads;
  std::vector<int64_t> work = {0};
  work.reserve(attended.sequences.count() * heads + 1);
  for (int64_t i = 0; i < attended.sequences.count() * heads; ++i) {
    const int64_t length = attended.sequences.length(i / heads);
    work.push_back(work.back() + length * length * workOfPair);
  }
  return work;
}

/// Work goes with the square of a length, so lanes get equal work and not equal numbers of heads.
template <class Kernel>
void launchOnHeads(const Attended& attended, const Kernel& kernel) {
  Device& device = attended.projected.device();
  const std::vector<int64_t> work = workBeforeEachHead(attended);
  const int64_t total = work.back();
  const auto lanes =
      static_cast<int>(std::clamp<int64_t>(total / kLeastWorkOfLane, 1, mostLanes(device)));
  const auto firstOf = [&](int lane) {
    return std::ranges::lower_bound(work, total - total / lanes * (lanes - lane)) - work.begin();
  };
  runLanes(lanes, [&](int lane) {
    Kernel own = kernel;
    own.batch.first = lane == 0 ? 0 : firstOf(lane);
    const int64_t count = firstOf(lane + 1) - own.batch.first;
    if (count > 0) launch(device, count, total / lanes / count, own);
  });
}

}  // namespace

Attended attend(const Tensor& projected, const Ragged& sequences, AttentionOptions options) {
  CHECK_EQ(projected.cols() % (3 * options.heads), 0);
  CHECK_EQ(projected.rows(), sequences.rows());
  Device& device = projected.device();
  Attended attended{options, sequences.to(device), projected,
                    Tensor::empty(device, {projected.rows(), projected.cols() / 3}),
                    Tensor::empty(device, {projected.rows(), options.heads})};
  launchOnHeads(attended, Attend{batchOf(attended)});
  return attended;
}

void attendBackward(const Attended& attended, const Tensor& outputGradient,
                    const Tensor& projectedGradient) {
  CHECK_EQ(outputGradient.size(), attended.output.size());
  CHECK_EQ(projectedGradient.size(), attended.projected.size());
  const Device& device = outputGradient.device();
  launchOnHeads(attended, AttendBackward{batchOf(attended), rowsOf(outputGradient, device),
                                         rowsOf(projectedGradient, device)});
}

}  // namespace paddle
