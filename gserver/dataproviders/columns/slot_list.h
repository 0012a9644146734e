#pragma once

#include <vector>

#include "proto/data_config.pb.h"

namespace paddle {

/// The slot that carries class weights where the config has no weight of its own.
inline constexpr const char* kImpliedWeight = "__weight__";

/// The slots of `data`, completed and checked against each other. Patterns become the columns of
/// the slot's namesake in `earlier`, or else the matching columns of the first file.
std::vector<SlotConfig> completeSlots(const DataConfig& data, const FittedColumns& earlier);

}  // namespace paddle
