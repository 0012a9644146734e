#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "gserver/layers/weight_products.h"
#include "math/packed_matrix.h"

namespace paddle {

/// For the steps of a loop, on one thread, while the weights stay as they are.
class LoopProducts final : public WeightProducts {
 public:
  void multiply(const Tensor& rows, const Factor& weights, const Target& product) override;
  void addGradient(const Tensor& left, const Tensor& right, const Target& gradient) override;

  /// Adds the gradients that are still owed.
  void finish();

 private:
  struct Packed {
    Tensor source;  // held, so that no other tensor gets its address
    PackedMatrix matrix;
  };

  struct Owed {
    Tensor gradient;
    std::vector<Tensor> lefts;
    std::vector<Tensor> rights;
    int64_t rows = 0;

    void settle();
  };

  std::map<std::tuple<void*, int64_t, int64_t, bool>, Packed> packed_;
  std::vector<Owed> owed_;
};

}  // namespace paddle
