#include "gserver/machines/beams.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

#include "proto/model_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Sorts them too. Ties go to the earlier row and then the lower id, whatever else is in the batch.
template <class Path>
void keepBest(std::vector<Path>& paths, int64_t count) {
  const auto end = paths.begin() + std::min<int64_t>(count, std::ssize(paths));
  std::ranges::partial_sort(paths, end, {}, [](const Path& path) {
    return std::tuple(-path.score, path.last.row, path.last.id);
  });
  paths.erase(end, paths.end());
}

}  // namespace

void SearchRules::checkLimits(const GeneratorConfig& config) {
  const auto check = [](const char* field, double value, int64_t least, int64_t most) {
    require(value >= least && value <= most, "{} is {}; expected {} to {}", field, value, least,
            most);
  };
  check("beam_size", config.beam_size(), 1, kWidestBeam);
  check("num_results_per_sample", config.num_results_per_sample(), 1, kWidestBeam);
  check("max_num_frames", config.max_num_frames(), 1, kLongestResult);
  check("length_penalty", config.length_penalty(), 0, kStrongestPenalty);
}

SearchRules::SearchRules(const GeneratorConfig& config, int64_t endToken)
    : beamSize(config.beam_size()),
      resultCount(config.num_results_per_sample()),
      mostTokens(config.max_num_frames()),
      endToken(endToken),
      takesLogarithms(config.log_prob()),
      lengthPenalty(config.length_penalty()),
      // With a penalty, a live path's score says nothing of how it will rank.
      keepsFinished(config.keep_finished() || lengthPenalty != 0) {
  checkLimits(config);
  require(resultCount <= beamSize,
          "num_results_per_sample is {}; expected at most the beam_size, {}", resultCount,
          beamSize);
  if (beamSize == 1 && keepsFinished) {
    warnOnce("length_penalty and keep_finished have no effect with a beam_size of 1");
  }
}

Beams::Beams(const SearchRules& rules, int64_t samples)
    : rules_(rules), samples_(samples), paths_(samples), live_{std::vector<int64_t>(samples)} {
  std::iota(live_.samples.begin(), live_.samples.end(), 0);
}

void Beams::extend(std::span<const int64_t> ids, std::span<const float> values) {
  const std::vector<int64_t> owners = std::exchange(live_, {}).samples;
  const int64_t rows = std::ssize(owners);
  const int64_t firstRow = std::ssize(paths_) - rows;
  const int64_t each = rows == 0 ? 0 : std::ssize(ids) / rows;
  ++length_;
  std::vector<Path> open;
  for (int64_t row = 0; row < rows;) {
    const int64_t sample = owners[row];
    open.clear();
    for (; row < rows && owners[row] == sample; ++row) {
      for (int64_t i = row * each; i < (row + 1) * each; ++i) {
        offer({ids[i], gainOf(values[i], sample), firstRow + row}, samples_[sample], open);
      }
    }
    prune(samples_[sample], open);
    for (const Path& path : open) {
      paths_.push_back(path);
      live_.samples.push_back(sample);
      live_.parents.push_back(path.last.row - firstRow);
      live_.tokens.push_back(path.last.id);
    }
  }
}

float Beams::gainOf(float value, int64_t sample) const {
  // A greedy search compares no paths, so any numbers will do.
  if (rules_.beamSize == 1 && !std::isnan(value)) return 0;
  const float gain = rules_.takesLogarithms ? std::log(value) : value;
  require(gain < INFINITY, "it gives a token the value {} for sample {} of the batch; expected {}",
          value, sample, rules_.takesLogarithms ? "a probability" : "a score below infinity");
  return gain;
}

void Beams::offer(const Token& token, Sample& sample, std::vector<Path>& open) const {
  if (token.gain == -INFINITY) return;
  sample.scoresCanRise = sample.scoresCanRise || token.gain > 0;
  const double score = paths_[token.row].score + token.gain;
  if (token.id == rules_.endToken || length_ == rules_.mostTokens) {
    sample.finished.push_back({token, penalised(score, length_)});
  } else {
    open.push_back({token, score});
  }
}

void Beams::prune(Sample& sample, std::vector<Path>& open) const {
  std::vector<Path>& finished = sample.finished;
  keepBest(open, rules_.beamSize);
  keepBest(finished, rules_.resultCount);
  if (open.empty()) return;
  if (!rules_.keepsFinished) {
    std::erase_if(finished, [&](const Path& path) { return path.score < open.back().score; });
  }
  // At best a live path loses nothing more, and ends at the length that the penalty favours most.
  if (!sample.scoresCanRise && std::ssize(finished) == rules_.resultCount &&
      finished.back().score >= penalised(open.front().score, rules_.mostTokens)) {
    open.clear();
  }
}

double Beams::penalised(double score, int64_t length) const {
  return score / std::pow(static_cast<double>(length), rules_.lengthPenalty);
}

std::vector<Beams::Result> Beams::results(int64_t sample) const {
  std::vector<Result> results;
  for (const Path& path : samples_[sample].finished) {
    std::vector<Token> tokens = {path.last};
    while (tokens.back().row != sample) tokens.push_back(paths_[tokens.back().row].last);
    std::ranges::reverse(tokens);
    results.push_back({std::move(tokens), path.score});
  }
  return results;
}

}  // namespace paddle
