#include "gserver/layers/cost/cross_entropy.h"
#include "gserver/layers/softmax.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"

namespace paddle {
namespace {

using E = const Expr&;

/// Cross-entropy with the softmax's input as its last operand, whose gradient is simply the
/// probabilities less one at the label. The softmax stays for whatever else reads it, such as an
/// evaluator, and runs backward only if one of those sends it a gradient.
class SoftmaxCrossEntropy final : public CrossEntropy {
 public:
  explicit SoftmaxCrossEntropy(const CrossEntropy& cost) : CrossEntropy(cost) {}

  void backward(const CrossEntropyMemo& memo, Backward& call) const override {
    static const Formula kScaled =
        Formula::of([](E x, E weight, E coeff) { return x * weight * coeff; });
    const int logits = static_cast<int>(call.gradients.size()) - 1;
    if (!call.wants(logits)) return;
    const Target gradient = call.gradient(logits);
    const Tensor atLabel = Tensor::empty(memo.labels.device(), {memo.labels.rows(), 1});
    map(kScaled, {memo.probabilities, memo.weight, coeff()}, {gradient});
    map(kScaled, {-1.F, memo.weight, coeff()}, {atLabel});
    scatterAddColumns(atLabel, memo.labels, gradient.tensor);
  }
};

}  // namespace

void fuseSoftmaxWithCrossEntropy(Graph& graph) {
  match<Softmax, CrossEntropy>(graph,
                               [](const Softmax&, const CrossEntropy& cost, const Edge& edge) {
                                 if (edge.position == kPrediction) {
                                   edge.tail.operands.push_back(edge.head.operands.front());
                                   edge.tail.layer = std::make_shared<SoftmaxCrossEntropy>(cost);
                                 }
                                 return nullptr;
                               });
}

}  // namespace paddle
