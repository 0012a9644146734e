#pragma once

#include <cstdint>

namespace paddle {

/// Where a run is.
struct Progress {
  int64_t pass = 0;
  int64_t batch = 0;        ///< the latest batch to be started, from 1, across passes
  int64_t batchInPass = 0;  ///< the same batch, from 1 in each pass
  int64_t samples = 0;      ///< across passes, with those of that batch
  double rate = 0;          ///< the scheduled rate of that batch
};

}  // namespace paddle
