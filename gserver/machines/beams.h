#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace paddle {

class GeneratorConfig;

struct SearchRules {
  static constexpr int64_t kWidestBeam = 4096;
  static constexpr int64_t kLongestResult = 1'000'000;
  static constexpr int64_t kStrongestPenalty = 10;

  /// An Error if a setting is out of range.
  static void checkLimits(const GeneratorConfig& config);

  /// Also an Error if more results are wanted than the beam holds.
  SearchRules(const GeneratorConfig& config, int64_t endToken);

  int64_t beamSize;
  int64_t resultCount;
  int64_t mostTokens;
  int64_t endToken;
  bool takesLogarithms;
  double lengthPenalty;
  bool keepsFinished;
};

/// The paths of a search through a batch: which are live, which have finished, and where each came
/// from. It knows nothing of the network, which has a row for each live path at each step.
class Beams {
 public:
  struct Token {
    int64_t id;
    float gain;   ///< what it adds to the score
    int64_t row;  ///< the one that chose it, among the rows of all steps
  };

  struct Result {
    std::vector<Token> tokens;
    double score;  ///< with the length penalty
  };

  /// One entry for each path. A sample's paths lie together.
  struct Live {
    std::vector<int64_t> samples;
    std::vector<int64_t> parents;  ///< the rows of the step before
    std::vector<int64_t> tokens;   ///< the latest
  };

  /// Starts with an empty path for each sample, which has no parent and no token.
  Beams(const SearchRules& rules, int64_t samples);

  const Live& live() const { return live_; }

  /// Takes equally many candidates for each live path, best first, and the step's numbers for them.
  void extend(std::span<const int64_t> ids, std::span<const float> values);

  /// Best first.
  std::vector<Result> results(int64_t sample) const;

 private:
  /// A path is its last token, whose row is also the number of the path before it.
  struct Path {
    Token last;
    double score;
  };

  struct Sample {
    std::vector<Path> finished;  // best first; their scores have the length penalty
    bool scoresCanRise = false;
  };

  float gainOf(float value, int64_t sample) const;
  void offer(const Token& token, Sample& sample, std::vector<Path>& open) const;
  void prune(Sample& sample, std::vector<Path>& open) const;
  double penalised(double score, int64_t length) const;

  SearchRules rules_;
  std::vector<Sample> samples_;
  std::vector<Path> paths_;  // one for each row of each step; the live ones are last
  Live live_;
  int64_t length_ = 0;
};

}  // namespace paddle
