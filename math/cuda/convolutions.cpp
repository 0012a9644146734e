#include "math/cuda/convolutions.h"

#include <algorithm>
#include <array>
#include <span>

namespace paddle::cuda {
namespace {

using gpu::Unknown;
using ImagesDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using FilterDescriptor = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using WindowDescriptor = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;

constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;
constexpr size_t kMostPlans = 1024;
constexpr const char* kDescribe = "describe a convolution";

ImagesDescriptor describeImages(int64_t images, int64_t channels, int64_t height, int64_t width) {
  auto made = make<ImagesDescriptor>(kDescribe, cudnnCreateTensorDescriptor);
  check(cudnnSetTensor4dDescriptor(made.get(), CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, images,
                                   channels, height, width),
        kDescribe);
  return made;
}

FilterDescriptor describeFilters(const Convolution& shape) {
  auto made = make<FilterDescriptor>(kDescribe, cudnnCreateFilterDescriptor);
  check(cudnnSetFilter4dDescriptor(made.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, shape.out.count,
                                   shape.groupChannels(), shape.y.window, shape.x.window),
        kDescribe);
  return made;
}

WindowDescriptor describeWindows(const Convolution& shape, bool allowsTf32) {
  auto made = make<WindowDescriptor>(kDescribe, cudnnCreateConvolutionDescriptor);
  check(cudnnSetConvolution2dDescriptor(
            made.get(), shape.y.padding, shape.x.padding, shape.y.stride, shape.x.stride,
            shape.y.dilation, shape.x.dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        kDescribe);
  check(cudnnSetConvolutionGroupCount(made.get(), shape.groups), kDescribe);
  // The default allows TF32.
  check(cudnnSetConvolutionMathType(made.get(), allowsTf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH),
        kDescribe);
  return made;
}

}  // namespace

class Convolutions::Plan {
 public:
  Plan(cudnnHandle_t handle, const gpu::ConvolutionProblem& problem)
      : handle_(handle),
        problem_(problem),
        input_(describeImages(problem.images, problem.shape.in.count, problem.shape.y.input,
                              problem.shape.x.input)),
        output_(describeImages(problem.images, problem.shape.out.count, problem.shape.y.output,
                               problem.shape.x.output)),
        filters_(describeFilters(problem.shape)),
        windows_(describeWindows(problem.shape, problem.allowsTf32)) {
    if (problem.unknown == Unknown::Output) {
      choose<cudnnConvolutionFwdAlgoPerf_t>(cudnnGetConvolutionForwardAlgorithm_v7,
                                            cudnnGetConvolutionForwardWorkspaceSize, input_.get(),
                                            filters_.get(), output_.get());
    } else if (problem.unknown == Unknown::Input) {
      choose<cudnnConvolutionBwdDataAlgoPerf_t>(cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                                cudnnGetConvolutionBackwardDataWorkspaceSize,
                                                filters_.get(), output_.get(), input_.get());
    } else {
      choose<cudnnConvolutionBwdFilterAlgoPerf_t>(cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                                                  cudnnGetConvolutionBackwardFilterWorkspaceSize,
                                                  input_.get(), output_.get(), filters_.get());
    }
  }

  const gpu::ConvolutionProblem& problem() const { return problem_; }
  std::optional<int64_t> workspaceBytes() const { return workspaceBytes_; }

  cudnnStatus_t run(const gpu::ConvolutionCall& call) const {
    const float one = 1;
    const float zero = 0;
    const size_t bytes = workspaceBytes_.value();
    if (problem_.unknown == Unknown::Output) {
      return cudnnConvolutionForward(handle_, &one, input_.get(), call.input, filters_.get(),
                                     call.weights, windows_.get(),
                                     static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_),
                                     call.workspace, bytes, &zero, output_.get(), call.output);
    }
    if (problem_.unknown == Unknown::Input) {
      return cudnnConvolutionBackwardData(handle_, &one, filters_.get(), call.weights,
                                          output_.get(), call.output, windows_.get(),
                                          static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_),
                                          call.workspace, bytes, &zero, input_.get(), call.input);
    }
    return cudnnConvolutionBackwardFilter(
        handle_, &one, input_.get(), call.input, output_.get(), call.output, windows_.get(),
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), call.workspace, bytes, &zero,
        filters_.get(), call.weights);
  }

 private:
  /// cuDNN's functions for each direction take the two known tensors, and then the unknown one.
  template <class Rating>
  void choose(auto rank, auto sizeWorkspace, auto first, auto second, auto unknown) {
    std::array<Rating, 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> ratings{};  // for two kinds of math
    int count = 0;
    const cudnnStatus_t ranked = rank(handle_, first, second, windows_.get(), unknown,
                                      ratings.size(), &count, ratings.data());
    if (CUDNN_STATUS_CATEGORY(ranked) == CUDNN_STATUS_NOT_SUPPORTED) return;
    check(ranked, "rank the algorithms for a convolution");
    for (const Rating& rating : std::span(ratings).first(count)) {
      if (rating.status != CUDNN_STATUS_SUCCESS || rating.determinism != CUDNN_DETERMINISTIC) {
        continue;
      }
      // The rating may be for other math than ours.
      size_t bytes = 0;
      const cudnnStatus_t status =
          sizeWorkspace(handle_, first, second, windows_.get(), unknown, rating.algo, &bytes);
      if (status != CUDNN_STATUS_SUCCESS || (workspaceBytes_ && *workspaceBytes_ <= bytes)) {
        continue;
      }
      algorithm_ = rating.algo;
      workspaceBytes_ = bytes;
      if (bytes <= kMostWorkspaceBytes) return;
    }
  }

  cudnnHandle_t handle_;
  gpu::ConvolutionProblem problem_;
  ImagesDescriptor input_, output_;
  FilterDescriptor filters_;
  WindowDescriptor windows_;
  int algorithm_ = 0;
  std::optional<int64_t> workspaceBytes_;
};

Convolutions::Convolutions(cudaStream_t stream)
    : handle_(make<decltype(handle_)>("start", cudnnCreate)) {
  check(cudnnSetStream(handle_.get(), stream), "start");
}

Convolutions::~Convolutions() = default;

const Convolutions::Plan& Convolutions::planFor(const gpu::ConvolutionProblem& problem) {
  const auto known = std::ranges::find(plans_, problem, &Plan::problem);
  if (known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
  } else {
    plans_.emplace_front(handle_.get(), problem);
    if (plans_.size() > kMostPlans) plans_.pop_back();
  }
  return plans_.front();
}

std::optional<int64_t> Convolutions::workspaceFor(const gpu::ConvolutionProblem& problem) {
  return planFor(problem).workspaceBytes();
}

void Convolutions::run(const gpu::ConvolutionCall& call) {
  check(planFor(call.problem).run(call), "convolve");
}

}  // namespace paddle::cuda
