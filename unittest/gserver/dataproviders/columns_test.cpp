#include "gserver/dataproviders/columns/columns.h"

#include <google/protobuf/text_format.h>

#include <numeric>
#include <set>

#include "gserver/dataproviders/columns/classes.h"
#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/fitted_file.h"
#include "gserver/dataproviders/columns/fitting.h"
#include "gserver/dataproviders/columns/record_encoder.h"
#include "gserver/dataproviders/columns/row_cache.h"
#include "gserver/dataproviders/columns/token_counts.h"
#include "math/cpu/threads.h"
#include "proto/model_config.pb.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

namespace fs = std::filesystem;
using ::testing::FloatNear;
using ::testing::Pointwise;
using Floats = std::vector<float>;
using Ids = std::vector<int64_t>;

const fs::path kFixtures = fs::path(UNITTEST_DIR) / "gserver/dataproviders/columns_v1";

Ids idsOf(const Argument& slot) {
  return (slot.sparse ? slot.sparse.columns : slot.value).toVector<int64_t>();
}

auto isNear(const Floats& wanted) { return Pointwise(FloatNear(1e-5F), wanted); }

std::string table(const std::string& header, int rows, const auto& lineOf) {
  std::string text = header + "\n";
  for (int i = 0; i < rows; ++i) text += lineOf(i) + "\n";
  return text;
}

class Columns : public ::testing::Test {
 protected:
  void fit(const std::string& content, const std::string& config, const FitOptions& options = {},
           const std::string& name = "train.csv") {
    writeFile(folder_ / name, content);
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(config, &data_));
    data_.add_file_names(folder_ / name);
    fitColumns(data_, options);
  }

  /// One slot of some new rows.
  Argument encode(const std::string& layer, const std::string& content,
                  const std::string& name = "new.csv") {
    writeFile(folder_ / name, content);
    const RecordEncoder encoder(data_, {layer});
    RecordReader reader(findInputFiles(std::vector<std::string>{folder_ / name}), data_.format());
    reader.select(encoder.columns());
    const EncodedRecords encoded = encoder.encode(reader.next()->parse());
    for (const BadRow& row : encoded.badRows) BadRows(0).add(row);
    return toArguments(encoded.samples).front();
  }

  std::vector<std::string> names(const std::string& layer) { return namesOfIds(data_, layer); }

  ModelConfig model() const {
    ModelConfig model;
    for (const FittedSlot& fitted : data_.fitted().slot()) {
      LayerConfig& layer = *model.add_layers();
      layer.set_name(fitted.slot().name());
      layer.set_type("data");
      layer.set_size(fitted.size());
    }
    return model;
  }

  /// The values of one dense slot, over a pass.
  static Floats pass(DataProvider& provider, int slot = 0, int number = 0) {
    Floats all;
    provider.startPass(number);
    while (const auto batch = provider.next()) {
      std::ranges::copy(batch->slots[slot].value.toVector<float>(), std::back_inserter(all));
    }
    return all;
  }

  std::unique_ptr<DataProvider> training() { return makeDataProvider(data_, model(), options_); }
  std::unique_ptr<DataProvider> validation() {
    return makeValidationProvider(data_, model(), options_);
  }

  FitOptions fromThisModel(bool isFineTuning) {
    saveFittedColumns(data_, folder_.path());
    return {.model = folder_.path(), .isFineTuning = isFineTuning};
  }

  ScratchFolder folder_;
  DataConfig data_;
  ProviderOptions options_{.batchSize = 100};
};

constexpr const char* kRowNumber = R"(slot { type: "target" column: "n" })";

TEST_F(Columns, NumbersAreScaledAndEmptyCellsFollowTheirRule) {
  fit("a,b\n1,0\n3,\n,8\n", R"(
      slot { name: "plain" type: "numbers" column: ["a", "b"] mark_missing: true }
      slot { name: "range" type: "numbers" column: "b" scale: "range" missing: "zero" }
      slot { name: "log" type: "numbers" column: "b" scale: "none" log: true })");
  const std::string rows = "B,A\n-2,4\nNA,\n";
  EXPECT_THAT(encode("plain", rows).value.toVector<float>(), isNear({2, -1.5, 0, 0, 0, 0, 1, 1}));
  EXPECT_THAT(encode("range", rows).value.toVector<float>(), isNear({-0.25, 0}));
  EXPECT_THAT(encode("log", rows).value.toVector<float>(), isNear({-std::log(3.F), std::log(3.F)}));
  EXPECT_THAT(errorOf([&] { encode("plain", "a,b\n1,2\n1,many\n"); }),
              AllOf(HasSubstr("new.csv, line 3"), HasSubstr("'b'"), HasSubstr("many")));
}

TEST_F(Columns, BucketsHoldEqualCounts) {
  fit(table("n,k", 8, [](int i) { return fmt::format("{},0", i); }), R"(
      slot { type: "numbers" column: "n" buckets: 4 }
      slot { name: "given" type: "numbers" column: ["n", "k"] boundary: [1, 5] })");
  EXPECT_THAT(idsOf(encode("n", "n,k\n-9,0\n2,0\n5,0\n99,0\n,0\n")), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(idsOf(encode("given", "n,k\n5,1\n")), ElementsAre(2, 5));
}

TEST_F(Columns, ATargetIsScaledBack) {
  fit("y,k\n10,0\n1000,0\n", R"(slot { type: "target" column: "y" log: true scale: "standard" })");
  const float fed = encode("y", "y,k\n250,0\n").value.toVector<float>().front();
  EXPECT_NEAR(targetValue(*findFittedSlot(data_, "y"), 0, fed), 250, 1e-3);
}

TEST_F(Columns, CategoriesHaveAnIdForTheUnseen) {
  fit("c,d\nx,x\ny,x\ny,z\n", R"(
      slot { type: "category" column: "c" }
      slot { name: "both" type: "category" column: ["c", "d"] bag: true min_count: 2 }
      slot { type: "cross" column: ["c", "d"] }
      slot { name: "key" type: "category" column: "d" keys: true })");
  EXPECT_THAT(names("c"), ElementsAre("<unk>", "y", "x"));
  EXPECT_THAT(names("both"), ElementsAre("<unk>", "c=y", "d=x"));
  const std::string rows = "c,d\n x ,x\nnew,other\n";
  EXPECT_THAT(idsOf(encode("c", rows)), ElementsAre(2, 0));
  EXPECT_THAT(idsOf(encode("both", rows)), ElementsAre(2));
  EXPECT_THAT(idsOf(encode("cross", rows)), ElementsAre(1, 0));
  EXPECT_THAT(*encode("key", rows).texts, ElementsAre("x", "other"));
}

TEST_F(Columns, TextBecomesWordsCharactersAndNgrams) {
  fit("text,k\n\"Émile, go\",0\n", R"(
      slot { name: "words" type: "words" ngrams: 2 }
      slot { name: "letters" type: "characters" max_length: 2 ngrams: 2 }
      slot { name: "shape" type: "words" shape: true }
      slot { name: "end" type: "words" suffix: 2 }
      slot { name: "start" type: "words" prefix: 2 })");
  EXPECT_THAT(names("words"), ElementsAre("<unk>", ",", ", go", "go", "émile", "émile ,"));
  EXPECT_THAT(names("letters"), ElementsAre("<unk>", "m", "É", "Ém"));
  EXPECT_THAT(names("shape"), ElementsAre("<unk>", ",", "Aa", "a"));
  EXPECT_THAT(names("end"), ElementsAre("<unk>", ",", "go", "le"));
  EXPECT_THAT(names("start"), ElementsAre("<unk>", ",", "go", "ém"));
  const Argument words = encode("words", "text,k\nGO on,0\n,0\n");
  EXPECT_THAT(idsOf(words), ElementsAre(3, 0, 0, 0));
  EXPECT_EQ(words.sequences.length(1), 1);
}

TEST_F(Columns, TargetTextSharesAVocabularyWithItsMarks) {
  fit("text,k\nb a b,0\n", R"(
      slot { name: "before" type: "words" start_token: true }
      slot { type: "words" end_token: true vocabulary_of: "before" })");
  EXPECT_THAT(names("text"), ElementsAre("<s>", "<e>", "<unk>", "b", "a"));
  EXPECT_THAT(idsOf(encode("before", "text,k\na c,0\n")), ElementsAre(kStartId, 4, 2));
  EXPECT_THAT(idsOf(encode("text", "text,k\na c,0\n")), ElementsAre(4, 2, kEndId));
  EXPECT_TRUE(isAnswer(*findFittedSlot(data_, "text")));
}

TEST_F(Columns, NumberedFeaturesKeepTheirNumbers) {
  fit("+1 1:1 4:2\n-1 2:1\n", R"(slot { type: "features" } slot { type: "label" })", {}, "a.svm");
  EXPECT_THAT(names("label"), ElementsAre("-1", "1"));
  const Argument row = encode("features", "1 4:0.5 9:1\n", "new.svm");
  EXPECT_EQ(row.width(), 5);
  EXPECT_THAT(idsOf(row), ElementsAre(4));
  EXPECT_THAT(row.sparse.values.toVector<float>(), ElementsAre(0.5));
}

TEST_F(Columns, ABatchHasSparseValuesUnlessAllAreOne) {
  fit("1 1:1\n1 2:3\n1 1:1\n1 2:1\n", R"(slot { type: "features" } shuffle: false)", {}, "a.svm");
  options_.batchSize = 3;
  const auto provider = training();
  provider->startPass(0);
  EXPECT_THAT(provider->next()->slots[0].sparse.values.toVector<float>(), ElementsAre(1, 3, 1));
  EXPECT_FALSE(provider->next()->slots[0].sparse.values);
}

TEST_F(Columns, HashingReadsNoRowsAndNeverChanges) {
  fit("1 |a x y:2 |b x\n", R"(
      slot { type: "features" hash: 1000 }
      slot { name: "b" type: "features" hash: 1000 namespaces: "b" }
      slot { name: "word" type: "category" column: "label" hash: 1000 }
      slot { type: "binary" })",
      {}, "train.vw");
  EXPECT_FALSE(data_.fitted().has_training_rows());
  // Saved models depend on these very numbers.
  EXPECT_THAT(idsOf(encode("features", "1 |a x y:2 |b x\n", "new.vw")), ElementsAre(632, 918, 272));
  EXPECT_THAT(idsOf(encode("b", "1 |a x y:2 |b x\n", "new.vw")), ElementsAre(272));
  EXPECT_THAT(idsOf(encode("word", "1 |a x\n", "new.vw")), ElementsAre(397));
}

TEST_F(Columns, ClassesAreSortedAndTagsSuitTheChunkEvaluator) {
  fit("n,y,several,tag\n10,b:1,p;q,B-NP O\n9.0,a:2,,B-VP\n", R"(
      slot { type: "label" column: "n" }
      slot { type: "label" column: "y" until: ":" positive: "a" }
      slot { type: "labels" column: "several" }
      slot { type: "tags" })");
  EXPECT_THAT(names("n"), ElementsAre("9", "10"));
  EXPECT_THAT(names("y"), ElementsAre("b", "a"));
  EXPECT_THAT(names("tag"), ElementsAre("B-NP", "I-NP", "B-VP", "I-VP", "O"));
  EXPECT_THAT(idsOf(encode("several", "several,k\nq|p|q,0\n")), ElementsAre(0, 1));
  EXPECT_THAT(errorOf([&] { encode("y", "y,k\nc,0\n"); }), HasSubstr("one of 'b', 'a'"));
  EXPECT_EQ(plainClassName("1.10"), "1.10");
  EXPECT_EQ(asChunkTags({"S-X", "O"})->scheme, "IOBES");
}

TEST_F(Columns, PatternsTakeWhatOtherSlotsLeave) {
  fit("x1,x2,y\n1,2,a\n2,1,b\n",
      R"(slot { type: "numbers" column: "*" } slot { type: "label" column: "Y" })");
  EXPECT_THAT(findFittedSlot(data_, "numbers")->slot().column(), ElementsAre("x1", "x2"));
}

TEST_F(Columns, WrongConfigsAreRefused) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"(slot { type: "number" column: "a" })", "did you mean 'numbers'"},
      {R"(slot { type: "numbers" })", "names no column"},
      {R"(slot { type: "numbers" column: "z*" })", "matches no column"},
      {R"(slot { type: "numbers" column: "a" boundary: [2, 1] })", "boundaries that rise"},
      {R"(slot { type: "category" column: "a" hash: 9 keys: true })", "at most one of"},
      {R"(slot { type: "words" column: "a" vocabulary_of: "b" })", "an earlier slot"},
      {R"(slot { type: "label" column: "b" })", "only 'x'"},
      {R"(slot { type: "label" column: "a" class_weight { name: "7" } })", "names '7'"},
      {R"(slot { type: "label" column: "a" } slot { type: "numbers" column: "a" })", "two slots"},
      {R"(slot { type: "label" column: "a" } validation { share: 20 })", "below 1"},
      {R"(slot { type: "label" column: "a" } validation { share: 1e-9 })", "none of the 2 rows"}};
  for (const auto& one : cases) {
    EXPECT_THAT(errorOf([&] { fit("a,b\n1,x\n2,x\n", one.first); }), HasSubstr(one.second));
  }
}

TEST_F(Columns, BadAndValidationRowsLeaveNoTraceInWhatIsFitted) {
  fit("day,c,n\n2024-01-01,x,1\n2024-01-02,bad,?!\n2024-01-03,x,3\n2024-02-01,late,99\n", R"(
      slot { type: "category" column: "c" } slot { type: "numbers" column: "n" }
      validation { by_time: "day" share: 0.25 })",
      {.maxBadRows = 1});
  EXPECT_THAT(names("c"), ElementsAre("<unk>", "x"));
  EXPECT_THAT(pass(*validation(), 1), ElementsAre(97));
}

TEST_F(Columns, SplitsPartTheRows) {
  const auto rows = table("n,group,y", 1000,
                          [](int i) { return fmt::format("{},{},{}", i, i / 10, i % 100 == 0); });
  const auto heldOut = [&](const std::string& rule) {
    fit(rows, fmt::format("{} validation {{ share: 0.2 {} }}", kRowNumber, rule));
    const Floats held = pass(*validation());
    Floats all = pass(*training());
    all.insert(all.end(), held.begin(), held.end());
    EXPECT_EQ(all.size(), 1000);
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), 1000);
    return held;
  };
  const auto multiplesOf = [](int step, const Floats& values) {
    return std::ranges::count_if(values, [&](float n) { return int(n) % step == 0; });
  };
  EXPECT_NEAR(heldOut("").size(), 200, 40);
  EXPECT_NE(heldOut(""), heldOut("seed: 2"));
  EXPECT_EQ(heldOut(R"(by_time: "n")").front(), 800);
  EXPECT_EQ(multiplesOf(100, heldOut(R"(by_class: "y")")), 2);
  const Floats groups = heldOut(R"(by_group: "group")");
  EXPECT_EQ(multiplesOf(10, groups) * 10, groups.size());
}

TEST_F(Columns, DownSampledNegativesKeepTheirShareOfTheWeight) {
  fit(table("y,w", 5000, [](int i) { return fmt::format("{},2", i % 10 == 0); }), R"(
      slot { type: "label" column: "y" keep_negatives: 0.25 } slot { type: "weight" column: "w" }
      validation { by_class: "y" share: 0.2 })");
  const Floats weights = pass(*training(), 1);
  const float positive = std::ranges::min(weights);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  EXPECT_NEAR(weights.size(), 400 + 900, 80);
  EXPECT_NEAR(positive * std::ranges::count(weights, positive) / total, 0.1, 0.01);
  EXPECT_NEAR(total / weights.size(), 2, 0.1);
  EXPECT_EQ(pass(*validation(), 1), Floats(1000, 2));
}

TEST_F(Columns, ClassWeightsNeedNoWeightSlot) {
  fit("y,k\na,0\na,0\na,0\nb,0\n", R"(
      slot { type: "label" column: "y" balance: true class_weight { name: "a" weight: 3 } }
      shuffle: false)");
  EXPECT_THAT(pass(*training(), 1), isNear({2, 2, 2, 2}));
}

TEST_F(Columns, RowsOfAQueryBecomeASequence) {
  fit("n,qid\n0,a\n1,a\n2,b\n",
      std::string(kRowNumber) + R"(slot { type: "query" sequences: true } shuffle: false)");
  const auto provider = training();
  provider->startPass(0);
  const Batch batch = *provider->next();
  EXPECT_EQ(batch.size, 2);
  EXPECT_THAT(batch.slots[0].sequences.offsets(), ElementsAre(0, 2, 3));
}

TEST_F(Columns, NeitherThreadsNorTheCacheChangeTheBatches) {
  const auto rows = [](int first) {
    return table("n,padding", 6000, [&](int i) { return fmt::format("{},{:200}", first + i, 0); });
  };
  fit(rows(0), std::string(kRowNumber) + "shuffle_megabytes: 0.05");
  const Floats wanted = pass(*training());
  EXPECT_EQ(std::set(wanted.begin(), wanted.end()).size(), 6000);
  EXPECT_FALSE(std::ranges::is_sorted(wanted));
  EXPECT_NE(pass(*training(), 0, 1), wanted);

  const int threads = threadCount();
  setThreadCount(5);
  options_.cacheFolder = folder_ / "cache";
  const auto provider = training();
  setThreadCount(threads);
  EXPECT_EQ(pass(*provider), wanted);
  EXPECT_EQ(provider->estimatedSamples(), 6000);
  const fs::path cache = *fs::directory_iterator(options_.cacheFolder);
  const auto written = fs::last_write_time(cache);
  EXPECT_EQ(pass(*training()), wanted);
  EXPECT_EQ(fs::last_write_time(cache), written);

  const std::string whole = readFile(cache, 1 << 20);
  std::string flipped = whole;
  flipped[whole.size() - 100] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, whole.size() - 1), std::string()}) {
    writeFile(cache, damaged);
    EXPECT_EQ(pass(*provider), wanted);
    EXPECT_EQ(readFile(cache, 1 << 20), whole);
  }

  writeFile(folder_ / "train.csv", rows(10000));
  EXPECT_EQ(std::ranges::min(pass(*provider)), 10000);
  options_.cacheFolder = folder_ / "train.csv" / "impossible";
  EXPECT_EQ(pass(*training()).size(), 6000);
}

TEST_F(Columns, AStartingModelIsKeptOrExtended) {
  const std::string slots = R"(slot { type: "category" column: "c" } slot { type: "label" }
                               slot { type: "numbers" column: "n" })";
  const std::string later = "c,label,n\nz,b,50\nnew,c,70\nnew,c,90\n";
  fit("c,label,n\ny,b,1\nz,d,3\n", slots);
  const FitOptions start = fromThisModel(true);

  fit(later, slots + "extend_vocabulary: true", start);
  EXPECT_THAT(names("c"), ElementsAre("<unk>", "y", "z", "new"));
  EXPECT_THAT(names("label"), ElementsAre("b", "d", "c"));
  EXPECT_EQ(findFittedSlot(data_, "n")->offset(0), 2);

  fit(later, slots, start);
  EXPECT_THAT(names("c"), ElementsAre("<unk>", "y", "z"));
  EXPECT_THAT(names("label"), ElementsAre("b", "c"));
  EXPECT_THAT(errorOf([&] { requireSameColumns(data_, start.model); }), HasSubstr("'label'"));
  EXPECT_THAT(errorOf([&] { fit(later, R"(slot { type: "words" column: "c" })", start); }),
              HasSubstr("a new name"));
}

TEST(TokenCounts, KeepsTheCommonInBoundedMemory) {
  TokenCounts counts(100);
  for (int i = 0; i < 10000; ++i) counts.add(i % 10 == 0 ? "common" : std::to_string(i));
  EXPECT_LE(counts.size(), 100);
  EXPECT_EQ(counts.of("common"), 1000);
}

TEST_F(Columns, FittedSettingsAreCheckedAgain) {
  fit("text\na b\n", R"(slot { type: "words" })");
  data_.mutable_fitted()->mutable_slot(0)->mutable_slot()->set_ngrams(-1);
  EXPECT_THAT(errorOf([&] { encode("text", "text\na b\n"); }), HasSubstr("ngrams is -1"));
}

TEST(StoredColumns, Version1StaysReadable) {
  EXPECT_THAT(findSlot(*readFittedColumns(kFixtures), "y")->token(), ElementsAre("no", "yes"));

  CacheReader cache({kFixtures / "cache.rows", 0x13905e737e99e304});
  PackedRows rows = *cache.next();
  EXPECT_THAT(takeRow(rows), ElementsAre(6, 1, 0, 0, 1, 1));
  EXPECT_FALSE(cache.next());
  EXPECT_TRUE(cache.wasWhole());
}

}  // namespace
}  // namespace paddle::test
