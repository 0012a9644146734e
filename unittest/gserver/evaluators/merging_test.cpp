// What every type must do, and the evaluators that keep rows against plain counts of them.

#include <algorithm>
#include <numeric>

#include "gserver/evaluators/definition.h"
#include "unittest/gserver/evaluators/support.h"

namespace paddle::test {
namespace {

enum Slot { kScores, kScore, kLabel, kOtherLabel, kQuery, kWeight, kListed, kFound, kTruths };

constexpr int64_t kSamples = 60;

/// Boxes of two classes in two places, i % 4 of them for sample i.
Argument boxesOf(Slot slot, int64_t begin, int64_t end) {
  std::vector<int64_t> offsets = {0};
  std::vector<float> values;
  for (int64_t sample = begin; sample < end; ++sample) {
    offsets.push_back(offsets.back() + sample % 4);
    for (int64_t i = 0; i < sample % 4; ++i) {
      const auto draw = [random = Random(slot).fork(sample).fork(i)](int choices, int index) {
        return float(random.below(choices, index));
      };
      const float left = draw(2, 0) / 2;
      values.insert(values.end(), {draw(2, 1), left, 0, left + 0.5F, 1, draw(3, 2)});
      if (slot == kTruths) continue;
      std::rotate(values.end() - 5, values.end() - 1, values.end());  // the score
      values.insert(values.end() - 6, float(sample - begin));
    }
  }
  const int64_t width = slot == kTruths ? 6 : 7;
  return inSequences({Tensor::of(values).reshaped({offsets.back(), width})}, offsets);
}

/// Sample i is a sequence of i % 4 rows. Scores come from a few values, so that there are ties.
Argument slotOf(Slot slot, int64_t begin, int64_t end) {
  if (slot == kFound || slot == kTruths) return boxesOf(slot, begin, end);
  const int64_t width = slot == kScores ? 3 : 1;
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> draws;
  for (int64_t sample = begin; sample < end; ++sample) {
    offsets.push_back(offsets.back() + sample % 4);
    for (int64_t i = 0; i < sample % 4 * width; ++i) {
      const int choices = slot == kLabel || slot == kOtherLabel || slot == kListed ? 3 : 11;
      draws.push_back(int64_t(Random(slot).fork(sample).below(choices, i)));
    }
  }
  if (slot == kListed) {
    std::vector<int64_t> entries(draws.size() + 1);
    std::iota(entries.begin(), entries.end(), 0);
    return inSequences({.sparse = {Ragged(entries), Tensor::of(draws), {}, 3}}, offsets);
  }
  if (slot == kLabel || slot == kOtherLabel || slot == kQuery) {
    return inSequences(ids(draws), offsets);
  }
  std::vector<float> values;
  values.reserve(draws.size());
  for (const int64_t draw : draws) values.push_back(float(draw) / 10);
  return inSequences({Tensor::of(values).reshaped({offsets.back(), width})}, offsets);
}

struct Case {
  std::string type;
  std::vector<Slot> slots;
  std::string options;

  std::unique_ptr<Evaluator> make() const { return evaluatorOf(type, slots.size(), options); }

  std::unique_ptr<Evaluator> over(int64_t begin, int64_t end, Device& device = cpu()) const {
    Arguments batch;
    for (const Slot slot : slots) batch.push_back(slotOf(slot, begin, end));
    auto evaluator = make();
    feed(*evaluator, batch, device);
    return evaluator;
  }
};

const std::vector<Case> kCases = {
    {"classification_error", {kScores, kLabel, kWeight}},
    {"classification_error", {kScores, kListed}},
    {"seq_classification_error", {kScores, kLabel}, "top_k: 2"},
    {"sum", {kScores, kWeight}},
    {"last-column-sum", {kScores, kWeight}},
    {"last-column-auc", {kScores, kLabel, kWeight}},
    {"rankauc", {kScore, kWeight}},
    {"pnpair", {kScore, kLabel, kQuery, kWeight}},
    {"precision_recall", {kScores, kLabel}, "positive_label: 1"},
    {"precision_recall", {kScores, kListed, kWeight}},
    {"chunk", {kOtherLabel, kLabel}, R"(chunk_scheme: "IOB" num_chunk_types: 1)"},
    {"ctc_edit_distance", {kScores, kLabel}},
    {"log_loss", {kScores, kLabel, kWeight}},
    {"rmse", {kScores, kListed, kWeight}},
    {"mae", {kScore, kLabel}},
    {"ndcg", {kScore, kLabel}},
    {"ndcg", {kScore, kLabel, kQuery}, "top_k: 3"},
    {"map", {kScore, kLabel}, "top_k: 2"},
    {"map", {kScore, kLabel, kQuery}},
    {"mrr", {kScore, kLabel}},
    {"mrr", {kScore, kLabel, kQuery}, "top_k: 1"},
    {"detection_map", {kFound, kTruths}},
    {"detection_map", {kFound, kTruths}, R"(ap_type: "Integral" evaluate_difficult: true)"},
    {"value_printer", {kListed}},
    {"gradient_printer", {kScore}},
    {"max_id_printer", {kScores}},
    {"max_frame_printer", {kScore}},
    {"classification_error_printer", {kScores, kLabel}},
    {"seq_text_printer", {kLabel}, R"(result_file: "/dev/null")"},
};

class EveryEvaluator : public ::testing::Test {
  void SetUp() override { ::testing::internal::CaptureStderr(); }  // of the printers
  void TearDown() override { ::testing::internal::GetCapturedStderr(); }
};

TEST_F(EveryEvaluator, HasACase) {
  for (const std::string& type : evaluatorTypes().names()) {
    EXPECT_GT(std::ranges::count(kCases, type, &Case::type), 0) << type;
  }
}

TEST_F(EveryEvaluator, MergesPartsIntoTheWhole) {
  for (const Case& each : kCases) {
    SCOPED_TRACE(each.type);
    const auto whole = each.over(0, kSamples, isolatedDevice());
    for (const int64_t step : {kSamples / 2, int64_t{1}}) {
      const auto merged = each.make();
      for (int64_t begin = 0; begin < kSamples; begin += step) {
        merged->addTotals(each.over(begin, begin + step)->totals());
        merged->report();  // as a progress line does
      }
      EXPECT_EQ(merged->report(), whole->report());
      for (const std::string& key : whole->getNames()) {
        EXPECT_NEAR(merged->getValue(key), whole->getValue(key), 1e-7) << key;
      }
    }
    EXPECT_EQ(whole->report() == each.make()->report(), each.type.ends_with("printer"));
  }
}

TEST_F(EveryEvaluator, CountsNoDataAsNothing) {
  for (const Case& each : kCases) {
    SCOPED_TRACE(each.type);
    const auto evaluator = each.over(0, kSamples);
    const std::vector<double> totals = evaluator->totals();
    feed(*evaluator, Arguments(each.slots.size(), column({})));
    evaluator->addTotals(each.over(0, 0)->totals());
    EXPECT_EQ(evaluator->totals(), totals);

    evaluator->start();
    EXPECT_EQ(evaluator->totals(), each.make()->totals());
    for (const std::string& key : evaluator->getNames()) EXPECT_EQ(evaluator->getValue(key), 0);
  }
}

TEST_F(EveryEvaluator, RefusesForeignTotalsAndKeys) {
  for (const Case& each : kCases) {
    const auto evaluator = each.make();
    EXPECT_THAT(errorOf([&] { evaluator->addTotals(std::vector<double>(11)); }),
                HasSubstr("evaluator 'e' is given"))
        << each.type;
    EXPECT_EQ(errorOf([&] { evaluator->getValue("other"); }), "No such key other");
    EXPECT_EQ(errorOf([&] { evaluator->getType("other"); }), "No such key other");
  }
}

TEST(Pairs, AgreeWithVisitingEachPair) {
  constexpr int64_t kRows = 300;
  std::vector<float> scores = randomTensor({kRows}, 1, 0, 1).toVector<float>();
  const std::vector<float> weights = randomTensor({kRows}, 2, 0, 2).toVector<float>();
  std::vector<int64_t> labels;
  std::vector<int64_t> queries;
  for (int64_t i = 0; i < kRows; ++i) {
    if (i % 2 == 0) scores[i] = std::round(scores[i] * 4) / 4;
    labels.push_back(int64_t(Random(3).below(9, i)));
    queries.push_back(int64_t(Random(4).below(5, i)));
  }
  std::array<double, 3> byOrder{};  // out of order, tied, in order
  double ordered = 0;
  double all = 0;
  for (int64_t i = 0; i < kRows; ++i) {
    for (int64_t j = 0; j < kRows; ++j) {
      if (labels[i] <= labels[j]) continue;
      const int order = int(scores[i] >= scores[j]) + int(scores[i] > scores[j]);
      if (queries[i] == queries[j]) byOrder[order] += (double(weights[i]) + weights[j]) / 2;
      if (labels[j] > 0) continue;
      ordered += double(weights[i]) * weights[j] * order / 2;
      all += double(weights[i]) * weights[j];
    }
  }
  const auto pairs =
      evaluated("pnpair", {column(scores), ids(labels), ids(queries), column(weights)});
  EXPECT_NEAR(pairs->getValue("e.neg_pairs"), byOrder[0], 1e-8);
  EXPECT_NEAR(pairs->getValue("e.special_pairs"), byOrder[1], 1e-8);
  EXPECT_NEAR(pairs->getValue("e.pos_pairs"), byOrder[2], 1e-8);
  const auto auc = evaluated("last-column-auc", {column(scores), ids(labels), column(weights)});
  EXPECT_NEAR(auc->getValue("e"), ordered / all, 1e-12);
  EXPECT_LE(auc->totals().size(), 3 * kRows);
}

TEST(Ranking, TiesGiveTheMeanOverTheirOrders) {
  const Argument labels = ids({0, 0, 2, 1, 0, 1});
  for (const char* type : {"ndcg", "map", "mrr"}) {
    for (const char* cutOff : {"", "top_k: 3"}) {
      const auto valueOf = [&](const std::vector<float>& scores) {
        return evaluated(type, {inSequences(column(scores), {0, 6}), labels}, cutOff)
            ->getValue("e");
      };
      std::vector<float> scores = {9, 2, 3, 4, 5, 1};
      double mean = 0;
      do {
        mean += valueOf(scores) / 24;
      } while (std::next_permutation(scores.begin() + 1, scores.end() - 1));
      EXPECT_NEAR(valueOf({9, 3, 3, 3, 3, 1}), mean, 1e-12) << type << " " << cutOff;
    }
  }
}

}  // namespace
}  // namespace paddle::test
