// The layers on tensors that treat each line along one axis by itself.

#include "math/along_axis.h"

#include <numeric>

#include "gserver/layers/tensor/tensor_form.h"
#include "math/row_moves.h"
#include "math/top_k.h"

namespace paddle {
namespace {

using E = const Expr&;
using Kind = ValueShape::Kind;

template <class Memo>
class AlongAxis : public TensorLayer<Memo> {
 public:
  explicit AlongAxis(const Inference& layer)
      : TensorLayer<Memo>(layer), axis_(axisAmong(onlyAxis(layer), std::ssize(inputDims()))) {}

 protected:
  const Lengths& inputDims() const { return this->form_.inputs().front().dims; }
  void setOutput(Lengths dims, Kind kind) {
    this->form_.setOutput(std::move(dims), kind, axis_ == 0 ? -1 : 0);
  }
  void expectFloats() const {
    require(this->form_.sharedKind() != Kind::Ids, "its input holds ids; expected floats");
  }

  /// A row for each line. There is at least one value.
  Tensor linesOf(const Tensor& tensor) const {
    const Shape& shape = tensor.shape();
    const Shape lines{shape.size() / shape[axis_], shape[axis_]};
    return (isLast(shape) ? tensor : packedCopy(axisLast(tensor))).reshaped(lines);
  }

  Tensor fromLines(const Tensor& lines, const Shape& shape) const {
    if (isLast(shape)) return lines.reshaped(shape);
    Tensor result = Tensor::empty(lines.device(), shape, lines.type());
    const StridedView view = axisLast(result);
    copyStrided(lines.reshaped(view.shape()), view);
    return result;
  }

  StridedView axisLast(const StridedView& view) const {
    std::vector<int> axes(view.shape().rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::rotate(axes.begin() + axis_, axes.begin() + axis_ + 1, axes.end());
    return view.permuted(axes);
  }

  int axis_;

 private:
  bool isLast(const Shape& shape) const { return axis_ == shape.rank() - 1; }
};

struct SoftmaxMemo {
  Shape shape;
  Tensor lines;  ///< of the output
};

class AxisSoftmax final : public AlongAxis<SoftmaxMemo> {
 public:
  explicit AxisSoftmax(const Inference& layer)
      : AlongAxis(layer), takesLog_(layer.config.tensor().function() == "log_softmax") {
    const std::string& function = layer.config.tensor().function();
    require(takesLog_ || function.empty() || function == "softmax",
            "its function is '{}'; expected softmax or log_softmax", function);
    expectFloats();
    setOutput(inputDims(), Kind::Dense);
  }

  SoftmaxMemo forward(Forward& call) const override {
    static const Formula kSame = Formula::of([](E x) { return x; });
    static const Formula kExps = Formula::of([](E x, E most) {
      return std::vector{exp(x - most), exp(x - most)};
    });
    static const Formula kShare = Formula::of([](E e, E sum) { return e / sum; });
    static const Formula kLog = Formula::of([](E x, E most, E sum) { return x - most - log(sum); });
    const Tensor input = form_.read(call, 0);
    if (input.size() == 0) {
      form_.write(call, input);
      return {input.shape()};
    }
    const Tensor x = linesOf(input);
    const Tensor y = Tensor::empty(x.device(), x.shape());
    const Tensor most = Tensor::empty(x.device(), {x.rows(), 1});
    const Tensor sum = Tensor::empty(x.device(), {x.rows(), 1});
    map(kSame, {x}, {maxPerRow(most)});
    map(kExps, {x, perRow(most)}, {y, sumPerRow(sum)});
    takesLog_ ? map(kLog, {x, perRow(most), perRow(sum)}, {y}) : map(kShare, {y, perRow(sum)}, {y});
    form_.write(call, fromLines(y, input.shape()));
    return {input.shape(), y};
  }

  void backward(const SoftmaxMemo& memo, Backward& call) const override {
    static const Formula kProduct = Formula::of([](E g, E y) { return g * y; });
    static const Formula kOfShare = Formula::of([](E g, E y, E sum) { return y * (g - sum); });
    static const Formula kOfLog = Formula::of([](E g, E y, E sum) { return g - exp(y) * sum; });
    if (!memo.lines) return;
    const Tensor g = linesOf(reshapedWhole(call.outputGradient, memo.shape));
    const Tensor sum = Tensor::empty(g.device(), {g.rows(), 1});
    map(kProduct, {g, takesLog_ ? Operand(1) : Operand(memo.lines)}, {sumPerRow(sum)});
    map(takesLog_ ? kOfLog : kOfShare, {g, memo.lines, perRow(sum)}, {g});
    copy(fromLines(g, memo.shape), gradientIn(memo.shape, call, 0));
  }

 private:
  bool takesLog_;
};

/// The memo is the input's shape.
class Cumsum final : public AlongAxis<Shape> {
 public:
  explicit Cumsum(const Inference& layer) : AlongAxis(layer) {
    setOutput(inputDims(), form_.sharedKind());
  }

  Shape forward(Forward& call) const override {
    const Tensor input = form_.read(call, 0);
    form_.write(call, runningSums(input, axis_));
    return input.shape();
  }

  void backward(const Shape& shape, Backward& call) const override {
    copy(runningSums(reshapedWhole(call.outputGradient, shape), axis_, true),
         gradientIn(shape, call, 0));
  }
};

class PlacesOfLargest final : public AlongAxis<NoMemo> {
 public:
  explicit PlacesOfLargest(const Inference& layer) : AlongAxis(layer) {
    const auto& dims = layer.config.tensor().dims();
    require(dims.size() == 1 && dims[0] >= 0, "expected one length of 0 or more in tensor.dims");
    count_ = dims[0];
    expectFloats();
    setOutput(outputFor(inputDims()), Kind::Ids);
  }

  void describe(Inference& layer) const override {
    form_.describe(layer);
    if (layer.config.size() == 0) layer.output.size = std::max<int64_t>(1, inputDims()[axis_]);
  }

  NoMemo forward(Forward& call) const override {
    const Tensor input = form_.read(call, 0);
    const Shape shape(outputFor(lengthsOf(input.shape())));
    form_.write(call, shape.size() == 0 ? Tensor::empty(call.device(), shape, DType::Int64)
                                        : fromLines(topK(linesOf(input), count_).ids, shape));
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& /*call*/) const override {}

 private:
  Lengths outputFor(Lengths input) const {
    require(input[axis_] == kFreeLength || count_ <= input[axis_],
            "it takes {} places, but the axis has {}", count_, input[axis_]);
    input[axis_] = count_;
    return input;
  }

  int64_t count_;
};

struct PicksMemo {
  Shape source;
  Tensor places;  ///< among all the source's values
};

class GatherElements final : public AlongAxis<PicksMemo> {
 public:
  explicit GatherElements(const Inference& layer) : AlongAxis(layer) {
    require(!form_.inputs()[1].isWeight, "input 1 is a weight; expected ids");
    layer.expectIds(1);
    check(inputDims(), form_.inputs()[1].dims);
    form_.setOutput(form_.inputs()[1].dims, form_.inputs()[0].shape.kind, axis_ == 0 ? -1 : 1);
  }

  PicksMemo forward(Forward& call) const override {
    const Tensor source = form_.read(call, 0);
    const Tensor ids = form_.read(call, 1);
    check(lengthsOf(source.shape()), lengthsOf(ids.shape()));
    const int64_t length = source.shape()[axis_];
    checkIds(ids.reshaped({ids.size()}), -length, length - 1);

    const auto applied = [&](IntegerFunction function, const Tensor& a, const Lengths& b) {
      return applyFunction(function, {a, Tensor::of(b).to(call.device())}, {ids.size()});
    };
    Tensor places = applied(IntegerFunction::Modulo, ids, {length});
    places = applied(IntegerFunction::Multiply, places, {StridedView(source).stride(axis_)});
    places = applied(IntegerFunction::Add, places, startsOfLines(source, ids.shape()));
    form_.write(call, takeRows(source.reshaped({source.size(), 1}), places).reshaped(ids.shape()));
    return {source.shape(), places};
  }

  void backward(const PicksMemo& memo, Backward& call) const override {
    if (!call.wants(0)) return;
    scatterAddRows(reshapedWhole(call.outputGradient, {memo.places.size(), 1}), memo.places,
                   call.gradients[0]->sum().reshaped({memo.source.size(), 1}));
  }

 private:
  void check(const Lengths& source, const Lengths& ids) const {
    bool fits = source.size() == ids.size();
    for (int i = 0; fits && i < std::ssize(ids); ++i) {
      fits = i == axis_ || source[i] == kFreeLength || ids[i] <= source[i];
    }
    require(fits, "the ids are {} and the values {}; expected as many axes, and no other longer",
            textOfLengths(ids), textOfLengths(source));
  }

  /// For each id, where its line of the source starts.
  Lengths startsOfLines(const StridedView& source, const Shape& ids) const {
    Lengths starts = {0};
    for (int axis = 0; axis < ids.rank(); ++axis) {
      const int64_t stride = axis == axis_ ? 0 : source.stride(axis);
      for (const int64_t start : std::exchange(starts, {})) {
        for (int64_t i = 0; i < ids[axis]; ++i) starts.push_back(start + i * stride);
      }
    }
    return starts;
  }
};

const bool kSoftmax = registerTensorLayer<AxisSoftmax>({
    .name = "tensor_softmax",
    .help = "The softmax along the one axis of `tensor.axes` or, if `tensor.function` is "
            "`log_softmax`, its logarithm.",
});

const bool kCumsum = registerTensorLayer<Cumsum>({
    .name = "tensor_cumsum",
    .help = "The running sums along the one axis of `tensor.axes`.",
});

const bool kTopK = registerTensorLayer<PlacesOfLargest>({
    .name = "tensor_top_k",
    .help = "Along the one axis of `tensor.axes`, the places of the `tensor.dims` largest values, "
            "as ids: largest first, and of equals the earliest.",
});

const bool kGatherElements = registerTensorLayer<GatherElements>({
    .name = "tensor_gather_elements",
    .help = "Inputs: a tensor, and ids with as many axes. Each id picks from its own line along "
            "the one axis of `tensor.axes`, a negative one from the end.",
    .fewestInputs = 2,
    .mostInputs = 2,
});

}  // namespace
}  // namespace paddle
