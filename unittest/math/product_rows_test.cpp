#include "math/product_rows.h"

#include <atomic>

#include "math/cpu/threads.h"
#include "math/device.h"
#include "math/gradient.h"
#include "math/lanes.h"
#include "math/primitives.h"
#include "unittest/math/instruction_sets.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

class OnThreeThreads : public ::testing::Test {
 protected:
  OnThreeThreads() { setThreadCount(3); }
  ~OnThreeThreads() override { setThreadCount(availableCores()); }
};

using Balancing = OnThreeThreads;
using WaitingProduct = OnThreeThreads;

TEST_F(Balancing, GivesEachItemToOneThread) {
  for (const int threads : {1, 2, 3, 5}) {
    for (const int count : {0, 1, 4, 1000}) {
      std::vector<std::atomic<int>> visits(count);
      SharedItems items(count, threads);
      runLanes(threads, [&](int thread) { items.work(thread, [&](int64_t i) { ++visits[i]; }); });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count);
    }
  }
}

TransposedProduct drawProduct(int64_t samples, int64_t rows, int64_t cols) {
  return {randomTensor({samples, rows + 3}, 1).columnRange(2, rows + 2),
          randomTensor({samples, cols + 1}, 2).columnRange(0, cols)};
}

Tensor plainly(const TransposedProduct& product) {
  Device& plain = isolatedDevice();
  Tensor result = Tensor::empty(plain, {product.left.cols(), product.right.cols()});
  multiply(transposed(product.left.to(plain)), product.right.to(plain), result);
  return result.to(cpu());
}

TEST_F(WaitingProduct, IsTheProductOnceItIsRead) {
  forEachInstructionSet([] {
    for (const Shape& lengths : {Shape{1, 157, 257}, Shape{7, 1031, 33}, Shape{21, 145, 240}}) {
      const TransposedProduct product = drawProduct(lengths[0], lengths[1], lengths[2]);
      Gradient gradient(cpu(), {lengths[1], lengths[2]});
      gradient.addProduct(product);
      ASSERT_NE(gradient.onlyProduct(), nullptr);
      EXPECT_TRUE(allClose(gradient.sum(), plainly(product), 1e-4F));
    }
  });
}

TEST_F(WaitingProduct, AddsUpWithWhatComesBeforeAndAfter) {
  const TransposedProduct product = drawProduct(3, 200, 200);
  const Tensor once = plainly(product);
  Gradient gradient(cpu(), once.shape());
  Gradient other(cpu(), once.shape());
  gradient.addProduct(product);
  gradient.addProduct(product);
  other.addProduct(product);
  gradient.absorb(other);
  EXPECT_EQ(gradient.onlyProduct(), nullptr);
  EXPECT_FALSE(other.hasContributions());

  std::vector<float> thrice = once.toVector<float>();
  for (float& value : thrice) value *= 3;
  EXPECT_TRUE(allClose(gradient.sum(), Tensor::of(thrice).reshaped(once.shape()), 1e-4F));
}

}  // namespace
}  // namespace paddle::test
