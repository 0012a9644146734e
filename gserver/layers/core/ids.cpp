// Layers whose output is ids.

#include "gserver/layers/definition.h"
#include "math/selection.h"
#include "math/top_k.h"

namespace paddle {
namespace {

void inferColumnIds(Inference& layer) {
  layer.accepts[0].anyWidth = true;
  layer.output.size = layer.dense(0).size;
  layer.output.kind = ValueShape::Kind::Ids;
}

class MaxId final : public ForwardOnlyLayer {
 public:
  static void infer(Inference& layer) {
    inferColumnIds(layer);
    require(countOf(layer) > 0, "beam_size is 0; expected 1 or more");
    if (!layer.inputs[0].widthVaries) expectEnoughColumns(countOf(layer), layer.output.size);
  }

  explicit MaxId(const Inference& layer) : count_(countOf(layer)) {}

  Reach reach() const override { return count_ == 1 ? Reach::Row : Reach::Batch; }

  void forward(Forward& call) const override {
    const Argument& input = call.operands.front();
    expectEnoughColumns(count_, input.width());
    call.output = {topK(input.value, count_).ids.reshaped({input.rows() * count_}),
                   stretched(input.sequences, call.device()),
                   stretched(input.subSequences, call.device())};
  }

 private:
  static int64_t countOf(const Inference& layer) {
    return layer.config.has_beam_size() ? layer.config.beam_size() : 1;
  }

  static void expectEnoughColumns(int64_t count, int64_t width) {
    require(count <= width, "beam_size is {}; expected at most the width of its input, {}", count,
            width);
  }

  /// The same sequences, once each of their rows has become `count_` rows.
  Ragged stretched(const Ragged& sequences, Device& device) const {
    if (!sequences || count_ == 1) return sequences;
    std::vector<int64_t> offsets;
    for (const int64_t offset : sequences.offsets()) offsets.push_back(offset * count_);
    return Ragged(offsets).to(device);
  }

  int64_t count_;
};

class SamplingId final : public ForwardOnlyLayer {
 public:
  explicit SamplingId(const Inference& layer) : name_(layer.config.name()) {}

  void forward(Forward& call) const override {
    const Tensor draws = Tensor::empty(call.device(), {call[0].rows(), 1});
    fillUniform(draws, call.random.fork(name_));
    call.output = call.operands.front().with(columnsPastThresholds(call[0], draws));
  }

 private:
  std::string name_;
};

class EosId final : public ForwardOnlyLayer {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    layer.expectIds(0);
    require(layer.config.has_eos_id(), "it has no eos_id; expected the id that ends a sequence");
    layer.output.size = 2;
    layer.output.kind = ValueShape::Kind::Ids;
  }

  explicit EosId(const Inference& layer) : id_(layer.config.eos_id()) {}

  void forward(Forward& call) const override {
    call.output = call.operands.front().with(idsEqualTo(call[0], id_));
  }

 private:
  int64_t id_;
};

const bool kMaxId = registerLayer({
    .name = "maxid",
    .help = "Ids: the columns of each row's `beam_size` largest values, largest first and ties "
            "from the left, each as a row of its own. The default is the flag `--beam_size` (1).",
    .fields = {"beam_size"},
    .infer = MaxId::infer,
    .lower = lowerTo<MaxId>,
});

const bool kSamplingId = registerLayer({
    .name = "sampling_id",
    .help = "An id for each row, drawn with the row's values as the probabilities, in tests too. "
            "What they lack of a sum of 1 goes to the last column.",
    .infer = inferColumnIds,
    .lower = lowerTo<SamplingId>,
});

const bool kEosId = registerLayer({
    .name = "eos_id",
    .help = "Ids from ids: 1 where the input is `eos_id`, and else 0.",
    .fields = {"eos_id"},
    .infer = EosId::infer,
    .lower = lowerTo<EosId>,
});

}  // namespace
}  // namespace paddle
