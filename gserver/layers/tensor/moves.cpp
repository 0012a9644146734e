// The layers on tensors that move values, floats or ids, and compute none.

#include "gserver/layers/tensor/tensor_form.h"
#include "math/row_moves.h"
#include "utils/logging.h"

namespace paddle {
namespace {

using Kind = ValueShape::Kind;

class Reshape final : public TensorLayer<NoMemo> {
 public:
  explicit Reshape(const Inference& layer) : TensorLayer(layer) {
    const TensorConfig& config = layer.config.tensor();
    const auto& [dims, shape, isWeight] = form_.inputs().front();
    Lengths output(config.dims().begin(), config.dims().end());
    const int64_t count = productOf(dims);
    if (count != kFreeLength) output = fittedTo(count, output);
    fittedTo(std::max<int64_t>(productOf(output), 0), output);
    form_.setOutput(output, form_.sharedKind(), -1);

    require(config.steps_size() <= 1, "it has {} steps; expected one at most", config.steps_size());
    if (config.steps_size() == 1) sequenceLength_ = config.steps(0);
    require(sequenceLength_.value_or(0) >= 0, "steps is negative; expected 0 or more");
    keepsRows_ = !isWeight && !sequenceLength_ && !shape.widthVaries &&
                 (shape.kind == Kind::Ids || shape.size == form_.width());
  }

  void describe(Inference& layer) const override {
    form_.describe(layer);
    if (keepsRows_) layer.output.sequenceLevels = layer.inputs.front().sequenceLevels;
    if (sequenceLength_) layer.output.sequenceLevels = *sequenceLength_ > 0 ? 1 : 0;
  }

  /// New names for the axes of the same rows need no step, and so hinder no pass.
  static ValueId lower(const Inference& layer, Lowering& graph) {
    const auto step = std::make_shared<Reshape>(layer);
    return step->keepsRows_ ? graph.input(0) : graph.add(step, step->form_.operands(graph));
  }

  NoMemo forward(Forward& call) const override {
    const Tensor input = form_.read(call, 0);
    form_.write(call, input.reshaped(Shape(fittedTo(input.size(), form_.outputDims()))));
    const int64_t length = sequenceLength_.value_or(0);
    if (length == 0) return {};
    const int64_t rows = call.output.rows();
    require(rows % length == 0, "it has {} rows; expected sequences of {}", rows, length);
    std::vector<int64_t> offsets;
    for (int64_t row = 0; row <= rows; row += length) offsets.push_back(row);
    call.output.sequences = Ragged(offsets).to(call.device());
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    const Target gradient = call.gradient(0);
    copy(reshapedWhole(call.outputGradient, gradient.tensor.shape()), gradient);
  }

 private:
  std::optional<int64_t> sequenceLength_;
  bool keepsRows_;
};

/// The output is a copy of a view of the input. The memo is the input's shape.
class ViewCopy : public TensorLayer<Shape> {
 public:
  using TensorLayer::TensorLayer;

  Shape forward(Forward& call) const final {
    const Tensor input = form_.read(call, 0);
    form_.write(call, packedCopy(viewOf(input)));
    return input.shape();
  }

  void backward(const Shape& shape, Backward& call) const final {
    const Target gradient = call.outputGradient.size() == shape.size()
                                ? gradientIn(shape, call, 0)
                                : addTo(call.gradients[0]->sum().reshaped(shape));
    const StridedView view = viewOf(gradient.tensor);
    copyStrided(reshapedWhole(call.outputGradient, view.shape()), view, gradient.write);
  }

 private:
  virtual StridedView viewOf(const Tensor& input) const = 0;
};

class Transpose final : public ViewCopy {
 public:
  explicit Transpose(const Inference& layer)
      : ViewCopy(layer),
        axes_(layer.config.tensor().axes().begin(), layer.config.tensor().axes().end()) {
    const Lengths output = transposedLengths(form_.inputs().front().dims, axes_);
    for (int& axis : axes_) axis = axisAmong(axis, std::ssize(axes_));
    form_.setOutput(output, form_.sharedKind(), axes_.front() == 0 ? 0 : -1);
  }

 private:
  StridedView viewOf(const Tensor& input) const override {
    return StridedView(input).permuted(axes_);
  }

  std::vector<int> axes_;
};

class Slice final : public ViewCopy {
 public:
  explicit Slice(const Inference& layer) : ViewCopy(layer) {
    const TensorConfig& config = layer.config.tensor();
    const Lengths& dims = form_.inputs().front().dims;
    const int count = config.axes_size();
    require(config.starts_size() == count && config.ends_size() == count &&
                (config.steps().empty() || config.steps_size() == count),
            "it has {} axes; expected as many starts and ends, and as many steps or none", count);
    for (int i = 0; i < count; ++i) {
      slices_.push_back({axisAmong(config.axes(i), std::ssize(dims)), config.starts(i),
                         config.ends(i), config.steps().empty() ? 1 : config.steps(i)});
    }
    const bool picksRows = std::ranges::count(slices_, 0, &AxisSlice::axis) > 0;
    form_.setOutput(slicedLengths(dims, slices_), form_.sharedKind(), picksRows ? -1 : 0);
  }

 private:
  StridedView viewOf(const Tensor& input) const override { return slicedView(input, slices_); }

  std::vector<AxisSlice> slices_;
};

/// The memo is the shapes of the input and the output.
class Expand final : public TensorLayer<std::pair<Shape, Shape>> {
 public:
  explicit Expand(const Inference& layer)
      : TensorLayer(layer),
        wanted_(layer.config.tensor().dims().begin(), layer.config.tensor().dims().end()) {
    fittedTo(std::max<int64_t>(productOf(wanted_), 0), wanted_);
    const Lengths& giver = form_.inputs().back().dims;
    const auto free = std::ranges::find(giver, kFreeLength);
    freeAxis_ = static_cast<int>(free - giver.begin());
    require(free != giver.end() || std::ranges::count(wanted_, kFreeLength) == 0,
            "tensor.dims has a -1; expected one in the dims of its last input too");
    const Lengths output = broadcastLengths({form_.inputs().front().dims, wanted_});
    form_.setOutput(output, form_.inputs().front().shape.kind, form_.firstAlignedWith(output));
  }

  std::pair<Shape, Shape> forward(Forward& call) const override {
    const Tensor input = form_.read(call, 0);
    Lengths wanted = wanted_;
    if (const auto free = std::ranges::find(wanted, kFreeLength); free != wanted.end()) {
      *free = form_.read(call, static_cast<int>(call.operands.size()) - 1).shape()[freeAxis_];
    }
    const Shape shape = shapeOfTensor(broadcastLengths({lengthsOf(input.shape()), wanted}));
    form_.write(call, packedCopy(broadcastView(input, shape)));
    return {input.shape(), shape};
  }

  void backward(const std::pair<Shape, Shape>& shapes, Backward& call) const override {
    if (!call.wants(0)) return;
    const auto& [own, whole] = shapes;
    copy(reducedTo(own, reshapedWhole(call.outputGradient, whole), AxisReduction::Sum),
         gradientIn(own, call, 0));
  }

 private:
  Lengths wanted_;
  int freeAxis_;  // of the last input
};

/// The memo is the shapes of the parts, and then of the whole.
class Concatenation final : public TensorLayer<std::vector<Shape>> {
 public:
  explicit Concatenation(const Inference& layer)
      : TensorLayer(layer),
        axis_(axisAmong(onlyAxis(layer), std::ssize(form_.inputs().front().dims))) {
    const Lengths output = concatenatedLengths(form_.inputDims(), axis_);
    form_.setOutput(output, form_.sharedKind(), axis_ == 0 ? -1 : form_.firstAlignedWith(output));
  }

  std::vector<Shape> forward(Forward& call) const override {
    std::vector<Tensor> parts;
    std::vector<Lengths> lengths;
    lengths.reserve(call.operands.size());
    for (int i = 0; i < std::ssize(call.operands); ++i) {
      lengths.push_back(lengthsOf(parts.emplace_back(form_.read(call, i)).shape()));
    }
    const Tensor whole = Tensor::empty(
        call.device(), shapeOfTensor(concatenatedLengths(lengths, axis_)), call[0].type());
    std::vector<Shape> shapes;
    int64_t first = 0;
    for (const Tensor& part : parts) {
      const int64_t length = shapes.emplace_back(part.shape())[axis_];
      copyStrided(part, StridedView(whole).sliced(axis_, first, length));
      first += length;
    }
    shapes.push_back(whole.shape());
    form_.write(call, whole);
    return shapes;
  }

  void backward(const std::vector<Shape>& shapes, Backward& call) const override {
    const StridedView whole = reshapedWhole(call.outputGradient, shapes.back());
    int64_t first = 0;
    for (int i = 0; i + 1 < std::ssize(shapes); first += shapes[i++][axis_]) {
      if (const Target part = gradientIn(shapes[i], call, i)) {
        copyStrided(whole.sliced(axis_, first, shapes[i][axis_]), part.tensor, part.write);
      }
    }
  }

 private:
  int axis_;
};

struct GatherMemo {
  Tensor ids;  ///< from 0 on
  int64_t outer, length, inner;
};

/// Rows are what the primitives pick, so another axis first changes places with those before it.
class Gather final : public TensorLayer<GatherMemo> {
 public:
  explicit Gather(const Inference& layer)
      : TensorLayer(layer), axis_(axisAmong(onlyAxis(layer), std::ssize(form_.inputs()[0].dims))) {
    require(!form_.inputs()[1].isWeight, "input 1 is a weight; expected ids");
    if (layer.config.inputs(0).param_attr().sparse_update()) {
      warnOnce(
          fmt::format("sparse_update saves no time in layer '{}': a gather updates its whole "
                      "weight. An `embedding` layer updates only the rows that it uses",
                      layer.config.name()));
    }
    layer.expectIds(1);
    require(layer.inputs[1].kind == Kind::Ids || !layer.config.inputs(1).dims().empty(),
            "input '{}' has no dims; expected them for the ids of a data layer",
            layer.inputName(1));
    form_.setOutput(gatheredLengths(form_.inputs()[0].dims, form_.inputs()[1].dims, axis_),
                    form_.inputs()[0].shape.kind, axis_ == 0 ? 1 : 0);
  }

  GatherMemo forward(Forward& call) const override {
    const Tensor source = form_.read(call, 0);
    const Tensor given = form_.read(call, 1);
    const Lengths lengths = lengthsOf(source.shape());
    const Shape shape = shapeOfTensor(gatheredLengths(lengths, lengthsOf(given.shape()), axis_));
    GatherMemo memo{given.reshaped({given.size()}), productOf(std::span(lengths).first(axis_)),
                    lengths[axis_], productOf(std::span(lengths).subspan(axis_ + 1))};
    checkIds(memo.ids, -memo.length, memo.length - 1);
    const Tensor length = Tensor::of(Lengths{memo.length}).to(call.device());
    memo.ids = applyFunction(IntegerFunction::Modulo, {memo.ids, length}, memo.ids.shape());

    const Tensor rows = swapped(source, memo.outer, memo.length, memo.inner);
    const Tensor picked = takeRows(rows, memo.ids);
    form_.write(call, swapped(picked, given.size(), memo.outer, memo.inner).reshaped(shape));
    return memo;
  }

  void backward(const GatherMemo& memo, Backward& call) const override {
    if (!call.wants(0)) return;
    const auto& [ids, outer, length, inner] = memo;
    const Tensor rows = swapped(call.outputGradient, outer, ids.size(), inner);
    const Shape table{length, outer * inner};
    if (outer == 1) return scatterAddRows(rows, ids, call.gradients[0]->sum().reshaped(table));
    const Tensor sums = Tensor::zeros(rows.device(), table);
    scatterAddRows(rows, ids, sums);
    const Tensor inPlace = swapped(sums, length, outer, inner);
    copy(inPlace, gradientIn(inPlace.shape(), call, 0));
  }

 private:
  /// [first, second, inner] as `second` rows.
  static Tensor swapped(const Tensor& values, int64_t first, int64_t second, int64_t inner) {
    Tensor result = reshapedWhole(values, {first, second, inner});
    if (first != 1 && second != 1) result = packedCopy(StridedView(result).permuted({1, 0, 2}));
    return result.reshaped({second, first * inner});
  }

  int axis_;
};

const bool kReshape = registerTensorLayer<Reshape>({
    .name = "tensor_reshape",
    .help = "The same values in the shape `tensor.dims`. All the types named `tensor_` read each "
            "input in its own `dims`, of which one may be -1; see [layers on "
            "tensors](tensor-layers.md). With `tensor.steps`, the rows make sequences of that "
            "length, or for 0 none.",
    .lower = Reshape::lower,
});

const bool kTranspose = registerTensorLayer<Transpose>({
    .name = "tensor_transpose",
    .help = "Axis i of the output is the input's axis `tensor.axes[i]`.",
});

const bool kSlice = registerTensorLayer<Slice>({
    .name = "tensor_slice",
    .help = "Along each of `tensor.axes`, what Python's `start:end:step` takes, from "
            "`tensor.starts`, `tensor.ends` and `tensor.steps` (1).",
});

const bool kExpand = registerTensorLayer<Expand>({
    .name = "tensor_expand",
    .help = "The input, broadcast with the shape `tensor.dims`. A -1 there is the length that the "
            "-1 of the last input has, so a second input can give the batch's size.",
    .mostInputs = 2,
});

const bool kConcat = registerTensorLayer<Concatenation>({
    .name = "tensor_concat",
    .help = "The inputs one after another along the one axis of `tensor.axes`.",
    .mostInputs = kAnyNumber,
});

const bool kGather = registerTensorLayer<Gather>({
    .name = "tensor_gather",
    .help = "Inputs: a tensor, and ids that pick along its one axis of `tensor.axes`, a negative "
            "one from the end. The ids' axes take the place of that axis.",
    .fewestInputs = 2,
    .mostInputs = 2,
});

}  // namespace
}  // namespace paddle
