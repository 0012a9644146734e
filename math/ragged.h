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
  explicit Ragged(std::initializer_list<int64_t> offsets) : Ragged(std::vector(offsets)) {}

  explicit operator bool() const { return shared_ != nullptr; }
  int64_t count() const { return std::ssize(offsets()) - 1; }
  int64_t rows() const { return offsets().back(); }
  int64_t length(int64_t sequence) const { return offsets()[sequence + 1] - offsets()[sequence]; }

  /// The host always has the offsets, since they decide shapes and loop bounds.
  std::span<const int64_t> offsets() const { return shared_->offsets; }
  /// The same offsets, for kernels.
  const Tensor& onDevice() const { return shared_->onDevice; }
  Ragged to(Device& device) const;

  /// The first `count` sequences.
  Ragged first(int64_t count) const;

  /// Where each sequence lists a grid in row-major order: the grid's extents. Otherwise empty.
  std::span<const int64_t> grid() const { return shared_->grid; }
  Ragged withGrid(std::vector<int64_t> extents) const;

  /// For sub-sequences: the number of each sample's first one, and then their count. Rows alone
  /// cannot tell which sample an empty one belongs to. Empty if the maker did not say.
  std::span<const int64_t> sampleStarts() const { return shared_->sampleStarts; }
  Ragged withSampleStarts(std::vector<int64_t> starts) const;

 private:
  struct Shared {
    Tensor onHost;
    Tensor onDevice;
    std::span<const int64_t> offsets;
    std::vector<int64_t> grid;
    std::vector<int64_t> sampleStarts;
  };

  explicit Ragged(Shared shared) : shared_(std::make_shared<const Shared>(std::move(shared))) {}

  std::shared_ptr<const Shared> shared_;
};

}  // namespace paddle
