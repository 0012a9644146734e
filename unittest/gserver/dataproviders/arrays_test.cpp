#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <numeric>

#include "gserver/dataproviders/data_provider.h"
#include "proto/data_config.pb.h"
#include "proto/model_config.pb.h"
#include "unittest/support.h"
#include "utils/files.h"

namespace paddle::test {
namespace {

using namespace std::string_literals;
using ::testing::UnorderedElementsAreArray;

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::string bigEndian(const std::vector<T>& values) {
  std::string bytes = raw(values);
  for (auto at = bytes.begin(); at != bytes.end(); at += sizeof(T))
    std::reverse(at, at + sizeof(T));
  return bytes;
}

std::string npy(const std::string& dtype, const std::string& shape, const std::string& values,
                bool fortran = false, char version = 1) {
  const std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n",
                                       dtype, fortran ? "True" : "False", shape);
  const std::string length = raw<uint32_t>({uint32_t(dict.size())}).substr(0, version == 1 ? 2 : 4);
  return "\x93NUMPY"s + version + '\0' + length + dict + values;
}

std::string idx(char type, const std::vector<uint32_t>& shape, const std::string& values) {
  return "\0\0"s + type + char(shape.size()) + bigEndian(shape) + values;
}

/// An IDX file of the bytes 1 to 6 in three rows, as `gzip` packs it.
const std::string kGzipped =
    raw<uint8_t>({31, 139, 8,  0,  0,  0,   0,  0,  2,  3, 99, 96, 224, 96,  98, 96, 96, 96,
                  6,  98,  38, 70, 38, 102, 22, 86, 54, 0, 60, 64, 199, 130, 18, 0,  0,  0});

std::string countingFloats(int count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0);
  return npy("<f4", fmt::format("({},)", count), raw(values));
}

class Arrays : public ::testing::Test {
 protected:
  /// Adds a data layer and the file that feeds it. The last two are more fields, in text format.
  void add(const std::string& name, const std::string& content, const std::string& layer = "",
           const std::string& array = "") {
    writeFile(folder / name, content);
    merge(fmt::format("layers {{ name: '{}' type: 'data' {} }}", name, layer), model);
    merge(
        fmt::format("array {{ layer: '{}' file: '{}' {} }}", name, (folder / name).string(), array),
        data);
  }

  static void merge(const std::string& text, google::protobuf::Message& message) {
    ASSERT_TRUE(google::protobuf::TextFormat::MergeFromString(text, &message));
  }

  std::unique_ptr<DataProvider> open(const ProviderOptions& options = {100, false}) {
    fillDataShapes(data, model);
    return makeDataProvider(data, model, options);
  }

  /// All of a config with this one array.
  Tensor load(const std::string& content, const std::string& layer = "",
              const std::string& array = "") {
    model.Clear();
    data.Clear();
    add("x", content, layer, array);
    const auto provider = open();
    provider->startPass(0);
    return provider->next().value().slots[0].value;
  }

  std::vector<float> floats(const std::string& content, const std::string& layer = "",
                            const std::string& array = "") {
    return load(content, layer, array).toVector<float>();
  }

  std::string refusal(const std::string& content, const std::string& layer = "",
                      const std::string& array = "") {
    return errorOf([&] { load(content, layer, array); });
  }

  static std::vector<float> passOf(DataProvider& provider, int pass) {
    std::vector<float> all;
    provider.startPass(pass);
    while (const auto batch = provider.next()) {
      for (const float value : batch->slots[0].value.toVector<float>()) all.push_back(value);
    }
    return all;
  }

  ScratchFolder folder;
  ModelConfig model;
  DataConfig data;
};

TEST_F(Arrays, GiveSlotsWithNoRowsOnceTheyHaveEndedInATestOfSeveralSources) {
  add("a", countingFloats(2));
  add("b", countingFloats(1));
  DataConfig both;
  both.set_type("multi");
  for (const ArrayConfig& array : data.array()) {
    *both.add_sub_data_configs()->add_array() = array;
    model.add_sub_models()->add_input_layer_names(array.layer());
  }
  data = both;
  EXPECT_THAT(passOf(*open({.batchSize = 2, .isTraining = false}), 0), ElementsAre(0, 1));
}

TEST_F(Arrays, ReadsEveryIdxType) {
  EXPECT_THAT(floats(idx(0x08, {1, 2}, "\x01\xFE")), ElementsAre(1, 254));
  EXPECT_THAT(floats(idx(0x09, {1, 2}, "\x01\xFE")), ElementsAre(1, -2));
  EXPECT_THAT(floats(idx(0x0B, {1, 2}, bigEndian<int16_t>({300, -2}))), ElementsAre(300, -2));
  EXPECT_THAT(floats(idx(0x0C, {1, 2}, bigEndian<int32_t>({70000, -2}))), ElementsAre(70000, -2));
  EXPECT_THAT(floats(idx(0x0D, {1, 2}, bigEndian<float>({0.5, -2}))), ElementsAre(0.5, -2));
  EXPECT_THAT(floats(idx(0x0E, {1, 2}, bigEndian<double>({0.5, -2}))), ElementsAre(0.5, -2));
}

TEST_F(Arrays, ReadsNumPyTypesOrdersAndVersions) {
  EXPECT_THAT(floats(npy("|b1", "(1, 2)", "\1\0"s)), ElementsAre(1, 0));
  EXPECT_THAT(floats(npy("<u8", "(1, 2)", raw<uint64_t>({1ULL << 63, 2}))), ElementsAre(0x1p63, 2));
  EXPECT_THAT(floats(npy(">i8", "(1L, 2L)", bigEndian<int64_t>({-3, 2}))), ElementsAre(-3, 2));
  EXPECT_THAT(floats(npy("<f2", "(1, 3)", raw<uint16_t>({0xC100, 0x0001, 0x7BFF}))),
              ElementsAre(-2.5, 0x1p-24, 65504));
  EXPECT_THAT(floats(npy("|u1", "(2, 3)", "\1\4\2\5\3\6", true)), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(floats(npy("|u1", "(1, 2)", "\1\2", false, 2)), ElementsAre(1, 2));
  EXPECT_THAT(floats(npy("|u1", "(1, 2)", "\1\2", false, 3)), ElementsAre(1, 2));
}

TEST_F(Arrays, ReadsGzipAndNoticesAnyCut) {
  EXPECT_THAT(floats(kGzipped), ElementsAre(1, 2, 3, 4, 5, 6));
  for (const std::string& whole :
       {kGzipped, npy("|u1", "(1, 2)", "\1\2"), idx(8, {1, 2}, "\1\2")}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      EXPECT_THAT(refusal(whole.substr(0, length)), HasSubstr((folder / "x").string())) << length;
    }
  }
  std::string damaged = kGzipped;
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_THAT(refusal(damaged), HasSubstr("gzip data is damaged"));
}

TEST_F(Arrays, SubtractsTheMeanBeforeRounding) {
  EXPECT_THAT(
      floats(npy("<f8", "(2,)", raw<double>({1e12 + 1, 1e12 - 3})), "", "mean: 1e12 std: 2"),
      ElementsAre(0.5, -1.5));
  EXPECT_THAT(floats(idx(8, {1, 35}, std::string(35, 7)), "", "mean: 1 std: 4"),
              ::testing::Each(1.5));
}

TEST_F(Arrays, OneValueASampleIsAnIdUnlessTheSizeIsOne) {
  const std::string integers = npy("<i4", "(2, 1)", raw<int32_t>({4, 0}));
  EXPECT_THAT(load(integers).toVector<int64_t>(), ElementsAre(4, 0));
  EXPECT_EQ(model.layers(0).size(), 5);
  EXPECT_THAT(floats(integers, "size: 1"), ElementsAre(4, 0));
  EXPECT_THAT(floats(integers, "", "std: 2"), ElementsAre(2, 0));

  const std::string reals = npy("<f4", "(2,)", raw<float>({4, 0}));
  EXPECT_THAT(floats(reals), ElementsAre(4, 0));
  EXPECT_THAT(load(reals, "size: 10").toVector<int64_t>(), ElementsAre(4, 0));

  EXPECT_EQ(load(idx(8, {2}, "\0\0"s)).type(), DType::Int64);
}

TEST_F(Arrays, ImagesGiveTheirSides) {
  const auto sides = [&] {
    const LayerConfig& layer = model.layers(0);
    return std::vector{layer.size(), layer.height(), layer.width()};
  };
  load(idx(8, {1, 2, 3}, std::string(6, 1)));
  EXPECT_THAT(sides(), ElementsAre(6, 2, 3));
  load(idx(8, {1, 3, 5, 2}, std::string(30, 1)));
  EXPECT_THAT(sides(), ElementsAre(30, 5, 2));
  load(idx(8, {1, 5, 6, 3}, std::string(90, 1)));
  EXPECT_THAT(sides(), ElementsAre(90, 5, 6));
}

TEST_F(Arrays, MovesChannelsFirst) {
  const std::string image = idx(8, {1, 1, 3, 2}, "\1\4\2\5\3\6");
  EXPECT_THAT(floats(image, "", "channels_last: true"), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(floats(image, "height: 1 width: 3"), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(floats(image), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(Arrays, BadValuesAreLocated) {
  EXPECT_THAT(refusal(npy("<f4", "(2, 2)", raw<float>({0, 0, 0, NAN}))),
              HasSubstr("/x: sample 1, value 1 (both from 0): found nan"));
  EXPECT_THAT(refusal(npy("<f8", "(1,)", raw<double>({1e300}))), HasSubstr("found 1e+300"));
  EXPECT_THAT(refusal(idx(8, {3}, "\1\2\12"), "size: 10"),
              AllOf(HasSubstr("sample 2 (from 0): found 10"), HasSubstr("0 to 9")));
  EXPECT_THAT(refusal(npy("<f4", "(1,)", raw<float>({0.5})), "size: 3"), HasSubstr("found 0.5"));
  EXPECT_THAT(refusal(idx(9, {1}, "\xFF")), AllOf(HasSubstr("found -1"), HasSubstr("`size: 1`")));
}

TEST_F(Arrays, BadFilesSayWhatTheyAre) {
  EXPECT_THAT(refusal("PK\3\4"), HasSubstr(".npz"));
  EXPECT_THAT(refusal("\x80\4\x95..."), HasSubstr("pickle"));
  EXPECT_THAT(refusal("1,2,3\n"), HasSubstr("neither an IDX nor a NumPy"));
  EXPECT_THAT(refusal(npy("|O", "(1,)", "")), HasSubstr("pickled Python objects"));
  EXPECT_THAT(refusal(npy("<c8", "(1,)", "")), HasSubstr("'<c8'"));
  EXPECT_THAT(refusal(npy("<f4", "(0, 3)", "")), HasSubstr("no samples"));
  EXPECT_THAT(refusal(npy("<f4", "()", "abcd")), HasSubstr("a single number"));
  EXPECT_THAT(refusal(npy("<f4", "(-1,)", "")), HasSubstr("not a tuple of lengths"));
  EXPECT_THAT(refusal(idx(8, {~0U, ~0U, ~0U}, "")), HasSubstr("its header promises"));
  EXPECT_THAT(refusal(idx(8, {1, 2}, "\1\2\3")), HasSubstr("goes on after its array"));
}

TEST_F(Arrays, MustFitTheirLayers) {
  const std::string image = idx(8, {1, 2, 3}, std::string(6, 1));
  EXPECT_THAT(refusal(image, "size: 5"), HasSubstr("6 values for each sample, but data layer 'x'"));
  EXPECT_THAT(refusal(image, "height: 3 width: 2"), HasSubstr("images of 2 x 3"));
  EXPECT_THAT(refusal(image, "", "std: 0"), HasSubstr("std above 0"));
  EXPECT_THAT(refusal(image, "", "channels_last: true"), HasSubstr("[N, H, W, C]"));
  EXPECT_THAT(refusal(idx(8, {1}, "\1"), "size: 3", "mean: 1"), HasSubstr("only to dense"));
}

TEST_F(Arrays, MustMatchTheInputsAndEachOther) {
  add("x", countingFloats(3));
  add("label", idx(8, {2}, "\0\1"s));
  EXPECT_THAT(errorOf([&] { open(); }), HasSubstr("label has 2 samples, but"));
  data.mutable_array(1)->set_layer("lable");
  EXPECT_THAT(errorOf([&] { open(); }), AllOf(HasSubstr("'lable'"), HasSubstr("label")));
  data.mutable_array(1)->set_layer("x");
  EXPECT_THAT(errorOf([&] { open(); }), HasSubstr("'x' has two arrays"));
  data.mutable_array()->RemoveLast();
  EXPECT_THAT(errorOf([&] { open(); }), HasSubstr("no array feeds data layer 'label'"));
}

TEST_F(Arrays, ShuffleDependsOnlyOnSeedAndPass) {
  add("x", countingFloats(50));
  const std::vector<float> inOrder = passOf(*open({7, false}), 0);
  EXPECT_TRUE(std::ranges::is_sorted(inOrder));

  const auto provider = open({7, true});
  const std::vector<float> first = passOf(*provider, 0);
  EXPECT_THAT(first, UnorderedElementsAreArray(inOrder));
  EXPECT_NE(first, inOrder);
  EXPECT_NE(passOf(*provider, 1), first);
  EXPECT_EQ(passOf(*provider, 2), passOf(*open({7, true}), 2));
  EXPECT_NE(passOf(*open({.batchSize = 7, .random = Random(2)}), 0), first);

  data.set_shuffle(true);
  EXPECT_EQ(passOf(*open({7, false}), 0), first);
  EXPECT_EQ(passOf(*open({.batchSize = 7, .neverShuffle = true}), 0), inOrder);
}

TEST_F(Arrays, ShuffledSlotsStayTogetherAndConstantsFollow) {
  add("x", countingFloats(5));
  add("label", idx(8, {5}, "\0\1\2\3\4"s));
  merge("layers { name: 'weight' type: 'data' }", model);
  data.add_constant_slots(0.25);
  const auto provider = open({3, true});
  provider->startPass(0);
  for (const int64_t size : {3, 2}) {
    const Batch batch = provider->next().value();
    EXPECT_EQ(batch.size, size);
    EXPECT_THAT(batch.slots[0].value.toVector<float>(),
                ::testing::ElementsAreArray(batch.slots[1].value.toVector<int64_t>()));
    EXPECT_EQ(batch.slots[2].value.toVector<float>(), std::vector<float>(size, 0.25));
  }
  EXPECT_FALSE(provider->next());
}

TEST_F(Arrays, WarnsOfSettingsThatDoNothing) {
  add("x", countingFloats(1));
  merge("usage_ratio: 0.5 data_ratio: 1 shuffle: true", data);
  ::testing::internal::CaptureStderr();
  open();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("`usage_ratio` has no effect"), Not(HasSubstr("data_ratio")),
                    Not(HasSubstr("shuffle"))));
}

}  // namespace
}  // namespace paddle::test
