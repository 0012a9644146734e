// Jobs with servers against jobs on one machine.

#include <numeric>

#include "unittest/pserver/cluster_support.h"
#include "utils/files.h"

namespace paddle::test {
namespace {

namespace fs = std::filesystem;
using ::testing::Each;

constexpr int kRowsPerBatch = 4;
constexpr int kStepsPerPass = 4;
constexpr int kPasses = 2;
constexpr int kSteps = kPasses * kStepsPerPass;

struct Recipe {
  std::string settings;
  /// Of every weight, and of the tables of a fixed size and those that grow.
  std::string weights, fixed, growth;
  RemoteUpdaterOptions options;
  Device* device = &cpu();
};

/// Every kind of table, one that is fetched whole, and dense parameters of one and of several
/// blocks.
ModelConfig modelOf(const Recipe& recipe) {
  return parsed<ModelConfig>(fmt::format(
      R"(layers {{ name: "id" type: "data" size: 50 }}
         layers {{ name: "bag" type: "data" size: 40 }}
         layers {{ name: "user" type: "data" holds_keys: true }}
         layers {{ name: "word" type: "data" holds_keys: true }}
         layers {{ name: "x" type: "data" size: 40 }}
         layers {{ name: "y" type: "data" size: 2 }}
         layers {{ name: "a" type: "embedding" size: 3 input: "id"
                   param_attr {{ name: "ids" sparse_update: true {0} {1} }} }}
         layers {{ name: "b" type: "fc" size: 3 input: "bag"
                   param_attr {{ name: "bags" sparse_remote_update: true {0} {1} }} }}
         layers {{ name: "c" type: "embedding" size: 3 input: "user"
                   param_attr {{ name: "users" growth {{ {2} }} {0} }} }}
         layers {{ name: "d" type: "embedding" size: 3 input: "word"
                   param_attr {{ name: "words" growth {{ {2} }} {0} }} }}
         layers {{ name: "e" type: "fc" size: 80 input: "x" param_attr {{ name: "wide" {0} {1} }} }}
         layers {{ name: "all" type: "concat" input: ["a", "b", "c", "d", "e"] }}
         layers {{ name: "out" type: "fc" size: 2 input: "all"
                   param_attr {{ name: "top" sparse_update: true {0} }} }}
         layers {{ name: "cost" type: "square_error" input: ["out", "y"] }}
         input_layer_names: ["id", "bag", "user", "word", "x", "y"]
         output_layer_names: ["cost", "all"])",
      "initial_std: 0.1 " + recipe.weights, recipe.fixed, recipe.growth));
}

/// A sample depends only on its number.
Arguments samples(int64_t first, int64_t count) {
  std::vector<int64_t> ids, columns, users, words, offsets = {0};
  std::vector<float> x, y;
  const auto texts = std::make_shared<std::vector<std::string>>();
  for (int64_t sample = first; sample < first + count; ++sample) {
    const Random random = Random(7).fork(sample);
    ids.push_back(int64_t(random.below(51, 0)) - 1);
    for (int i = 0; i < sample % 3; ++i) columns.push_back(int64_t(random.below(40, 1 + i)));
    offsets.push_back(std::ssize(columns));
    users.push_back(int64_t(random.below(12, 4)) * 1'000'003 - 1);
    words.push_back(std::ssize(*texts));
    texts->push_back(fmt::format("word {}", random.below(12, 5)));
    for (int i = 0; i < 40; ++i) x.push_back(random.uniform(10 + i) - 0.5F);
    for (int i = 0; i < 2; ++i) y.push_back(random.uniform(100 + i));
  }
  return {{Tensor::of(ids)},
          {.sparse = {Ragged(offsets), Tensor::of(columns), {}, 40}},
          {Tensor::of(users)},
          {.value = Tensor::of(words), .texts = texts},
          {Tensor::of(x).reshaped({count, 40})},
          {Tensor::of(y).reshaped({count, 2})}};
}

/// Of two trainers, the second has no batch for the last step of a pass.
int batchesIn(int step) { return step % kStepsPerPass == kStepsPerPass - 1 ? 1 : 2; }

/// One of two trainers or, with no link, one that has the batches of both.
class Worker {
 public:
  explicit Worker(const Recipe& recipe, ServerLink* link = nullptr, uint64_t seed = 3)
      : link_(link),
        network_(modelOf(recipe), {.device = recipe.device,
                                   .seed = seed,
                                   .initParameter =
                                       [&](Parameter& parameter) {
                                         if (link != nullptr)
                                           keepTableOnServers(parameter, *recipe.device);
                                       },
                                   .keepsStateBesideRows = true}) {
    const OptimizationConfig config = globalConfig("learning_rate: 0.02 " + recipe.settings);
    ParameterList parameters = network_.getParameters();
    if (link == nullptr) {
      updater_ = makeLocalUpdater(config, parameters, {.reviewsSettings = false});
      return;
    }
    auto updater = link->makeUpdater(config, network_.config(), parameters, recipe.options);
    remote_ = updater.get();
    updater_ = std::move(updater);
  }

  Worker& start(const fs::path& model = {}) {
    model.empty() ? network_.randParameters() : load(model);
    updater_->start();
    return *this;
  }

  Worker& resume(const fs::path& folder) {
    load(folder);
    StateReader state(folder / "trainer.state");
    updater_->restore(state);
    return *this;
  }

  Worker& train(int begin = 0, int end = kSteps) {
    for (int step = begin; step < end; ++step) {
      if (step % kStepsPerPass == 0) updater_->startPass(step / kStepsPerPass);
      const int id = link_ != nullptr ? link_->id() : 0;
      if (id < batchesIn(step)) {
        learn(samples((2 * step + id) * kRowsPerBatch,
                      kRowsPerBatch * (link_ != nullptr ? 1 : batchesIn(step))));
      } else {
        remote_->stepWithoutBatch();
      }
      if (step % kStepsPerPass < kStepsPerPass - 1) continue;
      EXPECT_TRUE(remote_ == nullptr || !remote_->stepWithoutBatch());
      updater_->finishPass();
    }
    return *this;
  }

  /// What the tables and weights make of samples with known and unknown keys.
  Tensor test() {
    const Arguments inputs = samples(1000, 60);
    updater_->useAverages();
    if (remote_ != nullptr) remote_->prefetch(inputs, PassType::Test);
    const Arguments outputs = network_.forward(inputs, PassType::Test);
    updater_->useRawValues();
    std::vector<float> values = outputs[0].value.toVector<float>();
    for (const float value : outputs[1].value.toVector<float>()) values.push_back(value);
    return Tensor::of(values);
  }

  Worker& save(const fs::path& folder) {
    if (remote_ != nullptr) remote_->shareState();
    if (link_ != nullptr && link_->id() > 0) return *this;
    if (remote_ != nullptr) remote_->beginSave(folder.filename());
    StagedFolder staged(folder);
    updater_->useAverages();
    for (const auto& each : network_.getParameters())
      saveParameter(*each, staged.path() / each->name());
    TrainerConfig config;
    *config.mutable_model_config() = network_.config();
    saveModelFile(staged.path() / "model.paddle", config, network_.getParameters());
    updater_->useRawValues();
    StateWriter state(staged.path() / "trainer.state");
    updater_->save(state);
    state.close();
    staged.commit();
    if (remote_ != nullptr) remote_->endSave();
    return *this;
  }

  NeuralNetwork& network() { return network_; }
  RemoteUpdater& remote() { return *remote_; }

 private:
  void load(const fs::path& model) {
    EXPECT_THAT(StoredModel::open(model)->load(network_.getParameters()), ::testing::IsEmpty());
  }

  void learn(const Arguments& inputs) {
    if (remote_ != nullptr) remote_->prefetch(inputs, PassType::Train);
    network_.forward(inputs, PassType::Train);
    updater_->startBatch(inputs[0].rows());
    network_.backward([&](Parameter& parameter) { updater_->update(parameter); });
    updater_->finishBatch();
  }

  ServerLink* link_;
  NeuralNetwork network_;
  std::unique_ptr<ParameterUpdater> updater_;
  RemoteUpdater* remote_ = nullptr;
};

/// Runs `job` in two trainers, and returns what trainer 0 then tests.
Tensor onServers(int count, const Recipe& recipe, const std::function<void(Worker&)>& job,
                 const fs::path& saveDir = {}) {
  Tensor tested;
  TestServers(count, 2, {.saveDir = saveDir}).runWell([&](ServerLink& link) {
    Worker worker(recipe, &link);
    job(worker);
    if (link.id() == 0) tested = worker.test();
  });
  return tested ? tested : Tensor::of<float>({});
}

void trainAll(Worker& worker) { worker.start().train(); }

const Recipe kStateful = {
    .settings = "learning_method: 'adam' average_window: 0.5 warmup_samples: 20",
    .weights = "decay_rate: 0.1",
    .growth = "min_count: 3 max_megabytes: 1 unseen: 'initial'"};

TEST(Servers, TrainAsOneTrainerWithTheJoinedBatches) {
  const std::vector<Recipe> recipes = {
      {.weights = "momentum: 0.9"},
      kStateful,
      {.settings = "learning_method: 'rowwise_adagrad' gradient_clipping_threshold: 0.3",
       .growth = "min_count: 2"},
      {.settings =
           "learning_method: 'rmsprop' learning_rate: 0.002 ada_epsilon: 0.01 weight_decay: 0.1 "
           "learning_rate_schedule: 'pass_manual' learning_rate_args: '0:1,1:0.3'",
       .weights = "decay_rate_l1: 0.01 num_batches_regularization: 3"},
      {.settings = "learning_method: 'ftrl'",
       .fixed = "update_hooks { type: 'pruning' }",
       .device = &isolatedDevice()}};
  for (const Recipe& recipe : recipes) {
    const Tensor local = Worker(recipe).start().train().test();
    EXPECT_FALSE(allClose(local, Worker(recipe).start().test(), 1e-3F));
    EXPECT_TRUE(allClose(onServers(3, recipe, trainAll), local, 1e-4F)) << recipe.settings;
  }
}

TEST(Servers, GiveTheSameBitsAgainAndOnAnyNumberOfThem) {
  const Tensor first = onServers(2, kStateful, trainAll);
  EXPECT_TRUE(allClose(onServers(2, kStateful, trainAll), first, 0));
  EXPECT_TRUE(allClose(onServers(1, kStateful, trainAll), first, 1e-6F));
}

TEST(Servers, LoseLittleToBfloat16) {
  const Tensor local = Worker({}).start().train().test();
  const Tensor rounded = onServers(2, {.options = {.sendsBfloat16 = true}}, trainAll);
  EXPECT_TRUE(allClose(rounded, local, 0.01F));
  EXPECT_FALSE(allClose(rounded, local, 1e-5F));
}

TEST(Servers, LeaveATrainerOnlyTheRowsOfItsBatch) {
  onServers(2, {}, [](Worker& worker) {
    worker.start().train(0, 1);
    for (const auto& parameter : worker.network().getParameters()) {
      if (parameter->name() == "top" || !isRemoteTable(parameter->config())) continue;
      EXPECT_LE(parameter->value().rows(), 2 * kRowsPerBatch) << parameter->name();
    }
    Arguments inputs = samples(0, 1);
    inputs[0].value = Tensor::of<int64_t>({50});
    EXPECT_THAT(errorOf([&] { worker.remote().prefetch(inputs, PassType::Test); }),
                AllOf(HasSubstr("layer 'id'"), HasSubstr("the id 50")));
  });
}

TEST(Servers, ServeTablesToLoopsAndToIdsThatALayerComputes) {
  const auto model = parsed<ModelConfig>(R"(
      layers { name: "words" type: "data" size: 30 }
      layers { name: "bags" type: "data" size: 20 }
      layers { name: "gates" type: "fc" size: 8 input: "bags" bias: false param_attr { sparse_update: true } }
      layers { name: "lstm" type: "lstmemory" input: "gates" }
      layers { name: "choice" type: "maxid" input: "lstm" }
      layers { name: "chosen" type: "embedding" size: 2 input: "choice"
               param_attr { sparse_update: true momentum: 0.5 } }
      layers { name: "row" type: "embedding" size: 2 input: "word" param_attr { sparse_update: true } }
      layers { name: "part" type: "fc" size: 2 input: "bag" param_attr { sparse_update: true } }
      layers { name: "sum" type: "addto" size: 2 input: ["row", "part", "before"] active_type: "tanh" }
      layers { name: "all" type: "concat" input: ["lstm", "sums", "chosen"] }
      layers { name: "cost" type: "sum_cost" input: "all" }
      input_layer_names: ["words", "bags"] output_layer_names: ["cost", "all"]
      sub_models { name: "loop" layer_names: ["row", "part", "sum"]
                   in_links { layer_name: "words" link_name: "word" }
                   in_links { layer_name: "bags" link_name: "bag" }
                   memories { layer_name: "sum" link_name: "before" }
                   out_links { layer_name: "sum" link_name: "sums" } })");
  const auto train = [&](ServerLink* link, bool optimizes) {
    NeuralNetwork network(model, {.optimize = optimizes, .initParameter = [&](Parameter& each) {
                                    if (link != nullptr) keepTableOnServers(each, cpu());
                                  }});
    const ParameterList& parameters = network.getParameters();
    const auto remote = link != nullptr
                            ? link->makeUpdater(globalConfig(""), network.config(), parameters, {})
                            : nullptr;
    const auto local = remote ? nullptr : makeLocalUpdater(globalConfig(""), parameters);
    ParameterUpdater& updater = remote ? *remote : *local;
    network.randParameters();
    updater.start();
    Tensor latest;
    for (int64_t batch = 0; batch < 4; ++batch) {
      const Ragged sequences({0, 1, 4});
      const Arguments inputs = {
          {Tensor::of<int64_t>({29, batch, -1, 29 - batch}), sequences},
          {.sequences = sequences,
           .sparse = {
               Ragged({0, 2, 2, 3, 4}), Tensor::of<int64_t>({19, batch, 7 + batch, 19}), {}, 20}}};
      if (remote) remote->prefetch(inputs, PassType::Train);
      latest = network.forward(inputs, PassType::Train)[1].value;
      updater.startBatch(2);
      network.backward([&](Parameter& parameter) { updater.update(parameter); });
      updater.finishBatch();
    }
    return latest;
  };
  for (const bool optimizes : {false, true}) {
    TestServers(2, 1).runWell([&](ServerLink& link) {
      EXPECT_TRUE(allClose(train(&link, optimizes), train(nullptr, optimizes)));
    });
  }
}

TEST(Servers, ShrinkWhatTrainersSeeButResumeExactly) {
  const ScratchFolder scratch;
  const Recipe plain = {.fixed = "decay_rate_l1: 1e-30"};
  Recipe shrunk = plain;
  shrunk.settings = "shrink_parameter_value: 0.05";
  onServers(2, shrunk, [&](Worker& worker) { worker.start().save(scratch / "shrunk"); });
  Worker before(plain), after(plain);
  const auto idsOf = [](Worker& worker) {
    return worker.network().getParameters()[0]->value().toVector<float>();
  };
  std::vector<float> expected = idsOf(before.start());
  for (float& value : expected) value -= std::clamp(value, -0.05F, 0.05F);
  EXPECT_EQ(idsOf(after.start(scratch / "shrunk")), expected);
  EXPECT_TRUE(allClose(
      onServers(2, shrunk, [&](Worker& worker) { worker.resume(scratch / "shrunk").train(); }),
      onServers(2, shrunk, trainAll), 0));
}

class ClusterCheckpoints : public ::testing::TestWithParam<bool> {};

TEST_P(ClusterCheckpoints, ResumeOnAnyNumberOfServersAndOnOneMachine) {
  const ScratchFolder scratch;
  const fs::path saved = scratch / "part";
  Recipe recipe = kStateful;
  recipe.options.savesOnServers = GetParam();
  const Tensor whole = onServers(
      2, recipe, [&](Worker& worker) { worker.start().train(0, 5).save(saved).train(5); },
      scratch.path());
  EXPECT_EQ(fs::exists(saved / "pserver.0001"), GetParam());
  EXPECT_NE(fs::exists(saved / "ids"), GetParam());
  EXPECT_TRUE(allClose(whole, onServers(2, recipe, trainAll), 0));

  const auto goOn = [&](Worker& worker) { worker.resume(saved).train(5); };
  EXPECT_TRUE(allClose(onServers(2, recipe, goOn, scratch.path()), whole, 0));
  EXPECT_TRUE(allClose(onServers(3, recipe, goOn, scratch.path()), whole, 1e-6F));
  EXPECT_TRUE(allClose(Worker(recipe).resume(saved).train(5).test(), whole, 1e-4F));

  const Tensor model = Worker(recipe).start().train(0, 5).test();
  for (const fs::path& path : {saved, saved / "model.paddle"}) {
    EXPECT_TRUE(allClose(Worker(recipe).start(path).test(), model, 1e-4F));
    EXPECT_TRUE(
        allClose(onServers(3, recipe, [&](Worker& worker) { worker.start(path); }), model, 1e-4F));
  }
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutShards, ClusterCheckpoints, ::testing::Bool());

TEST(Checkpoint, OfOneMachineResumesOnServersIfTheOptimizerIsTheSame) {
  const ScratchFolder scratch;
  const Tensor whole = Worker(kStateful).start().train(0, 5).save(scratch / "part").train(5).test();
  EXPECT_TRUE(allClose(
      onServers(2, kStateful, [&](Worker& worker) { worker.resume(scratch / "part").train(5); }),
      whole, 1e-4F));
  EXPECT_THAT(
      TestServers(1, 1).run([&](ServerLink& link) { Worker({}, &link).resume(scratch / "part"); }),
      Each(HasSubstr("averaging was [on] and is now [off]")));
}

TEST(Checkpoint, StaysOnTheServersOwnDisks) {
  const ScratchFolder trainers, servers;
  const Recipe recipe = {.weights = "momentum: 0.5", .options = {.savesOnServers = true}};
  const Tensor whole = onServers(
      2, recipe,
      [&](Worker& worker) {
        worker.start()
            .train(0, 2)
            .save(trainers / "old")
            .train(2, 4)
            .save(trainers / "pass")
            .train(4);
        worker.remote().removeShards("old");
      },
      servers.path());
  EXPECT_FALSE(fs::exists(servers / "old"));
  const auto goOn = [&](Worker& worker) { worker.resume(trainers / "pass").train(4); };
  EXPECT_TRUE(allClose(onServers(2, recipe, goOn, servers.path()), whole, 0));

  const auto loadingError = [&] {
    return errorOf([&] { Worker(recipe).start(trainers / "pass"); });
  };
  EXPECT_THAT(loadingError(), HasSubstr("pserver.0000 does not exist; copy it there from pass/"));
  fs::copy(servers / "pass/pserver.0001", trainers / "pass/pserver.0000");
  EXPECT_THAT(loadingError(), HasSubstr("pserver.0000 is from another save or server"));
  fs::copy(servers / "pass", trainers / "pass",
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  EXPECT_TRUE(allClose(Worker(recipe).resume(trainers / "pass").train(4).test(), whole, 1e-4F));
}

TEST(Checkpoint, HasNoNameThatLeadsOutOfTheSaveFolder) {
  const ScratchFolder scratch;
  EXPECT_THAT(TestServers(1, 1, {.saveDir = scratch / "own"}).run([&](ServerLink& link) {
    Worker worker({.options = {.savesOnServers = true}}, &link);
    worker.start().remote().beginSave("../outside");
    StateWriter state(scratch / "trainer.state");
    worker.remote().save(state);
  }),
              Each(HasSubstr("'../outside' cannot be the name of a checkpoint")));
  EXPECT_FALSE(fs::exists(scratch / "outside"));
}

/// Two servers saved it after five steps.
TEST(Checkpoint, WithShardsOfVersion1Resumes) {
  const fs::path saved = fs::path(UNITTEST_DIR) / "pserver/data/shards_v1";
  const Recipe recipe = {.settings = "learning_method: 'rowwise_adagrad'",
                         .growth = "min_count: 2 max_megabytes: 1"};
  const Tensor whole = Worker(recipe).start().train().test();
  EXPECT_TRUE(allClose(Worker(recipe).resume(saved).train(5).test(), whole, 1e-4F));
  EXPECT_TRUE(allClose(
      onServers(
          2, recipe, [&](Worker& worker) { worker.resume(saved).train(5); }, saved.parent_path()),
      whole, 1e-4F));
}

TEST(Checkpoint, OfLocalStepsResumesExactly) {
  for (const std::string method : {"average", "elastic_average"}) {
    const ScratchFolder scratch;
    const Recipe recipe = {.settings =
                               "num_batches_per_send_parameter: 3 average_window: 0.5 "
                               "center_parameter_update_method: '" +
                               method + "'",
                           .weights = "momentum: 0.5"};
    const Tensor whole = onServers(2, recipe, [&](Worker& worker) {
      worker.start().train(0, 5).save(scratch / "part").train(5);
    });
    EXPECT_TRUE(allClose(
        onServers(3, recipe, [&](Worker& worker) { worker.resume(scratch / "part").train(5); }),
        whole, 1e-6F));
  }
}

TEST(Checkpoint, OfAnAsynchronousJobIsMadeWhileOthersTrain) {
  const ScratchFolder scratch;
  Recipe recipe = kStateful;
  recipe.settings += " algorithm: 'async_sgd'";
  onServers(2, recipe,
            [&](Worker& worker) { worker.start().train(0, 1).save(scratch / "part").train(1); });
  EXPECT_EQ(errorOf([&] { Worker(recipe).resume(scratch / "part").train(1); }), kFine);
}

TEST(Checkpoint, JoinsTheStateOfAnUpdaterBesideTheServers) {
  const ScratchFolder scratch;
  const OptimizationConfig config = globalConfig("learning_method: 'adam' average_window: 1");
  const std::vector<std::string> texts = {"name: 'here'", "name: 'there' size: 3000"};
  const auto step = [](ParameterUpdater& updater, const ParameterList& parameters) {
    updater.startBatch(1);
    for (const auto& each : parameters) {
      each->gradient().add(randomTensor(each->shape(), 5));
      updater.update(*each);
    }
    updater.finishBatch();
  };
  const auto stepBoth = [&](bool resumes) {
    const ParameterList all = makeParameters(texts);
    TestServers(2, 1).runWell([&](ServerLink& link) {
      const auto local = makeLocalUpdater(config, {all[0]});
      const auto remote = link.makeUpdater(config, {}, {all[1]}, {.beside = local.get()});
      if (resumes) {
        StateReader state(scratch / "state");
        remote->restore(state);
      } else {
        remote->start();
      }
      step(*local, {all[0]});
      step(*remote, {all[1]});
      StateWriter state(scratch / (resumes ? "later" : "state"));
      remote->save(state);
      state.close();
    });
  };
  stepBoth(false);
  stepBoth(true);

  const ParameterList got = makeParameters(texts), want = makeParameters(texts);
  StateReader state(scratch / "later");
  makeLocalUpdater(config, got)->restore(state);
  const auto alone = makeLocalUpdater(config, want);
  for (int batch = 0; batch < 2; ++batch) step(*alone, want);
  for (const int i : {0, 1}) EXPECT_TRUE(allClose(got[i]->value(), want[i]->value(), 1e-6F));
}

TEST(RowDeal, GivesEachRowOnePlace) {
  for (const RowDeal deal :
       {RowDeal{10, 1, 2, 3}, RowDeal{10, 4, 1, 3}, RowDeal{2, 1, 3, 5}, RowDeal{23, 2, 0, 4}}) {
    std::vector<int64_t> counts(deal.parts);
    for (int64_t row = 0; row < deal.rows; ++row) {
      EXPECT_EQ(deal.placeOf(row), counts[deal.ownerOf(row)]++);
      EXPECT_EQ(deal.rowAt(deal.ownerOf(row), deal.placeOf(row)), row);
    }
    for (int part = 0; part < deal.parts; ++part) EXPECT_EQ(deal.rowsOf(part), counts[part]);
  }
}

TEST(RowDeal, SplitsAndJoinsMoreThanOnePiece) {
  const RowDeal deal = {1100, 1, 1, 3};
  const Tensor whole = Tensor::empty(cpu(), {deal.rows, 1000});
  std::iota(whole.host<float>().begin(), whole.host<float>().end(), 0.F);
  std::vector<Tensor> parts(3);
  std::vector<FloatSource> sources(3);
  for (int part = 0; part < 3; ++part) {
    parts[part] = Tensor::empty(cpu(), {deal.rowsOf(part), 1000});
    sources[part] = sourceOf(parts[part]);
  }
  splitRows(deal.owners(), 1000, sourceOf(whole), [&](int part, int64_t place, const Tensor& rows) {
    parts[part].rowRange(place, place + rows.rows()).copyFrom(rows);
  });
  EXPECT_EQ(parts[1].host<float>()[1000], 3000);
  std::vector<float> joined;
  drain(joinRows(deal.owners(), 1000, sources), whole.size(),
        [&](auto piece) { joined.insert(joined.end(), piece.begin(), piece.end()); });
  EXPECT_TRUE(joined == whole.toVector<float>());
}

}  // namespace
}  // namespace paddle::test
