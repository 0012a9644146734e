#pragma once

#include <memory>
#include <vector>

#include "gserver/dataproviders/provider_type.h"

namespace paddle {

/// The provider of a single source.
class Loader : public DataProvider {
 public:
  /// Begins the current pass again. Its order depends on the pass and on how often that was done.
  virtual void restartPass() = 0;
  /// Slots of the same kinds as those of its batches, with no rows.
  virtual Arguments emptySlots() const = 0;
};

/// Runs `reader` on a thread of its own, a bounded way ahead of the consumer but never past the end
/// of the pass. Each of `constants` adds a slot of width 1 to every batch.
std::unique_ptr<Loader> makeLoader(std::unique_ptr<BatchReader> reader,
                                   std::vector<float> constants, const Random& random);

}  // namespace paddle
