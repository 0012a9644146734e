#include "math/lambda_rank.h"

#include <glog/logging.h>

#include "math/kernels/lambda_rank.h"
#include "math/launch.h"

namespace paddle {
namespace {

constexpr int64_t kWorkPerItem = 100;  // a few logarithms and powers, or a step of a sort

int64_t meanLength(const Ragged& lists) {
  return 1 + lists.rows() / std::max<int64_t>(1, lists.count());
}

RankedView rankedViewOf(const RankedLists& ranked) {
  const int64_t rows = ranked.lists.rows();
  CHECK(ranked.scores.size() == rows && ranked.relevances.size() == rows &&
        ranked.idealOrder.size() == rows);
  const Device& device = ranked.scores.device();
  return {device.data<int64_t>(ranked.lists.onDevice()), rowsOf(ranked.scores, device),
          rowsOf(ranked.relevances, device), device.data<int64_t>(ranked.idealOrder), ranked.depth};
}

}  // namespace

Tensor orderWithinSequences(const Tensor& column, const Ragged& sequences) {
  CHECK_EQ(column.size(), sequences.rows());
  Device& device = column.device();
  Tensor order = Tensor::empty(device, {sequences.rows()}, DType::Int64);
  launch(device, sequences.count(), kWorkPerItem * meanLength(sequences),
         OrderWithinSequences{device.data<int64_t>(sequences.onDevice()), rowsOf(column, device),
                              device.data<int64_t>(order)});
  return order;
}

void ndcgOfLists(const RankedLists& ranked, const Tensor& result) {
  CHECK_EQ(result.size(), ranked.lists.rows());
  Device& device = result.device();
  const Tensor order = orderWithinSequences(ranked.scores, ranked.lists);
  launch(device, ranked.lists.count(), kWorkPerItem * ranked.depth + meanLength(ranked.lists),
         NdcgOfLists{rankedViewOf(ranked), device.data<int64_t>(order), rowsOf(result, device)});
}

void addLambdas(const RankedLists& ranked, int64_t sortSize, float scale, const Tensor& gradient) {
  CHECK_EQ(gradient.size(), ranked.lists.rows());
  Device& device = gradient.device();
  const int64_t length = meanLength(ranked.lists);
  launch(device, ranked.lists.count(), kWorkPerItem * length * std::min(length, sortSize),
         AddLambdas{rankedViewOf(ranked), sortSize, scale, rowsOf(gradient, device)});
}

}  // namespace paddle
