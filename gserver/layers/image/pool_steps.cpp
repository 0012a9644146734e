#include "gserver/layers/image/pool_steps.h"

#include "gserver/layers/image/geometry.h"
#include "math/pool_bins.h"

namespace paddle {
namespace {

/// The memo is the winner of each window, for max pooling.
class Pool final : public LayerWith<Tensor> {
 public:
  explicit Pool(const Pooling& planar) : planar_(planar) {}

  Reach reach() const override { return Reach::Row; }
  LayoutNeeds layoutNeeds() const override { return {LayoutNeeds::Kind::Keeps, planar_.in.count}; }

  Tensor forward(Forward& call) const override {
    return pool(inLayouts(planar_, call.layouts), call[0], call.newOutput(planar_.outputSize()),
                call.expectsBackward);
  }

  void backward(const Tensor& winners, Backward& call) const override {
    poolBackward(inLayouts(planar_, call.layouts), winners, call.outputGradient, call.gradient(0));
  }

 private:
  Pooling planar_;
};

class UnevenPool final : public LayerWith<Tensor> {
 public:
  explicit UnevenPool(const BinnedPooling& shape) : shape_(shape) {}

  Reach reach() const override { return Reach::Row; }

  Tensor forward(Forward& call) const override {
    return poolAdaptively(shape_, call[0], call.newOutput(shape_.outputSize()),
                          call.expectsBackward);
  }

  void backward(const Tensor& winners, Backward& call) const override {
    poolAdaptivelyBackward(shape_, winners, call.outputGradient, call.gradients[0]->sum());
  }

 private:
  BinnedPooling shape_;
};

class MaximaMask final : public ForwardOnlyLayer {
 public:
  explicit MaximaMask(const BinnedPooling& shape) : shape_(shape) {}

  Reach reach() const override { return Reach::Row; }

  void forward(Forward& call) const override {
    locateMaxima(shape_, call[0], call.newOutput(shape_.outputSize()));
  }

 private:
  BinnedPooling shape_;
};

/// The slide whose windows are the adaptive bins between two lengths, if there is one.
std::optional<Slide> evenSlide(const Slide& lengths) {
  const auto bin = [&](int64_t i) { return PoolBin::adaptive(i, lengths.output, lengths.input); };
  const Slide slide{lengths.input, lengths.output, bin(0).size(), bin(1).begin};
  if (slide.stride == 0) return std::nullopt;
  for (int64_t i = 1; i < slide.output; ++i) {
    if (bin(i).begin != i * slide.stride || bin(i).size() != slide.window) return std::nullopt;
  }
  return slide;
}

}  // namespace

ValueId addPool(const BinnedPooling& shape, ValueId images, Lowering& graph) {
  Pooling windows = static_cast<const Pooling&>(shape);
  if (shape.isAdaptive) {
    const std::optional<Slide> y = evenSlide(shape.y);
    const std::optional<Slide> x = evenSlide(shape.x);
    if (!y || !x) return graph.add(std::make_shared<UnevenPool>(shape), {images});
    windows.y = *y;
    windows.x = *x;
  }
  return graph.add(std::make_shared<Pool>(windows), {images});
}

ValueId addMaximaMask(const BinnedPooling& shape, ValueId images, Lowering& graph) {
  return graph.add(std::make_shared<MaximaMask>(shape), {images});
}

}  // namespace paddle
