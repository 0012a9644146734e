#include "gserver/eager/open_costs.h"

#include "gserver/layers/definition.h"
#include "gserver/layers/selection.h"

namespace paddle::eager {
namespace {

struct OpenCostMemo {
  std::any ofCost;
  Arguments operands;
  PassType pass;
};

/// A cost's own backward is that of its sum. Mostly all its rows get the same gradient, which then
/// scales the result. Otherwise each row's does, or each sample goes through the cost by itself.
class OpenCost final : public LayerWith<OpenCostMemo> {
 public:
  OpenCost(LayerPtr cost, std::vector<bool> isWeight)
      : cost_(std::move(cost)), isWeight_(std::move(isWeight)) {}

  bool worksRowByRow() const override { return cost_->worksRowByRow(); }
  Reach reach() const override { return cost_->reach(); }
  int outputCount() const override { return cost_->outputCount(); }

  OpenCostMemo forward(Forward& call) const override {
    OpenCostMemo memo{.operands = call.expectsBackward ? call.operands : Arguments(),
                      .pass = call.pass};
    memo.ofCost = cost_->runForward(call);
    return memo;
  }

  void backward(const OpenCostMemo& memo, Backward& call) const override {
    const std::vector<float> factors = call.outputGradient.toVector<float>();
    if (factors.empty()) return;
    const bool isUniform = std::ranges::all_of(factors, [&](float factor) {
      return factor == factors[0] || (std::isnan(factor) && std::isnan(factors[0]));
    });
    bool wantsWeights = false;
    for (int i = 0; i < std::ssize(isWeight_); ++i) wantsWeights |= isWeight_[i] && call.wants(i);
    if (!isUniform && (wantsWeights || reach() != Reach::Row))
      return backwardEach(memo, factors, call);

    const Operand factor = isUniform ? Operand(factors[0]) : perRow(call.outputGradient);
    const std::vector<Tensor> sums = gradientsOfSum(memo.ofCost, memo.operands, call);
    for (int i = 0; i < std::ssize(sums); ++i) {
      if (sums[i]) scale(sums[i], factor, call.gradient(i));
    }
  }

 private:
  static void scale(const Tensor& values, const Operand& factor, const Target& result) {
    static const Formula kScaled =
        Formula::of([](const Expr& x, const Expr& by) { return x * by; });
    map(kScaled, {values, factor}, {result});
  }

  /// Empty for each operand that gets none.
  std::vector<Tensor> gradientsOfSum(const std::any& memo, const Arguments& operands,
                                     const Backward& outer) const {
    std::vector<Gradient> own(operands.size());
    Backward call{.gradients = std::vector<Gradient*>(operands.size()), .layouts = outer.layouts};
    for (int i = 0; i < std::ssize(own); ++i) {
      if (!outer.wants(i)) continue;
      call.gradients[i] = &(own[i] = Gradient(operands[i].device(), operands[i].value.shape()));
    }
    cost_->runBackward(memo, call);
    std::vector<Tensor> sums(own.size());
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i].hasContributions()) sums[i] = own[i].take();
    }
    return sums;
  }

  /// The operands, such that each sample is one row of the output.
  Arguments bySample(Arguments operands) const {
    for (Argument& operand : operands) {
      if (reach() == Reach::Row) operand.sequences = operand.subSequences = {};
    }
    for (Argument& operand : operands) {
      const auto like = std::ranges::find_if(operands, [&](const Argument& other) {
        return other.sequences && other.rows() == operand.rows();
      });
      if (!operand.sequences && like != operands.end()) operand.sequences = like->sequences;
    }
    return operands;
  }

  void backwardEach(const OpenCostMemo& memo, const std::vector<float>& factors,
                    Backward& call) const {
    const Arguments whole = bySample(memo.operands);
    bool canSplit = reach() != Reach::Batch;
    for (size_t i = 0; i < whole.size(); ++i) {
      canSplit = canSplit && (isWeight_[i] || whole[i].samples() == std::ssize(factors));
    }
    require(canSplit, "this cost can only be summed or averaged, since its rows are not apart");
    for (int64_t sample = 0; sample < std::ssize(factors); ++sample) {
      Forward one{.operands = memo.operands, .pass = memo.pass, .expectsBackward = true};
      for (size_t i = 0; i < whole.size(); ++i) {
        if (!isWeight_[i]) one.operands[i] = sampleRange(whole[i], sample, sample + 1);
      }
      const Arguments operands = one.operands;
      const std::vector<Tensor> sums = gradientsOfSum(cost_->runForward(one), operands, call);
      for (size_t i = 0; i < sums.size(); ++i) {
        if (!sums[i]) continue;
        int64_t first = whole[i].sequences ? whole[i].sequences.offsets()[sample] : sample;
        if (isWeight_[i]) first = 0;
        scale(sums[i], factors[sample],
              addTo(call.gradients[i]->sum().rowRange(first, first + sums[i].rows())));
      }
    }
  }

  LayerPtr cost_;
  std::vector<bool> isWeight_;  // for each operand
};

}  // namespace

void openCosts(Graph& graph) {
  for (Graph::Node& node : graph.nodes) {
    for (Graph& block : node.blocks) openCosts(block);
    if (!node.layer->isCost()) continue;
    std::vector<bool> isWeight(node.operands.size());
    for (size_t i = 0; i < isWeight.size(); ++i) {
      isWeight[i] = graph.values[node.operands[i]].parameter != nullptr;
    }
    node.layer = std::make_shared<OpenCost>(node.layer, std::move(isWeight));
  }
}

}  // namespace paddle::eager
