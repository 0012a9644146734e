#include "gserver/layers/activations.h"
#include "gserver/layers/core/matrix_product.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "gserver/layers/finishing.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Operands: the features, the selection, a weight for each feature, and perhaps the bias. The
/// output is one column with a value for each selected entry, and a sequence for each row.
class SelectedProduct final : public LayerWith<Arguments> {
 public:
  explicit SelectedProduct(const Inference& layer)
      : featureCount_(layer.inputCount() - 1), selectionName_(layer.inputName(featureCount_)) {}

  Arguments forward(Forward& call) const override {
    const SparseRows& selection = call.operands[featureCount_].sparse;
    require(static_cast<bool>(selection),
            "the selection '{}' is dense in this pass; expected sparse", selectionName_);
    const Tensor values = sampledProduct(selection, call[0], call[weightOf(0)]);
    for (int i = 1; i < featureCount_; ++i) {
      copy(sampledProduct(selection, call[i], call[weightOf(i)]), addTo(values));
    }
    if (bias() < std::ssize(call.operands)) {
      gatherRows(asColumn(call[bias()]), selection.columns, addTo(values));
    }
    call.output = {values, selection.entries};
    return call.operands;
  }

  void backward(const Arguments& operands, Backward& call) const override {
    const SparseRows g = operands[featureCount_].sparse.with(call.outputGradient);
    for (int i = 0; i < featureCount_; ++i) {
      const int weight = weightOf(i);
      if (call.wants(i)) multiplySparse(g, operands[weight].value, call.gradient(i));
      if (call.wants(weight)) {
        addTransposedProduct(g, operands[i].value, call.gradients[weight]->sum());
      }
    }
    if (bias() < std::ssize(operands) && call.wants(bias())) {
      scatterAddRows(g.values, g.columns, asColumn(call.gradients[bias()]->sum()));
    }
  }

 private:
  static Tensor asColumn(const Tensor& bias) { return bias.reshaped({bias.size(), 1}); }
  int weightOf(int feature) const { return featureCount_ + 1 + feature; }
  int bias() const { return weightOf(featureCount_); }

  int featureCount_;
  std::string selectionName_;
};

/// Folds the selected values, operand 1, into dense rows with the sequences of operand 0.
class SelectedRows final : public LayerWith<NoMemo> {
 public:
  explicit SelectedRows(const Inference& layer)
      : size_(layer.output.size), generates_(layer.config.selective_fc_pass_generation()) {}

  bool worksRowByRow() const override { return false; }

  NoMemo forward(Forward& call) const override {
    const Ragged& rows = call.operands[1].sequences;
    if (generates_ && call.pass == PassType::Test) {
      // SparseSelection makes the output then, so the steps in between get no rows to work on.
      call.output = {Tensor::empty(call.device(), {0, 1})};
    } else {
      call.output = call.operands[0].with(call[1].reshaped({rows.count(), widthOf(rows)}));
    }
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    if (call.wants(1)) copy(call.outputGradient, call.gradient(1));
  }

 private:
  int64_t widthOf(const Ragged& rows) const {
    if (rows.count() == 0) return size_;
    const std::span<const int64_t> offsets = rows.offsets();
    const int64_t width = offsets[1];
    require(width > 0, "row 0 of the batch selects no columns; expected at least one");
    for (int64_t row = 1; row < rows.count(); ++row) {
      const int64_t count = offsets[row + 1] - offsets[row];
      require(count == width, "row {} of the batch selects {} columns; expected {}, as row 0 does",
              row, count, width);
    }
    return width;
  }

  int64_t size_;
  bool generates_;
};

/// In a test pass, the activated values in the pattern of the selection; else the dense rows.
class SparseSelection final : public LayerWith<NoMemo> {
 public:
  enum { kFeature, kSelection, kValues, kDenseRows };

  explicit SparseSelection(const LayerConfig& config)
      : activation_(activationNamed(config.active_type())) {
    // A row's values form a sequence here.
    if (activation_ == activationNamed("softmax"))
      activation_ = activationNamed("sequence_softmax");
  }

  bool worksRowByRow() const override { return false; }

  NoMemo forward(Forward& call) const override {
    const Arguments& operands = call.operands;
    call.output = call.pass != PassType::Test
                      ? operands[kDenseRows]
                      : operands[kFeature].with(
                            operands[kSelection].sparse.with(activated(operands[kValues])));
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    if (call.wants(kDenseRows)) copy(call.outputGradient, call.gradient(kDenseRows));
  }

 private:
  Tensor activated(const Argument& values) const {
    if (!activation_) return values.value;
    Forward call{.operands = {values}};
    activation_->runForward(call);
    return call.output.value;
  }

  LayerPtr activation_;
};

void inferSelection(Inference& layer) {
  const int selection = layer.inputCount() - 1;
  require(selection > 0, "it has 1 input; expected features and then the selection");
  const ValueShape::Kind kind = layer.inputs[selection].kind;
  require(kind == ValueShape::Kind::Sparse || kind == ValueShape::Kind::Unknown,
          "the selection '{}' holds {}; expected sparse rows", layer.inputName(selection),
          kind == ValueShape::Kind::Ids ? "ids" : "dense values");
  layer.expectSize(selection, layer.output.size, "the layer's size");
  require(layer.config.active_type() != "sequence_softmax",
          "its activation is sequence_softmax, which cannot apply to a selection");
  layer.accepts[selection].sparse = true;
  layer.output.widthVaries = true;
  if (layer.config.selective_fc_pass_generation()) layer.output.kind = ValueShape::Kind::Sparse;
}

void warnOfIdleSettings(const LayerConfig& config) {
  const auto warnIf = [&](bool isSet, const char* field, const char* why) {
    if (isSet) warnOnce(fmt::format("layer '{}': {} has no effect{}", config.name(), field, why));
  };
  warnIf(config.selective_fc_pass_generation() && !config.has_selected_colums(),
         "selective_fc_pass_generation", " without a selection");
  warnIf(config.selective_fc_full_mul_ratio() != LayerConfig().selective_fc_full_mul_ratio(),
         "selective_fc_full_mul_ratio", ": only the selected columns are ever computed");
  warnIf(config.selective_fc_parallel_plain_mul_thread_num() != 0,
         "selective_fc_parallel_plain_mul_thread_num", ": --trainer_count sets the threads");
}

void inferSelectiveFc(Inference& layer) {
  layer.output.size = layer.givenSize();
  const bool selects = layer.config.has_selected_colums();
  if (selects) inferSelection(layer);
  for (int i = 0; i < layer.inputCount() - (selects ? 1 : 0); ++i) {
    layer.weights[i] = ParameterSpec::matrix(layer.output.size, layer.dense(i).size);
  }
  checkFinishingSteps(layer.config, layer.output);
  warnOfIdleSettings(layer.config);
}

ValueId lowerAllColumns(const Inference& layer, Lowering& graph) {
  const auto product = std::make_shared<MatrixProduct>(true);
  const ValueId sum = graph.sum(layer.inputCount(), [&](int i) {
    return graph.add(product, {graph.input(i), graph.weight(i)});
  });
  const std::optional<ValueId> bias = graph.bias();
  if (!bias) return sum;
  return graph.add(std::make_shared<Elementwise>(ElementwiseRule::bias(layer.output.size)),
                   {sum, *bias});
}

/// Adds its own finishing steps, because a sparse output has to pass them by.
ValueId lowerSelectiveFc(const Inference& layer, Lowering& graph) {
  const LayerConfig& config = layer.config;
  if (!config.has_selected_colums()) {
    return addFinishingSteps(config, lowerAllColumns(layer, graph), graph);
  }
  const ValueId values = lowerTo<SelectedProduct>(layer, graph);
  const ValueId rows = addFinishingSteps(
      config, graph.add(std::make_shared<SelectedRows>(layer), {graph.input(0), values}), graph);
  if (!config.selective_fc_pass_generation()) return rows;
  return graph.add(std::make_shared<SparseSelection>(config),
                   {graph.input(0), graph.input(layer.inputCount() - 1), values, rows});
}

const bool kSelectiveFcRegistered = registerLayer({
    .name = "selective_fc",
    .help =
        "Inputs: one or more features, and then a sparse selection of `size`. It is an `fc` "
        "with transposed weights, [`size`, input size], that computes only the columns that a "
        "row selects. Each row must select equally many, and the output is that wide, in the "
        "selection's order; activation, dropout and error clipping apply to those values. With "
        "`selective_fc_pass_generation` a test pass gives sparse rows instead, which may differ "
        "in length and are not scaled for dropout. With `has_selected_colums: false` all "
        "inputs are features and all columns are computed.",
    .mostInputs = kAnyNumber,
    .fields = {"has_selected_colums", "selective_fc_pass_generation", "selective_fc_full_mul_ratio",
               "selective_fc_parallel_plain_mul_thread_num", "active_type", "drop_rate",
               "error_clipping_threshold"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .infer = inferSelectiveFc,
    .lower = lowerSelectiveFc,
});

}  // namespace
}  // namespace paddle
