// Attention as configs write it repeats the query over the keys, and scales the values before it
// sums them. These steps make neither copy.

#include <algorithm>
#include <map>

#include "gserver/layers/core/matrix_product.h"
#include "gserver/layers/core/row_steps.h"
#include "gserver/layers/sequence/expand.h"
#include "gserver/layers/sequence/pooling.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"
#include "math/segment_products.h"
#include "utils/error.h"

namespace paddle {
namespace {

struct Factors {
  Tensor first;
  Tensor second;
  Ragged segments;
};

/// The operands are a weight for each row, and the rows.
class WeightedSum final : public LayerWith<Factors> {
 public:
  Reach reach() const override { return Reach::Sample; }

  Factors forward(Forward& call) const override {
    const Ragged& samples = call.operands.front().sequences;
    call.output = {Tensor::empty(call.device(), {samples.count(), call[1].cols()})};
    weighSegments(call[0], call[1], samples, call.output.value);
    return {call[0], call[1], samples};
  }

  void backward(const Factors& memo, Backward& call) const override {
    const auto& [weights, rows, samples] = memo;
    if (call.wants(0)) dotWithinSegments(call.outputGradient, rows, samples, call.gradient(0));
    if (call.wants(1)) scaleOverSegments(weights, call.outputGradient, samples, call.gradient(1));
  }
};

/// The operands are those of an Expand, and then the keys.
template <class Memo>
class Scores : public LayerWith<Memo> {
 public:
  enum Operand { kQueries, kPattern, kKeys, kWeights };

  /// The output has the sequences of whichever the config reads first.
  Scores(Expand expand, bool keysComeFirst)
      : expand_(std::move(expand)), leader_(keysComeFirst ? kKeys : kPattern) {}

  Reach reach() const final { return Reach::Sample; }
  bool worksRowByRow() const final { return false; }

 protected:
  const Ragged& checkedSamples(const Forward& call) const {
    const Argument& pattern = call.operands[kPattern];
    const Argument& keys = call.operands[kKeys];
    expand_.checkFit(call.operands[kQueries], pattern);
    const bool haveSameSamples = keys.sequences && keys.samples() == pattern.samples();
    require(haveSameSamples
                ? std::ranges::equal(keys.sequences.offsets(), pattern.sequences.offsets())
                : keys.rows() == pattern.rows(),
            "the keys and the sequences that the query is repeated over differ in length");
    return pattern.sequences;
  }

  void setScores(Forward& call, Tensor scores) const {
    call.output = call.operands[leader_].with(std::move(scores));
  }

 private:
  Expand expand_;
  Operand leader_;
};

class DotScores final : public Scores<Factors> {
 public:
  using Scores::Scores;

  Factors forward(Forward& call) const override {
    const Ragged& samples = checkedSamples(call);
    setScores(call, Tensor::empty(call.device(), {samples.rows(), 1}));
    dotWithinSegments(call[kQueries], call[kKeys], samples, call.output.value);
    return {call[kQueries], call[kKeys], samples};
  }

  void backward(const Factors& memo, Backward& call) const override {
    const auto& [queries, keys, samples] = memo;
    const Tensor& g = call.outputGradient;
    if (call.wants(kQueries)) weighSegments(g, keys, samples, call.gradient(kQueries));
    if (call.wants(kKeys)) scaleOverSegments(g, queries, samples, call.gradient(kKeys));
  }
};

/// Backward computes the tanh again, so that a loop keeps nothing for each pair of positions.
class AdditiveScores final : public Scores<AdditiveScoring> {
 public:
  using Scores::Scores;

  AdditiveScoring forward(Forward& call) const override {
    AdditiveScoring scoring{call[kQueries], call[kKeys], call[kWeights], checkedSamples(call)};
    setScores(call, scoreAdditively(scoring));
    return scoring;
  }

  void backward(const AdditiveScoring& scoring, Backward& call) const override {
    const auto sumFor = [&](int operand, const Tensor& like) {
      return call.wants(operand) ? call.gradients[operand]->sum()
                                 : Tensor::zeros(like.device(), like.shape());
    };
    scoreAdditivelyBackward(scoring, call.outputGradient, sumFor(kQueries, scoring.queries),
                            sumFor(kKeys, scoring.keys), call.gradient(kWeights));
  }
};

/// Four steps take three rounds of the matcher. The first only notes the sums that an Expand feeds,
/// the second the tanh of those; the third joins all to the product with one column after it.
void fuseAdditiveScores(Graph& graph) {
  std::map<const Graph::Node*, std::vector<Edge>> chains;  // by their last node
  match<Expand, Elementwise>(graph, [&](const Expand& expand, const Elementwise& next,
                                        const Edge& edge) {
    if (edge.isOnlyUse && expand.level() == Expand::Level::Sample && next.rule().name == "sum") {
      chains.try_emplace(&edge.tail, 1, edge);
    }
    return nullptr;
  });
  match<Elementwise, Elementwise>(
      graph, [&](const Elementwise& sum, const Elementwise& next, const Edge& edge) {
        if (edge.isOnlyUse && chains.contains(&edge.head) && sum.rule().name == "sum" &&
            next.rule().name == "tanh") {
          chains.emplace(&edge.tail, std::vector{chains.at(&edge.head).front(), edge});
        }
        return nullptr;
      });
  match<Elementwise, MatrixProduct>(
      graph, [&](const Elementwise&, const MatrixProduct& product, const Edge& edge) -> LayerPtr {
        const auto found = chains.find(&edge.head);
        const Parameter* weights = graph.values[edge.tail.operands.back()].parameter;
        if (found == chains.end() || found->second.size() != 2 || !edge.isOnlyUse ||
            product.transposesWeights() || weights == nullptr || weights->shape().cols() != 1 ||
            !weights->value().isContiguous()) {
          return nullptr;
        }
        const Edge& expansion = found->second.front();
        LayerPtr scores = std::make_shared<AdditiveScores>(
            dynamic_cast<const Expand&>(*expansion.head.layer), expansion.position != 0);
        for (const Edge& earlier : found->second) merge(earlier, nullptr);
        return scores;
      });
}

}  // namespace

void fuseAttention(Graph& graph) {
  fuseAdditiveScores(graph);
  fusePairs<Expand, RowFormula>(
      graph, [](const Expand& expand, const RowFormula& next, int position) -> LayerPtr {
        if (expand.level() != Expand::Level::Sample || !next.applies(RowRule::dot()))
          return nullptr;
        return std::make_shared<DotScores>(expand, position != 0);
      });
  fusePairs<RowFormula, AveragePooling>(
      graph, [](const RowFormula& first, const AveragePooling& pooling, int) -> LayerPtr {
        const bool sumsSamples = pooling.strategy() == AveragePooling::Strategy::Sum &&
                                 pooling.level() == StretchCutter::Level::Sample;
        if (!sumsSamples || !first.applies(RowRule::scaling())) return nullptr;
        return std::make_shared<WeightedSum>();
      });
}

}  // namespace paddle
