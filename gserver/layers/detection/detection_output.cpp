#include "gserver/layers/detection/predictions.h"
#include "gserver/layers/detection/records.h"
#include "gserver/layers/whole_batch.h"
#include "math/cpu/threads.h"

namespace paddle {
namespace {

enum Operands { kPriors, kOffsets, kLogits };

struct Finding {
  int64_t label;
  float score;
  Box box;
};

using Findings = std::vector<Finding>;

/// A batch's predictions on the host, with a row for each prior of each image.
struct Guesses {
  std::vector<PriorBox> priors;
  std::span<const float> offsets;
  std::span<const float> probabilities;
};

int64_t limitOf(uint32_t topCount) {
  return topCount == 0 ? std::numeric_limits<int64_t>::max() : topCount;
}

class DetectionOutput final : public ForwardOnlyLayer, public NeedsWholeBatch {
 public:
  static void infer(Inference& layer) {
    DetectionOutputConfig& conf = *layer.config.mutable_inputs(0)->mutable_detection_output_conf();
    if (!conf.has_confidence_threshold()) conf.set_confidence_threshold(0.01F);
    if (!conf.has_nms_threshold()) conf.set_nms_threshold(0.45F);
    if (!conf.has_nms_top_k()) conf.set_nms_top_k(400);
    if (!conf.has_keep_top_k()) conf.set_keep_top_k(200);
    for (const float threshold : {conf.confidence_threshold(), conf.nms_threshold()}) {
      require(threshold >= 0 && threshold <= 1,
              "confidence_threshold is {} and nms_threshold {}; expected 0 to 1 for each",
              conf.confidence_threshold(), conf.nms_threshold());
    }
    inferPredictions(layer, kOffsets, conf);
    // The size is the one that v0.11 declares, and not the width of a row.
    layer.output = {.size = kDetectionWidth * conf.keep_top_k(), .widthVaries = true};
  }

  explicit DetectionOutput(const Inference& layer)
      : conf_(layer.config.inputs(0).detection_output_conf()) {}

  bool worksRowByRow() const override { return false; }

  void forward(Forward& call) const override {
    const int64_t images = call[kOffsets].rows();
    require(call[kLogits].rows() == images,
            "it has offsets for {} images and logits for {}; expected as many", images,
            call[kLogits].rows());
    const std::vector<Findings> found = images > 0 ? findAll(call) : std::vector<Findings>();
    const int64_t classes = conf_.num_classes();
    std::vector<float> rows;
    for (int64_t image = 0; image < images; ++image) {
      for (const Finding& one : bestOf(std::span(found).subspan(image * classes, classes))) {
        rows.insert(rows.end(), {float(image), float(one.label), one.score});
        std::ranges::copy(one.box.clipped(), std::back_inserter(rows));
      }
    }
    const Shape shape{std::ssize(rows) / kDetectionWidth, kDetectionWidth};
    call.output = {Tensor::empty(call.device(), shape)};
    call.output.value.copyFrom(Tensor::borrow(rows.data(), shape));
  }

 private:
  /// A list for each class of each image.
  std::vector<Findings> findAll(const Forward& call) const {
    const int64_t classes = conf_.num_classes();
    const Tensor offsets = call[kOffsets].to(cpu());
    const Tensor probabilities = probabilitiesOfPriors(call[kLogits], classes).to(cpu());
    const Guesses guesses{readPriors(call[kPriors]), offsets.host<const float>(),
                          probabilities.host<const float>()};
    std::vector<Findings> found(offsets.rows() * classes);
    const int threads = threadsFor(16 * probabilities.size());
    parallelFor(std::ssize(found), threads, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (i % classes != conf_.background_id())
          found[i] = find(guesses, i / classes, i % classes);
      }
    });
    return found;
  }

  Findings find(const Guesses& guesses, int64_t image, int64_t label) const {
    const int64_t priors = std::ssize(guesses.priors);
    const int64_t classes = conf_.num_classes();
    const float threshold = conf_.confidence_threshold();
    std::vector<ScoredIndex> likely;
    for (int64_t prior = 0; prior < priors; ++prior) {
      const float score = guesses.probabilities[(image * priors + prior) * classes + label];
      if (score > threshold) likely.push_back({score, prior});
    }
    keepBestScores(likely, limitOf(conf_.nms_top_k()));
    std::vector<Box> boxes(likely.size());
    std::ranges::transform(likely, boxes.begin(), [&](const ScoredIndex& one) {
      return guesses.priors[one.index].decode(&guesses.offsets[4 * (image * priors + one.index)]);
    });
    Findings kept;
    for (const int64_t i : suppressOverlaps(boxes, conf_.nms_threshold())) {
      kept.push_back({label, likely[i].score, boxes[i]});
    }
    return kept;
  }

  /// The best of an image, in the order that they had.
  Findings bestOf(std::span<const Findings> classes) const {
    Findings all;
    std::vector<ScoredIndex> scores;
    for (const Findings& ofClass : classes) {
      for (const Finding& one : ofClass) {
        scores.push_back({one.score, std::ssize(all)});
        all.push_back(one);
      }
    }
    keepBestScores(scores, limitOf(conf_.keep_top_k()));
    std::ranges::sort(scores, {}, &ScoredIndex::index);
    for (size_t i = 0; i < scores.size(); ++i) all[i] = all[scores[i].index];
    all.resize(scores.size());
    return all;
  }

  DetectionOutputConfig conf_;
};

const bool kDetectionOutputRegistered = registerLayer({
    .name = "detection_output",
    .help = "What an [SSD detector](detection.md) finds, a row each: the image's index in its "
            "batch, the class, the score and the box. Inputs: priors, some maps of offsets, and as "
            "many of logits. `detection_output_conf` gives `num_classes`, and perhaps "
            "`background_id` (0), `confidence_threshold` (0.01), `nms_top_k` (400), "
            "`nms_threshold` (0.45) and `keep_top_k` (200). It passes no gradient.",
    .fewestInputs = 3,
    .mostInputs = kAnyNumber,
    .fields = {"detection_output_conf", "image_conf"},
    .infer = DetectionOutput::infer,
    .lower =
        [](const Inference& layer, Lowering& graph) {
          return addStepOnPredictions(std::make_shared<DetectionOutput>(layer), layer, kOffsets,
                                      graph);
        },
});

}  // namespace
}  // namespace paddle
