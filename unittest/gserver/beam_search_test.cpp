#include <algorithm>
#include <numeric>

#include "gserver/machines/beams.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using Text = std::vector<int64_t>;
/// The probabilities of the token after a text.
using Language = std::function<std::vector<float>(int64_t sample, const Text& text)>;

constexpr int64_t kTokens = 4;
constexpr int64_t kEnd = 1;

SearchRules rulesOf(const std::string& fields) {
  const std::string model = "sub_models { generator { " + fields + " } }";
  return {parseModel(model).sub_models(0).generator(), kEnd};
}

std::vector<float> randomLanguage(int64_t sample, const Text& text) {
  Random random(sample);
  for (const int64_t token : text) random = random.fork(token);
  std::vector<float> shares(kTokens);
  for (int64_t token = 0; token < kTokens; ++token) shares[token] = random.uniform(token);
  const float total = std::accumulate(shares.begin(), shares.end(), 0.F);
  for (float& share : shares) share /= total;
  return shares;
}

Text likeliest(const std::vector<float>& shares, int64_t count) {
  Text tokens(shares.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, std::greater(), [&](int64_t token) { return shares[token]; });
  tokens.resize(std::min<size_t>(count, tokens.size()));
  return tokens;
}

/// One sample, whole copies of paths, and no early stop.
std::vector<Text> plainSearch(const SearchRules& rules, const Language& language, int64_t sample) {
  std::vector<std::pair<double, Text>> live(1);
  std::vector<std::pair<double, Text>> finished;
  while (!live.empty()) {
    for (const auto& [before, text] : std::exchange(live, {})) {
      const std::vector<float> shares = language(sample, text);
      for (const int64_t token : likeliest(shares, rules.beamSize)) {
        const double score =
            before + (rules.takesLogarithms ? std::log(shares[token]) : shares[token]);
        Text longer = text;
        longer.push_back(token);
        if (token == kEnd || std::ssize(longer) == rules.mostTokens) {
          finished.emplace_back(score / std::pow(longer.size(), rules.lengthPenalty), longer);
        } else {
          live.emplace_back(score, longer);
        }
      }
    }
    std::ranges::sort(live, std::greater());
    live.resize(std::min<size_t>(live.size(), rules.beamSize));
    if (live.empty() || rules.keepsFinished) continue;
    std::erase_if(finished, [&](const auto& path) { return path.first < live.back().first; });
  }
  std::ranges::sort(finished, std::greater());
  std::vector<Text> best;
  best.reserve(finished.size());
  for (const auto& [score, text] : finished) best.push_back(text);
  best.resize(std::min<size_t>(best.size(), rules.resultCount));
  return best;
}

/// Each sample's results.
std::vector<std::vector<Text>> search(const SearchRules& rules, const Language& language,
                                      int64_t samples = 1) {
  Beams beams(rules, samples);
  std::vector<Text> texts(samples);
  while (!texts.empty()) {
    Text ids;
    std::vector<float> values;
    for (size_t row = 0; row < texts.size(); ++row) {
      const std::vector<float> shares = language(beams.live().samples[row], texts[row]);
      for (const int64_t token : likeliest(shares, rules.beamSize)) {
        ids.push_back(token);
        values.push_back(shares[token]);
      }
    }
    beams.extend(ids, values);
    const std::vector<Text> before = std::exchange(texts, {});
    for (size_t row = 0; row < beams.live().samples.size(); ++row) {
      texts.emplace_back(before[beams.live().parents[row]]).push_back(beams.live().tokens[row]);
    }
  }
  std::vector<std::vector<Text>> results(samples);
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (const Beams::Result& result : beams.results(sample)) {
      Text& text = results[sample].emplace_back();
      for (const Beams::Token& token : result.tokens) text.push_back(token.id);
    }
  }
  return results;
}

Language always(const std::vector<float>& shares) {
  return [=](int64_t /*sample*/, const Text& /*text*/) { return shares; };
}

TEST(Beams, FindWhatAPlainSearchFinds) {
  // A beam of 100 holds every text of up to four tokens, so that search is exhaustive.
  for (const std::string size : {"beam_size: 2 max_num_frames: 9",
                                 "beam_size: 3 num_results_per_sample: 3 max_num_frames: 7",
                                 "beam_size: 100 num_results_per_sample: 9 max_num_frames: 4"}) {
    for (const char* option : {"", " keep_finished: true", " length_penalty: 0.8",
                               " log_prob: false", " log_prob: false length_penalty: 1.1"}) {
      const SearchRules rules = rulesOf(size + option);
      const auto results = search(rules, randomLanguage, 12);
      for (int64_t sample = 0; sample < 12; ++sample) {
        EXPECT_EQ(results[sample], plainSearch(rules, randomLanguage, sample)) << size << option;
      }
    }
  }
}

TEST(Beams, DropAResultBelowAllLivePathsUnlessToldToKeepIt) {
  const Language language = [](int64_t /*sample*/, const Text& text) -> std::vector<float> {
    if (text.empty()) return {0.7F, 0.3F, 0, 0};
    return {0.3F, 0.1F, 0.3F, 0.3F};
  };
  const std::string rules = "beam_size: 2 max_num_frames: 2";
  EXPECT_THAT(search(rulesOf(rules), language)[0], ElementsAre(Text{0, 0}));
  EXPECT_THAT(search(rulesOf(rules + " keep_finished: true"), language)[0], ElementsAre(Text{1}));
}

TEST(Beams, GoOnWhileAPenaltyCanStillLiftALivePath) {
  const Language language = [](int64_t /*sample*/, const Text& text) -> std::vector<float> {
    if (text.empty()) return {0.2F, 0.8F, 0, 0};
    return {1, 0, 0, 0};
  };
  const std::string rules = "beam_size: 2 max_num_frames: 9";
  EXPECT_THAT(search(rulesOf(rules), language)[0], ElementsAre(Text{1}));
  EXPECT_THAT(search(rulesOf(rules + " length_penalty: 1"), language)[0], ElementsAre(Text(9, 0)));
}

TEST(Beams, StopOnceNoLivePathCanWin) {
  Beams beams(rulesOf("beam_size: 2 max_num_frames: 500"), 2);
  beams.extend(Text{kEnd, 2, 3, kEnd}, std::vector{0.6F, 0.4F, 0.6F, 0.4F});
  EXPECT_THAT(beams.live().samples, ElementsAre(1));
}

TEST(Beams, TakeOnlyNumbersThatCanBeRanked) {
  const SearchRules greedy = rulesOf("max_num_frames: 2");
  const SearchRules wide = rulesOf("beam_size: 2 max_num_frames: 2");
  EXPECT_THAT(search(greedy, always({-3, -2, -1}))[0], ElementsAre(Text{2, 2}));
  EXPECT_TRUE(search(wide, always({0, 0, 0}))[0].empty());
  EXPECT_THAT(errorOf([&] {
                search(wide, always({1, -2}));
              }),
              HasSubstr("-2 for sample 0 of the batch; expected a probability"));
  EXPECT_THAT(errorOf([&] { search(wide, always({INFINITY})); }), HasSubstr("value inf"));
  EXPECT_THAT(errorOf([&] { search(greedy, always({NAN})); }), HasSubstr("nan"));
}

TEST(Beams, RefuseSettingsOutOfRange) {
  const std::map<std::string, std::string> mistakes = {
      {"beam_size: 0", "beam_size is 0"},
      {"beam_size: 4097", "expected 1 to 4096"},
      {"max_num_frames: 1 num_results_per_sample: 2", "at most the beam_size, 1"},
      {"max_num_frames: 0", "max_num_frames is 0"},
      {"max_num_frames: 1000001", "expected 1 to 1000000"},
      {"max_num_frames: 1 length_penalty: nan", "length_penalty is nan"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT(errorOf([&] { rulesOf(mistake.first); }), HasSubstr(mistake.second));
  }
}

/// A step with a static sequence, a memory of a row and a memory of a sequence.
class Generation : public ::testing::TestWithParam<Device*> {
 protected:
  Arguments generate(const std::string& rules) {
    network_.emplace(parseModel(R"(
        layers { name: "source" type: "data" size: 4 }
        layers { name: "last" type: "agent" size: 4 }
        layers { name: "word" type: "mixed" size: 4
                 inputs { input_layer_name: "last" input_parameter_name: "words"
                          proj_conf { type: "table" } } }
        layers { name: "peak" type: "max" input: "fixed" }
        layers { name: "state" type: "addto" size: 4 input: ["word", "peak", "before"]
                 active_type: "tanh" }
        layers { name: "doubled" type: "addto" size: 4 input: ["trail", "trail"] }
        layers { name: "next" type: "addto" input: "state" active_type: "softmax" }
        layers { name: "token" type: "maxid" input: "next" }
        layers { name: "end" type: "eos_id" input: "token" eos_id: 1 }
        sub_models {
          name: "search"
          layer_names: ["last", "word", "peak", "state", "doubled", "next", "token", "end"]
          memories { link_name: "fixed" boot_layer_name: "source" }
          memories { layer_name: "token" link_name: "last" boot_with_const_id: 0 }
          memories { layer_name: "state" link_name: "before" }
          memories { layer_name: "doubled" link_name: "trail" boot_layer_name: "source" }
          out_links { layer_name: "token" link_name: "text" }
          out_links { layer_name: "next" link_name: "shares" }
          out_links { layer_name: "doubled" link_name: "trails" }
          generator { eos_layer_name: "end" )" +
                                rules + R"( }
        }
        output_layer_names: ["text", "shares", "trails"])"),
                     NetworkOptions{.device = GetParam()});
    parameterNamed(*network_, "words").value().copyFrom(words_);
    return network_->forward({source_}, PassType::Test);
  }

  /// The same step, for one sample alone.
  std::vector<float> shares(int64_t sample, Text text) const {
    text.insert(text.begin(), 0);
    std::vector<float> state(kTokens);
    for (int64_t column = 0; column < kTokens; ++column) {
      const float peak = std::ranges::max(
          rowsOf(source_, sample).columnRange(column, column + 1).toVector<float>());
      for (const int64_t token : text) {
        state[column] =
            std::tanh(words_.host<float>()[token * kTokens + column] + peak + state[column]);
      }
    }
    float total = 0;
    for (float& value : state) total += value = std::exp(value);
    for (float& value : state) value /= total;
    return state;
  }

  std::vector<Text> expected(const std::string& rules, int64_t sample) const {
    return plainSearch(rulesOf(rules), std::bind_front(&Generation::shares, this), sample);
  }

  static Tensor rowsOf(const Argument& batch, int64_t sample) {
    const std::span offsets = batch.sequences.offsets();
    return batch.value.rowRange(offsets[sample], offsets[sample + 1]);
  }

  static constexpr int64_t kSamples = 6;
  Tensor words_ = randomTensor({kTokens, kTokens}, 3, -2, 2);
  Argument source_{randomTensor({11, kTokens}, 4), Ragged({0, 1, 4, 6, 7, 9, 11})};
  std::optional<NeuralNetwork> network_;
};

TEST_P(Generation, GivesEachSampleWhatItWouldGetAlone) {
  for (const std::string beam : {"1", "2", "9"}) {
    const std::string rules = "max_num_frames: 5 beam_size: " + beam;
    const Arguments outputs = generate(rules);
    for (int64_t sample = 0; sample < kSamples; ++sample) {
      EXPECT_EQ(rowsOf(outputs[0], sample).toVector<int64_t>(), expected(rules, sample).at(0));
    }
  }
}

TEST_P(Generation, LaysOutSeveralResultsAndFurtherOutputs) {
  const std::string rules =
      "max_num_frames: 4 beam_size: 3 num_results_per_sample: 2 length_penalty: 1";
  const Arguments outputs = generate(rules);
  const Argument framed = network_->getLayerOutput("text:ids");
  std::vector<float> scores;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    Text ids;
    std::vector<float> gains;
    std::vector<float> allShares;
    std::vector<float> trails;
    for (const Text& text : expected(rules, sample)) {
      ids.push_back(std::ssize(text));
      float score = 0;
      for (Text start; const int64_t token : text) {
        const std::vector<float> next = shares(sample, start);
        allShares.insert(allShares.end(), next.begin(), next.end());
        score += gains.emplace_back(std::log(next[token]));
        ids.push_back(start.emplace_back(token));
        for (const float value : rowsOf(source_, sample).toVector<float>()) {
          trails.push_back(std::ldexp(value, static_cast<int>(start.size())));
        }
      }
      ids.push_back(-1);
      gains.push_back(-1);
      scores.push_back(score / static_cast<float>(text.size()));
    }
    EXPECT_EQ(rowsOf(framed, sample).toVector<int64_t>(), ids);
    EXPECT_TRUE(allClose(rowsOf(outputs[0], sample), Tensor::of(gains)));
    EXPECT_TRUE(allClose(rowsOf(outputs[1], sample), Tensor::of(allShares)));
    EXPECT_TRUE(allClose(rowsOf(outputs[2], sample), Tensor::of(trails)));
  }
  EXPECT_EQ(outputs[2].subSequences.count(), outputs[1].rows());
  EXPECT_TRUE(allClose(network_->getLayerOutput("text:scores").value, Tensor::of(scores)));
}

TEST_P(Generation, ShowsEvaluatorsEveryPathAtEveryStep) {
  generate("max_num_frames: 2 beam_size: 4 keep_finished: true num_results_per_sample: 4");
  EXPECT_EQ(network_->getLayerOutput("state").rows(), kSamples * (1 + 3));
}

TEST_P(Generation, TakesAnEmptyBatch) {
  source_ = {Tensor::zeros(cpu(), {0, kTokens}), Ragged({0})};
  for (const std::string count : {"1", "2"}) {
    const Arguments outputs =
        generate("max_num_frames: 4 beam_size: 2 num_results_per_sample: " + count);
    for (const Argument& output : outputs) EXPECT_EQ(output.sequences.count(), 0);
    EXPECT_EQ(outputs[1].width(), kTokens);
  }
}

TEST_P(Generation, SaysWhereANanCameUp) {
  source_.value.host<float>()[4 * kTokens] = NAN;
  EXPECT_THAT(errorOf([&] { generate("max_num_frames: 4 beam_size: 2"); }),
              AllOf(HasSubstr("layer 'next'"), HasSubstr("nan for sample 2"), HasSubstr("step 0")));
}

INSTANTIATE_TEST_SUITE_P(Devices, Generation, ::testing::Values(&cpu(), &isolatedDevice()));

}  // namespace
}  // namespace paddle::test
