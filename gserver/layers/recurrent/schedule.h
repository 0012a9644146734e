#pragma once

#include <vector>

#include "math/ragged.h"

namespace paddle {

/// The order in which a recurrent layer visits a batch's rows. Each lane has whole sequences, the
/// longest first, so a step works on the first few of them and nothing is padded.
struct Schedule {
  struct Lane {
    Tensor samples;  ///< their numbers in the batch
    /// Step t has the places in `rows` from starts[t] up to starts[t + 1].
    std::vector<int64_t> starts;
    /// Stage i has the steps from stages[i] up to stages[i + 1]: rows enough for an efficient
    /// product, and few enough to stay in the cache until their step.
    std::vector<int64_t> stages;
  };

  enum class Rows {
    Packed,  ///< one sequence after another
    Padded,  ///< step by step, with a row for each sample even past its end
  };

  Schedule(const Ragged& sequences, bool isReversed, int laneCount, Device& device,
           Rows layout = Rows::Packed);

  Tensor rowsAt(const Lane& lane, int64_t step) const {
    return rows.rowRange(lane.starts[step], lane.starts[step + 1]);
  }

  std::vector<Lane> lanes;
  /// The numbers of all the batch's rows: lane by lane, and in each lane step by step.
  Tensor rows;
};

}  // namespace paddle
