#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "utils/registry.h"

namespace paddle {

class OptimizationConfig;

/// The global learning rate. `samples` counts across passes, and includes the present batch.
using RateSchedule = std::function<double(int64_t samples, int64_t pass)>;

struct ScheduleType {
  /// Checks the settings that it reads.
  RateSchedule (*make)(const OptimizationConfig& config);
  /// Those settings, beside `learning_rate`, so that a config that gives others can be warned.
  std::vector<std::string> settings;
};

const Registry<ScheduleType>& scheduleTypes();

/// The config's `learning_rate_schedule`, with its warm-up.
RateSchedule makeRateSchedule(const OptimizationConfig& config);

}  // namespace paddle
