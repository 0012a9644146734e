// CRF and CTC against the enumeration of all paths, and against closed forms for long sequences.

#include <algorithm>

#include "math/crf.h"
#include "math/ctc.h"
#include "unittest/devices.h"
#include "unittest/math/instruction_sets.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

using Path = std::vector<int64_t>;
using Floats = std::vector<float>;
using ::testing::Each;
using ::testing::FloatNear;

template <class Check>
void inEveryForm(const Check& check) {
  check(isolatedDevice());
  check(gpuUnderTest());
  forEachInstructionSet([&] { check(cpu()); });
}

/// In dictionary order.
std::vector<Path> allPaths(int64_t length, int64_t classes) {
  std::vector<Path> paths(std::llround(std::pow(classes, length)), Path(length));
  for (int64_t number = 0; number < std::ssize(paths); ++number) {
    for (int64_t t = length - 1, rest = number; t >= 0; --t, rest /= classes) {
      paths[number][t] = rest % classes;
    }
  }
  return paths;
}

/// Turns scores into their softmax, and returns ln sum exp(score - reference).
double normalise(std::vector<double>& scores, double reference = 0) {
  const double most = std::ranges::max(scores);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - most);
  for (double& score : scores) score /= sum;
  return most - reference + std::log(sum);
}

Tensor floats(const std::vector<double>& values) {
  return Tensor::of(Floats(values.begin(), values.end()));
}

struct Chains {
  Tensor scores, weights;
  std::vector<int64_t> offsets;
  Path tags;

  CrfBatch on(Device& device) const {
    return {scores.to(device), Ragged(offsets).to(device), weights.to(device)};
  }
};

Chains randomChains(int64_t tags, const std::vector<int64_t>& offsets, float scoreRange,
                    float weightRange) {
  Chains chains{randomTensor({offsets.back(), tags}, 1, -scoreRange, scoreRange),
                randomTensor({tags + 2, tags}, 2, -weightRange, weightRange), offsets};
  for (int64_t row = 0; row < offsets.back(); ++row) {
    chains.tags.push_back(int64_t(Random(3).below(tags, row)));
  }
  return chains;
}

struct CrfResults {
  Tensor costs, scoreGradient, weightGradient;
  Path best;
};

CrfResults crfOn(Device& device, const Chains& chains) {
  const CrfTrellis trellis(chains.on(device), Tensor::of(chains.tags).to(device), {});
  CrfResults results{trellis.costs(), Tensor::empty(device, chains.scores.shape()),
                     Tensor::empty(device, chains.weights.shape()),
                     bestTags(chains.on(device)).toVector<int64_t>()};
  trellis.differentiate(1, results.scoreGradient, results.weightGradient);
  return results;
}

CrfResults enumerateCrf(const Chains& chains) {
  const int64_t tags = chains.scores.cols();
  // The scores and then the weights, so that a path is a list of places.
  Floats values = chains.scores.toVector<float>();
  const int64_t weightsAt = std::ssize(values);
  std::ranges::copy(chains.weights.toVector<float>(), std::back_inserter(values));
  std::vector<double> gradient(values.size());
  std::vector<double> costs(chains.offsets.size() - 1);
  Path best;
  for (size_t i = 0; i < costs.size(); ++i) {
    const int64_t first = chains.offsets[i];
    const int64_t length = chains.offsets[i + 1] - first;
    if (length == 0) continue;
    const auto placesOf = [&](const Path& path) {
      Path places = {weightsAt + path.front(), weightsAt + tags + path.back()};
      for (int64_t t = 0; t < length; ++t) {
        places.push_back((first + t) * tags + path[t]);
        if (t > 0) places.push_back(weightsAt + (2 + path[t - 1]) * tags + path[t]);
      }
      return places;
    };
    const auto scoreOf = [&](const Path& path) {
      double score = 0;
      for (const int64_t place : placesOf(path)) score += values[place];
      return score;
    };
    const std::vector<Path> paths = allPaths(length, tags);
    std::vector<double> shares(paths.size());
    std::ranges::transform(paths, shares.begin(), scoreOf);
    std::ranges::copy(paths[std::ranges::max_element(shares) - shares.begin()],
                      std::back_inserter(best));
    const Path truth(chains.tags.begin() + first, chains.tags.begin() + first + length);
    costs[i] = normalise(shares, scoreOf(truth));
    for (size_t p = 0; p < paths.size(); ++p) {
      for (const int64_t place : placesOf(paths[p])) gradient[place] += shares[p];
    }
    for (const int64_t place : placesOf(truth)) gradient[place] -= 1;
  }
  const Tensor all = floats(gradient);
  return {floats(costs), all.rowRange(0, weightsAt), all.rowRange(weightsAt, all.rows()), best};
}

void expectCrf(const Chains& chains, const CrfResults& want) {
  inEveryForm([&](Device& device) {
    const CrfResults got = crfOn(device, chains);
    EXPECT_TRUE(allClose(got.costs, want.costs));
    EXPECT_TRUE(allClose(got.scoreGradient, want.scoreGradient));
    EXPECT_TRUE(allClose(got.weightGradient, want.weightGradient));
    EXPECT_EQ(got.best, want.best);
  });
}

TEST(Crf, AgreesWithAllPathsAtAnyScale) {
  const std::vector<std::pair<float, float>> ranges = {
      {1, 1}, {40, 40}, {300, 1}, {1, 300}, {300, 300}, {1e4, 1e4}, {1e30, 1e30}};
  for (const auto& [scores, weights] : ranges) {
    SCOPED_TRACE(fmt::format("scores to {}, weights to {}", scores, weights));
    for (const Chains& chains : {randomChains(3, {0, 0, 5, 6, 6, 10}, scores, weights),
                                 randomChains(9, {0, 3, 4, 6}, scores, weights)}) {
      expectCrf(chains, enumerateCrf(chains));
    }
  }
}

TEST(Crf, FollowsAPathThatWasNegligibleForAWhile) {
  // Tags hardly change, and the last row makes up for what the first took from all but tag 0.
  Chains chains = randomChains(9, {0, 3}, 1, 1);
  const std::span<float> scores = chains.scores.host<float>();
  const std::span<float> weights = chains.weights.host<float>();
  for (int64_t i = 0; i < 81; ++i) weights[18 + i] -= i % 10 == 0 ? 0 : 5000;
  scores[0] += 1000;
  scores[18] -= 1000;
  expectCrf(chains, enumerateCrf(chains));
}

TEST(Crf, TakesMinusInfinityAsForbidden) {
  Chains chains = randomChains(9, {0, 3, 5}, 1, 1);
  chains.tags = {0, 1, 0, 1, 1};
  const std::span<float> weights = chains.weights.host<float>();
  for (int64_t row = 0; row < 11; ++row) weights[row * 9 + 4] = -INFINITY;
  weights[3] = weights[2 * 9 + 5] = chains.scores.host<float>()[9 + 7] = -INFINITY;
  expectCrf(chains, enumerateCrf(chains));
}

TEST(Crf, HasVectorFormsForAnyNumberOfTags) {
  for (const int64_t tags : {8, 23, 33, 64, 100}) {
    const Chains chains = randomChains(tags, {0, 7, 8, 20}, 3, 3);
    expectCrf(chains, crfOn(isolatedDevice(), chains));
  }
}

TEST(Crf, ShowsANaNInItsOwnSequenceOnly) {
  const Chains chains = randomChains(9, {0, 3, 6}, 1, 1);
  chains.scores.host<float>()[9 + 2] = NAN;
  inEveryForm([&](Device& device) {
    EXPECT_THAT(crfOn(device, chains).costs.toVector<float>(),
                ElementsAre(::testing::IsNan(), ::testing::Gt(0)));
  });
}

TEST(Crf, DecodesTiesToTheLowestTag) {
  // Any two neighbours should differ, so 0 1 0 ties with 1 0 1, 2 0 1 and more.
  Chains chains = randomChains(4, {0, 3}, 0, 0);
  for (int64_t tag = 0; tag < 4; ++tag) chains.weights.host<float>()[8 + 5 * tag] = -1;
  inEveryForm([&](Device& device) { EXPECT_EQ(crfOn(device, chains).best, (Path{0, 1, 0})); });
}

TEST(Crf, IsExactOverFiftyThousandSteps) {
  // With all weights equal, each row is a softmax of its own.
  constexpr int64_t kSteps = 50'000;
  constexpr int64_t kTags = 8;
  const Chains chains = randomChains(kTags, {0, kSteps}, 4, 0);
  std::ranges::fill(chains.weights.host<float>(), 500);
  double cost = 0;
  std::vector<double> gradient;
  Path best;
  for (int64_t t = 0; t < kSteps; ++t) {
    const std::span<float> scores = chains.scores.host<float>().subspan(t * kTags, kTags);
    std::vector<double> row(scores.begin(), scores.end());
    best.push_back(std::ranges::max_element(row) - row.begin());
    cost += normalise(row, row[chains.tags[t]]);
    row[chains.tags[t]] -= 1;
    gradient.insert(gradient.end(), row.begin(), row.end());
  }
  const CrfResults got = crfOn(cpu(), chains);
  EXPECT_TRUE(allClose(got.costs, floats({cost}), 1e-6F));
  EXPECT_TRUE(allClose(got.scoreGradient, floats(gradient), 1e-6F));
  EXPECT_EQ(got.best, best);
}

struct CtcResults {
  Tensor costs, gradient;
};

CtcResults ctcOn(Device& device, const CtcBatch& batch, const CtcOptions& options) {
  const CtcAlignment alignment({batch.frames.to(device), batch.frameSequences.to(device),
                                batch.labels.to(device), batch.labelSequences.to(device)},
                               options, true);
  const Tensor gradient = Tensor::empty(device, batch.frames.shape());
  alignment.differentiate(gradient);
  return {alignment.costs(), gradient};
}

Path spelling(Path path, int64_t blank) {
  path.erase(std::unique(path.begin(), path.end()), path.end());
  std::erase(path, blank);
  return path;
}

CtcResults enumerateCtc(const CtcBatch& batch, const CtcOptions& options) {
  const int64_t classes = batch.frames.cols();
  const Floats values = batch.frames.toVector<float>();
  std::vector<double> gradient(values.size());
  std::vector<double> costs(batch.frameSequences.count());
  for (int64_t i = 0; i < std::ssize(costs); ++i) {
    const int64_t first = batch.frameSequences.offsets()[i] * classes;
    const int64_t length = batch.frameSequences.length(i);
    const std::span ends = batch.labelSequences.offsets().subspan(i, 2);
    const Path labels = batch.labels.rowRange(ends[0], ends[1]).toVector<int64_t>();
    std::vector<Path> paths = allPaths(length, classes);
    std::erase_if(paths, [&](const Path& path) { return spelling(path, options.blank) != labels; });
    if (paths.empty()) continue;

    const double rate = options.dividesByFrames ? 1 / double(length) : 1;
    std::vector<double> shares(paths.size());
    for (int64_t t = 0, at = first; t < length; ++t, at += classes) {
      std::vector<double> row(values.begin() + at, values.begin() + at + classes);
      for (size_t p = 0; p < paths.size(); ++p) {
        shares[p] += options.takesLogits ? row[paths[p][t]] : std::log(row[paths[p][t]]);
      }
      if (!options.takesLogits) continue;
      costs[i] += normalise(row);
      for (int64_t k = 0; k < classes; ++k) gradient[at + k] = rate * row[k];
    }
    costs[i] -= normalise(shares);
    for (size_t p = 0; p < paths.size(); ++p) {
      for (int64_t t = 0; t < length && shares[p] > 0; ++t) {
        const int64_t at = first + t * classes + paths[p][t];
        gradient[at] -= rate * shares[p] / (options.takesLogits ? 1 : values[at]);
      }
    }
  }
  return {floats(costs), floats(gradient)};
}

/// Repeats, no frames, no labels, too few frames, and just enough. The classes 0 and 3 are unused.
CtcBatch variedTexts(float low, float high) {
  return {randomTensor({18, 4}, 4, low, high), Ragged({0, 5, 5, 8, 10, 13, 18}),
          Tensor::of(Path{1, 1, 2, 2, 1, 1, 2, 2, 2, 1, 2}), Ragged({0, 3, 4, 4, 6, 8, 11})};
}

void expectCtc(const CtcBatch& batch, const CtcOptions& options) {
  const CtcResults want = enumerateCtc(batch, options);
  inEveryForm([&](Device& device) {
    const CtcResults got = ctcOn(device, batch, options);
    EXPECT_TRUE(allClose(got.costs, want.costs));
    EXPECT_TRUE(allClose(got.gradient, want.gradient));
  });
}

TEST(Ctc, AgreesWithAllPathsOfProbabilities) {
  expectCtc(variedTexts(0.1F, 1), {.blank = 3});
  expectCtc(variedTexts(1e-30F, 1e-29F), {.blank = 3, .dividesByFrames = true});
  const CtcBatch withZero = variedTexts(0.1F, 1);
  withZero.frames.host<float>()[3] = 0;
  expectCtc(withZero, {.blank = 3});
}

TEST(Ctc, AgreesWithAllPathsOfLogitsAtAnyScale) {
  for (const float range : {1.F, 200.F, 1e6F}) {
    expectCtc(variedTexts(-range, range), {.takesLogits = true, .dividesByFrames = range == 1});
  }
}

TEST(Ctc, ShowsImpossibleLabelsAndNaNs) {
  const CtcBatch batch{Tensor::of(Floats{0, 1, 0, 1, 0.5, NAN, 0.5, 0.5}).reshaped({4, 2}),
                       Ragged({0, 2, 4}), Tensor::of(Path{0, 0}), Ragged({0, 1, 2})};
  inEveryForm([&](Device& device) {
    const CtcResults got = ctcOn(device, batch, {.blank = 1});
    EXPECT_THAT(got.costs.toVector<float>(), ElementsAre(INFINITY, ::testing::IsNan()));
    EXPECT_THAT(got.gradient.toVector<float>(), Each(0));
  });
}

TEST(Paths, RefuseIdsOutOfRange) {
  Chains chains = randomChains(3, {0, 2}, 1, 1);
  CtcBatch texts = variedTexts(0.1F, 1);
  for (const int64_t id : {-1, 4}) {
    chains.tags[1] = texts.labels.host<int64_t>()[1] = id;
    const std::string message = fmt::format("row 1 of the batch has the id {}", id);
    EXPECT_THAT(errorOf([&] { crfOn(cpu(), chains); }), HasSubstr(message));
    EXPECT_THAT(errorOf([&] { ctcOn(cpu(), texts, {}); }), HasSubstr(message));
  }
}

TEST(Ctc, IsExactOverFiftyThousandFrames) {
  // All paths are equally likely, and T + L choose 2 L of them spell L labels without repeats.
  constexpr int64_t kFrames = 50'000;
  constexpr int64_t kLabels = 10;
  Path labels(kLabels);
  for (int64_t i = 0; i < kLabels; ++i) labels[i] = 1 + i % 2;
  const CtcResults got = ctcOn(cpu(),
                               {Tensor::zeros(cpu(), {kFrames, 3}), Ragged({0, kFrames}),
                                Tensor::of(labels), Ragged({0, kLabels})},
                               {.takesLogits = true});
  const double logPaths = std::lgamma(kFrames + kLabels + 1) - std::lgamma(2 * kLabels + 1) -
                          std::lgamma(kFrames - kLabels + 1);
  EXPECT_TRUE(allClose(got.costs, floats({kFrames * std::log(3) - logPaths}), 1e-6F));

  // Running time backwards swaps the two labels; each block of frames meets another one so.
  const Floats gradient = got.gradient.toVector<float>();
  float worst = 0;
  for (int64_t t = 0; t < kFrames; ++t) {
    worst = std::max(worst, std::abs(gradient[3 * t + 1] - gradient[3 * (kFrames - 1 - t) + 2]));
  }
  EXPECT_LT(worst, 1e-6);
  EXPECT_THAT(gradient[1], FloatNear(1.F / 3 - 2.F * kLabels / (kFrames + kLabels), 1e-6F));
}

}  // namespace
}  // namespace paddle::test
