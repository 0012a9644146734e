// The type "simple", alone and as the sources of the type "multi".

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "gserver/dataproviders/data_provider.h"
#include "proto/data_config.pb.h"
#include "proto/model_config.pb.h"
#include "unittest/support.h"
#include "utils/files.h"

namespace paddle::test {
namespace {

using namespace std::string_literals;
using Values = std::vector<float>;

template <class Message>
Message parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

std::vector<Batch> batchesOfPass(DataProvider& provider, int pass = 0) {
  std::vector<Batch> batches;
  provider.startPass(pass);
  while (auto batch = provider.next()) batches.push_back(*batch);
  return batches;
}

std::vector<Values> valuesOf(const std::vector<Batch>& batches, size_t slot) {
  std::vector<Values> values;
  values.reserve(batches.size());
  for (const Batch& batch : batches) values.push_back(batch.slots.at(slot).value.toVector<float>());
  return values;
}

class TextSources : public ::testing::Test {
 protected:
  /// The fields of a source that reads `content`.
  std::string source(const std::string& content, const std::string& fields) {
    const std::filesystem::path path = folder / fmt::format("{}.txt", ++files);
    writeFile(path, content);
    return fmt::format("type: 'simple' file_names: '{}' {}", path.string(), fields);
  }

  static std::unique_ptr<DataProvider> open(const std::string& dataText,
                                            const std::string& modelText,
                                            const ProviderOptions& options) {
    const auto data = parse<DataConfig>(dataText);
    auto model = parse<ModelConfig>(modelText);
    fillDataShapes(data, model);
    return makeDataProvider(data, model, options);
  }

  ScratchFolder folder;
  int files = 0;
};

class Simple : public TextSources {
 protected:
  std::vector<Batch> read(const std::string& content, const std::string& fields = "feat_dim: 2",
                          const ProviderOptions& options = {.batchSize = 9, .neverShuffle = true}) {
    return batchesOfPass(*open(source(content, fields),
                               "layers { name: 'x' type: 'data' size: 2 }"
                               "layers { name: 'label' type: 'data' size: 3 }",
                               options));
  }
};

TEST_F(Simple, EverySpellingOfAFileReadsAlike) {
  for (const std::string& content :
       {"2 0.5 -1\n0 3 4\n"s, "2\t0.5\t-1\r\n0\t3\t4"s, "2 .5 -1.\r0 3 4\r"s,
        "\xEF\xBB\xBF  2   5e-1 -1 \n\n \t\n0.0 +3 4\n\n"s,
        "2 0.5" + std::string(200000, ' ') + "-1\n0 3 4"}) {
    const std::vector<Batch> batches = read(content);
    ASSERT_THAT(valuesOf(batches, 0), ElementsAre(Values{0.5, -1, 3, 4}));
    EXPECT_THAT(batches[0].slots[1].value.toVector<int64_t>(), ElementsAre(2, 0));
  }
}

TEST_F(Simple, ABadLineIsLocated) {
  const std::pair<std::string, std::string> cases[] = {
      {"1 2", "found 1 values after the label; expected 2"},
      {"1 2 3 4", "found 3 values after the label; expected 2"},
      {"1,2,3", "the label is \"1,2,3\""},
      {"3 0 0", "the label: found 3; expected an id"},
      {"0.5 0 0", "the label: found 0.5"},
      {"1 0 2,5", "value 2 is \"2,5\""},
      {"1 nan 0", "value 1 is \"nan\""},
      {"1 1e39 0", "value 1 is \"1e39\""},
      {"1\0 "s, "the file is binary or UTF-16"},
      {std::string(2 << 20, '1'), "the line is longer than"}};
  for (const auto& each : cases) {
    EXPECT_THAT(errorOf([&] { read("0 0 0\r\n\r\n" + each.first); }),
                HasSubstr(".txt:3: " + each.second));
  }
}

TEST_F(Simple, TheSettingsMustFitTheInputs) {
  const auto errorFor = [&](const char* fields) { return errorOf([&] { read("", fields); }); };
  EXPECT_THAT(errorFor(""), HasSubstr("feat_dim is 0"));
  EXPECT_THAT(errorFor("feat_dim: 2 context_len: 1"),
              HasSubstr("is 6, but the first input, 'x', has size 2"));
  EXPECT_THAT(errorFor("feat_dim: 2 context_len: -1"), HasSubstr("context_len is -1"));
}

TEST_F(Simple, ShufflesOneBufferAtATime) {
  std::string content;
  for (int i = 0; i < 40; ++i) content += fmt::format("0 {0} {0}\n", i);
  Values order;
  for (const Values& batch : valuesOf(read(content, "feat_dim: 2 buffer_capacity: 10", {5}), 0)) {
    order.insert(order.end(), batch.begin(), batch.end());
  }
  EXPECT_EQ(order.size(), 80);
  EXPECT_FALSE(std::ranges::is_sorted(order));
  EXPECT_TRUE(std::ranges::is_sorted(order, {}, [](float value) { return int(value) / 10; }));
}

/// Two sub-networks, whose dense slots are 0 and 2. The second also has a constant, in slot 4.
class Multi : public TextSources {
 protected:
  /// A source whose samples have the values from 0 to `samples` - 1.
  std::string counting(int samples, const std::string& fields) {
    std::string content;
    for (int i = 0; i < samples; ++i) content += fmt::format("0 {}\n", i);
    return fmt::format("sub_data_configs {{ {} }}", source(content, "feat_dim: 1 " + fields));
  }

  std::string two(int samples, const std::string& fields, int others,
                  const std::string& otherFields) {
    const std::string first = counting(samples, fields);
    return "type: 'multi' " + first + counting(others, "constant_slots: 7 " + otherFields);
  }

  const std::string model = R"(
    type: "multi_nn"
    layers [{ name: "b" type: "data" size: 2 }, { name: "a" type: "data" }, { name: "c" type: "data" },
            { name: "d" type: "data" size: 1 }, { name: "e" type: "data" }]
    sub_models [{ name: "root" }, { name: "one" input_layer_names: ["a", "b"] },
                { name: "two" layer_names: ["c", "d", "e"] }])";
};

TEST_F(Multi, AMainSourceEndsThePassAndAnotherRestarts) {
  const std::string data = two(7, "data_ratio: 1", 5, "data_ratio: 2 is_main_data: false");
  const auto batches = batchesOfPass(*open(data, model, {.batchSize = 7, .neverShuffle = true}));
  EXPECT_THAT(valuesOf(batches, 0),
              ElementsAre(Values{0, 1}, Values{2, 3}, Values{4, 5}, Values{6}));
  EXPECT_THAT(valuesOf(batches, 2),
              ElementsAre(Values{0, 1, 2, 3}, Values{4}, Values{0, 1, 2, 3}, Values{4}));
  EXPECT_THAT(valuesOf(batches, 4)[0], ElementsAre(7, 7, 7, 7));
  EXPECT_EQ(batches[1].size, 3);
  EXPECT_EQ(batchesOfPass(*open(two(7, "", 3, ""), model, {.batchSize = 4})).size(), 2);
}

TEST_F(Multi, RestartsDependOnlyOnThePass) {
  const std::string data = two(30, "", 10, "is_main_data: false");
  const auto provider = open(data, model, {.batchSize = 20});
  const std::vector<Values> first = valuesOf(batchesOfPass(*provider, 0), 2);
  const std::vector<Values> second = valuesOf(batchesOfPass(*provider, 1), 2);
  EXPECT_EQ(valuesOf(batchesOfPass(*open(data, model, {.batchSize = 20}), 1), 2), second);
  std::set<Values> orders(first.begin(), first.end());
  orders.insert(second.begin(), second.end());
  EXPECT_EQ(orders.size(), 6);
}

TEST_F(Multi, ATestGoesOnUntilEverySourceHasEnded) {
  for (const int others : {0, 1}) {
    const auto batches = batchesOfPass(*open(two(3, "", others, "is_main_data: false"), model,
                                             {.batchSize = 4, .isTraining = false}));
    ASSERT_EQ(batches.size(), 2);
    EXPECT_EQ(batches[0].size, 2 + others);
    const Arguments& slots = batches[1].slots;
    ASSERT_EQ(slots.size(), 5);
    EXPECT_EQ(slots[2].value.shape(), (Shape{0, 1}));
    EXPECT_TRUE(slots[3].holdsIds());
    EXPECT_EQ(slots[3].rows() + slots[4].rows(), 0);
  }
}

TEST_F(Multi, RefusesSourcesThatCannotWork) {
  const std::string side = "is_main_data: false";
  const std::pair<std::string, std::string> cases[] = {
      {two(1, "", 1, "data_ratio: 9"), "source 1 has data_ratio 1 of 10"},
      {two(1, "data_ratio: 0", 1, ""), "data_ratio is 0"},
      {two(1, side, 1, side), "no source has is_main_data"},
      {two(1, "", 0, side), "source 2 is not main data, and has no samples"},
      {two(1, "", 1, "context_len: -1"), "source 2: context_len is -1"},
      {two(1, "", 1, "") + " constant_slots: 1", "expected them on its sources"},
      {"type: 'multi' sub_data_configs [{ type: 'multi' }, {}]", "itself of type 'multi'"},
      {source("", ""), "2 network(s) and the data 1 source(s)"}};
  for (const auto& each : cases) {
    EXPECT_THAT(errorOf([&] { batchesOfPass(*open(each.first, model, {.batchSize = 4})); }),
                HasSubstr(each.second));
  }
}

TEST_F(Multi, NeedsPythonIfASourceDoes) {
  EXPECT_FALSE(needsPython(parse<DataConfig>(two(1, "", 1, ""))));
  EXPECT_TRUE(
      needsPython(parse<DataConfig>("type: 'multi' sub_data_configs [{}, { type: 'py' }]")));
}

}  // namespace
}  // namespace paddle::test
