// Layers that only copy values, to other places.

#include "gserver/layers/core/row_steps.h"
#include "gserver/layers/definition.h"
#include "math/selection.h"

namespace paddle {
namespace {

void inferRepeat(Inference& layer) {
  const LayerConfig& config = layer.config;
  require(config.num_filters() > 0, "it has no num_filters; expected 1 or more repeats");
  const std::string& order = config.user_arg();
  require(order.empty() || order == "as_row_vec" || order == "as_col_vec",
          "user_arg is '{}'; expected as_row_vec or as_col_vec", order);
  layer.output.size = checkedProduct({layer.dense(0).size, config.num_filters()});
}

ValueId lowerRepeat(const Inference& layer, Lowering& graph) {
  auto unit = layer.config.user_arg() == "as_col_vec" ? Repeat::Unit::Value : Repeat::Unit::Row;
  if (layer.inputs[0].size == 1) unit = Repeat::Unit::OnlyValue;
  return graph.add(std::make_shared<Repeat>(layer.config.num_filters(), unit), {graph.input(0)});
}

/// The memo is the ids. Operand i + 1 is the one that the id i chooses.
class Multiplex final : public LayerWith<Tensor> {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    layer.expectIds(0);
    layer.output.size = layer.inputs[1].size;
    for (int i = 1; i < layer.inputCount(); ++i) {
      layer.dense(i);
      layer.expectSize(i, layer.output.size, fmt::format("as '{}' has", layer.inputName(1)));
    }
  }

  explicit Multiplex(const Inference& layer) : choices_(layer.inputCount() - 1) {}

  Tensor forward(Forward& call) const override {
    checkIds(call[0], 0, choices_ - 1);
    const Tensor& output = call.newOutput(call[1].cols());
    for (int id = 0; id < choices_; ++id) {
      keepRowsWithId(call[id + 1], call[0], id, id == 0 ? Target(output) : addTo(output));
    }
    return call[0];
  }

  void backward(const Tensor& ids, Backward& call) const override {
    for (int id = 0; id < choices_; ++id) {
      if (call.wants(id + 1)) keepRowsWithId(call.outputGradient, ids, id, call.gradient(id + 1));
    }
  }

 private:
  int choices_;
};

class TransposeBatch final : public LayerWith<NoMemo> {
 public:
  static void infer(Inference& layer) {
    layer.accepts[0].anyWidth = true;
    layer.output = {.size = layer.dense(0).size, .widthVaries = true};
  }

  explicit TransposeBatch(const Inference& /*layer*/) {}

  NoMemo forward(Forward& call) const override {
    call.output = {Tensor::empty(call.device(), {call[0].cols(), call[0].rows()})};
    transpose(call[0], call.output.value);
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    transpose(call.outputGradient, call.gradient(0));
  }
};

/// The output is a view of the input. The memo is the input's shape.
class Resize final : public LayerWith<Shape> {
 public:
  static void infer(Inference& layer) {
    layer.dense(0);
    layer.accepts[0].anyWidth = true;
    layer.output = {.size = layer.givenSize()};
  }

  explicit Resize(const Inference& layer) : width_(layer.output.size) {}

  Shape forward(Forward& call) const override {
    const Tensor& input = call[0];
    require(input.size() % width_ == 0,
            "the batch has {} rows of {} values; expected them to fill whole rows of {}",
            input.rows(), input.cols(), width_);
    const Tensor packed = input.isContiguous() ? input : input.clone();
    call.output = {packed.reshaped({input.size() / width_, width_})};
    return input.shape();
  }

  void backward(const Shape& shape, Backward& call) const override {
    copy(call.outputGradient.reshaped(shape), call.gradient(0));
  }

 private:
  int64_t width_;
};

const bool kRepeat = registerLayer({
    .name = "featmap_expand",
    .help = "The row, `num_filters` times over: a b a b. With `user_arg: \"as_col_vec\"`, each "
            "value that many times: a a b b.",
    .fields = {"num_filters", "user_arg"},
    .hasActivation = true,
    .infer = inferRepeat,
    .lower = lowerRepeat,
});

const bool kMultiplex = registerLayer({
    .name = "multiplex",
    .help = "Inputs: ids, then two or more candidates of one size. Each row comes from the "
            "candidate that its id names, counted from 0.",
    .fewestInputs = 3,
    .mostInputs = kAnyNumber,
    .hasActivation = true,
    .infer = Multiplex::infer,
    .lower = lowerTo<Multiplex>,
});

const bool kTranspose = registerLayer({
    .name = "trans",
    .help = "The whole batch transposed: N rows of D become D rows of N, which are no sequence. "
            "Its `size` stays D, so a layer that needs that size can read it only if N = D.",
    .infer = TransposeBatch::infer,
    .lower = lowerTo<TransposeBatch>,
});

const bool kResize = registerLayer({
    .name = "resize",
    .help = "The values of the whole batch, in order, as rows of `size`, which they must fill "
            "evenly. The output is no sequence.",
    .infer = Resize::infer,
    .lower = lowerTo<Resize>,
});

}  // namespace
}  // namespace paddle
