#include <bit>
#include <cmath>

#include "math/cpu/onednn.h"
#include "math/cpu/onednn_runtime.h"

namespace paddle::onednn {
namespace {

using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

Layout anyOrder(const Layout& layout) { return {layout.dims(), kFloat, Tag::any}; }

/// A convolution in oneDNN's terms. It is free to choose the layouts that its best kernel wants.
struct Problem {
  Problem(const Convolution& shape, int64_t images)
      : input(inputLayout(images, shape)),
        output(outputLayout(images, shape)),
        weights(shape.groups == 1
                    ? Layout({shape.out.count, shape.in.count, shape.y.window, shape.x.window},
                             kFloat, Tag::oihw)
                    : Layout({shape.groups, shape.groupFilters(), shape.groupChannels(),
                              shape.y.window, shape.x.window},
                             kFloat, Tag::goihw)),
        strides{shape.y.stride, shape.x.stride},
        gaps{shape.y.dilation - 1, shape.x.dilation - 1},
        before{shape.y.padding, shape.x.padding},
        after{std::max<int64_t>(0, shape.y.overhang()), std::max<int64_t>(0, shape.x.overhang())} {}

  dnnl::convolution_forward::primitive_desc forward(const Layout& bias = {}, bool relu = false,
                                                    bool adds = false,
                                                    float ceiling = INFINITY) const {
    dnnl::post_ops epilogue;
    if (adds) epilogue.append_sum();
    if (relu && std::isinf(ceiling))
      epilogue.append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0);
    if (relu && !std::isinf(ceiling))
      epilogue.append_eltwise(1, dnnl::algorithm::eltwise_clip, 0, ceiling);
    dnnl::primitive_attr attributes = baseAttributes();
    attributes.set_post_ops(epilogue);
    return {{dnnl::prop_kind::forward_training, kDirect, anyOrder(input), anyOrder(weights), bias,
             anyOrder(output), strides, gaps, before, after},
            attributes,
            engine()};
  }

  template <class Backward>
  typename Backward::primitive_desc backward() const {
    return {{kDirect, anyOrder(input), anyOrder(weights), anyOrder(output), strides, gaps, before,
             after},
            baseAttributes(),
            engine(),
            forward()};
  }

  Layout input, output, weights;
  Dims strides, gaps, before, after;
};

/// `order` is that of the weights, if not the usual; `orderKey` tells it from others of this shape.
void convolveFrom(const Convolution& shape, const Tensor& input, const Tensor& weights,
                  const Layout* order, int64_t orderKey, const Epilogue& epilogue, float ceiling,
                  const Tensor& output) {
  const bool hasBias = static_cast<bool>(epilogue.bias);
  const bool adds = static_cast<bool>(epilogue.residual);
  if (adds && epilogue.residual.address() != output.address()) copy(epilogue.residual, output);
  const auto make = [&] {
    const Problem problem(shape, input.rows());
    const Layout bias = hasBias ? Layout({shape.out.count}, kFloat, Tag::x) : Layout();
    std::vector<Kernel::Port> ports = {
        {DNNL_ARG_SRC, problem.input},
        {DNNL_ARG_WEIGHTS, order != nullptr ? *order : problem.weights},
        {DNNL_ARG_DST, problem.output, true, adds}};
    if (hasBias) ports.push_back({DNNL_ARG_BIAS, bias});
    return Kernel(problem.forward(bias, epilogue.relu, adds, ceiling), ports);
  };
  cachedKernel(make, shape, input.rows(), orderKey, hasBias, epilogue.relu, adds,
               std::bit_cast<uint32_t>(ceiling))
      .run({input, weights, output, epilogue.bias});
}

}  // namespace

struct PackedFilters {
  Layout order;
  int64_t orderKey;  ///< the images and threads that it was chosen for
  Tensor bytes;
};

std::shared_ptr<const PackedFilters> pack(const Convolution& shape, int64_t images,
                                          const Tensor& weights) {
  const Problem problem(shape, images);
  const Layout order = problem.forward().weights_desc();
  const Tensor bytes = Tensor::empty(cpu(), {int64_t(order.get_size())}, DType::Bool);
  Kernel(
      dnnl::reorder::primitive_desc(engine(), problem.weights, engine(), order, baseAttributes()),
      {{DNNL_ARG_FROM, problem.weights}, {DNNL_ARG_TO, order, true}})
      .run({weights, bytes});
  return std::make_shared<PackedFilters>(
      PackedFilters{order, images * kMostThreads + threadCount(), bytes});
}

void convolvePacked(const Convolution& shape, const Tensor& input, const PackedFilters& filters,
                    const Epilogue& epilogue, float ceiling, const Tensor& output) {
  convolveFrom(shape, input, filters.bytes, &filters.order, filters.orderKey, epilogue, ceiling,
               output);
}

void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
              const Epilogue& epilogue, const Tensor& output) {
  convolveFrom(shape, input, weights, nullptr, 0, epilogue, INFINITY, output);
}

void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Tensor& inputGradient) {
  const auto make = [&] {
    const Problem problem(shape, inputGradient.rows());
    return Kernel(problem.backward<dnnl::convolution_backward_data>(),
                  {{DNNL_ARG_DIFF_DST, problem.output},
                   {DNNL_ARG_WEIGHTS, problem.weights},
                   {DNNL_ARG_DIFF_SRC, problem.input, true}});
  };
  cachedKernel(make, shape, inputGradient.rows()).run({outputGradient, weights, inputGradient});
}

void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Tensor& weightGradient) {
  const auto make = [&] {
    const Problem problem(shape, input.rows());
    return Kernel(problem.backward<dnnl::convolution_backward_weights>(),
                  {{DNNL_ARG_SRC, problem.input},
                   {DNNL_ARG_DIFF_DST, problem.output},
                   {DNNL_ARG_DIFF_WEIGHTS, problem.weights, true}});
  };
  cachedKernel(make, shape, input.rows()).run({input, outputGradient, weightGradient});
}

}  // namespace paddle::onednn
