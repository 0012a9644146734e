#pragma once

#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// A matrix inside a kernel: `rows[r][c]`.
template <class T>
struct RowsOf {
  T* data;
  int64_t stride;
  int64_t cols;

  PADDLE_HOST_DEVICE T* operator[](int64_t row) const { return data + row * stride; }
};

using FloatRows = RowsOf<float>;
using IdRows = RowsOf<int64_t>;

}  // namespace paddle
