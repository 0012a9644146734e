#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"
#include "gserver/passes/post_ops.h"

namespace paddle {
namespace {

/// Smaller images take little memory, and stay in the cache if they are kept.
constexpr int64_t kFewestValues = 1 << 15;

struct NormThenConvMemo {
  BatchNormMemo norm;
  PostOpsMemo conv;  ///< without its input
};

/// The norm's operands, and then the convolution's others. Backward normalises once more, which is
/// one pass over memory, so the images between the two need not be kept.
class NormThenConv final : public LayerWith<NormThenConvMemo> {
 public:
  NormThenConv(BatchNorm norm, std::shared_ptr<const WithPostOps> conv)
      : norm_(std::move(norm)),
        conv_(std::move(conv)),
        normOperands_(BatchNorm::kOwnOperands + norm_.tail().operandCount() - 1) {}

  LayoutNeeds layoutNeeds() const override { return conv_->layoutNeeds(); }

  NormThenConvMemo forward(Forward& call) const override {
    NormThenConvMemo memo{norm_.forward(call)};
    call.operands.erase(call.operands.begin() + 1, call.operands.begin() + normOperands_);
    call.operands.front() = std::exchange(call.output, {});
    memo.conv = conv_->forward(call);
    memo.conv.input = {};
    return memo;
  }

  void backward(const NormThenConvMemo& memo, Backward& call) const override {
    const Tensor& images = memo.norm.operands.front().tensor;
    Gradient between(images.device(), images.shape());
    const std::vector ofNorm(call.gradients.begin(), call.gradients.begin() + normOperands_);
    const bool trainsNorm = std::ranges::count(ofNorm, nullptr) < normOperands_;
    call.gradients.erase(call.gradients.begin() + 1, call.gradients.begin() + normOperands_);
    call.gradients.front() = trainsNorm ? &between : nullptr;
    conv_->backward(
        {{norm_.outputAgain(memo.norm, call.layouts.in)}, memo.conv.weights, memo.conv.activation},
        call);
    if (!trainsNorm) return;
    call.gradients = ofNorm;
    call.outputGradient = between.take();
    norm_.backward(memo.norm, call);
  }

 private:
  BatchNorm norm_;
  std::shared_ptr<const WithPostOps> conv_;
  int normOperands_;
};

}  // namespace

void recomputeNorms(Graph& graph) {
  match<BatchNorm, Layer>(
      graph, [](const BatchNorm& norm, const Layer&, const Edge& edge) -> LayerPtr {
        const auto conv = WithPostOps::from(edge.tail.layer);
        if (!edge.isOnlyUse || edge.position != 0 || !norm.canRepeatOutput() || conv == nullptr ||
            conv->imageSize() < kFewestValues || conv->postOps().residualOperand() ||
            conv->layoutNeeds().inputChannels != norm.options().channels) {
          return nullptr;
        }
        return std::make_shared<NormThenConv>(norm, conv);
      });
}

}  // namespace paddle
