#pragma once

#include <vector>

#include "gserver/layers/layer.h"

namespace paddle {

/// The first operands side by side; for images of one size that stacks their channels. A part may
/// instead be looked up, straight into its place: its operand is then ids, and the table comes
/// after the parts. The memo has those ids.
class Concat final : public LayerWith<std::vector<Tensor>> {
 public:
  /// Adds room for one more part.
  void append(int64_t size);
  int64_t startOf(int part) const { return parts_[part].begin; }
  int64_t sizeOf(int part) const { return parts_[part].end - parts_[part].begin; }
  void lookUp(int part, int tableOperand) { parts_[part].table = tableOperand; }

  Reach reach() const override { return Reach::Row; }
  std::vector<Tensor> forward(Forward& call) const override;
  void backward(const std::vector<Tensor>& ids, Backward& call) const override;

 private:
  struct Part {
    int64_t begin, end;
    int table = 0;  // none

    Tensor of(const Tensor& whole) const { return whole.columnRange(begin, end); }
  };

  int64_t width() const { return parts_.empty() ? 0 : parts_.back().end; }

  std::vector<Part> parts_;
};

}  // namespace paddle
