#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"
#include "gserver/passes/post_ops.h"

namespace paddle {
namespace {

/// Lets each product or convolution that `isWanted` take over the steps of class Tail after it.
template <class Tail, class IsWanted>
void takeOver(Graph& graph, const IsWanted& isWanted) {
  match<Layer, Tail>(graph, [&](const Layer&, const Tail& tail, const Edge& edge) -> LayerPtr {
    const auto head = edge.isOnlyUse ? WithPostOps::from(edge.head.layer) : nullptr;
    if (head == nullptr || !isWanted(*head)) return nullptr;
    std::optional<PostOps> more;
    if constexpr (std::is_same_v<Tail, BatchNorm>) {
      more = head->postOps().then(tail);
    } else {
      more = head->postOps().then(tail.rule(), edge.position);
    }
    return more ? head->with(*std::move(more)) : nullptr;
  });
}

}  // namespace

void fuseConvolutionEpilogues(Graph& graph) {
  takeOver<Elementwise>(graph, [](const WithPostOps& step) { return step.isConvolution(); });
}

void fuseProductEpilogues(Graph& graph) {
  takeOver<Elementwise>(graph, [](const WithPostOps& step) { return !step.isConvolution(); });
}

void foldBatchNorms(Graph& graph) {
  takeOver<BatchNorm>(graph, [](const WithPostOps&) { return true; });
  takeOver<Elementwise>(graph, [](const WithPostOps& step) { return step.postOps().foldsNorm(); });
}

}  // namespace paddle
