#pragma once

#include <string>

namespace paddle {

class TrainerConfig;

/// What `paddle inspect --plan` prints. With `readsData` the first batch of the config's data shows
/// what the inputs are.
std::string describePlans(const TrainerConfig& config, bool readsData);

}  // namespace paddle
