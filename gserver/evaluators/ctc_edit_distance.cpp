#include <algorithm>

#include "gserver/evaluators/definition.h"
#include "math/top_k.h"

namespace paddle {
namespace {

using Ids = std::span<const int64_t>;

struct Edits {
  int64_t deletions = 0;
  int64_t insertions = 0;
  int64_t substitutions = 0;

  int64_t distance() const { return deletions + insertions + substitutions; }
};

/// The edits for two prefixes, given those without the last label, the last guess, and both. Of
/// equally short ways, the diagonal is taken first and an insertion last.
Edits extend(Edits lessLabel, Edits lessGuess, Edits lessBoth, bool endsMatch) {
  const int64_t distance = std::min({lessBoth.distance() + (endsMatch ? 0 : 1),
                                     lessLabel.distance() + 1, lessGuess.distance() + 1});
  if (lessBoth.distance() >= distance - 1) {
    lessBoth.substitutions += distance - lessBoth.distance();
    return lessBoth;
  }
  ++lessLabel.deletions;
  ++lessGuess.insertions;
  return lessLabel.distance() == distance ? lessLabel : lessGuess;
}

Edits editsBetween(Ids labels, Ids guesses) {
  std::vector<Edits> row(guesses.size() + 1);
  for (int64_t j = 0; j < std::ssize(row); ++j) row[j].insertions = j;
  for (const int64_t label : labels) {
    Edits diagonal = row[0];
    ++row[0].deletions;
    for (size_t j = 1; j < row.size(); ++j) {
      const Edits next = extend(row[j], row[j - 1], diagonal, label == guesses[j - 1]);
      diagonal = std::exchange(row[j], next);
    }
  }
  return row.back();
}

/// Merges repeats, and then drops blanks.
std::vector<int64_t> collapse(Ids path, int64_t blank) {
  std::vector<int64_t> guesses;
  std::ranges::unique_copy(path, std::back_inserter(guesses));
  std::erase(guesses, blank);
  return guesses;
}

Ids sequenceOf(Ids rows, Ids offsets, size_t index) {
  return rows.subspan(offsets[index], offsets[index + 1] - offsets[index]);
}

/// The edit distance from each label sequence to the best path through its scores.
class CtcEditDistance final : public SummingEvaluator {
 public:
  explicit CtcEditDistance(const EvaluatorConfig& config) : SummingEvaluator(config, kSumCount) {}

  std::string report() const override {
    const std::vector<Figure> all = figures();
    return fmt::format(
        "{} error = {:g} deletions error = {:g} insertions error = {:g} substitution error = {:g} "
        "sequence error = {:g}",
        config().name(), all[0].value, all[1].value, all[2].value, all[3].value, all[4].value);
  }

 private:
  enum Input { kScores, kLabel };
  enum Sum { kDistance, kDeletions, kInsertions, kSubstitutions, kWrong, kSequences, kSumCount };

  Sums measure(const EvaluatorInputs& inputs) const override {
    const Tensor& scores = inputs.dense(kScores);
    const std::vector<int64_t> paths = topK(scores, 1).ids.toVector<int64_t>();
    const std::vector<int64_t> labels = inputs.ids(kLabel);
    const Ids pathOffsets = inputs.offsets(kScores);
    const Ids labelOffsets = inputs.offsets(kLabel);
    require(labelOffsets.size() == pathOffsets.size(),
            "input '{}' has {} sequences; expected {}, as '{}' has", inputs.name(kLabel),
            labelOffsets.size() - 1, pathOffsets.size() - 1, inputs.name(kScores));
    Sums sums(kSumCount);
    for (size_t i = 0; i + 1 < pathOffsets.size(); ++i) {
      addSequence(sequenceOf(labels, labelOffsets, i),
                  collapse(sequenceOf(paths, pathOffsets, i), scores.cols() - 1), sums);
    }
    return sums;
  }

  static void addSequence(Ids labels, Ids guesses, Sums& sums) {
    const Edits edits = editsBetween(labels, guesses);
    const auto length = static_cast<double>(std::max(labels.size(), guesses.size()));
    const auto share = [&](int64_t count) {
      return ratioOrZero(static_cast<double>(count), length);
    };
    sums[kDistance] += share(edits.distance());
    sums[kDeletions] += share(edits.deletions);
    sums[kInsertions] += share(edits.insertions);
    sums[kSubstitutions] += share(edits.substitutions);
    sums[kWrong] += edits.distance() > 0 ? 1 : 0;
    sums[kSequences] += 1;
  }

  std::vector<Figure> figures() const override {
    const Sums sums = totals();
    const auto mean = [&](Sum sum) { return ratioOrZero(sums[sum], sums[kSequences]); };
    return {{"error", mean(kDistance)},
            {"deletion_error", mean(kDeletions)},
            {"insertion_error", mean(kInsertions)},
            {"substitution_error", mean(kSubstitutions)},
            {"sequence_error", mean(kWrong)}};
  }
};

const bool kCtcEditDistanceRegistered = registerEvaluator({.name = "ctc_edit_distance",
                                                           .inputs = "scores and labels",
                                                           .fewestInputs = 2,
                                                           .mostInputs = 2,
                                                           .make = construct<CtcEditDistance>});

}  // namespace
}  // namespace paddle
