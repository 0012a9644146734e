#include "parameter/rate_schedule.h"
#include "parameter/settings_review.h"
#include "unittest/parameter/training.h"

namespace paddle::test {
namespace {

std::string schedule(const std::string& name, double a, double b) {
  return fmt::format(
      "learning_rate_schedule: '{}' learning_rate_decay_a: {} learning_rate_decay_b: {} ", name, a,
      b);
}

std::string manual(const std::string& name, const std::string& args) {
  return fmt::format("learning_rate_schedule: '{}' learning_rate_args: '{}' ", name, args);
}

void expectRates(const std::string& text, const std::map<int64_t, double>& rateBySamples) {
  const RateSchedule rate = makeRateSchedule(globalConfig("learning_rate: 2 " + text));
  for (const auto& [samples, want] : rateBySamples) {
    EXPECT_NEAR(rate(samples, 0), want, 1e-12) << text << " at " << samples;
  }
}

TEST(RateSchedule, FollowsItsFormula) {
  expectRates("", {{1, 2}, {1000, 2}});
  expectRates(schedule("poly", 0.5, 2), {{2, 0.5}, {6, 0.125}});
  expectRates(schedule("poly", 0, 2), {{6, 2}});
  expectRates(schedule("caffe_poly", 8, 2), {{4, 0.5}, {8, 0}, {12, 0}});
  expectRates(schedule("exp", 0.25, 4), {{2, 1}, {8, 0.125}});
  expectRates(schedule("discexp", 0.25, 4), {{3, 2}, {4, 0.5}, {7, 0.5}, {8, 0.125}});
  expectRates(schedule("linear", 0.1, 0.5), {{10, 1}, {100, 0.5}});
  expectRates(schedule("cosine", 12, 1), {{0, 2}, {4, 1.75}, {6, 1.5}, {12, 1}, {20, 1}});
  expectRates(manual("manual", "3:1, 6 : .5,9:1e-1, "), {{3, 2}, {4, 1}, {9, 0.2}, {99, 0.2}});
}

TEST(RateSchedule, WarmsUpOverAnySchedule) {
  expectRates("warmup_samples: 4", {{1, 0.5}, {4, 2}, {5, 2}});
  expectRates(schedule("cosine", 12, 1) + "warmup_samples: 8", {{4, 0.875}, {12, 1}});
}

TEST(RateSchedule, PassManualCountsPasses) {
  Training training(manual("pass_manual", "0:0,1:1,2:0"), {""});
  const std::vector<bool> moves = {false, true, false, false};
  for (int pass = 0; pass < std::ssize(moves); ++pass) {
    const std::vector<float> before = training.value().toVector<float>();
    training.run(pass * Training::kBatchesPerPass + 1, (pass + 1) * Training::kBatchesPerPass);
    EXPECT_EQ(training.value().toVector<float>() != before, moves[pass]) << pass;
  }
}

using Refusals = std::vector<std::pair<std::string, std::string>>;

TEST(Settings, BadGlobalOnesAreRefused) {
  const Refusals refusals = {
      {"learning_method: 'adamm'", "unknown learning_method 'adamm'"},
      {"learning_rate_schedule: 'cos'", "unknown learning_rate_schedule 'cos'"},
      {"algorithm: 'owlqn'", "'owlqn' is not implemented"},
      {"algorithm: 'sdg'", "unknown algorithm 'sdg'"},
      {"num_batches_per_send_parameter: 2", "is 2; expected 1"},
      {"learning_rate: -1", "learning_rate is -1; expected 0 or more"},
      {"learning_rate: nan", "learning_rate is nan; expected a finite number"},
      {"learning_rate: 1e300", "expected a finite number"},
      {"weight_decay: -1", "weight_decay is -1"},
      {"warmup_samples: -1", "warmup_samples is -1"},
      {"gradient_clipping_threshold: nan", "gradient_clipping_threshold is nan"},
      {"adam_beta1: 1", "adam_beta1 is 1; expected at least 0 and less than 1"},
      {"adam_beta2: -0.1", "adam_beta2 is -0.1"},
      {"adam_epsilon: 0", "adam_epsilon is 0; expected more than 0"},
      {"ada_rou: 2", "ada_rou is 2"},
      {"ada_epsilon: 0", "ada_epsilon is 0"},
      {"average_window: -1", "average_window is -1"},
      {"average_window: 1 max_average_window: 0", "max_average_window is 0"},
      {schedule("exp", 0.5, 0), "schedule 'exp': learning_rate_decay_b is 0"},
      {schedule("discexp", 0, 5), "schedule 'discexp': learning_rate_decay_a is 0"},
      {schedule("cosine", 0, 0), "schedule 'cosine': learning_rate_decay_a is 0"},
      {schedule("caffe_poly", 0, 1), "learning_rate_decay_a is 0"},
      {schedule("poly", -1, 1), "learning_rate_decay_a is -1"},
      {schedule("linear", 1, -1), "learning_rate_decay_b is -1"},
      {manual("manual", ""), "learning_rate_args is empty"},
      {manual("manual", "1:1,2"), "the piece '2'"},
      {manual("manual", "1.5:1"), "the piece '1.5:1'"},
      {manual("manual", "1:1;2:3"), "the piece '1:1;2:3'"},
      {manual("pass_manual", "1:-1"), "'1:-1' of learning_rate_args is -1"}};
  for (const auto& refusal : refusals) {
    EXPECT_THAT(errorOf([&] { Training(refusal.first, {""}); }),
                AllOf(HasSubstr("opt_config: "), HasSubstr(refusal.second)));
  }
  EXPECT_THAT(errorOf([] { makeLocalUpdater({}, {}); }), HasSubstr("learning_rate is missing"));
}

TEST(Settings, BadOnesOfAParameterNameIt) {
  const Refusals refusals = {
      {"learning_rate: inf", "learning_rate is inf"},
      {"learning_method: 'ftlr'", "unknown learning_method 'ftlr'"},
      {"momentum: 1.5", "momentum is 1.5"},
      {"decay_rate: -1", "decay_rate is -1"},
      {"decay_rate_l1: -1", "decay_rate_l1 is -1"},
      {"weight_decay: nan", "weight_decay is nan"},
      {"num_batches_regularization: 0", "num_batches_regularization is 0"},
      {"update_hooks { type: 'prune' }", "unknown update hook 'prune'"},
      {"update_hooks { type: 'pruning' sparsity_ratio: 1.1 }", "sparsity_ratio is 1.1"}};
  for (const auto& refusal : refusals) {
    EXPECT_THAT(errorOf([&] { Training("", {refusal.first}); }),
                AllOf(HasSubstr("parameter 'w': "), HasSubstr(refusal.second)));
  }
}

TEST(Settings, ThoseWithNoEffectGetOneWarningForTheWholeModel) {
  const auto warnings = [](const std::string& global, const std::string& own = "") {
    return ineffectiveSettings(globalConfig(global), makeParameters({own, own + " name: 'b'"}));
  };
  const auto only = [](const std::string& text) { return ElementsAre(HasSubstr(text)); };
  EXPECT_THAT(warnings(schedule("poly", 0, 0) + "l1weight: 0.1 adam_beta1: 0.9 batch_size: 5 "
                                                "algorithm: 'sgd' learning_rate_args: ''",
                       "momentum: 0.9"),
              ElementsAre());
  EXPECT_THAT(warnings("learning_method: 'adam' adam_beta1: 0.5", "momentum: 0.9"),
              ElementsAre("momentum has no effect under 'adam' (parameter 'w' and 1 more)"));
  EXPECT_THAT(warnings("l1weight: 0.2 l2weight: 0.5"), only(": l1weight=0.2, l2weight=0.5"));
  EXPECT_THAT(warnings("learning_method: 'adagrad' ada_rou: 0.5"), only(": ada_rou=0.5"));
  EXPECT_THAT(warnings(schedule("constant", 0, 3)), only(": learning_rate_decay_b=3"));
  EXPECT_THAT(warnings(schedule("poly", 2, 0)), only(": learning_rate_decay_a=2"));
  EXPECT_THAT(warnings("max_average_window: 7"), only("averaging off: max_average_window=7"));
  EXPECT_THAT(warnings("learning_rate: 0"), only("learning_rate is 0"));
  EXPECT_THAT(warnings("", "sparse_update: true sparse_remote_update: true"), ElementsAre());
  EXPECT_THAT(warnings("", "sparse_remote_update: true"), only("on one machine"));
  EXPECT_THAT(warnings("ftrl_beta: 2"), only(": ftrl_beta=2"));
  EXPECT_THAT(warnings("ftrl_beta: 2", "learning_method: 'ftrl'"), ElementsAre());
  EXPECT_THAT(warnings("weight_decay: 1", "learning_method: 'ftrl'"), only(": weight_decay=1"));
  EXPECT_THAT(warnings("", "learning_method: 'ftrl' weight_decay: 1"), only("under 'ftrl'"));
  EXPECT_THAT(warnings("", "num_batches_regularization: 2"), only("without L1 or L2"));
}

TEST(Settings, ThoseThatV011IgnoredAreListed) {
  const auto honoured = [](const std::string& global, const std::string& own) {
    return newlyHonouredSettings(globalConfig(global), makeParameters({own, own + " name: 'b'"}));
  };
  EXPECT_THAT(honoured(schedule("exp", 1, 1), "momentum: 0.9 decay_rate: 0.1"), ElementsAre());
  EXPECT_THAT(honoured("gradient_clipping_threshold: 1", "sparse_update: true"), ElementsAre());
  EXPECT_THAT(honoured("gradient_clipping_threshold: 1",
                       "momentum: 0.9 decay_rate_l1: 0.1 num_batches_regularization: 2"),
              ElementsAre("gradient clipping", "num_batches_regularization", "L1",
                          "momentum together with separate decay"));
  EXPECT_THAT(
      honoured(schedule("exp", 0.5, 1) + "learning_method: 'adamax'", "decay_rate: 0.1"),
      ElementsAre("L2 under 'adamax', as separate decay", "the rate schedule under 'adamax'"));
}

}  // namespace
}  // namespace paddle::test
