#pragma once

#include "gserver/layers/definition.h"
#include "gserver/layers/tensor/shapes.h"
#include "math/tensor_math.h"

namespace paddle {

/// How a layer on tensors stands among the others, whose values are rows. It reads each input in
/// that input's `dims`. A row of its output is the axes after the last free one or, with none free,
/// after the first; each id is a row.
class TensorForm {
 public:
  struct Input {
    Lengths dims;
    ValueShape shape;
    bool isWeight;

    /// Its rows are its first axis, which is free.
    bool isRowByRow() const;
  };

  explicit TensorForm(const Inference& layer);

  /// `leader` is the input whose first axis is the output's, or -1.
  void setOutput(Lengths dims, ValueShape::Kind kind, int leader);
  /// The first input that has a free first axis and the rank of `output`, or -1.
  int firstAlignedWith(const Lengths& output) const;
  /// Of an output that is made of the inputs' values. An Error if they are floats and ids.
  ValueShape::Kind sharedKind() const;

  /// The last part of a shape rule.
  void describe(Inference& layer) const;
  std::vector<ValueId> operands(Lowering& graph) const;

  const std::vector<Input>& inputs() const { return inputs_; }
  std::vector<Lengths> inputDims() const;
  const Lengths& outputDims() const { return output_; }
  ValueShape::Kind kind() const { return kind_; }
  int64_t width() const;
  Reach reach() const { return leader_ == 0 && inputs_.size() == 1 ? Reach::Row : Reach::Batch; }

  Tensor read(const Forward& call, int input) const;
  /// `result` has the batch's own lengths for the output's dims.
  void write(Forward& call, const Tensor& result) const;

 private:
  std::vector<Input> inputs_;
  Lengths output_;
  ValueShape::Kind kind_ = ValueShape::Kind::Dense;
  int rowAxes_ = 0;  // how many leading axes count the output's rows
  int leader_ = -1;  // the input whose sequences the output has
};

/// An Error unless `tensor.axes` has just one.
int onlyAxis(const Inference& layer);

/// Where to put an operand's gradient, in the shape that it was read in.
Target gradientIn(const Shape& shape, Backward& call, int operand);

/// The one step of a type. Its constructor is the type's shape rule.
template <class Memo>
class TensorLayer : public LayerWith<Memo> {
 public:
  explicit TensorLayer(const Inference& layer) : form_(layer) {}

  const TensorForm& form() const { return form_; }
  virtual void describe(Inference& layer) const { form_.describe(layer); }
  bool hasGradient() const override { return form_.kind() == ValueShape::Kind::Dense; }
  bool worksRowByRow() const override { return false; }
  Reach reach() const override { return form_.reach(); }

 protected:
  TensorForm form_;
};

/// Completes `type` for the step `Step`, and registers it.
template <class Step>
bool registerTensorLayer(LayerType type) {
  type.fields.insert(type.fields.end(), {"dims", "tensor"});
  type.infer = [](Inference& layer) { Step(layer).describe(layer); };
  if (type.lower != nullptr) return registerLayer(type);
  type.lower = [](const Inference& layer, Lowering& graph) {
    const auto step = std::make_shared<Step>(layer);
    return graph.add(step, step->form().operands(graph));
  };
  return registerLayer(type);
}

}  // namespace paddle
