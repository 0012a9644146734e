// How the fields of a click model interact: dot products between the parts of one row.

#include "math/pairwise.h"

#include "gserver/layers/definition.h"

namespace paddle {
namespace {

int64_t vectorCount(const Inference& layer) {
  const int64_t size = layer.config.factor_size();
  const int64_t width = layer.dense(0).size;
  require(size > 0, "it has no factor_size; expected the size of one vector");
  require(width % size == 0 && width / size >= 2,
          "input '{}' has size {}; expected two or more vectors of the factor_size, {}",
          layer.inputName(0), width, size);
  return width / size;
}

/// The memo is the input.
class EachPair final : public LayerWith<Tensor> {
 public:
  static void infer(Inference& layer) {
    const int64_t count = vectorCount(layer);
    layer.output.size = count * (count - 1) / 2;
  }

  explicit EachPair(const Inference& layer)
      : size_(layer.config.factor_size()), pairs_(layer.output.size) {}

  Reach reach() const override { return Reach::Row; }

  Tensor forward(Forward& call) const override {
    pairwiseDots(call[0], size_, call.newOutput(pairs_));
    return call[0];
  }

  void backward(const Tensor& vectors, Backward& call) const override {
    pairwiseDotsBackward(vectors, size_, call.outputGradient, call.gradients[0]->sum());
  }

 private:
  int64_t size_, pairs_;
};

struct AllPairsMemo {
  Tensor vectors, sums;
};

class AllPairs final : public LayerWith<AllPairsMemo> {
 public:
  static void infer(Inference& layer) {
    vectorCount(layer);
    layer.output.size = 1;
  }

  explicit AllPairs(const Inference& layer) : size_(layer.config.factor_size()) {}

  Reach reach() const override { return Reach::Row; }

  AllPairsMemo forward(Forward& call) const override {
    return {call[0], pairwiseDotSum(call[0], size_, call.newOutput(1))};
  }

  void backward(const AllPairsMemo& memo, Backward& call) const override {
    pairwiseDotSumBackward(memo.vectors, memo.sums, call.outputGradient, call.gradients[0]->sum());
  }

 private:
  int64_t size_;
};

const bool kEachRegistered = registerLayer({
    .name = "pairwise_dot",
    .help = "The input is n vectors of `factor_size` side by side. The output is the dot product "
            "of each of the n (n - 1) / 2 pairs, in the order (1, 0), (2, 0), (2, 1), (3, 0), ...",
    .fields = {"factor_size"},
    .hasActivation = true,
    .infer = EachPair::infer,
    .lower = lowerTo<EachPair>,
});

const bool kAllRegistered = registerLayer({
    .name = "pairwise_dot_sum",
    .help = "The sum of what `pairwise_dot` gives, in time linear in the input's size: a "
            "factorization machine's second-order term, from its fields' embeddings.",
    .fields = {"factor_size"},
    .hasActivation = true,
    .infer = AllPairs::infer,
    .lower = lowerTo<AllPairs>,
});

}  // namespace
}  // namespace paddle
