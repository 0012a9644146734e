#include "gserver/layers/image/conv_steps.h"

#include "gserver/layers/image/conv.h"
#include "gserver/layers/image/pool_steps.h"

namespace paddle {
namespace {

/// A convolution run backwards: from its output to its input.
class TransposedConv final : public LayerWith<ConvMemo> {
 public:
  explicit TransposedConv(const Convolution& planar) : planar_(planar) {}

  Reach reach() const override { return Reach::Row; }
  LayoutNeeds layoutNeeds() const override {
    return {LayoutNeeds::Kind::Chooses, planar_.out.count, planar_.in.count};
  }

  ConvMemo forward(Forward& call) const override {
    convolveBackwardInput(shapeIn(call.layouts), call[0], call[1],
                          call.newOutput(planar_.inputSize()));
    return {call[0], call[1]};
  }

  void backward(const ConvMemo& memo, Backward& call) const override {
    const Convolution shape = shapeIn(call.layouts);
    const Tensor& g = call.outputGradient;
    if (call.wants(1)) convolveBackwardWeights(shape, g, memo.images, call.gradient(1));
    if (call.wants(0)) convolve(shape, g, memo.weights, {}, call.gradient(0));
  }

 private:
  Convolution shapeIn(const Layouts& layouts) const {
    return inLayouts(planar_, {layouts.out, layouts.in});
  }

  Convolution planar_;
};

/// One of math/derived_convolutions.h, in either direction.
template <class Form>
class DerivedConv final : public LayerWith<ConvMemo> {
 public:
  DerivedConv(const Form& shape, bool isTransposed) : shape_(shape), isTransposed_(isTransposed) {}

  Reach reach() const override { return Reach::Row; }

  ConvMemo forward(Forward& call) const override {
    const int64_t size = isTransposed_ ? shape_.inputSize() : shape_.outputSize();
    apply(isTransposed_, call[0], call[1], call.newOutput(size));
    return {call[0], call[1]};
  }

  void backward(const ConvMemo& memo, Backward& call) const override {
    const Tensor& g = call.outputGradient;
    if (call.wants(1)) {
      convolveBackwardWeights(shape_, isTransposed_ ? g : memo.images,
                              isTransposed_ ? memo.images : g, call.gradient(1));
    }
    if (call.wants(0)) apply(!isTransposed_, g, memo.weights, call.gradient(0));
  }

 private:
  void apply(bool backwards, const Tensor& from, const Tensor& weights, const Target& to) const {
    backwards ? convolveBackwardInput(shape_, from, weights, to)
              : convolve(shape_, from, weights, to);
  }

  Form shape_;
  bool isTransposed_;
};

/// Without `caffe_mode`, a transposed convolution's output can have room for one more window, which
/// no device's convolution allows. Its last line is then blank, and is left to a step of its own.
Convolution withoutBlankEdges(Convolution plane) {
  for (Slide* slide : {&plane.y, &plane.x}) {
    if (slide->overhang() + slide->stride <= 0) --slide->input;
  }
  return plane;
}

/// A pool of single pixels copies them, and gives 0 outside the image.
ValueId addBlankEdges(const ConvShape& shape, ValueId images, Lowering& graph) {
  const Convolution& whole = shape.convolution.plane;
  const Convolution reached = withoutBlankEdges(whole);
  if (reached == whole) return images;
  BinnedPooling widening;
  widening.in.count = widening.out.count = whole.in.count * shape.convolution.z.input;
  widening.y = {.input = reached.y.input, .output = whole.y.input};
  widening.x = {.input = reached.x.input, .output = whole.x.input};
  widening.kind = PoolKind::Average;
  return addPool(widening, images, graph);
}

LayerPtr stepFor(const ConvShape& shape) {
  VolumeConvolution convolution = shape.convolution;
  convolution.plane = withoutBlankEdges(convolution.plane);
  if (shape.kind.isVolume) {
    return std::make_shared<DerivedConv<VolumeConvolution>>(convolution, shape.kind.isTransposed);
  }
  if (shape.kind.isTransposed) return std::make_shared<TransposedConv>(convolution.plane);
  return std::make_shared<Conv>(convolution.plane);
}

}  // namespace

ValueId addConvolution(const ConvShape& shape, ValueId images, ValueId weights, Lowering& graph) {
  return addBlankEdges(shape, graph.add(stepFor(shape), {images, weights}), graph);
}

ValueId addRowConvolution(const ConvShape& shape, ValueId images, ValueId filters,
                          Lowering& graph) {
  const RowConvolution convolution{withoutBlankEdges(shape.convolution.plane)};
  auto step = std::make_shared<DerivedConv<RowConvolution>>(convolution, shape.kind.isTransposed);
  return addBlankEdges(shape, graph.add(std::move(step), {images, filters}), graph);
}

}  // namespace paddle
