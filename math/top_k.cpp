#include "math/top_k.h"

#include <glog/logging.h>

#include "math/kernels/top_k.h"
#include "math/launch.h"

namespace paddle {

TopK topK(const Tensor& matrix, int64_t k) {
  CHECK(k >= 1 && k <= matrix.cols());
  Device& device = matrix.device();
  TopK best{Tensor::empty(device, {matrix.rows(), k}, DType::Int64),
            Tensor::empty(device, {matrix.rows(), k})};
  launch(device, matrix.rows(), 4 * matrix.cols(),
         TopKOfRow{rowsOf(matrix, device), rowsOf(best.values, device),
                   rowsOf<int64_t>(best.ids, device)});
  return best;
}

}  // namespace paddle
