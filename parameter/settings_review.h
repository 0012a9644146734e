#pragma once

#include <string>
#include <vector>

#include "parameter/parameter.h"

namespace paddle {

class OptimizationConfig;

// In all three, `trained` leaves out the static parameters.

/// Throws an Error for the first setting that is unknown or out of range. Those of the schedule are
/// left to `makeRateSchedule`.
void checkSettings(const OptimizationConfig& config, const ParameterList& trained);

/// One warning for each kind of setting that is given but changes nothing.
std::vector<std::string> ineffectiveSettings(const OptimizationConfig& config,
                                             const ParameterList& trained);

/// The settings that take effect here, although PaddlePaddle v0.11 ignored them or aborted.
std::vector<std::string> newlyHonouredSettings(const OptimizationConfig& config,
                                               const ParameterList& trained);

}  // namespace paddle
