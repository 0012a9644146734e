#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "gserver/evaluators/definition.h"
#include "gserver/layers/detection/records.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

struct Detected {
  int64_t image;
  int64_t label;
  float score;
  Box box;
};

/// By image, and then best first.
std::vector<Detected> readDetections(const Tensor& rows, int64_t images) {
  const std::vector<float> values = rows.toVector<float>();
  std::vector<Detected> all(rows.rows());
  for (int64_t row = 0; row < rows.rows(); ++row) {
    const float* one = &values[row * kDetectionWidth];
    require(!std::isnan(one[2]), "row {} has the score nan; expected a number", row);
    all[row] = {indexInRow(one[0], images, row, "image"),
                indexInRow(one[1], kMostDetectedClasses, row, "class"), one[2], Box::at(one + 3)};
  }
  std::ranges::stable_sort(all, {},
                           [](const Detected& one) { return std::pair(one.image, -one.score); });
  return all;
}

/// All that was seen of one class.
class ClassRecord {
 public:
  struct Mark {
    float score;
    bool isHit;
  };

  int64_t truths = 0;

  void add(Mark mark) { marks_.push_back(mark); }
  bool counts() const { return truths > 0 && !marks_.empty(); }

  /// Best first, and equals in the order of their arrival. Only the new ones need sorting.
  const std::vector<Mark>& ranked() const {
    const auto newer = marks_.begin() + std::exchange(sorted_, std::ssize(marks_));
    std::ranges::stable_sort(newer, marks_.end(), std::greater(), &Mark::score);
    std::ranges::inplace_merge(marks_, newer, std::greater(), &Mark::score);
    return marks_;
  }

  double integralPrecision() const {
    double sum = 0;
    forEachHit([&](int64_t /*hits*/, double precision) { sum += precision; });
    return sum / double(truths);
  }

  double elevenPointPrecision() const {
    std::array<double, 11> best{};  // at a recall of at least so many tenths
    forEachHit([&](int64_t hits, double precision) {
      for (int64_t tenths = 0; tenths <= 10 && tenths * truths <= 10 * hits; ++tenths) {
        best[tenths] = std::max(best[tenths], precision);
      }
    });
    double sum = 0;
    for (const double precision : best) sum += precision;
    return sum / best.size();
  }

 private:
  void forEachHit(const auto& visit) const {
    int64_t seen = 0, hits = 0;
    for (const Mark& mark : ranked()) {
      ++seen;
      if (!mark.isHit) continue;
      ++hits;
      visit(hits, double(hits) / double(seen));
    }
  }

  mutable std::vector<Mark> marks_;
  mutable int64_t sorted_ = 0;
};

class DetectionMap final : public BasicEvaluator {
 public:
  explicit DetectionMap(const EvaluatorConfig& config) : BasicEvaluator(config) {
    if (config.ap_type() != "11point" && config.ap_type() != "Integral") {
      throw Error(unknownName("ap_type", config.ap_type(), {"11point", "Integral"}));
    }
    require(config.overlap_threshold() >= 0 && config.overlap_threshold() <= 1,
            "overlap_threshold is {}; expected 0 to 1", config.overlap_threshold());
    if (config.background_id() == 0) return;
    warnOnce(fmt::format("evaluator '{}': `background_id` has no effect; every class counts",
                         config.name()));
  }

  void start() override { classes_.clear(); }

  std::string report() const override {
    return fmt::format("Detection mAP={:g}", figures().front().value);
  }

  /// For each class its id, its truths, the number of its marks, and then their pairs.
  std::vector<double> totals() const override {
    std::vector<double> all;
    for (const auto& [label, record] : classes_) {
      const auto& marks = record.ranked();
      all.insert(all.end(), {double(label), double(record.truths), double(marks.size())});
      for (const auto& mark : marks) all.insert(all.end(), {mark.score, mark.isHit ? 1. : 0.});
    }
    return all;
  }

  void addTotals(std::span<const double> totals) override {
    const auto isCount = [](double value) { return value >= 0 && value < 0x1p53; };
    while (!totals.empty()) {
      checkTotals(totals.size() >= 3 && std::ranges::all_of(totals.first(3), isCount) &&
                  3 + 2 * totals[2] <= double(totals.size()));
      ClassRecord& record = classes_[int64_t(totals[0])];
      record.truths += int64_t(totals[1]);
      const std::span pairs = totals.subspan(3, 2 * size_t(totals[2]));
      for (size_t i = 0; i < pairs.size(); i += 2) {
        checkTotals(!std::isnan(pairs[i]));
        record.add({float(pairs[i]), pairs[i + 1] != 0});
      }
      totals = totals.subspan(3 + pairs.size());
    }
  }

 private:
  enum Input { kDetections, kTruths };

  void count(const EvaluatorInputs& inputs) override {
    const Tensor& rows = inputs.dense(kDetections, kDetectionWidth);
    inputs.dense(kTruths, kTruthWidth);
    const int64_t images = std::ssize(inputs.offsets(kTruths)) - 1;
    const auto place = [&](Input input) { return "input '" + inputs.name(input) + "'"; };
    const auto truths = inContext(
        place(kTruths), [&] { return readTruths(inputs[kTruths], kMostDetectedClasses); });
    const auto found = inContext(place(kDetections), [&] { return readDetections(rows, images); });

    auto next = found.begin();
    for (int64_t image = 0; image < images; ++image) {
      for (const TrueObject& truth : truths[image]) {
        if (isEvaluated(truth)) ++classes_[truth.label].truths;
      }
      std::vector<bool> isTaken(truths[image].size());
      for (; next != found.end() && next->image == image; ++next) {
        mark(*next, truths[image], isTaken);
      }
    }
  }

  bool isEvaluated(const TrueObject& truth) const {
    return !truth.isDifficult || config().evaluate_difficult();
  }

  void mark(const Detected& found, std::span<const TrueObject> truths, std::vector<bool>& isTaken) {
    ScoredIndex best{float(config().overlap_threshold()), -1};
    for (int64_t i = 0; i < std::ssize(truths); ++i) {
      const float overlap =
          truths[i].label == found.label ? overlapOf(found.box, truths[i].box) : 0;
      if (overlap > best.score) best = {overlap, i};
    }
    if (best.index >= 0 && !isEvaluated(truths[best.index])) return;
    const bool isHit = best.index >= 0 && !isTaken[best.index];
    if (isHit) isTaken[best.index] = true;
    classes_[found.label].add({found.score, isHit});
  }

  std::vector<Figure> figures() const override {
    const bool isIntegral = config().ap_type() == "Integral";
    double sum = 0, count = 0;
    for (const auto& [label, record] : classes_) {
      if (!record.counts()) continue;
      sum += isIntegral ? record.integralPrecision() : record.elevenPointPrecision();
      ++count;
    }
    return {{"", 100 * ratioOrZero(sum, count)}};
  }

  std::map<int64_t, ClassRecord> classes_;
};

const bool kDetectionMapRegistered = registerEvaluator(
    {.name = "detection_map",
     .inputs = "detections and truths",
     .fewestInputs = 2,
     .mostInputs = 3,  // the Python function lists the truths twice, as it always did
     .fields = {"overlap_threshold", "background_id", "evaluate_difficult", "ap_type"},
     .make = construct<DetectionMap>});

}  // namespace
}  // namespace paddle
