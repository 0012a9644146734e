#pragma once

#include <memory>
#include <vector>

#include "gserver/dataproviders/provider_type.h"

namespace paddle {

/// Runs `reader` on a thread of its own, a bounded way ahead of the consumer but never past the end
/// of the pass. Each of `constants` adds a slot of width 1 to every batch.
std::unique_ptr<DataProvider> makeLoader(std::unique_ptr<BatchReader> reader,
                                         std::vector<float> constants, const Random& random);

}  // namespace paddle
