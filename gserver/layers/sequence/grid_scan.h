#pragma once

#include <vector>

#include "math/ragged.h"

namespace paddle {

/// An order for the cells of a batch of grids in which each comes after its predecessors. A cell's
/// number in that order is its place.
struct GridScan {
  /// The places of the cells that are equally many steps from the start, in all the samples.
  struct Diagonal {
    int64_t begin, end;

    Tensor of(const Tensor& places) const { return places.rowRange(begin, end); }
  };

  Tensor rows;  ///< the row of the batch at each place
  /// For each axis, the place that is one step back from each place, or -1 at the edge.
  std::vector<Tensor> predecessors;
  std::vector<Diagonal> diagonals;
};

/// `upwards` has an entry for each axis. An Error unless the sequences list grids of so many.
GridScan scanGrids(const Ragged& sequences, const std::vector<bool>& upwards, Device& device);

}  // namespace paddle
