#pragma once

#include <optional>
#include <vector>

#include "math/product_rows.h"
#include "math/sparse.h"
#include "math/tensor.h"

namespace paddle {

/// A part of a table's gradient that touches only some of its rows. With `ids`, row r of `values`
/// belongs to row ids[r], or to none for -1. With `pattern`, it is the pattern's transpose times
/// `values`.
struct RowContribution {
  Tensor values;
  Tensor ids;
  SparseRows pattern;
};

/// A sum of gradients that starts at zero without being zeroed: the first contribution overwrites.
/// Contributions to a few rows wait in a list, so that an optimizer need not see the other rows.
class Gradient {
 public:
  Gradient() = default;
  /// The memory is allocated when it is first needed.
  Gradient(Device& device, const Shape& shape) : device_(&device), shape_(shape) {}
  /// Sums into `storage`, whose present values count only if `write` says to add.
  explicit Gradient(Tensor storage, Write write = Write::Assign)
      : device_(&storage.device()),
        shape_(storage.shape()),
        sum_(std::move(storage)),
        written_(write == Write::Add) {}

  bool hasContributions() const { return written_ || product_ || !rows_.empty(); }
  bool hasMemory() const { return static_cast<bool>(sum_); }

  /// Where to put the next contribution, which must cover every element.
  Target next();
  void add(const Tensor& contribution);
  /// Keeps the contribution's tensors, which must not change afterwards.
  void addRows(RowContribution contribution) { rows_.push_back(std::move(contribution)); }
  /// If it is the first contribution and `suitsBlocks`, it is not computed until it is needed, so
  /// that an optimizer can take it as it is. Its tensors must not change before then, or `settle`.
  void addProduct(TransposedProduct product);
  /// Moves all of `other` into this one.
  void absorb(Gradient& other);

  /// Whether `rowContributions` are all there is.
  bool touchesOnlyRows() const { return !written_ && !product_; }
  const std::vector<RowContribution>& rowContributions() const { return rows_; }
  /// Null unless a product that waits is all there is.
  const TransposedProduct* onlyProduct() const {
    return product_ && rows_.empty() ? &*product_ : nullptr;
  }
  /// Computes a product that waits.
  void settle();

  /// The sum so far, over all rows. A caller may add to it in place.
  const Tensor& sum();
  /// Hands the sum over and leaves this gradient at zero, without memory.
  Tensor take();
  /// Back to zero; costs nothing.
  void clear() {
    written_ = false;
    product_.reset();
    rows_.clear();
  }

 private:
  Device* device_ = nullptr;
  Shape shape_;
  Tensor sum_;
  bool written_ = false;
  std::vector<RowContribution> rows_;
  std::optional<TransposedProduct> product_;  // never with `written_`
};

}  // namespace paddle
