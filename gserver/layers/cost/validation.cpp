// Evaluators in the shape of a layer: they have no output, and report once a pass.

#include <glog/logging.h>

#include "gserver/evaluators/evaluator.h"
#include "gserver/layers/cost/cost.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// The inputs are a prediction, `idCount` inputs of ids, and perhaps a weight.
struct Measure {
  const char* evaluator;
  int idCount;
};

constexpr Measure kAuc = {"last-column-auc", 1};
constexpr Measure kPairs = {"pnpair", 2};

template <const Measure& What>
class Validation final : public Monitor {
 public:
  static void infer(Inference& layer) {
    inferCost(layer, 1 + What.idCount);
    acceptAnyWidth(layer, kPrediction);
    for (int i = 1; i <= What.idCount; ++i) layer.expectIds(i);
    layer.output.kind = ValueShape::Kind::None;
    if (layer.config.coeff() == 1) return;  // which every complete config gives
    warnOnce(
        fmt::format("layer '{}' has no gradient, so coeff has no effect", layer.config.name()));
  }

  static std::unique_ptr<Monitor> make(const LayerConfig& layer) {
    return std::make_unique<Validation>(layer);
  }

  explicit Validation(const LayerConfig& layer) {
    config_.set_name(layer.name());
    config_.set_type(What.evaluator);
    for (const auto& input : layer.inputs()) config_.add_input_layers(input.input_layer_name());
    evaluator_ = makeEvaluator(config_);
  }

  void observe(const Arguments& given) override {
    Arguments inputs = given;
    for (Argument& input : inputs) {
      if (input.sparse) input = input.with(toDense(input.sparse));
    }
    evaluator_->eval([&](const std::string& name) {
      const auto& names = config_.input_layers();
      return inputs[std::ranges::find(names, name) - names.begin()];
    });
    keepRows(inputs);
  }

  void finishPass(const std::string& predictFile) override {
    LOG(INFO) << evaluator_->report();
    if (predictFile.empty()) return;
    std::string lines;
    for (size_t row = 0; row < scores_.size(); ++row) {
      lines += fmt::format("{:g}", scores_[row]);
      for (const std::vector<int64_t>& ids : ids_) lines += fmt::format(" {}", ids[row]);
      lines += '\n';
    }
    writeFile(predictFile, lines);
  }

 private:
  template <class T>
  static void append(const Tensor& column, std::vector<T>& all) {
    const std::vector<T> values = column.toVector<T>();
    all.insert(all.end(), values.begin(), values.end());
  }

  void keepRows(const Arguments& inputs) {
    const Tensor& prediction = inputs[kPrediction].value;
    if (prediction.rows() == 0) return;
    append(prediction.columnRange(prediction.cols() - 1, prediction.cols()), scores_);
    for (int i = 0; i < What.idCount; ++i) append(inputs[1 + i].value, ids_[i]);
  }

  EvaluatorConfig config_;
  std::unique_ptr<Evaluator> evaluator_;
  std::vector<float> scores_;
  std::array<std::vector<int64_t>, What.idCount> ids_;
};

const bool kAucRegistered = registerLayer({
    .name = "auc-validation",
    .help = "Inputs: a prediction whose last column is a score from 0 to 1, ids (0 is negative), "
            "and perhaps a weight. It has no output. After each pass or test it logs the area "
            "under the ROC curve, and rewrites `--predict_file` with each row's score and label.",
    .fewestInputs = 2,
    .mostInputs = 3,
    .fields = {"coeff"},
    .infer = Validation<kAuc>::infer,
    .makeMonitor = Validation<kAuc>::make,
});

const bool kPairValidationRegistered = registerLayer({
    .name = "pnpair-validation",
    .help = "Inputs: a prediction whose last column is the score, label ids, query ids, and "
            "perhaps a weight. It has no output. After each pass or test it logs what the "
            "evaluator `pnpair` finds, and rewrites `--predict_file` with each row's score, label "
            "and query.",
    .fewestInputs = 3,
    .mostInputs = 4,
    .fields = {"coeff"},
    .infer = Validation<kPairs>::infer,
    .makeMonitor = Validation<kPairs>::make,
});

}  // namespace
}  // namespace paddle
