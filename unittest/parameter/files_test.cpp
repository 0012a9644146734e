#include "utils/files.h"
#include "parameter/parameter_file.h"
#include "parameter/state_file.h"
#include "proto/parameter_config.pb.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

using std::filesystem::path;

std::string contentOf(const path& file) { return readFile(file, 1 << 20); }

template <class... Values>
std::string bytesOf(Values... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof values) + ...);
}

std::string header(int32_t format, uint32_t bytesPerValue, uint64_t count) {
  return bytesOf(format, bytesPerValue, count);
}

Parameter parameterOver(const Tensor& storage) {
  ParameterConfig config;
  config.set_name("w");
  config.set_size(storage.size());
  config.add_dims(storage.rows());
  config.add_dims(storage.cols());
  Parameter parameter(config);
  parameter.setValueStorage(storage);
  return parameter;
}

class ParameterFile : public ::testing::Test {
 protected:
  std::vector<float> load(const std::string& content) {
    writeFile(file, content);
    loadParameter(parameter, file);
    return parameter.value().toVector<float>();
  }

  const std::string oneToSix = bytesOf(1.F, 2.F, 3.F, 4.F, 5.F, 6.F);
  ScratchFolder folder;
  path file = folder / "w";
  Parameter parameter = parameterOver(Tensor::zeros(isolatedDevice(), {2, 3}));
};

TEST_F(ParameterFile, HasTheLegacyLayout) {
  EXPECT_THAT(load(header(0, 4, 6) + oneToSix + "ignored"), ElementsAre(1, 2, 3, 4, 5, 6));
  saveParameter(parameter, file);
  EXPECT_EQ(contentOf(file), header(0, 4, 6) + oneToSix);
}

TEST_F(ParameterFile, ReadsDoublesAndTransposedWeights) {
  EXPECT_THAT(load(header(0, 8, 6) + bytesOf(0.1, 2., 3., 4., 5., 6.)),
              ElementsAre(0.1F, 2, 3, 4, 5, 6));
  EXPECT_THAT(load(header(1, 4, 6) + oneToSix), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST_F(ParameterFile, RoundTripsLargeAndStridedValues) {
  for (Device* device : {&cpu(), &isolatedDevice()}) {
    const Tensor table = randomTensor({301, 500}, 1).to(*device);
    for (const Tensor& values : {table, table.columnRange(3, 450)}) {
      saveParameter(parameterOver(values), file);
      Parameter loaded = parameterOver(Tensor::zeros(*device, values.shape()));
      loadParameter(loaded, file);
      EXPECT_TRUE(allClose(loaded.value(), values, 0));
    }
  }
}

TEST_F(ParameterFile, BadFilesAreNamedAndChangeNothing) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "it has 0 bytes; expected a header of 16 bytes and 6 values"},
      {header(0, 4, 6) + oneToSix.substr(0, 21), "it holds 5 values; expected 6"},
      {header(0, 8, 6) + oneToSix, "it holds 3 values; expected 6"},
      {header(0, 4, 1ULL << 60) + oneToSix, "1152921504606846976 values; the config expects 6"},
      {header(0, 2, 6) + oneToSix, "format 0 and 2 bytes per value"},
      {header(7, 4, 6) + oneToSix, "format 7"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(errorOf([&] { load(bad.first); }),
                AllOf(HasSubstr("parameter 'w'"), HasSubstr(file), HasSubstr(bad.second)));
    EXPECT_THAT(parameter.value().toVector<float>(), ::testing::Each(0));
  }
  EXPECT_THAT(errorOf([&] { loadParameter(parameter, folder / "absent"); }),
              AllOf(HasSubstr("parameter 'w'"), HasSubstr("absent: No such file")));
}

const path kVersion1 = UNITTEST_DIR "/parameter/data/state_v1.bin";

TEST(StateFile, ReadsVersion1) {
  const StateReader state(kVersion1);
  const Tensor tensor = Tensor::zeros(isolatedDevice(), {3});
  state.readTensor("tensor", tensor);
  EXPECT_THAT(tensor.toVector<float>(), ElementsAre(1, -2, 0.5));
  EXPECT_EQ(state.readInteger("integer"), -(int64_t{1} << 40));
  EXPECT_EQ(state.readDouble("double"), 0.1);
  EXPECT_THAT(state.readDoubles("doubles"), ElementsAre(1.5, -2.5));
  EXPECT_THAT(state.readDoubles("none"), ElementsAre());
  EXPECT_EQ(state.readText("text"), "adam");
  EXPECT_TRUE(state.has("none"));
  EXPECT_FALSE(state.has("other"));
}

TEST(StateFile, WritesVersion1) {
  const ScratchFolder folder;
  StateWriter state(folder / "state");
  state.writeInteger("integer", -(int64_t{1} << 40));
  state.writeDouble("double", 0.1);
  state.writeDoubles("doubles", {1.5, -2.5});
  state.writeDoubles("none", {});
  state.writeTensor("tensor", Tensor::of<float>({1, -2, 0.5}).to(isolatedDevice()));
  state.writeText("text", "adam");
  state.close();
  EXPECT_EQ(contentOf(folder / "state"), contentOf(kVersion1));
}

TEST(StateFile, RefusesEveryTruncationAndEveryChangedByte) {
  const ScratchFolder folder;
  const path file = folder / "state";
  const auto errorFor = [&](const std::string& content) {
    File::create(file).write(std::as_bytes(std::span(content)));
    return errorOf([&] { StateReader{file}; });
  };
  const std::string whole = contentOf(kVersion1);
  for (size_t i = 0; i < whole.size(); ++i) {
    EXPECT_THAT(errorFor(whole.substr(0, i)), AllOf(HasSubstr(file), HasSubstr("cut short")));
    std::string changed = whole;
    changed[i] ^= 2;
    const bool isInVersion = i >= 8 && i < 16;
    EXPECT_THAT(errorFor(changed),
                AllOf(HasSubstr(file), HasSubstr(isInVersion ? "newer Paddlewheel" : "damaged")));
  }
}

TEST(StateFile, NamesAMissingOrMisfittingEntry) {
  const StateReader state(kVersion1);
  EXPECT_THAT(errorOf([&] { state.readInteger("other"); }),
              HasSubstr("state_v1.bin has no entry 'other'"));
  EXPECT_THAT(errorOf([&] { state.readTensor("tensor", Tensor::zeros(cpu(), {4})); }),
              HasSubstr("entry 'tensor' holds 3 values; expected 4"));
  EXPECT_THAT(errorOf([&] { state.readDouble("doubles"); }), HasSubstr("2 values; expected 1"));
  EXPECT_THAT(errorOf([&] { state.readInteger("text"); }),
              HasSubstr("entry 'text' holds text; expected integers"));
}

}  // namespace
}  // namespace paddle::test
