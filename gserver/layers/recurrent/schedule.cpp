#include "gserver/layers/recurrent/schedule.h"

#include <algorithm>
#include <numeric>

#include "math/row_moves.h"

namespace paddle {
namespace {

constexpr int64_t kStageRows = 24;

/// What a row adds to the time of a step that has `others`. The first pays for reading the weights,
/// which leaves time for most of the second.
double costOfRow(size_t others) {
  if (others == 0) return 2.5;
  return others == 1 ? 0.5 : 1;
}

/// Gives each sequence, longest first, to the lane that has the least to do.
std::vector<std::vector<int64_t>> deal(const Ragged& sequences, int laneCount) {
  std::vector<int64_t> order(sequences.count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return sequences.length(i); });
  std::vector<std::vector<int64_t>> samples(laneCount);
  std::vector<double> costs(laneCount);
  for (const int64_t sample : order) {
    const auto lane = std::ranges::min_element(costs) - costs.begin();
    costs[lane] += costOfRow(samples[lane].size()) * static_cast<double>(sequences.length(sample));
    samples[lane].push_back(sample);
  }
  return samples;
}

}  // namespace

Schedule::Schedule(const Ragged& sequences, bool isReversed, int laneCount, Device& device,
                   Rows layout) {
  const auto offsets = sequences.offsets();
  std::vector<int64_t> order;
  order.reserve(sequences.rows());
  for (const std::vector<int64_t>& samples : deal(sequences, laneCount)) {
    Lane& lane = lanes.emplace_back(Lane{rowNumbersOn(device, samples), {std::ssize(order)}, {0}});
    const int64_t steps = samples.empty() ? 0 : sequences.length(samples.front());
    for (int64_t step = 0; step < steps; ++step) {
      for (const int64_t sample : samples) {
        if (sequences.length(sample) <= step) break;
        const int64_t time = isReversed ? sequences.length(sample) - 1 - step : step;
        order.push_back(layout == Rows::Packed ? offsets[sample] + time
                                               : time * sequences.count() + sample);
      }
      lane.starts.push_back(std::ssize(order));
      const int64_t staged = lane.starts.back() - lane.starts[lane.stages.back()];
      if (staged >= kStageRows || step + 1 == steps) lane.stages.push_back(step + 1);
    }
  }
  rows = rowNumbersOn(device, order);
}

}  // namespace paddle
