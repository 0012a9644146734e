// The cost of a search in stages, such as for a sentence, then a start in it, and then an end.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gserver/layers/cost/cost.h"
#include "gserver/layers/selection.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

using E = const Expr&;

enum StageOperand { kScores, kSelected, kGold, kOperandsOfStage };

constexpr int64_t kNone = -1;

/// A row of a stage's scores, and which candidate of the stage before it grew from.
struct Candidate {
  int64_t row;
  int64_t parent;
};

/// One stage of a batch, on the host. A list is one sequence of candidates.
class Stage {
 public:
  Stage(std::span<const Argument> operands, std::span<const std::string> names, int64_t samples)
      : names_(names),
        lists_(operands[kScores].subSequences ? operands[kScores].subSequences
                                              : operands[kScores].sequences),
        selected_(operands[kSelected].value.toVector<float>()),
        width_(operands[kSelected].width()),
        gold_(operands[kGold].value.toVector<int64_t>()) {
    const Argument& scores = operands[kScores];
    checkOneColumn(scores.value, "score");
    expectCount(kScores, scores.samples(), samples, "samples", "as the first stage has");
    expectCount(kSelected, operands[kSelected].rows(), lists_.count(), "rows", "one for each list");
    expectCount(kGold, std::ssize(gold_), samples, "ids", "one for each sample");
    firstLists_.resize(samples + 1);
    std::iota(firstLists_.begin(), firstLists_.end(), 0);
    if (scores.subSequences) firstLists_ = subSequenceStarts(scores);
  }

  /// What was selected from the sample's lists, of which each parent has one.
  std::vector<Candidate> selected(int64_t sample, int64_t parents) const {
    const int64_t lists = firstLists_[sample + 1] - firstLists_[sample];
    require(lists == parents,
            "sample {} of input '{}' has {} sub-sequences; expected {}, one for each candidate "
            "that the stage before selected",
            sample, names_[kScores], lists, parents);
    std::vector<Candidate> candidates;
    for (int64_t parent = 0; parent < parents; ++parent) {
      const int64_t list = firstLists_[sample] + parent;
      for (const float position : std::span(selected_).subspan(list * width_, width_)) {
        if (position != kNone) candidates.push_back(at(kSelected, sample, parent, position));
      }
    }
    return candidates;
  }

  Candidate gold(int64_t sample, int64_t parent) const {
    return at(kGold, sample, parent, static_cast<double>(gold_[sample]));
  }

 private:
  void expectCount(int operand, int64_t count, int64_t expected, const char* what,
                   const char* why) const {
    require(count == expected, "input '{}' has {} {}; expected {}, {}", names_[operand], count,
            what, expected, why);
  }

  Candidate at(int operand, int64_t sample, int64_t parent, double position) const {
    const int64_t list = firstLists_[sample] + parent;
    require(position >= 0 && position < lists_.length(list) && position == std::floor(position),
            "input '{}' has {} for sample {}; expected a position in a list of {} of '{}'",
            names_[operand], position, sample, lists_.length(list), names_[kScores]);
    return {lists_.offsets()[list] + static_cast<int64_t>(position), parent};
  }

  std::span<const std::string> names_;
  Ragged lists_;
  std::vector<int64_t> firstLists_;  // of each sample, and then their count
  std::vector<float> selected_;
  int64_t width_;
  std::vector<int64_t> gold_;
};

/// The paths that compete in each sample.
struct Paths {
  /// For each stage, each path's row of its scores; kNone for a path that ends before it.
  std::vector<std::vector<int64_t>> rows;
  std::vector<int64_t> starts = {0};  ///< each sample's first path, and then their count
  std::vector<int64_t> gold;          ///< for each sample

  void addEmptySample() {
    gold.push_back(kNone);
    starts.push_back(starts.back());
  }

  /// Follows the gold for as long as it is selected. The paths end at the stage where it is lost.
  void addSample(const std::vector<Stage>& stages, int64_t sample) {
    std::vector<std::vector<Candidate>> reached;
    int64_t goldPlace = 0;
    for (const Stage& stage : stages) {
      reached.push_back(stage.selected(sample, reached.empty() ? 1 : std::ssize(reached.back())));
      std::vector<Candidate>& candidates = reached.back();
      const Candidate wanted = stage.gold(sample, goldPlace);
      goldPlace = std::ranges::find(candidates, wanted.row, &Candidate::row) - candidates.begin();
      if (goldPlace < std::ssize(candidates)) continue;
      candidates.push_back(wanted);
      break;
    }
    gold.push_back(starts.back() + goldPlace);
    starts.push_back(starts.back() + std::ssize(reached.back()));
    for (int64_t last = 0; last < std::ssize(reached.back()); ++last) {
      int64_t place = last;
      for (size_t stage = reached.size(); stage-- > 0;) {
        rows[stage].push_back(reached[stage][place].row);
        place = reached[stage][place].parent;
      }
    }
    for (std::vector<int64_t>& ofStage : rows) ofStage.resize(starts.back(), kNone);
  }
};

struct BeamMemo {
  std::vector<Tensor> rows;  ///< as in Paths
  Tensor slopes;             ///< of the cost, in each path's score
};

class BeamCost final : public LayerWith<BeamMemo> {
 public:
  static void infer(Inference& layer) {
    require(layer.inputCount() % kOperandsOfStage == 0,
            "it has {} inputs; expected three for each stage: scores, selected positions and gold",
            layer.inputCount());
    for (int first = 0; first < layer.inputCount(); first += kOperandsOfStage) {
      acceptOneColumn(layer, first + kScores);
      layer.expectSequence(first + kScores, first == 0 ? 1 : 2);
      acceptAnyWidth(layer, first + kSelected);
      layer.expectIds(first + kGold);
    }
    require(layer.inputs[kScores].sequenceLevels < 2,
            "input '{}' is nested; expected a sequence at the first stage",
            layer.inputName(kScores));
    layer.output.size = 1;
    layer.output.sequenceLevels = 0;
  }

  explicit BeamCost(const Inference& layer) {
    for (int i = 0; i < layer.inputCount(); ++i) names_.push_back(layer.inputName(i));
  }

  bool isCost() const override { return true; }
  bool worksRowByRow() const override { return false; }
  Reach reach() const override { return Reach::Sample; }

  BeamMemo forward(Forward& call) const override {
    Device& device = call.device();
    const Paths paths = findPaths(call.operands);
    BeamMemo memo;
    const Tensor scores = Tensor::zeros(device, {paths.starts.back(), 1});
    for (size_t stage = 0; stage < paths.rows.size(); ++stage) {
      memo.rows.push_back(rowNumbersOn(device, paths.rows[stage]));
      gatherRows(call[stage * kOperandsOfStage + kScores], memo.rows.back(), addTo(scores));
    }
    memo.slopes = Tensor::empty(device, scores.shape());
    softmaxWithinSamples(Ragged(paths.starts).to(device), scores, memo.slopes);

    const Tensor gold = rowNumbersOn(device, paths.gold);
    call.output = {Tensor::empty(device, {gold.rows(), 1})};
    fill(call.output.value, -1);
    scatterAddRows(call.output.value, gold, memo.slopes);
    gatherRows(scores, gold, call.output.value);
    return memo;
  }

  void backward(const BeamMemo& memo, Backward& call) const override {
    for (size_t stage = 0; stage < memo.rows.size(); ++stage) {
      Gradient* gradient = call.gradients[stage * kOperandsOfStage + kScores];
      if (gradient != nullptr) scatterAddRows(memo.slopes, memo.rows[stage], gradient->sum());
    }
  }

 private:
  Paths findPaths(std::span<const Argument> operands) const {
    const Ragged& firstLists = operands[kScores].sequences;
    std::vector<Stage> stages;
    for (size_t first = 0; first < operands.size(); first += kOperandsOfStage) {
      stages.emplace_back(operands.subspan(first), std::span(names_).subspan(first),
                          firstLists.count());
    }
    Paths paths;
    paths.rows.resize(stages.size());
    for (int64_t sample = 0; sample < firstLists.count(); ++sample) {
      if (firstLists.length(sample) == 0) {
        paths.addEmptySample();
      } else {
        paths.addSample(stages, sample);
      }
    }
    return paths;
  }

  /// Writes the softmax to `shares`, and minus its logarithm over `scores`.
  static void softmaxWithinSamples(const Ragged& samples, const Tensor& scores,
                                   const Tensor& shares) {
    static const Formula kPowers = Formula::of([](E score, E top) { return exp(score - top); });
    static const Formula kShares = Formula::of([](E score, E top, E power, E total) {
      return std::vector{log(total) + (top - score), power / total};
    });
    const Tensor top = reduceWithinSequences(scores, samples, Reduction::Max);
    map(kPowers, {scores, top}, {shares});
    map(kShares, {scores, top, shares, reduceWithinSequences(shares, samples, Reduction::Sum)},
        {scores, shares});
  }

  std::vector<std::string> names_;
};

const bool kBeamCostRegistered = registerLayer({
    .name = "cross_entropy_over_beam",
    .help = "Three inputs for each stage of a search: the candidates' scores, one column; the "
            "positions that `kmax_seq_score` selected from them; and the right position, one id "
            "for each sample. The first stage's scores are a sequence. A later stage's are nested, "
            "with a sub-sequence for each candidate that the stage before selected. The paths end "
            "at the first stage that does not select the right candidate, which is then added, or "
            "else at the last; each scores the sum along it. A sample's cost is -ln of the right "
            "path's share in their softmax, or 0 if it has no candidates.",
    .fewestInputs = kOperandsOfStage,
    .mostInputs = kAnyNumber,
    .role = LayerType::Role::Cost,
    .infer = BeamCost::infer,
    .lower = lowerTo<BeamCost>,
});

}  // namespace
}  // namespace paddle
