#include "parameter/model_average.h"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "math/primitives.h"
#include "parameter/state_file.h"
#include "proto/trainer_config.pb.h"

namespace paddle {
namespace {

/// No window is shorter than this, unless the first pass or `max_average_window` is.
constexpr int64_t kShortestWindow = 10000;

/// A float that sums a very long window would round away much of each term; two levels do not.
constexpr int64_t kBatchesPerRecentSum = 1024;

}  // namespace

ModelAverage::ModelAverage(const OptimizationConfig& config)
    : shareOfRun_(config.average_window()), longestWindow_(config.max_average_window()) {}

void ModelAverage::add(const Parameter& parameter, const Tensor& recentSum) {
  const auto zeros = [&] { return Tensor::zeros(recentSum.device(), recentSum.shape()); };
  sums_.push_back({&parameter, recentSum, zeros(), zeros()});
}

bool ModelAverage::isWindowFull(int64_t batch) const {
  const int64_t shortest = std::min({kShortestWindow, longestWindow_, firstPassLength_});
  const int64_t longest = longestWindow_ == kUnlimited ? latestPassLength_ : longestWindow_;
  const int64_t length = windows_.length;
  return length >= shortest && (length >= longest || length >= std::floor(batch * shareOfRun_));
}

void ModelAverage::finishBatch(const Progress& progress) {
  ++windows_.length;
  const bool rolls = isWindowFull(progress.batch);
  if (!rolls && windows_.length % kBatchesPerRecentSum != 0) return;
  for (Sums& sums : sums_) {
    copy(sums.recent, addTo(sums.window));
    fill(sums.recent, 0);
    if (!rolls) continue;
    std::swap(sums.window, sums.previous);
    fill(sums.window, 0);
  }
  if (rolls) windows_ = {.closed = windows_.closed + 1, .previousLength = windows_.length};
}

void ModelAverage::finishPass(const Progress& progress) {
  firstPassLength_ = std::min(firstPassLength_, progress.batch);
  latestPassLength_ = progress.batchInPass;
}

void ModelAverage::useAverages() {
  static const Formula kMean =
      Formula::of([](const Expr& recent, const Expr& window, const Expr& previous,
                     const Expr& count) { return (recent + window + previous) / count; });
  const auto count = static_cast<float>(windows_.length + windows_.previousLength);
  if (count == 0) return;
  for (Sums& sums : sums_) {
    const Tensor& value = sums.parameter->value();
    if (!sums.raw) sums.raw = value.clone();
    map(kMean, {sums.recent, sums.window, sums.previous, count}, {value});
  }
}

void ModelAverage::useRawValues() {
  for (Sums& sums : sums_) {
    if (sums.raw) sums.parameter->value().copyFrom(std::exchange(sums.raw, {}));
  }
}

void ModelAverage::save(StateWriter& state, const std::string& prefix) const {
  state.writeInteger(prefix + "closed_windows", windows_.closed);
  state.writeInteger(prefix + "count", windows_.length);
  state.writeInteger(prefix + "previous_count", windows_.previousLength);
  state.writeInteger(prefix + "first_pass_length", firstPassLength_);
  state.writeInteger(prefix + "latest_pass_length", latestPassLength_);
  for (const Sums& sums : sums_) {
    CHECK(!sums.raw) << "the averages are in use";
    const std::string& name = sums.parameter->name();
    state.writeTensor(prefix + name + "/raw_value", sums.parameter->value());
    state.writeTensor(prefix + name + "/window_sum", sums.window);
    state.writeTensor(prefix + name + "/previous_sum", sums.previous);
  }
}

void ModelAverage::restore(const StateReader& state, const std::string& prefix) {
  // Only sparse updates need this one, and it is missing from states that are older than they are.
  const std::string closed = prefix + "closed_windows";
  windows_.closed = state.has(closed) ? state.readInteger(closed) : 0;
  windows_.length = state.readInteger(prefix + "count");
  windows_.previousLength = state.readInteger(prefix + "previous_count");
  firstPassLength_ = state.readInteger(prefix + "first_pass_length");
  latestPassLength_ = state.readInteger(prefix + "latest_pass_length");
  for (const Sums& sums : sums_) {
    const std::string& name = sums.parameter->name();
    state.readTensor(prefix + name + "/raw_value", sums.parameter->value());
    state.readTensor(prefix + name + "/window_sum", sums.window);
    state.readTensor(prefix + name + "/previous_sum", sums.previous);
  }
}

}  // namespace paddle
