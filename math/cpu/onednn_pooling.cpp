#include "math/cpu/onednn.h"
#include "math/cpu/onednn_runtime.h"

namespace paddle::onednn {
namespace {

/// oneDNN's maximum of planar images is a scalar loop, far slower than reordering them both ways.
Pooling inFastestOrder(Pooling shape) {
  constexpr int64_t kBlock = 8;
  if (shape.kind == PoolKind::Max && shape.in.block == 1 && shape.in.count % kBlock == 0) {
    shape.in.block = shape.out.block = kBlock;
  }
  return shape;
}

/// A pooling in oneDNN's terms.
struct PoolingProblem {
  PoolingProblem(const Pooling& shape, int64_t images)
      : input(inputLayout(images, inFastestOrder(shape))),
        output(outputLayout(images, inFastestOrder(shape))),
        strides{shape.y.stride, shape.x.stride},
        window{shape.y.window, shape.x.window},
        before{shape.y.padding, shape.x.padding},
        after{std::max<int64_t>(0, shape.y.overhang()), std::max<int64_t>(0, shape.x.overhang())} {
    if (shape.kind == PoolKind::Average) kind = dnnl::algorithm::pooling_avg_exclude_padding;
    if (shape.kind == PoolKind::AverageOfWindow)
      kind = dnnl::algorithm::pooling_avg_include_padding;
  }

  dnnl::pooling_forward::primitive_desc forward(bool forBackward) const {
    const auto use =
        forBackward ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
    return {{use, kind, input, output, strides, window, before, after}, baseAttributes(), engine()};
  }

  dnnl::pooling_backward::primitive_desc backward() const {
    return {{kind, input, output, strides, window, before, after},
            baseAttributes(),
            engine(),
            forward(true)};
  }

  dnnl::algorithm kind = dnnl::algorithm::pooling_max;
  Layout input, output;
  Dims strides, window, before, after;
};

bool everyWindowTouchesImage(const Slide& slide) {
  return slide.covered(0) > 0 && slide.covered(slide.output - 1) > 0;
}

}  // namespace

bool canPool(const Pooling& shape) {
  return everyWindowTouchesImage(shape.y) && everyWindowTouchesImage(shape.x);
}

Tensor pool(const Pooling& shape, const Tensor& input, bool forBackward, const Tensor& output) {
  const bool keepsWinners = forBackward && shape.kind == PoolKind::Max;
  const auto make = [&] {
    const PoolingProblem problem(shape, input.rows());
    const auto description = problem.forward(keepsWinners);
    std::vector<Kernel::Port> ports = {{DNNL_ARG_SRC, inputLayout(input.rows(), shape)},
                                       {DNNL_ARG_DST, outputLayout(input.rows(), shape), true}};
    if (keepsWinners) ports.push_back({DNNL_ARG_WORKSPACE, description.workspace_desc(), true});
    return Kernel(description, ports);
  };
  const Kernel& kernel = cachedKernel(make, shape, input.rows(), keepsWinners);
  Tensor winners;
  if (keepsWinners) winners = Tensor::empty(cpu(), {kernel.bytesAt(2)}, DType::Bool);
  kernel.run({input, output, winners});
  return winners;
}

void poolBackward(const Pooling& shape, const Tensor& winners, const Tensor& outputGradient,
                  const Tensor& inputGradient) {
  const auto make = [&] {
    const PoolingProblem problem(shape, inputGradient.rows());
    const auto description = problem.backward();
    std::vector<Kernel::Port> ports = {
        {DNNL_ARG_DIFF_DST, outputLayout(inputGradient.rows(), shape)},
        {DNNL_ARG_DIFF_SRC, inputLayout(inputGradient.rows(), shape), true}};
    if (winners) ports.push_back({DNNL_ARG_WORKSPACE, description.workspace_desc()});
    return Kernel(description, ports);
  };
  cachedKernel(make, shape, inputGradient.rows()).run({outputGradient, inputGradient, winners});
}

}  // namespace paddle::onednn
