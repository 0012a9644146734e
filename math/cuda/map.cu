#include "math/cuda/map.h"

#include <algorithm>
#include <cub/block/block_reduce.cuh>

namespace paddle::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMostBlocks = 1 << 16;

static_assert(sizeof(Program) + sizeof(MapTask) + sizeof(int) <= 4096,
              "a kernel's arguments are limited to 4 KiB");

__global__ void mapElements(const __grid_constant__ Program program,
                            const __grid_constant__ MapTask task) {
  const int64_t step = int64_t{gridDim.x} * kThreads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < task.rows * task.cols;
       i += step) {
    mapElement(program, task, i);
  }
}

/// One block for each value, and no atomics, so that a run repeats to the bit.
__global__ void reduceValues(const __grid_constant__ Program program,
                             const __grid_constant__ MapTask task, int outputIndex) {
  using BlockReduce = cub::BlockReduce<double, kThreads>;
  __shared__ BlockReduce::TempStorage shared;
  const MapTask::Output& output = task.outputs[outputIndex];
  const Reduction reduction = output.reduction;
  for (int64_t value = blockIdx.x; value < task.valueCount(output.spread); value += gridDim.x) {
    const double share = reduceShare(program, task, outputIndex, value, threadIdx.x, kThreads);
    const double total = BlockReduce(shared).Reduce(
        share, [reduction](double a, double b) { return combine(reduction, a, b); });
    if (threadIdx.x == 0) storeReduced(output, value, total);
    __syncthreads();  // before `shared` is used again
  }
}

unsigned blocksFor(int64_t count) { return static_cast<unsigned>(std::min(count, kMostBlocks)); }

}  // namespace

cudaError_t map(const Program& program, const MapTask& task, cudaStream_t stream) {
  bool storesElements = false;
  for (int i = 0; i < program.outputCount; ++i) {
    const MapTask::Output& output = task.outputs[i];
    if (output.data == nullptr) continue;
    if (output.spread == Spread::Element) {
      storesElements = true;
    } else if (const int64_t values = task.valueCount(output.spread); values > 0) {
      reduceValues<<<blocksFor(values), kThreads, 0, stream>>>(program, task, i);
    }
  }
  if (const int64_t elements = task.rows * task.cols; storesElements && elements > 0) {
    mapElements<<<blocksFor((elements + kThreads - 1) / kThreads), kThreads, 0, stream>>>(program,
                                                                                          task);
  }
  return cudaGetLastError();
}

}  // namespace paddle::cuda
