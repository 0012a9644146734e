// Layers that judge or choose the labels of a whole sequence at once: CRF and CTC.

#include "gserver/layers/cost/cost.h"
#include "math/crf.h"
#include "math/ctc.h"

namespace paddle {
namespace {

/// These layers' `size` is the number of classes, although a dense output of theirs is one column.
void inferClasses(Inference& layer) {
  const int64_t classes = layer.dense(kPrediction).size;
  require(classes >= 2, "input '{}' has size {}; expected at least 2, one value for each class",
          layer.inputName(kPrediction), classes);
  layer.output = {.size = classes, .widthVaries = true};
  if (layer.inputCount() > kLabel) layer.expectIds(kLabel);
}

void inferChain(Inference& layer) {
  inferClasses(layer);
  layer.weights[kPrediction] = ParameterSpec::matrix(layer.output.size + 2, layer.output.size);
}

std::vector<std::string> inputNames(const Inference& layer) {
  std::vector<std::string> names;
  names.reserve(layer.inputs.size());
  for (int i = 0; i < layer.inputCount(); ++i) names.push_back(layer.inputName(i));
  return names;
}

/// The operands are the inputs and then the parameter.
class CrfCost final : public Cost<CrfTrellis> {
 public:
  static void infer(Inference& layer) {
    inferCost(layer);
    inferChain(layer);
    layer.expectSequence(kLabel);
    layer.config.set_coeff(layer.config.coeff());
  }

  explicit CrfCost(const Inference& layer) : Cost(layer), names_(inputNames(layer)) {}

  bool worksRowByRow() const override { return false; }
  Reach reach() const override { return Reach::Sample; }

  CrfTrellis forward(Forward& call) const override {
    const Argument& tags = call.operands[kLabel];
    checkLengths(call.operands[kPrediction], tags);
    const Tensor weights = names_.size() > kWeight ? call[kWeight] : Tensor();
    if (weights) {
      require(weights.rows() == tags.samples(),
              "'{}' has {} rows; expected {}, one for each sequence of '{}'", names_[kWeight],
              weights.rows(), tags.samples(), names_[kLabel]);
    }
    CrfTrellis trellis({call[kPrediction], tags.sequences, call[parameter()]}, tags.value, weights);
    call.output = {trellis.costs()};
    return trellis;
  }

  void backward(const CrfTrellis& trellis, Backward& call) const override {
    trellis.differentiate(coeff(), call.gradient(kPrediction), call.gradient(parameter()));
  }

 private:
  int parameter() const { return static_cast<int>(names_.size()); }

  void checkLengths(const Argument& scores, const Argument& tags) const {
    if (scores.sequences && scores.samples() == tags.samples()) {
      for (int64_t i = 0; i < tags.samples(); ++i) {
        require(
            scores.sequences.length(i) == tags.sequences.length(i),
            "sample {} of the batch has {} rows in '{}' and {} in '{}'; expected as many in each",
            i, scores.sequences.length(i), names_[kPrediction], tags.sequences.length(i),
            names_[kLabel]);
      }
    }
    require(scores.rows() == tags.rows(), "'{}' has {} rows and '{}' {}; expected as many in each",
            names_[kPrediction], scores.rows(), names_[kLabel], tags.rows());
  }

  std::vector<std::string> names_;
};

/// With the true tags its outputs are the mistakes and then the ids. It keeps the widest reach,
/// since nothing says which sample a row of its output belongs to.
class CrfDecoding final : public ForwardOnlyLayer {
 public:
  static void infer(Inference& layer) {
    inferChain(layer);
    layer.expectSequence(kPrediction);
    const ValueShape ids{.size = layer.output.size, .kind = ValueShape::Kind::Ids};
    (layer.inputCount() > kLabel ? layer.moreOutputs["ids"] : layer.output) = ids;
  }

  static ValueId lower(const Inference& layer, Lowering& graph) {
    const ValueId output = lowerTo<CrfDecoding>(layer, graph);
    if (layer.inputCount() > kLabel) graph.nameOutput("ids", output + 1);
    return output;
  }

  explicit CrfDecoding(const Inference& layer) : hasTags_(layer.inputCount() > kLabel) {}

  int outputCount() const override { return hasTags_ ? 2 : 1; }

  void forward(Forward& call) const override {
    const Argument& scores = call.operands[kPrediction];
    const Tensor best = bestTags({scores.value, scores.sequences, call.operands.back().value});
    call.output = {hasTags_ ? markDifferences(best, call[kLabel]) : best};
    if (hasTags_) call.moreOutputs = {Argument{best}};
  }

 private:
  bool hasTags_;
};

class CtcCost final : public LayerWith<CtcAlignment> {
 public:
  static void infer(Inference& layer) {
    inferClasses(layer);
    layer.expectSequence(kPrediction);
    layer.expectSequence(kLabel);
    LayerConfig& config = layer.config;
    config.set_norm_by_times(config.norm_by_times());
    if (!takesLogits(layer)) return;
    config.set_blank(config.blank());
    require(config.blank() < layer.output.size, "blank is {}; expected 0 to {}", config.blank(),
            layer.output.size - 1);
  }

  explicit CtcCost(const Inference& layer)
      : names_(inputNames(layer)),
        options_{.takesLogits = takesLogits(layer),
                 .blank = takesLogits(layer) ? layer.config.blank() : layer.output.size - 1,
                 .dividesByFrames = layer.config.norm_by_times()} {}

  bool isCost() const override { return true; }
  bool worksRowByRow() const override { return false; }
  Reach reach() const override { return Reach::Sample; }

  CtcAlignment forward(Forward& call) const override {
    const Argument& frames = call.operands[kPrediction];
    const Argument& labels = call.operands[kLabel];
    require(frames.samples() == labels.samples(),
            "'{}' has {} sequences and '{}' {}; expected as many in each", names_[kPrediction],
            frames.samples(), names_[kLabel], labels.samples());
    CtcAlignment alignment({frames.value, frames.sequences, labels.value, labels.sequences},
                           options_, call.expectsBackward);
    call.output = {alignment.costs()};
    return alignment;
  }

  void backward(const CtcAlignment& alignment, Backward& call) const override {
    if (call.wants(kPrediction)) alignment.differentiate(call.gradient(kPrediction));
  }

 private:
  static bool takesLogits(const Inference& layer) { return layer.config.type() == "warp_ctc"; }

  std::vector<std::string> names_;
  CtcOptions options_;
};

const bool kCrf = registerLayer({
    .name = "crf",
    .help = "Inputs: a score for each of C tags at each row, a sequence of the true tags, and "
            "perhaps a weight for each sequence. A path's score is the sum of its rows' scores and "
            "of those in the [C + 2, C] parameter: row 0 for its first tag, row 1 for its last, "
            "and row 2 + i for each step from tag i. A sequence's cost is ln(sum of exp(score) "
            "over all paths) - score(true path), or 0 if it is empty. `size` is C.",
    .fewestInputs = 2,
    .mostInputs = 3,
    .fields = {"coeff"},
    .role = LayerType::Role::Cost,
    .infer = CrfCost::infer,
    .lower = lowerTo<CrfCost>,
});

const bool kDecoding = registerLayer({
    .name = "crf_decoding",
    .help = "Inputs: a sequence of scores as for `crf`, whose parameter it should share by name, "
            "and perhaps the true tags. Gives the ids of the best path, as plain rows; the lowest "
            "tag wins a tie. With the true tags it gives one column instead, 1 where the best path "
            "is wrong and else 0. The ids are then its output `ids`, which evaluators find by "
            "themselves and other layers through `get_output`. There is no gradient.",
    .mostInputs = 2,
    .infer = CrfDecoding::infer,
    .lower = CrfDecoding::lower,
});

const bool kCtc = registerLayer({
    .name = "ctc",
    .help = "Inputs: a sequence of probabilities of C classes, the last of which is the blank, and "
            "a sequence of labels with a length of its own. A path has a class for each row, and "
            "spells what is left after merging repeats and then dropping blanks. A sequence's cost "
            "is -ln(probability of all paths that spell its labels), or 0 if it is too short to "
            "spell them. `norm_by_times` (false) divides its gradient by its length. `size` is C.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"norm_by_times"},
    .role = LayerType::Role::Cost,
    .infer = CtcCost::infer,
    .lower = lowerTo<CtcCost>,
});

const bool kWarpCtc = registerLayer({
    .name = "warp_ctc",
    .help = "`ctc` of the softmax of its first input, with the class `blank` (0) as the blank. No "
            "probability is formed on the way, so none can underflow.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"norm_by_times", "blank"},
    .role = LayerType::Role::Cost,
    .infer = CtcCost::infer,
    .lower = lowerTo<CtcCost>,
});

}  // namespace
}  // namespace paddle
