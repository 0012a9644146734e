#include "math/strided.h"

#include "unittest/support.h"

namespace paddle::test {
namespace {

using Ids = std::vector<int64_t>;

TEST(Strided, TransposesSlicesMirrorsAndRepeats) {
  for (Device* device : {&cpu(), &isolatedDevice()}) {
    const StridedView all(Tensor::of(Ids{1, 2, 3, 4, 5, 6}).to(*device), {2, 3});
    const auto values = [](const StridedView& view) {
      return packedCopy(view).toVector<int64_t>();
    };
    EXPECT_EQ(values(all.permuted({1, 0})), (Ids{1, 4, 2, 5, 3, 6}));
    EXPECT_EQ(values(all.sliced(1, 0, 2, 2)), (Ids{1, 3, 4, 6}));
    EXPECT_EQ(values(all.reversed(1)), (Ids{3, 2, 1, 6, 5, 4}));
    EXPECT_EQ(values(all.sliced(1, 2, 2, 0)), (Ids{3, 3, 6, 6}));
    EXPECT_EQ(values(all.sliced(0, 1, 1).sliced(1, 1, 1)), (Ids{5}));
    EXPECT_EQ(values(all.sliced(0, 2, 0)), Ids());
  }
}

TEST(Strided, AddsToAPartOfRowsThatLieApart) {
  const Tensor wide = Tensor::of<float>({1, 2, 3, 4, 5, 6, 7, 8}).reshaped({2, 4});
  copyStrided({Tensor::of<float>({10, 20, 30, 40}), {2, 2}},
              StridedView(wide.columnRange(1, 4)).sliced(1, 1, 2), Write::Add);
  EXPECT_THAT(wide.toVector<float>(), ElementsAre(1, 2, 13, 24, 5, 6, 37, 48));
}

TEST(Strided, TheCpuAgreesWithThePlainKernel) {
  const Shape shape{3, 37, 35, 41};
  const Tensor source = randomTensor(shape, 1);
  const Tensor before = randomTensor(shape, 2);
  for (const std::vector<int>& axes : {std::vector{0, 1, 2, 3}, {0, 2, 3, 1}, {3, 2, 1, 0}}) {
    for (const Write write : {Write::Assign, Write::Add}) {
      const auto resultOn = [&](Device& device) {
        const StridedView from = StridedView(source.to(device)).reversed(2).permuted(axes);
        const Tensor result = before.clone().to(device);
        copyStrided(from.sliced(1, 0, 33), StridedView(result, from.shape()).sliced(1, 2, 33),
                    write);
        return result;
      };
      EXPECT_TRUE(allClose(resultOn(cpu()), resultOn(isolatedDevice()), 0));
    }
  }
}

}  // namespace
}  // namespace paddle::test
