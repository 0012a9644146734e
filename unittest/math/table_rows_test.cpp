#include "math/table_rows.h"

#include <map>

#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "math/row_moves.h"
#include "unittest/devices.h"
#include "unittest/draws.h"
#include "unittest/math/instruction_sets.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

constexpr int64_t kTableRows = 200;
constexpr int64_t kIds = 70;

/// Its rows lie apart, as those of a table do.
Tensor gappedOn(Device& device, int64_t rows, int64_t width, uint64_t seed) {
  return randomTensor({rows, width + 3}, seed).to(device).columnRange(1, width + 1);
}

Tensor idsOn(Device& device, int64_t least) {
  std::vector<int64_t> ids(kIds, least);
  for (int64_t i = 1; i < kIds; ++i) ids[i] = static_cast<int64_t>(Random(1).below(kTableRows, i));
  return Tensor::of(ids).to(device);
}

SparseRows patternOn(Device& device) {
  return {Ragged({0, 0, 60, 61, kIds}).to(device), idsOn(device, 0),
          randomTensor({kIds, 1}, 2).to(device), kTableRows};
}

std::vector<RowContribution> contributionsOn(Device& device, int64_t width) {
  return {{gappedOn(device, kIds, width, 3), idsOn(device, -1)},
          {.values = gappedOn(device, 4, width, 4), .pattern = patternOn(device)}};
}

std::vector<Tensor> resultsOn(Device& device, int64_t width) {
  const Tensor table = gappedOn(device, kTableRows, width, 5);
  std::vector<Tensor> results;
  for (const Write write : {Write::Assign, Write::Add}) {
    gatherRows(table, idsOn(device, -1),
               {results.emplace_back(gappedOn(device, kIds, width, 6)), write});
    for (const SparseRows& left : {patternOn(device), patternOn(device).with({})}) {
      multiplySparse(left, table, {results.emplace_back(gappedOn(device, 4, width, 7)), write});
    }
  }
  addTransposedProduct(patternOn(device), gappedOn(device, 4, width, 9),
                       results.emplace_back(gappedOn(device, kTableRows, width, 10)));
  const auto [rows, sums] = sumRows(contributionsOn(device, width));
  putRows(sums, rows, results.emplace_back(table));
  const RowSums listed = sumRowsForUpdate(contributionsOn(device, width));
  putRows(listed.sums, listed.rows, results.emplace_back(gappedOn(device, kTableRows, width, 8)));
  return results;
}

TEST(TableRows, TunedKernelsAgreeWithThePlainOnes) {
  for (const int64_t width : {1, 2, 3, 4, 8, 16, 31, 150}) {
    const std::vector<Tensor> want = resultsOn(isolatedDevice(), width);
    const auto check = [&](Device& device) {
      const std::vector<Tensor> got = resultsOn(device, width);
      for (size_t i = 0; i < want.size(); ++i)
        EXPECT_TRUE(allClose(got[i], want[i])) << width << " " << i;
    };
    forEachInstructionSet([&] { check(cpu()); });
    check(gpuUnderTest());
  }
}

TEST(TableRows, FieldsMoveTogetherAsTheyDoAlone) {
  const auto check = [](Device& device) {
    for (const int64_t width : {1, 2, 5, 16}) {
      const Tensor rows = rowNumbersOn(device, {7, 199, 0, 31});
      std::vector<Tensor> fields;
      std::vector<Tensor> tiles;
      for (const int64_t own : {width, width, int64_t{3}, width}) {
        fields.push_back(gappedOn(device, kTableRows, own, fields.size()));
        tiles.push_back(Tensor::zeros(device, {rows.rows(), own}));
      }
      std::vector<FieldTile> all;
      all.reserve(fields.size());
      for (size_t i = 0; i < fields.size(); ++i) all.push_back({fields[i], tiles[i]});
      takeOutRows(all, rows);
      std::vector<Tensor> want;
      for (const auto& [field, tile] : all) {
        EXPECT_TRUE(allClose(tile, takeRows(field, rows), 0)) << width;
        tile.copyFrom(randomTensor(tile.shape(), 20 + want.size()));
        putRows(tile, rows, want.emplace_back(field.clone()));
      }
      putBackRows(all, rows);
      for (size_t i = 0; i < want.size(); ++i)
        EXPECT_TRUE(allClose(fields[i], want[i], 0)) << width;
    }
  };
  forEachInstructionSet([&] { check(cpu()); });
  check(gpuUnderTest());
}

TEST(TableRows, ThreadsThatShareOutTheColumnsGiveTheWholeProduct) {
  Draws draws(1);
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> columns;
  while (offsets.size() <= 300) {
    offsets.push_back(offsets.back() + draws.among({0, 1, 8, 41, 70}));
    while (std::ssize(columns) < offsets.back()) columns.push_back(draws.between(0, 4999));
  }
  const SparseRows valued{Ragged(offsets), Tensor::of(columns),
                          randomTensor({std::ssize(columns), 1}, 2), 5000};
  const int threadsBefore = threadCount();
  setThreadCount(3);
  for (const SparseRows& left : {valued, valued.with({})}) {
    for (const Write write : {Write::Assign, Write::Add}) {
      const auto productOn = [&](Device& device) {
        Tensor product = gappedOn(device, left.rows(), 2, 3);
        multiplySparse(left.to(device), gappedOn(device, left.width, 2, 4), {product, write});
        return product;
      };
      const Tensor want = productOn(isolatedDevice());
      forEachInstructionSet([&] { EXPECT_TRUE(allClose(productOn(cpu()), want)); });
    }
  }
  setThreadCount(threadsBefore);
}

TEST(TableRows, SharesHoldEachRowOnceWithItsWholeSum) {
  Gradient whole(cpu(), {kTableRows, 5});
  for (const RowContribution& each : contributionsOn(cpu(), 5)) whole.addRows(each);
  const Tensor joined = Tensor::zeros(cpu(), {kTableRows, 5});
  for (int share = 0; share < 3; ++share) {
    const auto [rows, sums] = sumRows(whole.rowContributions(), {share, 3});
    EXPECT_GT(rows.rows(), 0);
    EXPECT_TRUE(allClose(takeRows(joined, rows), Tensor::zeros(cpu(), sums.shape()), 0));
    putRows(sums, rows, joined);
  }
  EXPECT_TRUE(allClose(joined, whole.sum()));
}

TEST(TableRows, ComeInTheOrderOfTheirFirstIds) {
  forEachInstructionSet([] {
    for (const int64_t count : {0, 1, 7, 3000}) {
      Draws draws(count);
      std::vector<int64_t> ids = {4'294'967'294, -1};
      while (std::ssize(ids) < count) ids.push_back(draws.between(0, 1500) << draws.among({0, 20}));
      ids.resize(count);
      std::vector<int64_t> rows;
      std::map<int64_t, float> times;
      for (const int64_t id : ids) {
        if (id >= 0 && times[id]++ == 0) rows.push_back(id);
      }
      const RowContribution ones{Tensor::of(std::vector<float>(count, 1)), Tensor::of(ids)};
      const RowSums got = sumRows({&ones, 1});
      ASSERT_EQ(got.rows.toVector<int64_t>(), rows);
      for (size_t i = 0; i < rows.size(); ++i) ASSERT_EQ(got.sums.host<float>()[i], times[rows[i]]);
    }
  });
}

TEST(TableRows, StampsOutliveTheRangeOfTheirClock) {
  const Tensor stamps = Tensor::zeros(cpu(), {3, 1});
  renewStamps(stamps, Tensor::of<int64_t>({2}), 0xFFFFFFFE);
  EXPECT_THAT(renewStamps(stamps, Tensor::of<int64_t>({2, 0}), 5).toVector<float>(),
              ElementsAre(7, 5));
}

}  // namespace
}  // namespace paddle::test
