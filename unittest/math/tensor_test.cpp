#include "math/device.h"
#include "math/gradient.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

TEST(Tensor, ViewsShareMemory) {
  const Tensor whole = Tensor::of<float>({1, 2, 3, 4, 5, 6}).reshaped({2, 3}).to(isolatedDevice());
  const Tensor corner = whole.columnRange(1, 3);
  EXPECT_FALSE(corner.isContiguous() || whole.isSoleOwner());
  EXPECT_THAT(corner.toVector<float>(), ElementsAre(2, 3, 5, 6));
  corner.copyFrom(Tensor::of<float>({0, 0, 7, 8}));
  EXPECT_THAT(whole.rowRange(1, 2).toVector<float>(), ElementsAre(4, 7, 8));
}

TEST(IsolatedDevice, KeepsItsMemoryFromTheHost) {
  const Tensor hidden = Tensor::zeros(isolatedDevice(), {4});
  EXPECT_THAT(errorOf([&] { hidden.host<float>(); }), HasSubstr("host code cannot read"));
  EXPECT_THAT(errorOf([&] { copy(hidden, Tensor::zeros(cpu(), {4})); }),
              HasSubstr("device 'isolated' was given a tensor on device 'cpu'"));
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(*static_cast<volatile float*>(hidden.address()) = 1, "");
}

TEST(Arena, ReusesBlocksAndReportsExhaustion) {
  Arena arena([](int64_t bytes) { return bytes > 4096 ? nullptr : std::malloc(bytes); }, std::free);
  const void* first = arena.allocate(1000).get();
  EXPECT_EQ(arena.allocate(1010).get(), first);
  EXPECT_EQ(arena.reservedBytes(), 1024);
  EXPECT_THAT(errorOf([&] { arena.allocate(3 << 20); }), HasSubstr("out of memory: 3 MiB more"));
  EXPECT_EQ(arena.reservedBytes(), 0);
}

TEST(Arena, HoldsLittleMoreThanTheLargestOfManySizes) {
  for (const int64_t step : {-1000, 1000}) {
    Arena arena([](int64_t bytes) { return std::malloc(bytes); }, std::free);
    for (int64_t i = 0; i < 100; ++i) arena.allocate((step < 0 ? 101'000 : 2000) + i * step);
    EXPECT_LT(arena.reservedBytes(), 2 * 110'000);
    arena.trim();
  }
}

TEST(Gradient, StartsAtZeroWhateverItsMemoryHolds) {
  Gradient gradient(Tensor::of<float>({9, 9}));
  gradient.add(Tensor::of<float>({1, 2}));
  gradient.add(Tensor::of<float>({1, 2}));
  EXPECT_THAT(gradient.sum().toVector<float>(), ElementsAre(2, 4));
  gradient.clear();
  EXPECT_THAT(gradient.sum().toVector<float>(), ElementsAre(0, 0));
}

TEST(Ragged, RefusesOffsetsThatGoBack) {
  EXPECT_THAT(errorOf([] { Ragged({0, 3, 2}); }), HasSubstr("never decrease"));
}

}  // namespace
}  // namespace paddle::test
