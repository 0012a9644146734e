#include <cmath>

#include "gserver/layers/detection/predictions.h"
#include "gserver/layers/detection/records.h"
#include "gserver/layers/whole_batch.h"
#include "math/cpu/threads.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

enum LossOperands { kLossPriors, kTruths, kLossOffsets, kLossLogits };

/// The priors that the loss looks at. A row is an image's number times the priors, plus a prior's.
struct Lessons {
  std::vector<int64_t> positiveRows;
  std::vector<float> trueOffsets;  ///< four for each positive
  std::vector<int64_t> rows;       ///< positives and negatives
  std::vector<int64_t> labels;     ///< one for each of `rows`

  void append(const Lessons& other) {
    const auto extend = [](auto& all, const auto& more) {
      all.insert(all.end(), more.begin(), more.end());
    };
    extend(positiveRows, other.positiveRows);
    extend(trueOffsets, other.trueOffsets);
    extend(rows, other.rows);
    extend(labels, other.labels);
  }
};

/// One of the two sums of the loss, and its gradient in the few rows that have any.
struct LossTerm {
  double sum = 0;
  Tensor rows;
  Tensor gradient;
};

LossTerm smoothL1(const Tensor& offsets, const Lessons& lessons, float scale) {
  Device& device = offsets.device();
  LossTerm term{.rows = rowNumbersOn(device, lessons.positiveRows)};
  std::vector<float> values = takeRows(offsets, term.rows).toVector<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    const float error = values[i] - lessons.trueOffsets[i];
    term.sum += std::abs(error) < 1 ? error * error / 2 : std::abs(error) - 0.5F;
    values[i] = scale * std::clamp(error, -1.F, 1.F);
  }
  term.gradient = Tensor::of(values).reshaped({term.rows.size(), 4}).to(device);
  return term;
}

LossTerm crossEntropy(const Tensor& probabilities, const Lessons& lessons, float scale) {
  Device& device = probabilities.device();
  LossTerm term{.rows = rowNumbersOn(device, lessons.rows)};
  std::vector<float> values = takeRows(probabilities, term.rows).toVector<float>();
  for (size_t i = 0; i < lessons.labels.size(); ++i) {
    float& ofLabel = values[i * probabilities.cols() + lessons.labels[i]];
    term.sum -= std::log(ofLabel);
    ofLabel -= 1;
  }
  for (float& value : values) value *= scale;
  term.gradient = Tensor::of(values).reshaped({term.rows.size(), probabilities.cols()}).to(device);
  return term;
}

/// Of the offsets, and of the logits. Empty for a batch without positives.
using LossTerms = std::vector<LossTerm>;

class MultiBoxLoss final : public LayerWith<LossTerms>, public NeedsWholeBatch {
 public:
  static void infer(Inference& layer) {
    MultiBoxLossConfig& conf = *layer.config.mutable_inputs(0)->mutable_multibox_loss_conf();
    if (!conf.has_overlap_threshold()) conf.set_overlap_threshold(0.5);
    if (!conf.has_neg_pos_ratio()) conf.set_neg_pos_ratio(3);
    if (!conf.has_neg_overlap()) conf.set_neg_overlap(0.5);
    for (const float overlap : {conf.overlap_threshold(), conf.neg_overlap()}) {
      require(overlap >= 0 && overlap <= 1,
              "overlap_threshold is {} and neg_overlap {}; expected 0 to 1 for each",
              conf.overlap_threshold(), conf.neg_overlap());
    }
    require(conf.neg_pos_ratio() >= 0 && std::isfinite(conf.neg_pos_ratio()),
            "neg_pos_ratio is {}; expected 0 or more", conf.neg_pos_ratio());
    layer.dense(kTruths);
    layer.expectSize(kTruths, kTruthWidth, "a class, a box and whether it is difficult");
    layer.expectSequence(kTruths);
    inferPredictions(layer, kLossOffsets, conf);
    layer.output = {.size = 1};
  }

  explicit MultiBoxLoss(const Inference& layer)
      : truthsName_(layer.inputName(kTruths)), conf_(layer.config.inputs(0).multibox_loss_conf()) {
    std::vector<float> isObject(conf_.num_classes(), 1);
    isObject[conf_.background_id()] = 0;
    isObject_ = Tensor::of(isObject);
  }

  bool isCost() const override { return true; }
  bool worksRowByRow() const override { return false; }

  LossTerms forward(Forward& call) const override {
    const int64_t images = call[kLossOffsets].rows();
    require(call.operands[kTruths].samples() == images && call[kLossLogits].rows() == images,
            "it has offsets for {} images, logits for {} and truths for {}; expected as many",
            images, call[kLossLogits].rows(), call.operands[kTruths].samples());
    call.output = {Tensor::zeros(call.device(), {images, 1})};
    if (images == 0) return {};

    const Tensor probabilities = probabilitiesOfPriors(call[kLossLogits], conf_.num_classes());
    const Lessons lessons = chooseLessons(call, probabilities);
    if (lessons.positiveRows.empty()) return {};
    const float scale = 1 / float(lessons.positiveRows.size());
    LossTerms terms = {
        smoothL1(call[kLossOffsets].reshaped({probabilities.rows(), 4}), lessons, scale),
        crossEntropy(probabilities, lessons, scale)};
    // Every row reports the whole loss, but the gradient is that of the loss taken once; and a
    // gradient check differentiates the sum of the rows.
    const int64_t shares = call.pass == PassType::GradientCheck ? images : 1;
    fill(call.output.value, float((terms[0].sum + terms[1].sum) * scale / double(shares)));
    return terms;
  }

  void backward(const LossTerms& terms, Backward& call) const override {
    for (int i = 0; i < 2; ++i) {
      if (!call.wants(kLossOffsets + i)) continue;
      const Tensor& sum = call.gradients[kLossOffsets + i]->sum();
      if (terms.empty()) continue;
      const int64_t width = terms[i].gradient.cols();
      scatterAddRows(terms[i].gradient, terms[i].rows, sum.reshaped({sum.size() / width, width}));
    }
  }

 private:
  /// For each row, its largest probability of being an object.
  std::vector<float> confidences(const Tensor& probabilities) const {
    static const Formula kMasked =
        Formula::of([](const Expr& p, const Expr& isObject) { return p * isObject; });
    Device& device = probabilities.device();
    const Tensor most = Tensor::empty(device, {probabilities.rows(), 1});
    map(kMasked, {probabilities, perChannel(isObject_.to(device))}, {maxPerRow(most)});
    return most.toVector<float>();
  }

  Lessons chooseLessons(const Forward& call, const Tensor& probabilities) const {
    const std::vector<PriorBox> priors = readPriors(call[kLossPriors]);
    const auto truths = inContext("input '" + truthsName_ + "'", [&] {
      return readTruths(call.operands[kTruths], conf_.num_classes());
    });
    const std::vector<float> scores = confidences(probabilities);
    std::vector<Lessons> ofImages(truths.size());
    const int threads = threadsFor(16 * std::ssize(priors) * call[kTruths].rows());
    parallelFor(std::ssize(truths), threads, [&](int, int64_t begin, int64_t end) {
      for (int64_t image = begin; image < end; ++image) {
        ofImages[image] = lessonsOf(priors, truths[image], scores, image * std::ssize(priors));
      }
    });
    Lessons all;
    for (const Lessons& lessons : ofImages) all.append(lessons);
    return all;
  }

  Lessons lessonsOf(std::span<const PriorBox> priors, std::span<const TrueObject> truths,
                    std::span<const float> scores, int64_t firstRow) const {
    std::vector<Box> boxes(truths.size());
    std::ranges::transform(truths, boxes.begin(), &TrueObject::box);
    const std::vector<PriorMatch> matches = matchPriors(priors, boxes, conf_.overlap_threshold());
    Lessons lessons;
    std::vector<ScoredIndex> negatives;
    for (int64_t prior = 0; prior < std::ssize(priors); ++prior) {
      const int64_t row = firstRow + prior;
      if (const int64_t truth = matches[prior].truth; truth != PriorMatch::kNone) {
        lessons.positiveRows.push_back(row);
        lessons.labels.push_back(truths[truth].label);
        std::ranges::copy(priors[prior].encode(boxes[truth]),
                          std::back_inserter(lessons.trueOffsets));
      } else if (matches[prior].bestOverlap < conf_.neg_overlap()) {
        negatives.push_back({scores[row], row});
      }
    }
    const float wanted = conf_.neg_pos_ratio() * float(lessons.positiveRows.size());
    keepBestScores(negatives, static_cast<int64_t>(std::min(wanted, float(priors.size()))));
    lessons.rows = lessons.positiveRows;
    for (const ScoredIndex& negative : negatives) lessons.rows.push_back(negative.index);
    lessons.labels.resize(lessons.rows.size(), conf_.background_id());
    return lessons;
  }

  std::string truthsName_;
  MultiBoxLossConfig conf_;
  Tensor isObject_;  // 1 or 0 for each class
};

const bool kMultiboxLossRegistered = registerLayer({
    .name = "multibox_loss",
    .help = "The cost of an [SSD detector](detection.md). Inputs: priors, a sequence of truths for "
            "each image, some maps of offsets, and as many of logits. `multibox_loss_conf` gives "
            "`num_classes`, and perhaps `background_id` (0), `overlap_threshold` (0.5), "
            "`neg_overlap` (0.5) and `neg_pos_ratio` (3). Each row holds the whole batch's loss: "
            "smooth L1 on the matched priors' offsets, plus cross-entropy on them and on the "
            "hardest negatives, over the number of matches.",
    .fewestInputs = 4,
    .mostInputs = kAnyNumber,
    .fields = {"multibox_loss_conf", "image_conf"},
    .role = LayerType::Role::Cost,
    .infer = MultiBoxLoss::infer,
    .lower =
        [](const Inference& layer, Lowering& graph) {
          return addStepOnPredictions(std::make_shared<MultiBoxLoss>(layer), layer, kLossOffsets,
                                      graph);
        },
});

}  // namespace
}  // namespace paddle
