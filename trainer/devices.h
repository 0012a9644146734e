#pragma once

#include <string>
#include <vector>

#include "gserver/machines/neural_network.h"
#include "trainer/options.h"

namespace paddle {

/// The flags that say where a network runs.
std::vector<std::string> deviceFlagNames();

/// Reads those and --trainer_count into `options`, with a warning for each that has no effect. It
/// is an Error if a GPU that they name is not there.
void readDeviceFlags(Options& options);

/// `settings`, with the devices that the options name. This opens the GPUs.
NetworkOptions onDevices(const Options& options, NetworkOptions settings);

}  // namespace paddle
