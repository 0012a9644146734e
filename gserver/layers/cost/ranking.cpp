// The costs that learn an order: from pairs, and from whole lists.

#include "math/lambda_rank.h"

#include <glog/logging.h>

#include "gserver/layers/cost/cost.h"

namespace paddle {
namespace {

using E = const Expr&;

enum PairOperand { kLeft, kRight, kPreference, kPairWeight };

/// RankNet's cost. The memo is what both formulas read.
class PairCost final : public Cost<std::vector<Operand>> {
 public:
  static void infer(Inference& layer) {
    using enum ValueShape::Kind;
    inferCost(layer, kPairWeight);
    acceptOneColumn(layer, kLeft);
    acceptOneColumn(layer, kRight);
    const ValueShape::Kind kind = layer.inputs[kPreference].kind;
    if (kind != Ids && kind != Unknown) layer.expectSize(kPreference, 1, "one label for each row");
  }

  explicit PairCost(const Inference& layer) : Cost(layer, kPairWeight) {}

  std::vector<Operand> forward(Forward& call) const override {
    static const Formula kCost = Formula::of(
        [](E left, E right, E t, E weight) { return weight * logisticLoss(left - right, t); });
    checkOneColumn(call[kLeft], "left score");
    checkOneColumn(call[kRight], "right score");
    std::vector<Operand> operands = {
        call[kLeft], call[kRight], numbersOf(call.operands[kPreference]), weightOf(call), coeff()};
    map(kCost, operands, {call.newOutput(1)});
    return operands;
  }

  void backward(const std::vector<Operand>& operands, Backward& call) const override {
    static const Formula kSlopes = Formula::of([](E left, E right, E t, E weight, E coeff) {
      const Expr slope = coeff * weight * logisticSlope(left - right, t);
      return std::vector{slope, -slope};
    });
    map(kSlopes, operands, {call.gradient(kLeft), call.gradient(kRight)});
  }
};

/// Weighs the pairs whose scores are in the label's order against all the others.
class PairCount final : public Monitor {
 public:
  static std::unique_ptr<Monitor> make(const LayerConfig& /*config*/) {
    return std::make_unique<PairCount>();
  }

  void observe(const Arguments& inputs) override {
    static const Formula kCounts = Formula::of([](E left, E right, E t, E weight) {
      const Expr agrees =
          greater(left, right) * greater(t, 0.5F) + greater(right, left) * greater(0.5F, t);
      return std::vector{weight * agrees, weight * (1 - agrees)};
    });
    std::vector<Operand> operands(kPairWeight + 1, 1.F);
    for (size_t i = 0; i < inputs.size(); ++i) operands[i] = numbersOf(inputs[i]);
    const Tensor counts = Tensor::zeros(inputs.front().device(), {2});
    map(kCounts, operands, {sumOfAll(counts.rowRange(0, 1)), sumOfAll(counts.rowRange(1, 2))});
    const std::vector<float> found = counts.toVector<float>();
    positive_ += found[0];
    negative_ += found[1];
  }

  void finishPass(const std::string& /*predictFile*/) override {
    LOG(INFO) << fmt::format("calc pos/neg: {:g} pos= {:g} neg= {:g}",
                             positive_ / (negative_ == 0 ? 1 : negative_), positive_, negative_);
  }

 private:
  double positive_ = 0;
  double negative_ = 0;
};

/// LambdaRank. It reports NDCG, which has no useful derivative, and trains on weighted pairs.
class ListCost final : public Cost<RankedLists> {
 public:
  static void infer(Inference& layer) {
    LayerConfig& config = layer.config;
    inferCost(layer);
    acceptOneColumn(layer, kPrediction);
    acceptOneColumn(layer, kLabel);
    require(layer.inputs[kPrediction].sequenceLevels != 0,
            "input '{}' is no sequence; expected a sequence for each list",
            layer.inputName(kPrediction));
    if (!config.has_ndcg_num()) config.set_ndcg_num(kDefaultDepth);
    if (!config.has_max_sort_size()) config.set_max_sort_size(kNoLimit);
    require(config.ndcg_num() >= 1, "NDCG_num is {}; expected 1 or more", config.ndcg_num());
    require(config.max_sort_size() == kNoLimit || config.max_sort_size() >= config.ndcg_num(),
            "max_sort_size is {}; expected -1, or at least NDCG_num, {}", config.max_sort_size(),
            config.ndcg_num());
  }

  explicit ListCost(const Inference& layer)
      : Cost(layer), depth_(layer.config.ndcg_num()), sortSize_(layer.config.max_sort_size()) {}

  RankedLists forward(Forward& call) const override {
    checkOneColumn(call[kPrediction], "score");
    checkOneColumn(call[kLabel], "relevance");
    const Ragged& lists = call.operands[kPrediction].sequences;
    RankedLists ranked{lists, call[kPrediction], call[kLabel],
                       orderWithinSequences(call[kLabel], lists), depth_};
    ndcgOfLists(ranked, call.newOutput(1));
    return ranked;
  }

  void backward(const RankedLists& ranked, Backward& call) const override {
    if (!call.wants(kPrediction)) return;
    addLambdas(ranked, sortSize_ == kNoLimit ? ranked.lists.rows() : sortSize_, coeff(),
               call.gradients[kPrediction]->sum());
  }

 private:
  static constexpr int kDefaultDepth = 5;
  static constexpr int kNoLimit = -1;

  int64_t depth_;
  int64_t sortSize_;
};

const bool kPairsRegistered = registerLayer({
    .name = "rank-cost",
    .help = "Inputs: a left and a right score, the probability t that left belongs first (dense, "
            "or an id), and perhaps a weight. With m = left - right, clamped to [-40, 40], the "
            "cost is ln(1 + exp m) - t m. After each pass it logs the weight of the pairs that "
            "were in the right order (`pos`) and of the others (`neg`).",
    .fewestInputs = 3,
    .mostInputs = 4,
    .fields = {"coeff"},
    .role = LayerType::Role::Cost,
    .infer = PairCost::infer,
    .lower = lowerTo<PairCost>,
    .makeMonitor = PairCount::make,
});

const bool kListsRegistered = registerLayer({
    .name = "lambda_cost",
    .help = "Inputs: scores and true relevances, one column each, with a sequence for each list. "
            "Every row gets its list's NDCG over the first `NDCG_num` (5) places, so this figure "
            "rises as the model learns. The gradient is LambdaRank's, from each pair that has an "
            "item among the `max_sort_size` most relevant (-1, the default, for all). A list with "
            "nothing relevant gives 0 and no gradient.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"coeff", "NDCG_num", "max_sort_size"},
    .role = LayerType::Role::Cost,
    .infer = ListCost::infer,
    .lower = lowerTo<ListCost>,
});

}  // namespace
}  // namespace paddle
