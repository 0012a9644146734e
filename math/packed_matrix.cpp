#include "math/packed_matrix.h"

namespace paddle {

PackedMatrix::PackedMatrix(const Factor& matrix) : matrix_(matrix) {}

void PackedMatrix::multiplyFrom(const Tensor& left, const Target& product) const {
  multiply(left, matrix_, product);
}

}  // namespace paddle
