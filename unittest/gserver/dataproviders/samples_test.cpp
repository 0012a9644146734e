#include <algorithm>
#include <atomic>
#include <numeric>
#include <set>
#include <thread>

#include "gserver/dataproviders/file_list.h"
#include "gserver/dataproviders/loader.h"
#include "gserver/dataproviders/sample_source.h"
#include "proto/data_config.pb.h"
#include "unittest/support.h"
#include "utils/files.h"

namespace paddle::test {
namespace {

using ::testing::SizeIs;
using Ids = std::vector<int64_t>;

constexpr int64_t kEndless = 1LL << 40;

struct Script {
  int64_t files = 1;
  int64_t samplesPerFile = 0;
  Ids weights = {1};  ///< repeated as needed
  std::atomic<int64_t> failAt = -1;
  std::atomic<int64_t> samplesRead = 0;
};

const SlotType kIdSlot{.kind = RowKind::Id};
const SlotType kNestedSlot{.dim = 1, .sequenceLevels = 2};

/// Sample n has the id n, then n % 3 sub-sequences, of which number k has k rows of the value n.
class ScriptedFile final : public SampleFile {
 public:
  ScriptedFile(Script& script, int64_t file)
      : script_(script), next_(file * script.samplesPerFile), end_(next_ + script.samplesPerFile) {}

  SharedBlock read(int64_t weight) override {
    if (next_ == end_) return nullptr;
    ColumnBuilder ids(kIdSlot);
    ColumnBuilder nested(kNestedSlot);
    Ids weights;
    for (; next_ < end_ && std::ssize(weights) < weight; ++next_, ++script_.samplesRead) {
      require(next_ != script_.failAt, "sample {} is bad", next_);
      ids.addId(next_);
      for (int64_t k = 0; k < next_ % 3; ++k) {
        for (int64_t row = 0; row < k; ++row) nested.addRow()[0] = float(next_);
        nested.endSequence(1);
      }
      nested.endSequence(0);
      weights.push_back(script_.weights[next_ % script_.weights.size()]);
    }
    return std::make_shared<SampleBlock>(SampleBlock{{ids.finish(), nested.finish()}, weights});
  }

 private:
  Script& script_;
  int64_t next_;
  int64_t end_;
};

class ScriptedSource final : public SampleSource {
 public:
  explicit ScriptedSource(Script& script) : script_(script) {}

  std::vector<SlotType> slotTypes() const override { return {kIdSlot, kNestedSlot}; }
  int64_t fileCount() const override { return script_.files; }
  std::unique_ptr<SampleFile> open(int64_t file) override {
    return std::make_unique<ScriptedFile>(script_, file);
  }

 private:
  Script& script_;
};

std::unique_ptr<Loader> providerOf(Script& script, const Batching& batching) {
  return makeLoader(batchSamples(std::make_unique<ScriptedSource>(script), batching), {},
                    Random(1));
}

Ids offsetsOf(const Ragged& ragged) { return {ragged.offsets().begin(), ragged.offsets().end()}; }

void expectNestedSlotFollows(const Ids& ids, const Argument& slot) {
  std::vector<float> values;
  Ids sequences = {0};
  Ids subSequences = {0};
  for (const int64_t id : ids) {
    for (int64_t k = 0; k < id % 3; ++k) {
      values.insert(values.end(), k, float(id));
      subSequences.push_back(std::ssize(values));
    }
    sequences.push_back(std::ssize(values));
  }
  EXPECT_EQ(slot.value.toVector<float>(), values);
  EXPECT_EQ(offsetsOf(slot.sequences), sequences);
  EXPECT_EQ(offsetsOf(slot.subSequences), subSequences);
}

struct Pass {
  std::vector<Ids> batches;
  Ids sizes;
  Ids order;
};

Pass readPass(DataProvider& provider, int number = 0) {
  Pass pass;
  provider.startPass(number);
  while (const auto batch = provider.next()) {
    const Ids& ids = pass.batches.emplace_back(batch->slots[0].value.toVector<int64_t>());
    expectNestedSlotFollows(ids, batch->slots[1]);
    pass.sizes.push_back(batch->size);
    pass.order.insert(pass.order.end(), ids.begin(), ids.end());
  }
  return pass;
}

TEST(Samples, UnshuffledBatchesRunAcrossFiles) {
  Script script{.files = 2, .samplesPerFile = 4};
  EXPECT_THAT(readPass(*providerOf(script, {.batchSize = 3, .poolSize = 1})).batches,
              ElementsAre(Ids{0, 1, 2}, Ids{3, 4, 5}, Ids{6, 7}));
}

TEST(Samples, WeightsDecideWhereBatchesEnd) {
  Script script{.samplesPerFile = 6, .weights = {2, 3, 9, 1, 3, 0}};
  const Pass loose = readPass(*providerOf(script, {.batchSize = 4}));
  EXPECT_THAT(loose.batches, ElementsAre(Ids{0, 1}, Ids{2}, Ids{3, 4}, Ids{5}));
  EXPECT_THAT(loose.sizes, ElementsAre(5, 9, 4, 1));

  const Pass strict = readPass(*providerOf(script, {.batchSize = 4, .mayOvershoot = false}));
  EXPECT_THAT(strict.batches, ElementsAre(Ids{0}, Ids{1}, Ids{2}, Ids{3, 4}, Ids{5}));
}

TEST(Samples, APassHasEverySampleOnceWhateverCameBefore) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const auto pick = [random = Random(seed)](int draw, const Ids& choices) {
      return choices[random.below(choices.size(), draw)];
    };
    Script script{.files = pick(0, {1, 3, 300}), .weights = {1, pick(1, {0, 1, 7})}};
    script.samplesPerFile = 600 / script.files;
    Batching batching{.batchSize = pick(2, {1, 5, 100}),
                      .mayOvershoot = seed % 2 == 0,
                      .shuffle = seed % 5 != 0,
                      .poolSize = pick(3, {2, 40, Batching::kUnlimited}),
                      .minPoolSize = pick(4, {0, 10, Batching::kUnlimited})};
    Pass fresh = readPass(*providerOf(script, batching), 2);

    batching.cache = true;
    script.samplesRead = 0;
    const auto provider = providerOf(script, batching);
    provider->startPass(0);
    provider->next();
    EXPECT_EQ(readPass(*provider, 1).order != fresh.order, batching.shuffle);
    EXPECT_EQ(readPass(*provider, 2).batches, fresh.batches);
    EXPECT_EQ(script.samplesRead, 600);

    Ids all(600);
    std::iota(all.begin(), all.end(), 0);
    std::ranges::sort(fresh.order);
    EXPECT_EQ(fresh.order, all);
  }
}

TEST(Samples, ASmallPoolMixesFilesAndBoundsTheShuffle) {
  Script script{.files = 4, .samplesPerFile = 200};
  const Batching batching{.batchSize = 40, .shuffle = true, .poolSize = 50};
  const Pass pass = readPass(*providerOf(script, batching));
  std::set<int64_t> files;
  for (const int64_t id : pass.batches[0]) {
    files.insert(id / 200);
    EXPECT_LT(id % 200, 50 + 40);
  }
  EXPECT_EQ(files.size(), 4);
}

TEST(Samples, ABatchIsDrawnFromWhatThePoolHeldBeforeIt) {
  Script script{.samplesPerFile = 60};
  const Pass pass = readPass(*providerOf(script, {.batchSize = 6, .shuffle = true, .poolSize = 6}));
  EXPECT_FALSE(std::ranges::is_sorted(pass.order));
  EXPECT_TRUE(std::ranges::is_sorted(pass.order, {}, [](int64_t id) { return id / 6; }));
}

TEST(Samples, APoolOfFilesIsUsedUpBeforeTheNext) {
  Script script{.files = 9, .samplesPerFile = 10};
  const Pass pass = readPass(*providerOf(script, {.batchSize = 7,
                                                  .shuffle = true,
                                                  .poolFiles = 2,
                                                  .refillBelow = 0,
                                                  .fileOrder = FileOrder::Shuffled}));
  ASSERT_EQ(pass.order.size(), 90);
  std::vector<std::set<int64_t>> filesOfPool(5);
  for (size_t i = 0; i < pass.order.size(); ++i) filesOfPool[i / 20].insert(pass.order[i] / 10);
  EXPECT_THAT(filesOfPool, ElementsAre(SizeIs(2), SizeIs(2), SizeIs(2), SizeIs(2), SizeIs(1)));
  EXPECT_FALSE(std::ranges::is_sorted(filesOfPool));
}

TEST(Loader, EmptySlotsKeepTheirKinds) {
  Script script;
  const Arguments slots = providerOf(script, {.cache = true})->emptySlots();
  EXPECT_TRUE(slots[0].holdsIds());
  EXPECT_EQ(slots[0].rows(), 0);
  expectNestedSlotFollows({}, slots[1]);
}

TEST(Samples, ACachedPassInOrderCopiesNothing) {
  Script script{.samplesPerFile = 500};
  const auto provider = providerOf(script, {.batchSize = 50, .cache = true});
  std::vector<Batch> first;
  provider->startPass(0);
  while (auto batch = provider->next()) first.push_back(*batch);
  provider->startPass(1);
  for (const Batch& batch : first) {
    EXPECT_EQ(provider->next().value().slots[0].value.address(), batch.slots[0].value.address());
  }
}

TEST(Loader, AnErrorFollowsTheBatchesBeforeItAndSpoilsNoCache) {
  Script script{.samplesPerFile = 300, .failAt = 150};
  const auto provider = providerOf(script, {.batchSize = 100, .cache = true});
  provider->startPass(0);
  EXPECT_EQ(provider->next().value().size, 100);
  EXPECT_EQ(errorOf([&] { provider->next(); }), "sample 150 is bad");
  script.failAt = -1;
  EXPECT_EQ(readPass(*provider).order.size(), 300);
}

TEST(Loader, ReadsAheadByItselfButNotFar) {
  Script script{.samplesPerFile = kEndless};
  auto provider = providerOf(script, {.batchSize = 64});
  provider->startPass(0);
  while (script.samplesRead < 64 * 64) std::this_thread::yield();
  provider.reset();
  EXPECT_EQ(script.samplesRead, 64 * 64);
}

TEST(Loader, GivesUpAPassThatIsStillFillingItsPool) {
  Script script{.samplesPerFile = kEndless};
  const auto provider = providerOf(script, {.shuffle = true});
  provider->startPass(0);
  while (script.samplesRead == 0) std::this_thread::yield();
  script.samplesPerFile = 3;
  EXPECT_THAT(readPass(*provider, 1).order, ::testing::UnorderedElementsAre(0, 1, 2));
}

TEST(ColumnBuilder, TruncatingDropsHalfASample) {
  ColumnBuilder builder({.kind = RowKind::Id, .sequenceLevels = 2});
  builder.addId(1);
  builder.endSequence(1);
  builder.endSequence(0);
  builder.addId(2);
  builder.endSequence(1);
  builder.addId(3);
  builder.truncate(1);
  const SampleBlock::Column column = builder.finish();
  EXPECT_THAT(column.rows.toVector<int64_t>(), ElementsAre(1));
  EXPECT_THAT(column.nesting, ElementsAre(Ids{0, 1}, Ids{0, 1}));
}

TEST(ColumnBuilder, SparseRowsSurviveTruncatingAndGathering) {
  ColumnBuilder builder({.kind = RowKind::SparseFloat, .dim = 9, .sequenceLevels = 1});
  for (const std::vector<Ids>& sample : {std::vector<Ids>{{1, 2}, {}}, {}, {{8}}, {{5, 6}}}) {
    for (const Ids& row : sample) {
      for (const int64_t column : row) {
        builder.addId(column);
        builder.addSparseValue(float(-column));
      }
      builder.endSparseRow();
    }
    builder.endSequence(0);
  }
  builder.truncate(3);
  const auto block = std::make_shared<SampleBlock>(SampleBlock{{builder.finish()}, {1, 1, 1}});
  const Argument slot =
      toArguments(gather(std::vector<Sample>{{block, 2}, {block, 0}, {block, 1}}))[0];
  EXPECT_EQ(slot.width(), 9);
  EXPECT_THAT(offsetsOf(slot.sequences), ElementsAre(0, 1, 3, 3));
  EXPECT_THAT(offsetsOf(slot.sparse.entries), ElementsAre(0, 1, 3, 3));
  EXPECT_THAT(slot.sparse.columns.toVector<int64_t>(), ElementsAre(8, 1, 2));
  EXPECT_THAT(slot.sparse.values.toVector<float>(), ElementsAre(-8, -1, -2));
}

TEST(FileList, KeepsNamesAsTheyAreAndRefusesToBeEmpty) {
  const ScratchFolder folder;
  DataConfig data;
  const auto listOf = [&](std::string_view content) {
    writeFile(data.files(), content);
    return readFileList(data);
  };
  EXPECT_THAT(errorOf([&] { readFileList(data); }), HasSubstr("the data list is empty"));
  data.set_files(folder / "train.list");
  EXPECT_THAT(errorOf([&] { readFileList(data); }), HasSubstr("train.list: No such file"));
  EXPECT_THAT(listOf("\xEF\xBB\xBFone\r\n\r\n \t\nt wo\none"), ElementsAre("one", "t wo", "one"));
  EXPECT_THAT(errorOf([&] { listOf("\n\n"); }), HasSubstr("train.list is empty"));
  EXPECT_THAT(errorOf([&] { listOf({"\xFF\xFEx\0", 4}); }), HasSubstr("UTF-16"));
  data.add_file_names("two");
  EXPECT_THAT(listOf("one\n"), ElementsAre("one", "two"));
}

}  // namespace
}  // namespace paddle::test
