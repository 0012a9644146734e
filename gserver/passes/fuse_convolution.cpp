#include "gserver/layers/elementwise.h"
#include "gserver/layers/image/conv.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"

namespace paddle {
namespace {

using E = const Expr&;

struct FusedConvMemo {
  ConvMemo conv;
  Tensor output;  // for ReLU
};

/// A convolution with its epilogue. The bias, if there is one, is operand 2.
class FusedConv final : public LayerWith<FusedConvMemo> {
 public:
  FusedConv(Conv conv, bool hasBias, bool hasRelu)
      : conv_(std::move(conv)), hasBias_(hasBias), hasRelu_(hasRelu) {}

  /// This convolution and then `next`, or null if the epilogue cannot do that.
  LayerPtr followedBy(const ElementwiseRule& next) const {
    if (hasRelu_) return nullptr;
    if (next.name == "relu") return std::make_shared<FusedConv>(conv_, hasBias_, true);
    const bool isBias = next.name == "bias" && next.channels == conv_.filters();
    return isBias && !hasBias_ ? std::make_shared<FusedConv>(conv_, true, false) : nullptr;
  }

  LayoutNeeds layoutNeeds() const override { return conv_.layoutNeeds(); }

  FusedConvMemo forward(Forward& call) const override {
    ConvMemo memo = conv_.forwardWith({hasBias_ ? call[kBias] : Tensor(), hasRelu_}, call);
    return {std::move(memo), hasRelu_ ? call.output.value : Tensor()};
  }

  void backward(const FusedConvMemo& memo, Backward& call) const override {
    static const Formula kSame = Formula::of([](E g) { return g; });
    static const Formula kThroughRelu =
        Formula::of([](E g, E y) { return Exprs(2, ifPositive(y, g, 0)); });
    const Tensor& g = call.outputGradient;
    const Result bias = sumPerChannel(hasBias_ ? call.gradient(kBias) : Target());
    const Channels channels{conv_.filters(), call.layouts.out.block};
    if (hasRelu_) {
      map(kThroughRelu, {g, memo.output}, {g, bias}, channels);
    } else if (bias.target) {
      map(kSame, {g}, {bias}, channels);
    }
    conv_.backward(memo.conv, call);
  }

 private:
  static constexpr int kBias = 2;

  Conv conv_;
  bool hasBias_;
  bool hasRelu_;
};

}  // namespace

void fuseConvolutionEpilogues(Graph& graph) {
  fusePairs<Conv, Elementwise>(graph, [](const Conv& conv, const Elementwise& next, int) {
    return FusedConv(conv, false, false).followedBy(next.rule());
  });
  fusePairs<FusedConv, Elementwise>(graph, [](const FusedConv& conv, const Elementwise& next, int) {
    return conv.followedBy(next.rule());
  });
}

}  // namespace paddle
