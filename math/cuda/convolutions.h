#pragma once

#include <list>
#include <optional>

#include "math/cuda/status.h"
#include "math/gpu/commands.h"

namespace paddle::cuda {

/// cuDNN on one stream of the current GPU. A problem gets the first algorithm with repeatable
/// results in cuDNN's own ranking: timing them could choose another in each run.
class Convolutions {
 public:
  explicit Convolutions(cudaStream_t stream);
  ~Convolutions();

  std::optional<int64_t> workspaceFor(const gpu::ConvolutionProblem& problem);
  void run(const gpu::ConvolutionCall& call);

 private:
  class Plan;

  const Plan& planFor(const gpu::ConvolutionProblem& problem);

  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::list<Plan> plans_;  // latest first
};

}  // namespace paddle::cuda
