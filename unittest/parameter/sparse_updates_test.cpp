#include <bit>

#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "parameter/row_table.h"
#include "parameter/update_rule.h"
#include "unittest/devices.h"
#include "unittest/parameter/plain_optimizer.h"
#include "unittest/parameter/training.h"

namespace paddle::test {
namespace {

constexpr int kSparseBatches = 12;
constexpr int64_t kRows = 13;
const std::string kDense = "dims: [13, 3] ";
const std::string kSparse = kDense + "sparse_update: true ";

/// Two lookups and a sparse product share the table. None uses the last row; batch 4 uses no row,
/// and batch 10 all of them.
void addRowGradients(Gradient& gradient, const Tensor& table, int batch) {
  const Random random(batch);
  Device& device = table.device();
  const auto values = [&](int64_t rows, int part) {
    return randomTensor({rows, table.cols()}, 10 * batch + part).to(device);
  };
  const auto ids = [&](int64_t count, int part) {
    std::vector<int64_t> drawn(count, -1);
    for (int64_t i = 0; batch != 4 && i < count; ++i) {
      drawn[i] = static_cast<int64_t>(random.fork(part).below(table.rows() - 1, i));
    }
    return Tensor::of(drawn).to(device);
  };
  const int64_t count = table.rows() / 5;
  for (const int part : {0, 1}) gradient.addRows({values(count, part), ids(count, part)});
  if (batch == 4) return;
  const SparseRows pattern{Ragged({0, 2, 2, 3}).to(device), ids(3, 2),
                           randomTensor({3, 1}, batch).to(device), table.rows()};
  gradient.addRows({.values = values(3, 2), .pattern = pattern});
  if (batch == 10) gradient.add(values(table.rows(), 3));
}

struct TableTraining : Training {
  TableTraining(const std::string& global, const std::string& own, Device& device = cpu())
      : Training(global, {own}, device) {
    addGradient = [](Parameter& each, int batch) {
      addRowGradients(each.gradient(), each.value(), batch);
    };
    updater->start();
  }
};

std::vector<float> wholeGradient(int batch) {
  const Tensor table = Tensor::empty(cpu(), {kRows, 3});
  Gradient gradient(cpu(), table.shape());
  addRowGradients(gradient, table, batch);
  return gradient.sum().toVector<float>();
}

void expectDenseResults(const std::string& settings, const std::string& ownText, Device& device) {
  SCOPED_TRACE(settings + " | " + ownText);
  const std::string globalText =
      "learning_rate_schedule: 'linear' learning_rate_decay_a: 0.002 ada_epsilon: 0.01 " + settings;
  const OptimizationConfig global = globalConfig(globalText);
  const ParameterConfig own = parameterConfig(ownText);
  TableTraining training(globalText, ownText, device);
  PlainParameter plain(global, own, training.value());
  for (int batch = 1; batch <= kSparseBatches; ++batch) {
    training.run(batch, batch);
    const std::vector<float> gradient = wholeGradient(batch);
    std::set<int64_t> idle;
    for (int64_t row = 0; row < kRows; ++row) {
      if (gradient[3 * row] == 0) idle.insert(row);
    }
    const int batchInPass = (batch - 1) % Training::kBatchesPerPass + 1;
    plain.update(gradient, 0.1 - 0.002 * batch * Training::kBatchSize, batchInPass, idle);
    if (batch == 8) training.updater->catchUp();
    if (batch == 8 || batchInPass == Training::kBatchesPerPass) plain.settle();
    ASSERT_TRUE(allClose(training.value(), plain.values())) << "after batch " << batch;
  }
}

class EverySparseRule : public ::testing::TestWithParam<std::string> {
 protected:
  std::string method() const { return "learning_method: '" + GetParam() + "' "; }
};

INSTANTIATE_TEST_SUITE_P(, EverySparseRule, ::testing::ValuesIn(updateRules().names()),
                         [](const auto& test) { return test.param; });

TEST_P(EverySparseRule, FollowsItsFormulasWithAndWithoutSparseUpdate) {
  const std::pair<std::string, std::string> cases[] = {
      {"", ""},
      {"ada_rou: 0.6 adam_beta1: 0.6 adam_beta2: 0.8 ftrl_beta: 0.3", "momentum: 0.8"},
      {"", "decay_rate: 0.3"},
      {"", "momentum: 0.5 decay_rate_l1: 0.1 decay_rate: 0.3"},
      {"weight_decay: 0.5", "decay_rate_l1: 0.1 decay_rate: 0.3 num_batches_regularization: 3"},
      {"gradient_clipping_threshold: 0.4 weight_decay: 0.5", ""},
      {"weight_decay: 0.5", "learning_rate: 0 decay_rate_l1: 0.1"},
      {"average_window: 0.5 learning_method: 'adadelta'", method() + "decay_rate: 0.3"}};
  for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
    for (const auto& [global, own] : cases) {
      expectDenseResults(method() + global, kSparse + own, *device);
      expectDenseResults(method() + global, kDense + own, *device);
    }
  }
}

TEST_P(EverySparseRule, ResumesToTheSameBitsAfterAnyBatch) {
  const std::string global = method() + "weight_decay: 0.1 average_window: 1 max_average_window: 2";
  const std::string own = "momentum: 0.5 decay_rate: 0.2 update_hooks { type: 'pruning' } ";
  for (const std::string& text : {kSparse + own, kSparse + own + "num_batches_regularization: 3"}) {
    TableTraining whole(global, text);
    const std::vector<float> pruned = whole.value().toVector<float>();
    whole.run(1, kSparseBatches);
    for (const int stop : {0, 2, 5, 7}) {
      TableTraining stopped(global, text);
      stopped.run(1, stop);
      TableTraining resumed(global, text);
      handOver(stopped, resumed);
      resumed.run(stop + 1, kSparseBatches);
      EXPECT_TRUE(allClose(resumed.value(), whole.value(), 0)) << stop;
      EXPECT_TRUE(allClose(resumed.average(), whole.average(), 0)) << stop;
    }
    const std::vector<float> last = whole.value().toVector<float>();
    for (size_t i = 0; i < last.size(); ++i) EXPECT_TRUE(pruned[i] != 0 || last[i] == 0) << i;
  }
}

TEST_P(EverySparseRule, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto trained = [&](int threads, const std::string& own) {
    const int before = threadCount();
    setThreadCount(threads);
    TableTraining training(method(), "size: 51000 dims: [3000, 17] momentum: 0.5 " + own);
    training.run(1, 3);
    setThreadCount(before);
    return training.value().clone();
  };
  for (const std::string own : {"sparse_update: true decay_rate: 0.1", ""}) {
    EXPECT_TRUE(allClose(trained(3, own), trained(1, own), 0)) << own;
  }
}

TEST(SparseUpdates, EqualDenseOnesWhereIdleRowsRest) {
  for (const std::string own :
       {"", "learning_method: 'adagrad'", "learning_method: 'rowwise_adagrad'",
        "learning_method: 'ftrl' decay_rate: 0.2 decay_rate_l1: 0.1"}) {
    const std::string global = "gradient_clipping_threshold: 0.8";
    TableTraining dense(global, kDense + own);
    dense.addGradient = [](Parameter& each, int batch) {
      each.gradient().add(Tensor::of(wholeGradient(batch)).reshaped({kRows, 3}));
    };
    TableTraining sparse(global, kSparse + own);
    dense.run(1, 7);
    sparse.run(1, 7);
    EXPECT_TRUE(allClose(sparse.value(), dense.value(), 1e-6F)) << own;

    // So either may go on from the other's checkpoint.
    TableTraining crossed(global, kDense + own);
    handOver(sparse, crossed);
    crossed.run(8, 9);
    sparse.run(8, 9);
    EXPECT_TRUE(allClose(crossed.value(), sparse.value(), 0)) << own;
  }
}

TEST(SparseUpdates, WeightDecayCatchesUpWithTheDenseResult) {
  TableTraining dense("weight_decay: 0.5", kDense);
  TableTraining sparse("weight_decay: 0.5", kSparse);
  dense.run(1, Training::kBatchesPerPass);
  sparse.run(1, Training::kBatchesPerPass);
  EXPECT_TRUE(allClose(sparse.value(), dense.value()));
}

TEST(SparseUpdates, AverageTheStoredValuesAndTrainAsWithout) {
  const std::vector<int> firstAveraged = {1, 1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11};
  for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
    const std::string own = kSparse + "decay_rate: 0.3";
    TableTraining unaveraged("", own, *device);
    std::vector<std::vector<float>> history;
    for (int batch = 1; batch <= kSparseBatches; ++batch) {
      if (batch % Training::kBatchesPerPass == 1) unaveraged.updater->startPass(0);
      unaveraged.runBatch(batch);
      history.push_back(unaveraged.value().toVector<float>());
      if (batch % Training::kBatchesPerPass == 0) unaveraged.updater->finishPass();

      // A fresh run each time, so that rows can sleep through several windows.
      TableTraining training("average_window: 1 max_average_window: 2", own, *device);
      training.run(1, batch);
      const auto covered = std::span(history).subspan(firstAveraged[batch - 1] - 1);
      std::vector<float> mean(history.back().size());
      for (const auto& values : covered) {
        for (size_t i = 0; i < mean.size(); ++i) mean[i] += values[i] / covered.size();
      }
      ASSERT_TRUE(allClose(training.average(), Tensor::of(mean))) << batch;
      ASSERT_TRUE(allClose(training.value(), unaveraged.value(), 0)) << batch;
    }
  }
}

TEST(SparseUpdates, TakeNoMemoryButValuesAndState) {
  const auto bytesPerRow = [](const std::string& own) {
    TableTraining training("", "size: 160 dims: [10, 16] sparse_update: true " + own);
    training.run(1, 5);
    EXPECT_FALSE(training.parameters[0]->gradient().hasMemory());
    return training.parameters[0]->table()->bytesPerRow();
  };
  EXPECT_EQ(bytesPerRow(""), 64);
  EXPECT_EQ(bytesPerRow("decay_rate: 0.1"), 68);
  EXPECT_EQ(bytesPerRow("learning_method: 'rowwise_adagrad'"), 68);
  EXPECT_EQ(bytesPerRow("learning_method: 'adagrad'"), 128);
  EXPECT_EQ(bytesPerRow("learning_method: 'adam'"), 192);
}

TEST(SparseUpdates, DoNotTurnDenseWhenDecayIsAddedOnResuming) {
  TableTraining stopped("", kSparse);
  stopped.run(1, 2);
  for (const char* decay : {"decay_rate: 0.1", "decay_rate_l1: 0.1", "weight_decay: 0.1"}) {
    EXPECT_THAT(errorOf([&] { handOver(stopped, TableTraining("", kSparse + decay)); }),
                HasSubstr("is now [39 values, last_decayed, sparse_update]"));
  }
}

TEST(SparseUpdates, KeepTheirStateBesideASecondUpdaterAndInNewStorage) {
  const std::string adam = "learning_method: 'adam'";
  TableTraining plain(adam, kSparse);
  plain.run(1, 9);
  TableTraining disturbed(adam, kSparse);
  disturbed.run(1, 3);
  const auto second = makeLocalUpdater(globalConfig(adam), disturbed.parameters);
  disturbed.run(4, 6);
  const Tensor storage = disturbed.value().clone();
  disturbed.parameters.front()->setValueStorage(storage);
  disturbed.run(7, 9);
  EXPECT_TRUE(allClose(storage, plain.value(), 0));
}

TEST(RowTable, MovesWhenItOutgrowsItsAddresses) {
  RowTable table(cpu(), 1, 1, 1);
  table.setFields("optimizer", {{"a", 1}});
  fill(table.values(), 3);
  fill(table.fields().at("a"), 4);
  table.resize(1'000'000);
  table.resize(2);
  EXPECT_THAT(table.values().toVector<float>(), ElementsAre(3, 0));
  EXPECT_THAT(table.fields().at("a").toVector<float>(), ElementsAre(4, 0));
}

TEST(RowTable, GrowsAndChangesItsFieldsAroundWhatItHolds) {
  for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
    RowTable table(*device, 2, 2, int64_t{1} << 30);
    const auto field = [&](const char* name) { return table.fields().at(name).toVector<float>(); };
    table.values().copyFrom(Tensor::of<float>({1, 2, 3, 4}));
    table.setFields("keys", {{"count", 1}});
    table.setFields("optimizer", {{"old", 3}});
    table.fields().at("count").copyFrom(Tensor::of<float>({5, 6}));
    table.setBlank("count", std::bit_cast<uint32_t>(9.F));
    table.setFields("optimizer", {{"a", 2}});
    EXPECT_EQ(table.bytesPerRow(), 20);

    const void* address = table.values().address();
    table.resize(100000);
    EXPECT_TRUE(device != &cpu() || table.values().address() == address);
    fill(table.fields().at("a"), 7);
    table.resize(2);
    table.resize(3);
    table.resetRows(Tensor::of<int64_t>({0}), Tensor::of<float>({-1, -2}));
    EXPECT_THAT(field("value"), ElementsAre(-1, -2, 3, 4, 0, 0));
    EXPECT_THAT(field("count"), ElementsAre(9, 6, 0));
    EXPECT_THAT(field("a"), ElementsAre(0, 0, 7, 7, 0, 0));
  }
}

TEST(RowTable, StartsFromTheSameNumbersAsAnyParameter) {
  Parameter parameter(parameterConfig("size: 210000 dims: [70000, 3] initial_std: 1"));
  parameter.makeTable(cpu(), 70000, 70000);
  parameter.table()->setFields("optimizer", {{"state", 3}});
  parameter.randomize(Random(5));
  const std::vector<float> values = parameter.value().toVector<float>();
  for (int64_t i = 0; i < parameter.size(); i += 997) {
    ASSERT_EQ(values[i], Random(5).fork("w").normal(i)) << i;
  }
}

}  // namespace
}  // namespace paddle::test
