#include <fmt/core.h>

#include <list>
#include <set>

#include "parameter/key_admission.h"
#include "parameter/state_file.h"
#include "proto/parameter_config.pb.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

/// The rules of docs/growing-tables.md, on lists whose latest key is last.
class PlainAdmission {
 public:
  PlainAdmission(int minCount, size_t mostRows, size_t mostWaiting)
      : minCount_(minCount), mostRows_(mostRows), mostWaiting_(mostWaiting) {}

  bool has(int64_t key) const { return std::ranges::count(rows_, key) > 0; }

  void train(const std::vector<int64_t>& batch) {
    for (const int64_t key : batch) {
      if (rows_.remove(key) > 0) rows_.push_back(key);
      if (waiting_.remove(key) > 0) waiting_.push_back(key);
    }
    for (const int64_t key : batch) {
      if (has(key) || counts_[key]++ > 0) continue;
      waiting_.push_back(key);
      if (waiting_.size() <= mostWaiting_) continue;
      counts_.erase(waiting_.front());
      waiting_.pop_front();
    }
    for (const int64_t key : batch) {
      if (has(key) || counts_[key] < minCount_) continue;
      counts_.erase(key);
      waiting_.remove(key);
      rows_.push_back(key);
      if (rows_.size() > mostRows_) rows_.pop_front();
    }
  }

 private:
  int minCount_;
  size_t mostRows_, mostWaiting_;
  std::list<int64_t> rows_, waiting_;
  std::map<int64_t, int> counts_;
};

TEST(KeyAdmission, CountsAndEvictsAsThePlainRulesDoAlsoAcrossASave) {
  const ScratchFolder folder;
  std::vector<std::string> texts(150);
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = fmt::format("{:08}", i);
  for (const bool areTexts : {false, true}) {
    for (const int bytes : {0, 7200}) {
      TableGrowth growth;
      growth.set_min_count(3);
      growth.set_max_megabytes(bytes / double(1 << 20));
      const int text = areTexts ? 8 : 0;
      PlainAdmission plain(3, bytes == 0 ? 150 : 5400 / (32 + 148 + text),
                           bytes == 0 ? 150 : 1800 / (36 + text));
      const auto keyOf = [&](int64_t i) {
        return areTexts ? Key::ofText(texts[i]) : Key::ofNumber((i - 1) * (int64_t{1} << 40));
      };
      KeyAdmission admission(growth, areTexts);
      std::map<int64_t, int64_t> owners;
      for (int step = 0; step < 200; ++step) {
        std::vector<int64_t> batch(12);
        std::vector<Key> keys(12);
        for (int i = 0; i < 12; ++i) keys[i] = keyOf(batch[i] = Random(step).below(150, i));
        std::vector<int64_t> rows(12);
        admission.index().find(keys, rows);
        for (const int64_t i : admission.admit(keys, rows, Admission::ByCount, 148).admitted) {
          owners[rows[i]] = batch[i];
        }
        plain.train(batch);
        for (int i = 0; i < 12; ++i) {
          ASSERT_EQ(rows[i] >= 0, plain.has(batch[i])) << "step " << step;
          ASSERT_TRUE(rows[i] < 0 || owners.at(rows[i]) == batch[i]);
        }
        if (step != 100) continue;
        StateWriter entries(folder / "keys", kKeysFile);
        admission.save(entries, "");
        entries.close();
        admission = KeyAdmission(growth, areTexts);
        admission.load(StateReader(folder / "keys", kKeysFile), "");
      }
      EXPECT_EQ(admission.index().size(), owners.size());
    }
  }
}

TEST(KeyIndex, KeepsApartKeysThatHaveOneHash) {
  constexpr int kCount = 200'000;  // enough for a few pairs of equal 32-bit hashes
  KeyIndex index;
  std::vector<Key> keys(kCount);
  std::vector<uint32_t> hashes(kCount);
  for (int i = 0; i < kCount; ++i) {
    keys[i] = Key::ofNumber(int64_t(Random(1).fork(i).key()));
    hashes[i] = keys[i].hash;
    index.add(keys[i]);
  }
  std::ranges::sort(hashes);
  ASSERT_NE(std::ranges::adjacent_find(hashes), hashes.end());
  std::vector<int64_t> rows(kCount);
  index.find(keys, rows);
  for (int i = 0; i < kCount; ++i) ASSERT_EQ(rows[i], i);
}

TEST(TextPool, ClosesTheGapsThatOtherLengthsCannotUse) {
  constexpr int kCount = 100;
  const auto textOf = [](int i) { return std::string(i / 10, char('a' + i % 26)); };
  TextPool pool;
  GrowingArray<uint64_t> handles;
  for (int i = 0; i < kCount; ++i) handles.append(pool.add(textOf(i)));
  for (int i = kCount; i < 50 * kCount; ++i) {
    ASSERT_EQ(pool[handles[i % kCount]], textOf(i - kCount));
    pool.remove(handles[i % kCount]);
    handles[i % kCount] = pool.add(textOf(i));
    pool.tidy(handles);
    ASSERT_LE(pool.bytesSpanned(), pool.bytesInUse() * 5 / 4 + 4096);
  }
}

TEST(KeyIndex, RefusesAFileWithAKeyTwice) {
  const ScratchFolder folder;
  StateWriter entries(folder / "keys", kKeysFile);
  entries.writeText("keys", std::string("\1\0a\1\0a", 6));
  entries.close();
  EXPECT_THAT(
      errorOf([&] { KeyIndex(true).load(StateReader(folder / "keys", kKeysFile), "keys"); }),
      HasSubstr("/keys is damaged: entry 'keys' has a key twice"));
}

ModelConfig embedding(const std::string& attributes) {
  return parseModel(R"(layers { name: "key" type: "data" holds_keys: true }
                       layers { type: "embedding" size: 2 param_attr { name: "t" )" +
                    attributes + "}}");
}

std::vector<float> lookUp(NeuralNetwork& network, const Argument& keys, PassType pass) {
  return network.forward({keys}, pass).front().value.toVector<float>();
}

TEST(GrowingTable, StartsEachRowFromItsKeyAndTheSeedAlone) {
  const auto trained = [](const std::vector<int64_t>& keys, NetworkOptions options) {
    NeuralNetwork network(embedding(""), std::move(options));
    network.randParameters();
    lookUp(network, ids(keys), PassType::Train);
    return lookUp(network, ids({-1, 0, INT64_MIN, 5}), PassType::Test);
  };
  const std::vector<float> values = trained({-1, 0, INT64_MIN}, {});
  EXPECT_EQ(std::set(values.begin(), values.end()).size(), 7);
  EXPECT_THAT(std::vector(values.begin() + 6, values.end()), ElementsAre(0, 0));
  EXPECT_EQ(trained({9, INT64_MIN, 0, 0, -1}, {.device = &isolatedDevice()}), values);
  EXPECT_NE(trained({-1, 0, INT64_MIN}, {.seed = 2}), values);
}

TEST(GrowingTable, ShowsInitialValuesForUnseenKeysAndChangesNothingInTests) {
  NeuralNetwork network(embedding(R"(growth { min_count: 2 unseen: "initial" })"));
  network.randParameters();
  Argument words = ids({1, 0});
  words.texts = std::make_shared<std::vector<std::string>>(std::vector<std::string>{"", "b"});
  const std::vector<float> unseen = lookUp(network, words, PassType::Test);
  EXPECT_NE(unseen[0], unseen[2]);
  for (const int size : {0, 4}) {
    EXPECT_EQ(lookUp(network, words, PassType::Test), unseen);
    EXPECT_EQ(lookUp(network, words, PassType::Train), unseen);
    EXPECT_EQ(parameterNamed(network, "t").size(), size);
  }
  EXPECT_THAT(errorOf([&] { lookUp(network, ids({1}), PassType::Test); }),
              HasSubstr("parameter 't': its keys are strings, but it is given integers"));
}

TEST(GrowingTable, NeverTakesARowThatTheBatchUses) {
  NeuralNetwork network(embedding("growth { max_megabytes: 0.0001 }"));  // two rows of 40 bytes
  const std::vector<float> first = lookUp(network, ids({1, 2, 3}), PassType::Train);
  EXPECT_THAT(std::vector(first.begin() + 4, first.end()), ElementsAre(0, 0));
  const std::vector<float> second = lookUp(network, ids({3, 1}), PassType::Train);
  EXPECT_NE(second[0], 0);
  EXPECT_EQ(second[2], first[0]);
  EXPECT_THAT(lookUp(network, ids({2}), PassType::Test), ElementsAre(0, 0));
}

TEST(GrowingTable, RefusesWhatCannotWork) {
  const std::string keys = R"(layers { name: "key" type: "data" holds_keys: true })";
  const std::string table = keys + R"(layers { type: "embedding" size: 2 param_attr { name: "t" )";
  const std::map<std::string, std::string> messages = {
      {table + "is_static: true }}", "parameter 't': a table that grows cannot be static"},
      {table + R"(update_hooks { type: "pruning" } }})",
       "'t': a table that grows cannot be pruned"},
      {table + "growth { min_count: 0 } }}", "'t': min_count is 0"},
      {table + "growth { max_megabytes: -1 } }}", "'t': max_megabytes is -1"},
      {table + R"(growth { unseen: "zero" } }})", "'zeros'"},
      {table + "size: 8 }}", "'t' has size 8, but the input holds keys"},
      {table + R"(}} layers { type: "fc" size: 2 param_attr { name: "t" } })",
       "'t' is a table that grows, so only an embedding of keys can use it"},
      {table + R"(}} output_layer_names: "key")", "'key' holds keys, so it cannot be an output"},
      {keys + R"(layers { type: "fc" size: 2 })",
       "input 'key' holds keys, which only an embedding"},
      {R"(layers { type: "data" size: 5 } layers { type: "embedding" size: 2 param_attr { growth {} } })",
       "which only the table of an embedding of keys can have"},
  };
  for (const auto& entry : messages) {
    EXPECT_THAT(errorOf([&] { NeuralNetwork(parseModel(entry.first)); }), HasSubstr(entry.second));
  }
}

}  // namespace
}  // namespace paddle::test
