#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "math/tensor.h"

namespace paddle {

/// One level of sequence structure: sequence i holds the rows from offsets[i] up to offsets[i + 1].
/// Immutable, and cheap to copy.
class Ragged {
 public:
  Ragged() = default;  ///< no sequences at all; converts to false
  /// `offsets` starts at 0 and never decreases.
  explicit Ragged(const std::vector<int64_t>& offsets);

  explicit operator bool() const { return static_cast<bool>(host_); }
  int64_t count() const { return host_.size() - 1; }
  int64_t rows() const { return offsets().back(); }

  /// The host always has the offsets, since they decide shapes and loop bounds.
  std::span<const int64_t> offsets() const { return host_.host<const int64_t>(); }
  /// The same offsets, for kernels.
  const Tensor& onDevice() const { return onDevice_; }
  Ragged to(Device& device) const;

 private:
  Tensor host_;
  Tensor onDevice_;
};

}  // namespace paddle
