#include <glog/logging.h>

#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "parameter/update_plan.h"
#include "parameter/update_rule.h"
#include "unittest/devices.h"
#include "unittest/parameter/plain_optimizer.h"
#include "unittest/parameter/training.h"

namespace paddle::test {
namespace {

constexpr int kBatches = 12;

struct Settings {
  std::string global, own;
};

const Settings kEverything = {
    "weight_decay: 0.1 gradient_clipping_threshold: 0.7 average_window: 0.3 warmup_samples: 20",
    "momentum: 0.5 decay_rate: 0.2 decay_rate_l1: 0.05 num_batches_regularization: 3 "
    "update_hooks { type: 'pruning' } dims: [3, 13]"};

/// The values of `training` after each batch are those of the plain formulas.
void expectPlainResults(const Settings& settings, Device& device) {
  SCOPED_TRACE(settings.global + " | " + settings.own);
  const std::string globalText =
      "learning_rate_schedule: 'linear' learning_rate_decay_a: 0.002 "
      "ada_epsilon: 0.01 " +
      settings.global;
  const OptimizationConfig global = globalConfig(globalText);
  const ParameterConfig own = parameterConfig(settings.own);
  Training training(globalText, {settings.own}, device);
  training.updater->start();
  PlainParameter plain(global, own, training.value());

  for (int batch = 1; batch <= kBatches; ++batch) {
    training.run(batch, batch);
    const bool isTested = batch == 8;
    if (isTested) training.updater->catchUp();
    const int batchInPass = (batch - 1) % Training::kBatchesPerPass + 1;
    const auto gradient = Training::gradientOf(training.value().shape(), batch).toVector<float>();
    plain.update(gradient, 0.1 - 0.002 * batch * Training::kBatchSize, batchInPass);
    if (isTested || batchInPass == Training::kBatchesPerPass) plain.settle();
    ASSERT_TRUE(allClose(training.value(), plain.values())) << "after batch " << batch;
  }
}

class EveryRule : public ::testing::TestWithParam<std::string> {
 protected:
  std::string method() const { return "learning_method: '" + GetParam() + "' "; }
};

INSTANTIATE_TEST_SUITE_P(, EveryRule, ::testing::ValuesIn(updateRules().names()),
                         [](const auto& test) { return test.param; });

TEST_P(EveryRule, FollowsItsFormulas) {
  const Settings cases[] = {
      {"", ""},
      {"ada_rou: 0.7 adam_beta1: 0.6 adam_beta2: 0.8 adam_epsilon: 0.05", "learning_rate: 2"},
      {"ada_rou: 0.1 adam_beta1: 0 adam_beta2: 0", ""},
      {"", "momentum: 0.8 decay_rate: 0.3"},
      {"", "decay_rate_l1: 0.3"},
      {"", "momentum: 0.5 decay_rate_l1: 0.1 decay_rate: 0.3"},
      {"", "decay_rate: 0.3 num_batches_regularization: 2"},
      {"", "decay_rate_l1: 0.1 decay_rate: 0.3 num_batches_regularization: 4"},
      {"", "decay_rate: 0.3 sparse_update: true"},
      {"gradient_clipping_threshold: 0.4", "decay_rate: 2"},
      {"gradient_clipping_threshold: 0.4", "gradient_clipping_threshold: 0.6"},
      {"weight_decay: 0.5", "momentum: 0.5 decay_rate: 0.1"},
      {"weight_decay: 0.5", "weight_decay: 0"},
      {"weight_decay: 0.5", "learning_rate: 0 decay_rate_l1: 0.1 decay_rate: 0.3"},
      {"average_window: 0.5", "weight_decay: 0.2"}};
  for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
    for (const auto& [global, own] : cases) expectPlainResults({method() + global, own}, *device);
  }
}

TEST_P(EveryRule, GivesTheSameBitsFromAProductAsFromItsResult) {
  const OnThisThread alone;
  const auto train = [&](bool settles) {
    Training training(method() + kEverything.global,
                      {"size: 42500 dims: [850, 50] momentum: 0.5 decay_rate: 0.2 decay_rate_l1: "
                       "0.05 update_hooks { type: 'pruning' }"});
    training.addGradient = [&](Parameter& each, int batch) {
      each.gradient().addProduct({randomTensor({3, 850}, batch), randomTensor({3, 50}, batch)});
      EXPECT_NE(each.gradient().onlyProduct(), nullptr);
      if (settles) each.gradient().settle();
    };
    training.updater->start();
    training.run(1, 3);
    return training.value();
  };
  EXPECT_TRUE(allClose(train(false), train(true), 0));
}

TEST_P(EveryRule, ResumesToTheSameBitsAfterAnyBatch) {
  const std::string noAverage = kEverything.global + " average_window: 0";
  for (const std::string& global : {method() + kEverything.global, method() + noAverage}) {
    Training whole(global, {kEverything.own}, isolatedDevice());
    whole.updater->start();
    whole.run(1, kBatches);
    for (const int stop : {0, 2, 5, 7, 9}) {
      Training stopped(global, {kEverything.own}, isolatedDevice());
      stopped.updater->start();
      stopped.run(1, stop);
      Training resumed(global, {kEverything.own}, isolatedDevice());
      handOver(stopped, resumed);
      resumed.run(stop + 1, kBatches);
      EXPECT_TRUE(allClose(resumed.value(), whole.value(), 0)) << stop;
      EXPECT_TRUE(allClose(resumed.average(), whole.average(), 0)) << stop;
    }
  }
}

TEST_P(EveryRule, LeavesPrunedValuesAtZero) {
  Training training(method() + kEverything.global, {kEverything.own});
  training.updater->start();
  const std::vector<float> before = training.value().toVector<float>();
  training.run(1, kBatches);
  const std::vector<float> after = training.value().toVector<float>();
  EXPECT_EQ(std::ranges::count(before, 0), 24);
  for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(before[i] != 0 || after[i] == 0) << i;
  EXPECT_NE(before, after);
}

TEST_P(EveryRule, HandsOnANaNGradient) {
  Training training(method() + "gradient_clipping_threshold: 1", {"decay_rate_l1: 0.1"});
  training.updater->startBatch(1);
  fill(training.parameters[0]->gradient().next().tensor, NAN);
  training.updater->update(*training.parameters[0]);
  EXPECT_FALSE(allFinite(training.value()));
}

TEST(Updater, FormulasHoldOnlyWhatTheSettingsNeed) {
  const auto instructions = [](const std::string& global, const std::string& own) {
    return UpdatePlan(globalConfig(global), parameterConfig(own)).step.instructionCount();
  };
  EXPECT_EQ(instructions("", ""), 1);
  EXPECT_EQ(instructions("", "momentum: 0.9 decay_rate: 0.1"), 4);
  EXPECT_EQ(instructions("learning_method: 'adam'", ""), 7);
  EXPECT_EQ(instructions("learning_method: 'adam' weight_decay: 0.1", ""), 8);
}

TEST(Updater, LeavesStaticParametersAlone) {
  Training training(kEverything.global, {kEverything.own + " is_static: true", "name: 'b'"});
  training.updater->start();
  training.run(1, 3);
  EXPECT_TRUE(allClose(training.average(), randomTensor({39}, 0), 0));
}

TEST(Updater, ResumesWithOwedDecayAtTheSavedRate) {
  Training stopped("", {"decay_rate: 1 num_batches_regularization: 3"});
  stopped.run(1, 2);
  Training resumed("learning_rate: 5 learning_rate_schedule: 'cosine' learning_rate_decay_a: 9",
                   {"decay_rate: 1 num_batches_regularization: 3"});
  handOver(stopped, resumed);
  stopped.updater->catchUp();
  resumed.updater->catchUp();
  EXPECT_TRUE(allClose(resumed.value(), stopped.value(), 0));
}

TEST(Updater, SaysWhyASavedStateDoesNotFit) {
  const std::string adam = "learning_method: 'adam' ";
  const std::string b = "name: 'b' ";
  const Training stopped(adam, {"", b});
  const auto expectRefusal = [&](const Training& resumed, const std::string& difference) {
    EXPECT_THAT(errorOf([&] { handOver(stopped, resumed); }),
                AllOf(HasSubstr(difference), HasSubstr("--init_model_path")));
  };
  expectRefusal({"", {"", b}}, "learning_method was [adam] and is now [momentum]");
  expectRefusal({adam + "average_window: 1", {"", b}}, "averaging was [off] and is now [on]");
  expectRefusal({adam, {"", b + "is_static: true"}}, "'b' was trained and now is not");
  expectRefusal({adam, {"", b, "name: 'c'"}}, "'c' was not trained and now is");
  expectRefusal({adam + "adam_beta2: 0.5", {"", b}}, "adam_beta2=0.5");
  expectRefusal({adam, {"update_hooks { type: 'pruning' }", b}}, "pruning_mask");
}

TEST(Updater, LogsClippingOnRequest) {
  struct Lines : google::LogSink {
    void send(google::LogSeverity, const char*, const char*, int, const google::LogMessageTime&,
              const char* message, size_t length) override {
      all.emplace_back(message, length);
    }
    std::vector<std::string> all;
  } lines;
  const std::string four = "size: 4 ";
  Training training("gradient_clipping_threshold: 2",
                    {four, four + "name: 'b' gradient_clipping_threshold: 0.5",
                     four + "name: 'c' gradient_clipping_threshold: 3"},
                    isolatedDevice(), {.logClipping = true});
  google::AddLogSink(&lines);
  training.updater->startBatch(1);
  for (const auto& each : training.parameters) {
    each->gradient().next().tensor.copyFrom(Tensor::of<float>({1, -3, 0, 2}));
    training.updater->update(*each);
  }
  google::RemoveLogSink(&lines);
  EXPECT_THAT(
      lines.all,
      ElementsAre("parameter=w need clipping by global threshold=2, max grad=3, avg grad=1.5",
                  "parameter=b need clipping by local threshold=0.5, max grad=3, avg grad=1.5"));
}

TEST(Pruning, KeepsTheLargestAndCountsInFloat32) {
  const auto pruned = [](const std::string& hook) {
    const Training training("", {"size: 10 update_hooks { type: 'pruning' " + hook + "}"},
                            isolatedDevice());
    training.value().copyFrom(Tensor::of<float>({1, -9, 3, 5, -5, 0, 2, 7, 4, -1}));
    training.updater->start();
    return training.value().toVector<float>();
  };
  EXPECT_THAT(pruned(""), ElementsAre(0, -9, 0, 5, 0, 0, 0, 7, 0, 0));
  EXPECT_THAT(pruned("sparsity_ratio: 0"), ElementsAre(1, -9, 3, 5, -5, 0, 2, 7, 4, -1));
  EXPECT_THAT(pruned("sparsity_ratio: 1"), ::testing::Each(0));
}

/// After each batch, the average covers the batches from `firstAveraged` on.
void expectAverages(const std::string& global, const std::vector<int>& firstAveraged) {
  for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
    Training training(global, {"decay_rate_l1: 0.1"}, *device);
    EXPECT_TRUE(allClose(training.average(), training.value(), 0));
    std::vector<std::vector<float>> history;
    for (int batch = 1; batch <= std::ssize(firstAveraged); ++batch) {
      training.run(batch, batch);
      history.push_back(training.value().toVector<float>());
      const auto covered = std::span(history).subspan(firstAveraged[batch - 1] - 1);
      std::vector<float> mean(history.back().size());
      for (const auto& values : covered) {
        for (size_t i = 0; i < mean.size(); ++i) mean[i] += values[i] / covered.size();
      }
      ASSERT_TRUE(allClose(training.average(), Tensor::of(mean))) << global << " at " << batch;
      ASSERT_EQ(training.value().toVector<float>(), history.back());
    }
  }
}

TEST(ModelAverage, RollsItsWindow) {
  expectAverages("average_window: 0.5", {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 7, 7, 7, 7, 7, 12});
  expectAverages("average_window: 1 max_average_window: 2", {1, 1, 1, 3, 3, 5, 5, 7});
  expectAverages("average_window: 0.5 max_average_window: 100",
                 {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 12});
}

TEST(ModelAverage, StaysAccurateOverALongWindow) {
  const Training training("average_window: 1", {""});
  for (int batch = 0; batch < 30000; ++batch) {
    training.updater->startBatch(1);
    training.updater->update(*training.parameters[0]);
    training.updater->finishBatch();
  }
  EXPECT_TRUE(allClose(training.average(), training.value(), 2e-5F));
}

}  // namespace
}  // namespace paddle::test
