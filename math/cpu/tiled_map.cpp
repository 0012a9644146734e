#include "math/cpu/tiled_map.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "math/cpu/threads.h"
#include "math/cpu/vector_loops.h"

namespace paddle {
namespace {

constexpr int kTile = 512;
constexpr int kShortRow = 4;
/// A tensor of so many values is not in a core's own cache.
constexpr int64_t kFewestFromMemory = 1 << 17;

bool uses(const Program& program, const MapTask& task, Spread spread) {
  return std::any_of(task.inputs, task.inputs + program.inputCount,
                     [&](const auto& input) { return input.data && input.spread == spread; }) ||
         std::any_of(task.outputs, task.outputs + program.outputCount,
                     [&](const auto& output) { return output.data && output.spread == spread; });
}

/// Gives packed tensors the rows that suit the loops: one long one, or one for each pixel if the
/// channels come last.
void reshape(const Program& program, MapTask& task) {
  const auto isPacked = [&](const auto& array) {
    return !array.data || array.spread != Spread::Element || array.rowStride == task.cols;
  };
  if (uses(program, task, Spread::Row) ||
      !std::all_of(task.inputs, task.inputs + program.inputCount, isPacked) ||
      !std::all_of(task.outputs, task.outputs + program.outputCount, isPacked)) {
    return;
  }
  const int64_t size = task.rows * task.cols;
  if (!uses(program, task, Spread::Channel)) {
    task.cols = size;
    task.channels = {1, 1};
  } else if (task.channels.block == task.channels.count && kChunk % task.channels.block != 0) {
    task.cols = task.channels.count;
  }
  task.rows = size / task.cols;
  for (int i = 0; i < program.inputCount; ++i) task.inputs[i].rowStride = task.cols;
  for (int i = 0; i < program.outputCount; ++i) task.outputs[i].rowStride = task.cols;
}

/// How the matrix is cut. A strip is a range of columns whose tiles all see the same channels in
/// the same places, so per-channel operands are laid out once for all its rows.
struct Tiling {
  Tiling(const Program& program, const MapTask& task) {
    const int64_t groupWidth = task.pixels() * task.channels.block;
    if (task.cols <= kTile / 2) {
      stripWidth = task.cols;
      hasWholeRows = true;
      const int64_t wholeChunks = kChunk / std::gcd<int64_t>(kChunk, task.cols);
      tileRows = kTile / task.cols;
      if (tileRows >= wholeChunks) tileRows -= tileRows % wholeChunks;
    } else if (!uses(program, task, Spread::Channel)) {
      stripWidth = task.rows > 1 || uses(program, task, Spread::Row) ? task.cols : 8 * kTile;
    } else if (kChunk % task.channels.block == 0 && groupWidth >= kTile / 4) {
      stripWidth = groupWidth;
      channelsRepeat = true;
    }
    strips = (task.cols + stripWidth - 1) / stripWidth;
  }

  int64_t stripWidth = kTile;
  int64_t strips;
  int64_t tileRows = 1;
  bool hasWholeRows = false;    // a tile sees all of a row, which then needs no running total
  bool channelsRepeat = false;  // every chunk of a strip has the same channels
};

/// Whether an output can be computed straight into its tensor: no later instruction reads that
/// memory, and no other output goes there.
bool writesDirectly(const Program& program, const MapTask& task, int index) {
  const MapTask::Output& output = task.outputs[index];
  const int producer = program.producer[index];
  if (!output.data || output.spread != Spread::Element || output.add ||
      producer == Program::kUnread) {
    return false;
  }
  for (int i = 0; i < program.inputCount; ++i) {
    if (task.inputs[i].data == output.data && program.lastRead[i] > producer) return false;
  }
  return std::count_if(task.outputs, task.outputs + program.outputCount,
                       [&](const auto& other) { return other.data == output.data; }) == 1;
}

struct Tile {
  int64_t row, rows, col;
  int cols;

  int size() const { return static_cast<int>(rows) * cols; }
};

/// One thread's running totals: for each output, one for each of its values.
using Totals = std::vector<std::vector<double>>;

/// One thread's share of a task.
class Worker {
 public:
  Worker(const Program& program, const MapTask& task, const Tiling& tiling, Totals& totals)
      : program_(program), task_(task), tiling_(tiling), totals_(totals), scratch_(ownScratch()) {
    for (int slot = 0; slot < program.slotCount; ++slot) slots_[slot] = {buffer(slot), kChunk};
    for (int i = 0; i < program.constantCount; ++i) {
      repeat(program.inputCount + i, program.constants[i]);
    }
    for (int i = 0; i < program.inputCount; ++i) {
      const MapTask::Input& input = task.inputs[i];
      if (input.spread == Spread::Single) repeat(i, input.data ? *input.data : input.value);
    }
    for (int i = 0; i < program.outputCount; ++i) direct_[i] = writesDirectly(program, task, i);
    hasChannels_ = uses(program, task, Spread::Channel);
    // Without channels the tiles follow each other, which the hardware foresees.
    looksAhead_ =
        hasChannels_ && tiling.stripWidth >= kTile && task.rows * task.cols >= kFewestFromMemory;
  }

  void runStrip(int64_t strip, int64_t firstRow, int64_t endRow) {
    const int64_t begin = strip * tiling_.stripWidth;
    const int64_t end = std::min(task_.cols, begin + tiling_.stripWidth);
    if (hasChannels_) layOutChannels(begin, end - begin);
    for (int64_t row = firstRow; row < endRow; row += tiling_.tileRows) {
      for (int64_t col = begin; col < end; col += kTile) {
        const bool isLast = col + kTile >= end;
        if (looksAhead_) want(isLast ? row + 1 : row, isLast ? begin : col + kTile);
        run({row, std::min(tiling_.tileRows, endRow - row), col,
             static_cast<int>(std::min<int64_t>(kTile, end - col))});
      }
    }
    if (hasChannels_) collectChannels();
  }

 private:
  struct alignas(64) Scratch {
    float slots[Program::kMostSlots][kTile];
    float channelSums[Program::kMostOutputs][kTile];
    float spare[kTile];
    int64_t channelAt[kTile];
  };

  static Scratch& ownScratch() {
    thread_local std::vector<Scratch> scratch(1);
    return scratch.front();
  }

  float* buffer(int slot) { return scratch_.slots[slot]; }

  void repeat(int slot, float value) {
    std::fill_n(buffer(slot), kChunk, value);
    slots_[slot].step = 0;
  }

  bool reducesChannels(int output) const {
    return task_.outputs[output].data && task_.outputs[output].spread == Spread::Channel;
  }

  void layOutChannels(int64_t firstColumn, int64_t width) {
    patternSize_ = tiling_.channelsRepeat ? kChunk : static_cast<int>(width * tiling_.tileRows);
    const int64_t pixels = task_.pixels();
    int64_t* channelAt = scratch_.channelAt;
    for (int i = 0; i < patternSize_; ++i) {
      if (i >= width) {
        channelAt[i] = channelAt[i - width];
      } else {
        channelAt[i] =
            pixels == 1 ? firstColumn + i : task_.channels.channelAt(firstColumn + i, pixels);
      }
    }
    for (int slot = 0; slot < program_.inputCount; ++slot) {
      const MapTask::Input& input = task_.inputs[slot];
      if (input.spread != Spread::Channel) continue;
      for (int i = 0; i < patternSize_; ++i) buffer(slot)[i] = input.data[channelAt[i]];
      slots_[slot].step = tiling_.channelsRepeat ? 0 : kChunk;
    }
    for (int i = 0; i < program_.outputCount; ++i) {
      if (reducesChannels(i)) std::fill_n(scratch_.channelSums[i], patternSize_, 0.F);
    }
  }

  void collectChannels() {
    for (int output = 0; output < program_.outputCount; ++output) {
      for (int i = 0; reducesChannels(output) && i < patternSize_; ++i) {
        totals_[output][scratch_.channelAt[i]] += scratch_.channelSums[output][i];
      }
    }
  }

  /// The loops may run on the tensor's own memory if the tile is whole chunks without gaps.
  static bool liesFlat(const Tile& tile, int64_t rowStride) {
    return tile.size() % kChunk == 0 && (tile.rows == 1 || rowStride == tile.cols);
  }

  /// Notes the next tile. Only the first instructions read memory, which would idle during the
  /// rest.
  void want(int64_t row, int64_t col) {
    wantedCount_ = 0;
    const auto note = [&](const auto& array) {
      if (array.data == nullptr || array.spread != Spread::Element || row >= task_.rows) return;
      const float* first = array.data + row * array.rowStride + col;
      if (std::count(wanted_, wanted_ + wantedCount_, first) == 0) wanted_[wantedCount_++] = first;
    };
    std::for_each_n(task_.inputs, program_.inputCount, note);
    std::for_each_n(task_.outputs, program_.outputCount, note);
  }

  void run(const Tile& tile) {
    for (int slot = 0; slot < program_.inputCount; ++slot) load(slot, tile);
    for (int i = 0; i < program_.outputCount; ++i) {
      if (!direct_[i]) continue;
      const MapTask::Output& output = task_.outputs[i];
      const int slot = program_.outputSlots[i];
      slots_[slot].values = liesFlat(tile, output.rowStride)
                                ? output.data + tile.row * output.rowStride + tile.col
                                : buffer(slot);
    }
    runInstructions(program_, slots_, (tile.size() + kChunk - 1) / kChunk, {wanted_, wantedCount_},
                    kTile);
    for (int i = 0; i < program_.outputCount; ++i) {
      if (task_.outputs[i].data) store(i, tile);
    }
  }

  void load(int slot, const Tile& tile) {
    const MapTask::Input& input = task_.inputs[slot];
    if (input.spread == Spread::Element) {
      const float* first = input.data + tile.row * input.rowStride + tile.col;
      if (liesFlat(tile, input.rowStride) && !isHandedOn(slot)) {
        slots_[slot].values = const_cast<float*>(first);
        return;
      }
      slots_[slot].values = buffer(slot);
      for (int64_t row = 0; row < tile.rows; ++row) {
        std::copy_n(first + row * input.rowStride, tile.cols, buffer(slot) + row * tile.cols);
      }
    } else if (input.spread == Spread::Row) {
      const float* first = input.data + tile.row * input.rowStride;
      if (tiling_.tileRows == 1) return repeat(slot, *first);
      for (int64_t row = 0; row < tile.rows; ++row) {
        std::fill_n(buffer(slot) + row * tile.cols, tile.cols, first[row * input.rowStride]);
      }
    }
  }

  /// An input that is also an output must survive other outputs overwriting its memory.
  bool isHandedOn(int slot) const {
    if (program_.lastRead[slot] != program_.instructionCount) return false;
    return std::any_of(task_.outputs, task_.outputs + program_.outputCount,
                       [&](const auto& output) { return output.data == task_.inputs[slot].data; });
  }

  const float* valuesOf(int output, const Tile& tile) {
    const SlotView& slot = slots_[program_.outputSlots[output]];
    if (slot.step != 0) return slot.values;
    for (int i = 0; i < tile.size(); i += kChunk)
      std::copy_n(slot.values, kChunk, scratch_.spare + i);
    return scratch_.spare;
  }

  void store(int index, const Tile& tile) {
    const MapTask::Output& output = task_.outputs[index];
    const float* values = valuesOf(index, tile);
    const auto reduce = [&](double& total, const float* first, int count) {
      const auto loop = output.reduction == Reduction::Sum ? sumOfValues : maxOfValues;
      total = combine(output.reduction, total, loop(first, count));
    };
    switch (output.spread) {
      case Spread::Element:
        return storeElements(output, values, tile);
      case Spread::Channel:
        return (tiling_.channelsRepeat ? addIntoChunk : addInto)(scratch_.channelSums[index],
                                                                 values, tile.size());
      case Spread::Single:
        return reduce(totals_[index][0], values, tile.size());
      case Spread::Row:
        if (!tiling_.hasWholeRows) return reduce(totals_[index][tile.row], values, tile.cols);
        return output.reduction == Reduction::Sum ? storeRows<Reduction::Sum>(output, values, tile)
                                                  : storeRows<Reduction::Max>(output, values, tile);
    }
  }

  template <Reduction kReduction>
  static void storeRows(const MapTask::Output output, const float* values, const Tile tile) {
    const auto loop = kReduction == Reduction::Sum ? sumOfValues : maxOfValues;
    for (int64_t row = tile.row; row < tile.row + tile.rows; ++row, values += tile.cols) {
      double total = emptyReduction(kReduction);
      if (tile.cols > kShortRow) {
        total = combine(kReduction, total, loop(values, tile.cols));
      } else {
        for (int col = 0; col < tile.cols; ++col) total = combine(kReduction, total, values[col]);
      }
      storeReduced(output, row, total);
    }
  }

  static void storeElements(const MapTask::Output& output, const float* values, Tile tile) {
    float* first = output.data + tile.row * output.rowStride + tile.col;
    if (first == values) return;
    if (output.rowStride == tile.cols) tile = {0, 1, 0, tile.size()};
    for (int64_t row = 0; row < tile.rows; ++row) {
      if (output.add) {
        addInto(first + row * output.rowStride, values + row * tile.cols, tile.cols);
      } else {
        std::copy_n(values + row * tile.cols, tile.cols, first + row * output.rowStride);
      }
    }
  }

  const Program& program_;
  const MapTask& task_;
  const Tiling& tiling_;
  Totals& totals_;
  Scratch& scratch_;
  SlotView slots_[Program::kMostSlots];
  bool direct_[Program::kMostOutputs];
  bool hasChannels_;
  bool looksAhead_;
  const float* wanted_[Program::kMostInputs + Program::kMostOutputs];
  size_t wantedCount_ = 0;
  int patternSize_ = 0;
};

Totals emptyTotals(const Program& program, const MapTask& task, const Tiling& tiling) {
  Totals totals;
  for (int i = 0; i < program.outputCount; ++i) {
    const MapTask::Output& output = task.outputs[i];
    if (!output.data || output.spread == Spread::Element) continue;
    if (output.spread == Spread::Row && tiling.hasWholeRows) continue;
    totals.resize(program.outputCount);
    totals[i].assign(task.valueCount(output.spread), emptyReduction(output.reduction));
  }
  return totals;
}

/// Combines the shares in their order, so that the same thread count gives the same bits.
void storeTotals(const MapTask& task, const std::vector<Totals>& shares) {
  for (size_t i = 0; i < shares.front().size(); ++i) {
    const MapTask::Output& output = task.outputs[i];
    for (size_t value = 0; value < shares.front()[i].size(); ++value) {
      double total = emptyReduction(output.reduction);
      for (const Totals& share : shares) total = combine(output.reduction, total, share[i][value]);
      storeReduced(output, static_cast<int64_t>(value), total);
    }
  }
}

}  // namespace

void mapInTiles(const Program& program, MapTask task) {
  if (task.rows > 0) reshape(program, task);
  const Tiling tiling(program, task);
  const int shares = threadsFor(task.rows * task.cols * (program.instructionCount + 2));
  std::vector<Totals> totals(shares, emptyTotals(program, task, tiling));

  // By rows where possible: the products and convolutions around a map split the batch likewise.
  const int64_t bands = (task.rows + tiling.tileRows - 1) / tiling.tileRows;
  const bool splitsRows = bands >= 4 * shares || bands >= tiling.strips;
  parallelFor(splitsRows ? bands : tiling.strips, shares,
              [&](int share, int64_t begin, int64_t end) {
                Worker worker(program, task, tiling, totals[share]);
                if (splitsRows) {
                  for (int64_t strip = 0; strip < tiling.strips; ++strip) {
                    worker.runStrip(strip, begin * tiling.tileRows,
                                    std::min(task.rows, end * tiling.tileRows));
                  }
                } else {
                  for (int64_t strip = begin; strip < end; ++strip)
                    worker.runStrip(strip, 0, task.rows);
                }
              });
  storeTotals(task, totals);
}

}  // namespace paddle
