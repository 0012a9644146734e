#pragma once

#include "gserver/layers/layer.h"
#include "math/primitives.h"

namespace paddle {

struct ConvMemo {
  Tensor images;
  Tensor weights;
};

/// Convolves the images of operand 0 with the filters of operand 1.
class Conv final : public LayerWith<ConvMemo> {
 public:
  explicit Conv(const Convolution& planar) : planar_(planar) {}

  Reach reach() const override { return Reach::Row; }

  int64_t filters() const { return planar_.out.count; }
  int64_t inputSize() const { return planar_.inputSize(); }
  int64_t outputSize() const { return planar_.outputSize(); }
  Convolution shapeIn(const Layouts& layouts) const;

  LayoutNeeds layoutNeeds() const override {
    return {LayoutNeeds::Kind::Chooses, planar_.in.count, planar_.out.count};
  }
  ConvMemo forward(Forward& call) const override { return forwardWith({}, call); }
  ConvMemo forwardWith(const Epilogue& epilogue, Forward& call) const;
  void convolveInto(const Tensor& output, const Epilogue& epilogue, const Forward& call) const;
  void backward(const ConvMemo& memo, Backward& call) const override;

 private:
  Convolution planar_;
};

}  // namespace paddle
