// Plans a `map` as passes over its elements: one for each spread that it reduces to, so nearly
// always one. The last also stores the element-wise results, which may overwrite operands.

#include <algorithm>
#include <cstring>

#include "math/gpu/gpu_device.h"
#include "math/gpu/map_kernels.h"
#include "math/launch.h"

namespace paddle::gpu {
namespace {

// These decide the order of the sums, so they are the same on every GPU.
constexpr int64_t kThreadsWanted = 1 << 18;
constexpr int64_t kFewestTermsOfThread = 16;
constexpr int kWarp = 32;

static_assert(sizeof(MapAndReduce) + sizeof(Grid) <= 4096, "the limit on a kernel's arguments");

/// Padding and what the program does not use are zero, so that equal maps have equal bytes and a
/// replay need not update them.
MapPass passOf(const Program& program, const MapTask& task) {
  MapPass pass{.program = program,
               .task = {task.rows, task.cols, task.channels},
               .byCols = Divider::by(task.cols),
               .byPixels = Divider::by(task.pixels()),
               .byBlock = Divider::by(task.channels.block)};
  std::memset(pass.task.inputs, 0, sizeof task.inputs);
  std::memset(pass.task.outputs, 0, sizeof task.outputs);
  for (int i = 0; i < program.inputCount; ++i) {
    std::memcpy(&pass.task.inputs[i], &task.inputs[i],
                offsetof(MapTask::Input, spread) + sizeof(Spread));
  }
  for (int i = 0; i < program.outputCount; ++i) {
    std::memcpy(&pass.task.outputs[i], &task.outputs[i],
                offsetof(MapTask::Output, add) + sizeof(bool));
  }
  pass.readsChannels =
      std::ranges::count(pass.task.inputs, Spread::Channel, &MapTask::Input::spread) > 0;
  return pass;
}

std::vector<ReducedResults> groupReducedResults(const Program& program, const MapTask& task) {
  std::vector<ReducedResults> groups;
  for (int i = 0; i < program.outputCount; ++i) {
    const MapTask::Output& output = task.outputs[i];
    if (output.data == nullptr || output.spread == Spread::Element) continue;
    auto group = std::ranges::find_if(groups, [&](const ReducedResults& each) {
      return each.outputs[0].spread == output.spread && each.count < ReducedResults::kMost;
    });
    if (group == groups.end()) {
      group = groups.insert(group, {.values = task.valueCount(output.spread)});
    }
    group->outputs[group->count] = output;
    group->slots[group->count++] = program.outputSlots[i];
  }
  return groups;
}

/// Neighbouring threads must read neighbouring addresses.
FoldShape shapeFor(const MapTask& task, const ReducedResults& results, int64_t terms) {
  const int64_t quads = piecesOf(terms, kQuad);
  const bool areValuesNeighbours = results.outputs[0].spread == Spread::Channel &&
                                   (task.channels.block > 1 || task.pixels() == 1);
  if (!areValuesNeighbours) return FoldShape::over(quads, kTeamSize, false);
  const int valuesOfBlock = FoldShape::over(results.values, kWarp, true).members;
  return FoldShape::over(quads, kTeamSize / valuesOfBlock, true);
}

void reduce(Device& device, const MapPass& pass, const ReducedResults& results) {
  if (results.values == 0) return;
  const int64_t terms = pass.task.rows * pass.task.cols / results.values;
  const FoldShape shape = shapeFor(pass.task, results, terms);
  const int64_t mostPieces = std::max<int64_t>(1, kThreadsWanted / results.values / shape.members);
  const int64_t quadsOfThread =
      std::max(piecesOf(terms, mostPieces * shape.members * kQuad), kFewestTermsOfThread / kQuad);
  MapAndReduce kernel{pass,          results,
                      terms,         quadsOfThread * kQuad * shape.members,
                      shape.members, shape.callsAreColumns};
  const int64_t pieces = std::max<int64_t>(1, piecesOf(terms, kernel.termsOfPiece));
  kernel.results.pieces = pieces;
  if (pieces == 1) return launch(device, results.values, terms, kernel);

  // It holds doubles, which have no tensor type of their own.
  const Tensor ofPieces =
      Tensor::empty(device, {pieces * results.values, ReducedResults::kMost}, DType::Int64);
  kernel.results.ofPieces = device.data<ReducedResults::Totals>(ofPieces);
  launch(device, pieces * results.values, kernel.termsOfPiece, kernel);
  launch(device, results.values, pieces, JoinPieces{kernel.results});
}

}  // namespace

void GpuDevice::map(const Program& program, const MapTask& task) {
  MapPass pass = passOf(program, task);
  const std::vector<ReducedResults> groups = groupReducedResults(program, pass.task);
  for (const ReducedResults& results : groups) {
    pass.storesElements = &results == &groups.back();
    reduce(*this, pass, results);
  }
  if (!groups.empty()) return;
  pass.storesElements = 1;
  const MapElements kernel{pass};
  paddle::launch(*this, kernel.calls(), 1, kernel);
}

}  // namespace paddle::gpu
