#include <csignal>
#include <numeric>
#include <set>
#include <thread>

#include "unittest/support.h"
#include "utils/atomic_write.h"
#include "utils/files.h"
#include "utils/layer_stack.h"
#include "utils/registry.h"

namespace paddle::test {
namespace {

namespace fs = std::filesystem;

TEST(Suggest, OffersNearMatchesElseTheKnownNames) {
  const std::vector<std::string> known = {"batch_norm", "concat", "exconv", "fc", "pool"};
  EXPECT_THAT(nearMatches("batchnorm", known), ElementsAre("batch_norm"));
  EXPECT_THAT(nearMatches("FC", known), ElementsAre("fc"));
  EXPECT_THAT(nearMatches("polo", known), ElementsAre("pool"));
  EXPECT_THAT(nearMatches("conv", known), ElementsAre("exconv"));
  EXPECT_EQ(unknownName("type", "fc_layer", known), "unknown type 'fc_layer'; did you mean 'fc'?");
  EXPECT_EQ(unknownName("type", "lstm", {"a", "b"}),
            "unknown type 'lstm'; expected one of 'a', 'b'");
}

TEST(Registry, RefusesANameTwice) {
  Registry<int> numbers("number");
  numbers.add("one", 1);
  EXPECT_EQ(numbers.get("one"), 1);
  EXPECT_EQ(errorOf([&] { numbers.add("one", 2); }), "number 'one' is registered twice");
}

TEST(Random, IsPhilox) {
  // Random123's known answer for a zero key and counter begins with 0x6627e8d5.
  EXPECT_EQ(Random(0).uniform(0), float(0x6627e8d5U >> 8) / (1 << 24));
}

TEST(Random, HasTheMomentsOfItsDistributions) {
  const Random random = Random(7).fork("moments");
  constexpr int kCount = 20000;
  double uniform = 0;
  double normal = 0;
  double squares = 0;
  for (int i = 0; i < kCount; ++i) {
    uniform += random.uniform(i) / kCount;
    normal += random.normal(i) / kCount;
    squares += std::pow(random.normal(i), 2) / kCount;
  }
  EXPECT_NEAR(uniform, 0.5, 0.01);
  EXPECT_NEAR(normal, 0, 0.03);
  EXPECT_NEAR(squares, 1, 0.03);
}

TEST(Random, ForksReachEveryPermutation) {
  std::set<std::vector<int64_t>> seen;
  for (uint64_t pass = 0; pass < 400; ++pass) seen.insert(Random(1).fork(pass).permutation(4));
  EXPECT_EQ(seen.size(), 24);
}

TEST(Files, ErrorsNameTheFile) {
  const ScratchFolder folder;
  EXPECT_THAT(errorOf([&] { readFile(folder / "absent", 10); }),
              AllOf(HasSubstr("absent"), HasSubstr("No such file")));
  writeFile(folder / "long", "12345");
  EXPECT_EQ(readFile(folder / "long", 5), "12345");
  EXPECT_THAT(errorOf([&] { readFile(folder / "long", 4); }), HasSubstr("limit of 4 bytes"));
  EXPECT_THAT(errorOf([] { writeFile("/dev/full", "x"); }), HasSubstr("No space left"));
}

TEST(Files, OnlyThoseOfDeadWritersAreAbandoned) {
  const ScratchFolder folder;
  const fs::path abandoned = folder / ".paddle-2147483647.partial";
  writeFile(abandoned, "");
  writeFile(folder / "notes", "");
  removeAbandonedFiles(abandoned.parent_path());
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(folder / "notes"));
}

TEST(StagedFolder, ReplacesAFolderOnlyOnCommit) {
  const ScratchFolder root;
  const fs::path folder = root / "deep/pass";
  const auto stage = [&](const std::string& file, bool commits) {
    StagedFolder staged(folder);
    writeFile(staged.path() / file, file);
    if (commits) staged.commit();
  };
  stage("first", true);
  stage("abandoned", false);
  EXPECT_TRUE(fs::exists(folder / "first"));
  stage("second", true);
  std::vector<fs::path> all(fs::recursive_directory_iterator(root / "deep"), {});
  EXPECT_THAT(all, ElementsAre(folder, folder / "second"));
}

TEST(LayerStack, ListsTheInnermostFirst) {
  {
    const LayerScope outer("forward", "group");
    const LayerScope inner("backward", "cell");
    EXPECT_EQ(layerStackTrace(),
              "Layer stack trace, innermost first:\n  backward of cell\n  forward of group");
  }
  EXPECT_EQ(layerStackTrace(), "");
}

TEST(LayerStack, IsPrintedWhenAnotherThreadCrashes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto crash = [] {
    installCrashHandler();
    const LayerScope scope("backward", "layer 'hidden' (fc)");
    std::thread([] { std::raise(SIGABRT); }).join();
  };
  EXPECT_EXIT(crash(), ::testing::KilledBySignal(SIGABRT), "backward of layer 'hidden' \\(fc\\)");
}

}  // namespace
}  // namespace paddle::test
