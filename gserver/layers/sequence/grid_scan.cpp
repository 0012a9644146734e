#include "gserver/layers/sequence/grid_scan.h"

#include "math/row_moves.h"
#include "utils/error.h"

namespace paddle {
namespace {

struct Axis {
  int64_t extent;
  int64_t stride;
  bool isUpwards;

  int64_t stepsTo(int64_t cell) const {
    const int64_t position = cell / stride % extent;
    return isUpwards ? position : extent - 1 - position;
  }
  int64_t predecessorOf(int64_t cell) const { return isUpwards ? cell - stride : cell + stride; }
};

std::vector<Axis> axesOf(const Ragged& sequences, const std::vector<bool>& upwards) {
  const std::span extents = sequences.grid();
  require(!extents.empty(),
          "its sequences are no grids; expected those of a blockexpand layer, through layers that "
          "work row by row");
  require(extents.size() == upwards.size(), "its grids have {} axes, but there are {} directions",
          extents.size(), upwards.size());
  std::vector<Axis> axes(extents.size());
  int64_t cells = 1;
  for (size_t i = axes.size(); i-- > 0; cells *= extents[i])
    axes[i] = {extents[i], cells, upwards[i]};
  for (int64_t sample = 0; sample < sequences.count(); ++sample) {
    require(sequences.length(sample) == cells,
            "sample {} of the batch has {} rows; expected one for each of its grid's {} cells",
            sample, sequences.length(sample), cells);
  }
  return axes;
}

std::vector<std::vector<int64_t>> cellsByDiagonal(const std::vector<Axis>& axes, int64_t cells) {
  std::vector<std::vector<int64_t>> diagonals;
  for (int64_t cell = 0; cell < cells; ++cell) {
    int64_t steps = 0;
    for (const Axis& axis : axes) steps += axis.stepsTo(cell);
    if (steps >= std::ssize(diagonals)) diagonals.resize(steps + 1);
    diagonals[steps].push_back(cell);
  }
  return diagonals;
}

}  // namespace

GridScan scanGrids(const Ragged& sequences, const std::vector<bool>& upwards, Device& device) {
  const std::vector<Axis> axes = axesOf(sequences, upwards);
  const int64_t samples = sequences.count();
  const int64_t cells = samples == 0 ? 0 : sequences.length(0);
  GridScan scan;
  std::vector<int64_t> rows;
  std::vector<int64_t> firstPlaces(cells);
  std::vector<std::vector<int64_t>> predecessors(axes.size());
  for (const std::vector<int64_t>& diagonal : cellsByDiagonal(axes, cells)) {
    const int64_t begin = std::ssize(rows);
    for (const int64_t cell : diagonal) {
      firstPlaces[cell] = std::ssize(rows);
      for (int64_t sample = 0; sample < samples; ++sample) rows.push_back(sample * cells + cell);
      for (size_t i = 0; i < axes.size(); ++i) {
        const int64_t first =
            axes[i].stepsTo(cell) > 0 ? firstPlaces[axes[i].predecessorOf(cell)] : -1;
        for (int64_t sample = 0; sample < samples; ++sample) {
          predecessors[i].push_back(first < 0 ? -1 : first + sample);
        }
      }
    }
    scan.diagonals.push_back({begin, std::ssize(rows)});
  }
  scan.rows = rowNumbersOn(device, rows);
  for (const auto& places : predecessors) scan.predecessors.push_back(rowNumbersOn(device, places));
  return scan;
}

}  // namespace paddle
