#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

const bool kBeamCostCasesAdded = addLayerCases(
    {{"cross_entropy_over_beam", input("scores", "size: 1", "sequence") + data("sequence", 3) + R"(
           layers { name: "best" type: "kmax_seq_score" input: "scores" beam_size: 2 }
           layers { name: "votes" type: "max" input: "sequence" }
           layers { name: "gold" type: "maxid" input: "votes" }
           layers { name: "cost" type: "cross_entropy_over_beam" input: ["scores", "best", "gold"] }
           output_layer_names: "cost")"}});

/// Three stages of one sample. The second stage's first list is shorter than the beam.
class BeamCost : public ::testing::Test {
 protected:
  static Argument lists(const std::vector<float>& scores, const std::vector<int64_t>& offsets) {
    return {dense(offsets.back(), scores).value, Ragged({0, offsets.back()}),
            offsets.size() > 2 ? Ragged(offsets) : Ragged()};
  }

  float costWithGold(int64_t first, int64_t second, int64_t third) {
    std::string model;
    for (const std::string stage : {"0", "1", "2"}) {
      model += data("scores" + stage, 1) + data("best" + stage, 2) + data("gold" + stage, 9);
    }
    NeuralNetwork network(parseModel(model + R"(
        layers { type: "cross_entropy_over_beam"
                 input: ["scores0", "best0", "gold0", "scores1", "best1", "gold1",
                         "scores2", "best2", "gold2"] })"),
                          {.device = &isolatedDevice()});
    batch_[2] = ids({first});
    batch_[5] = ids({second});
    batch_[8] = ids({third});
    return network.forward(batch_, PassType::Test)[0].value.toVector<float>().at(0);
  }

  static float costOfFirst(const std::vector<double>& paths) {
    double total = 0;
    for (const double score : paths) total += std::exp(score);
    return static_cast<float>(std::log(total) - paths.front());
  }

  Arguments batch_ = {lists({1, 0, 2}, {0, 3}),
                      dense(1, {2, 0}),
                      {},
                      lists({0.5F, 0.3F, 0.1F, 0.2F}, {0, 1, 4}),
                      dense(2, {0, -1, 0, 2}),
                      {},
                      lists({0.01F, 0.02F, 0.03F}, {0, 1, 2, 3}),
                      dense(3, {0, -1, 0, -1, 0, -1}),
                      {}};
};

TEST_F(BeamCost, EndsItsPathsWhereTheGoldIsLost) {
  EXPECT_NEAR(costWithGold(1, 8, 8), costOfFirst({0, 2, 1}), 1e-5);
  EXPECT_NEAR(costWithGold(0, 1, 8), costOfFirst({1.1, 2.5, 1.3, 1.2}), 1e-5);
  EXPECT_NEAR(costWithGold(0, 2, 0), costOfFirst({1.23, 2.51, 1.32}), 1e-5);
}

TEST_F(BeamCost, RefusesStagesThatDoNotFit) {
  const auto error = [&] { return errorOf([&] { costWithGold(2, 1, 0); }); };
  EXPECT_THAT(error(), HasSubstr("'gold1' has 1 for sample 0; expected a position in a list of 1"));
  batch_[1] = dense(1, {2, -1});
  EXPECT_THAT(error(), HasSubstr("sample 0 of input 'scores1' has 2 sub-sequences; expected 1"));
  batch_[1] = dense(1, {2, 0.5F});
  EXPECT_THAT(error(), HasSubstr("'best0' has 0.5 for sample 0"));
  batch_[1] = dense(2, {2, 0, 2, 0});
  EXPECT_THAT(error(), HasSubstr("'best0' has 2 rows; expected 1, one for each list"));
}

}  // namespace
}  // namespace paddle::test
