#include <algorithm>

#include "gserver/layers/core/matrix_product.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"
#include "math/primitives.h"
#include "proto/parameter_config.pb.h"

namespace paddle {
namespace {

struct SiblingsMemo {
  Argument input;
  std::vector<Tensor> weights;
  Tensor joinedWeights;  ///< empty if the products were made one by one
};

std::vector<int64_t> columnStarts(const std::vector<Tensor>& parts) {
  std::vector<int64_t> starts = {0};
  for (const Tensor& part : parts) starts.push_back(starts.back() + part.cols());
  return starts;
}

Tensor sideBySide(const std::vector<Tensor>& parts) {
  const std::vector<int64_t> starts = columnStarts(parts);
  Tensor whole = Tensor::empty(parts[0].device(), {parts[0].rows(), starts.back()});
  for (size_t i = 0; i < parts.size(); ++i) {
    copy(parts[i], whole.columnRange(starts[i], starts[i + 1]));
  }
  return whole;
}

/// Operand 0 times each of the other operands, with an output for each.
class SiblingProducts final : public LayerWith<SiblingsMemo> {
 public:
  explicit SiblingProducts(int count) : count_(count) {}

  Reach reach() const override { return Reach::Row; }
  int outputCount() const override { return count_; }

  SiblingsMemo forward(Forward& call) const override {
    SiblingsMemo memo{call.operands.front()};
    for (int i = 1; i <= count_; ++i) memo.weights.push_back(call[i]);
    const std::vector<int64_t> starts = columnStarts(memo.weights);
    const int64_t rows = memo.input.rows();
    Tensor joined;
    // Fewer rows do not pay for copying the weights.
    if (memo.input.isDense() && rows >= starts.back()) {
      memo.joinedWeights = sideBySide(memo.weights);
      joined = Tensor::empty(call.device(), {rows, starts.back()});
      multiply(memo.input.value, memo.joinedWeights, joined);
    }
    for (int i = 0; i < count_; ++i) {
      const Tensor output = Tensor::empty(call.device(), {rows, memo.weights[i].cols()});
      if (joined) {
        copy(joined.columnRange(starts[i], starts[i + 1]), output);
      } else {
        Forward alone{.operands = {memo.input, call.operands[i + 1]}};
        single_.multiplyInto(output, alone);
      }
      (i == 0 ? call.output : call.moreOutputs.emplace_back()) = memo.input.with(output);
    }
    return memo;
  }

  void backward(const SiblingsMemo& memo, Backward& call) const override {
    std::vector<Tensor> gradients = {call.outputGradient};
    std::ranges::copy(call.moreOutputGradients, std::back_inserter(gradients));
    const auto isGiven = [](const Tensor& gradient) { return static_cast<bool>(gradient); };
    if (memo.joinedWeights && std::ranges::all_of(gradients, isGiven)) {
      return backwardJoined(memo, sideBySide(gradients), call);
    }
    for (int i = 0; i < count_; ++i) {
      if (!gradients[i]) continue;
      Backward alone{.outputGradient = gradients[i],
                     .gradients = {call.gradients[0], call.gradients[i + 1]}};
      single_.backward({memo.input, memo.weights[i]}, alone);
    }
  }

 private:
  void backwardJoined(const SiblingsMemo& memo, const Tensor& g, Backward& call) const {
    if (call.wants(0)) multiply(g, transposed(memo.joinedWeights), call.gradient(0));
    if (std::count(call.gradients.begin() + 1, call.gradients.end(), nullptr) == count_) return;
    const Tensor ofWeights = Tensor::empty(g.device(), memo.joinedWeights.shape());
    multiply(transposed(memo.input.value), g, ofWeights);
    const std::vector<int64_t> starts = columnStarts(memo.weights);
    for (int i = 0; i < count_; ++i) {
      if (!call.wants(i + 1)) continue;
      copy(ofWeights.columnRange(starts[i], starts[i + 1]), call.gradient(i + 1));
    }
  }

  int count_;
  MatrixProduct single_{false};
};

}  // namespace

/// One product reads the input once, but its result must be dealt out. So only products that are
/// narrow beside their input take part.
void mergeSiblingProducts(Graph& graph) {
  const auto isNarrowProduct = [&](const Graph::Node& node) {
    const auto* product = dynamic_cast<const MatrixProduct*>(node.layer.get());
    if (product == nullptr || product->transposesWeights()) return false;
    const Parameter* weight = graph.values[node.operands[1]].parameter;
    return weight != nullptr && !weight->config().sparse_update() &&
           2 * weight->shape().cols() <= weight->shape().rows();
  };
  mergeSiblings(graph, isNarrowProduct,
                [](int count) { return std::make_shared<SiblingProducts>(count); });
}

}  // namespace paddle
