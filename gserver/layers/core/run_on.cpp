#include "gserver/layers/core/run_on.h"

#include "gserver/layers/core/matrix_product.h"
#include "utils/logging.h"

namespace paddle {
namespace {

const ProjectionConfig& projectionAt(const Inference& layer, int input) {
  return layer.config.inputs(input).proj_conf();
}

bool isIdentity(const Inference& layer, int input) {
  return projectionAt(layer, input).type() == "identity";
}

class Zeros final : public ForwardOnlyLayer {
 public:
  explicit Zeros(int64_t width) : width_(width) {}

  void forward(Forward& call) const override { fill(call.newOutput(width_), 0); }

 private:
  int64_t width_;
};

/// The operands are the concatenation, the projection's input and, for trans_fc, its weight.
class RunOn final : public LayerWith<ProductMemo> {
 public:
  RunOn(int64_t start, int64_t width) : start_(start), width_(width) {}

  ProductMemo forward(Forward& call) const override {
    const Tensor& output = call.outputOver(kWhole);
    copy(call[kWhole], output);
    if (call.operands.size() <= kWeight) {
      copy(call[kInput], addTo(run(output)));
      return {};
    }
    multiply(call[kInput], transposed(call[kWeight]), addTo(columns(output)));
    return {call.operands[kInput], call[kWeight]};
  }

  void backward(const ProductMemo& memo, Backward& call) const override {
    const Tensor& g = call.outputGradient;
    if (call.wants(kWhole)) copy(g, call.gradient(kWhole));
    if (!memo.weights) {
      if (call.wants(kInput)) copy(run(g), call.gradient(kInput));
      return;
    }
    if (call.wants(kInput)) multiply(columns(g), memo.weights, call.gradient(kInput));
    if (call.wants(kWeight)) multiply(transposed(run(g)), memo.input.value, call.gradient(kWeight));
  }

 private:
  enum Operands { kWhole, kInput, kWeight };

  Tensor columns(const Tensor& whole) const { return whole.columnRange(start_, start_ + width_); }

  Tensor run(const Tensor& whole) const {
    const int64_t start = std::min(start_, whole.size());
    const Tensor values =
        whole.reshaped({whole.size()}).rowRange(start, start + whole.rows() * width_);
    return values.reshaped({whole.rows(), width_});
  }

  int64_t start_;
  int64_t width_;
};

}  // namespace

bool runsOn(const Inference& layer, int input) {
  return layer.inputCount() > 1 &&
         (isIdentity(layer, input) || projectionAt(layer, input).type() == "trans_fc");
}

void warnOfRunningOn(const Inference& layer, int input) {
  warnOnce(
      fmt::format("layer '{}': as in PaddlePaddle v0.11, its {} projection of '{}' {}; in a new "
                  "model, put the projection in a mixed layer and concatenate that",
                  layer.config.name(), projectionAt(layer, input).type(), layer.inputName(input),
                  isIdentity(layer, input) ? "mixes up the rows of a batch"
                                           : "gets a wrong gradient for its weight"));
}

ValueId addPlaceholder(const Inference& layer, int input, Lowering& graph) {
  return graph.add(std::make_shared<Zeros>(projectionAt(layer, input).output_size()),
                   {graph.input(input)});
}

ValueId addRunningOn(const Inference& layer, int input, int64_t start, ValueId whole,
                     Lowering& graph) {
  std::vector<ValueId> operands = {whole, graph.input(input)};
  if (!isIdentity(layer, input)) operands.push_back(graph.weight(input));
  return graph.add(std::make_shared<RunOn>(start, projectionAt(layer, input).output_size()),
                   std::move(operands));
}

}  // namespace paddle
