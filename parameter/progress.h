#pragma once

#include <cstdint>

namespace paddle {

/// The windows of model averaging, in finished batches.
struct AverageWindows {
  int64_t closed = 0;  ///< how many have ended
  int64_t length = 0;
  int64_t previousLength = 0;
};

/// Where a run is.
struct Progress {
  int64_t pass = 0;
  int64_t batch = 0;        ///< the latest batch to be started, from 1, across passes
  int64_t batchInPass = 0;  ///< the same batch, from 1 in each pass
  int64_t samples = 0;      ///< across passes, with those of that batch
  double rate = 0;          ///< the scheduled rate of that batch
  AverageWindows windows;
};

}  // namespace paddle
