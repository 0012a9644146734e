// The layers on tensors that sum over axes: reductions and matrix products.

#include "gserver/layers/tensor/tensor_form.h"
#include "math/cpu/threads.h"
#include "math/lanes.h"

namespace paddle {
namespace {

using E = const Expr&;
using Kind = ValueShape::Kind;

struct Reducer {
  AxisReduction reduction;
  bool averages = false;
  bool findsPlaces = false;
};

const Registry<Reducer>& reducers() {
  static const Registry<Reducer> kAll = [] {
    Registry<Reducer> all("function");
    all.add("sum", {AxisReduction::Sum});
    all.add("mean", {.reduction = AxisReduction::Sum, .averages = true});
    all.add("max", {AxisReduction::Max});
    all.add("min", {AxisReduction::Min});
    all.add("argmax", {.reduction = AxisReduction::Max, .findsPlaces = true});
    all.add("argmin", {.reduction = AxisReduction::Min, .findsPlaces = true});
    return all;
  }();
  return kAll;
}

Tensor scaled(const Tensor& values, float factor) {
  static const Formula kScaled = Formula::of([](E x, E factor) { return x * factor; });
  Tensor result = Tensor::empty(values.device(), values.shape());
  map(kScaled, {values, factor}, {result});
  return result;
}

struct ReduceMemo {
  Shape whole, kept;     ///< the input's shape, and that with 1 for each reduced axis
  Tensor input, output;  ///< for an extreme

  float share() const { return static_cast<float>(double(kept.size()) / double(whole.size())); }
};

class Reduce final : public TensorLayer<ReduceMemo> {
 public:
  explicit Reduce(const Inference& layer)
      : TensorLayer(layer),
        reducer_(reducers().get(layer.config.tensor().function())),
        axes_(layer.config.tensor().axes().begin(), layer.config.tensor().axes().end()),
        keepsAxes_(layer.config.tensor().keep_dims()) {
    const Lengths& dims = form_.inputs().front().dims;
    require(!reducer_.findsPlaces || axes_.size() == 1, "it has {} axes; expected one",
            axes_.size());
    require(!reducer_.averages || form_.sharedKind() != Kind::Ids,
            "its input holds ids; expected floats");
    for (int& axis : axes_) axis = axisAmong(axis, std::ssize(dims));
    const bool keepsFirst = !axes_.empty() && std::ranges::count(axes_, 0) == 0;
    form_.setOutput(reducedLengths(dims, axes_, keepsAxes_),
                    reducer_.findsPlaces ? Kind::Ids : form_.sharedKind(), keepsFirst ? 0 : -1);
  }

  void describe(Inference& layer) const override {
    form_.describe(layer);
    if (!reducer_.findsPlaces || layer.config.size() > 0) return;
    layer.output.size = std::max<int64_t>(1, form_.inputs().front().dims[axes_.front()]);
  }

  ReduceMemo forward(Forward& call) const override {
    const Tensor input = form_.read(call, 0);
    const Lengths lengths = lengthsOf(input.shape());
    ReduceMemo memo{input.shape(), Shape(reducedLengths(lengths, axes_, true))};
    const bool isExtreme = reducer_.reduction != AxisReduction::Sum;
    require(!isExtreme || input.size() > 0 || memo.kept.size() == 0,
            "there are no values to choose from");
    Tensor output =
        Tensor::empty(call.device(), memo.kept, reducer_.findsPlaces ? DType::Int64 : input.type());
    if (output.size() > 0) {
      output = reducer_.findsPlaces ? placesOfExtremes(input, axes_.front(), reducer_.reduction)
                                    : reducedTo(memo.kept, input, reducer_.reduction);
    }
    if (reducer_.averages) output = scaled(output, memo.share());
    if (isExtreme) std::tie(memo.input, memo.output) = std::tie(input, output);
    form_.write(call, output.reshaped(Shape(reducedLengths(lengths, axes_, keepsAxes_))));
    return memo;
  }

  void backward(const ReduceMemo& memo, Backward& call) const override {
    Tensor g = reshapedWhole(call.outputGradient, memo.kept);
    const Target gradient = gradientIn(memo.whole, call, 0);
    if (memo.input) return shareAmongExtremes(memo, g, gradient);
    if (reducer_.averages) g = scaled(g, memo.share());
    copyStrided(broadcastView(g, memo.whole), gradient.tensor, gradient.write);
  }

 private:
  static void shareAmongExtremes(const ReduceMemo& memo, const Tensor& g, const Target& gradient) {
    static const Formula kEqual = Formula::of([](E x, E y) { return equal(x, y); });
    static const Formula kShare = Formula::of([](E g, E ties) { return g / ties; });
    static const Formula kChosen = Formula::of([](E is, E g) { return ifPositive(is, g, 0); });
    const Tensor isExtreme = packedCopy(broadcastView(memo.output, memo.whole));
    map(kEqual, {memo.input, isExtreme}, {isExtreme});
    map(kShare, {g, reducedTo(memo.kept, isExtreme, AxisReduction::Sum)}, {g});
    map(kChosen, {isExtreme, packedCopy(broadcastView(g, memo.whole))}, {gradient});
  }

  Reducer reducer_;
  std::vector<int> axes_;
  bool keepsAxes_;
};

/// One factor of a stack of products: [count, rows, cols] as it is stored.
struct MatrixStack {
  Tensor matrices;
  bool isTransposed;

  MatrixStack flipped() const { return {matrices, !isTransposed}; }
  Factor operator[](int64_t index) const {
    const Shape& shape = matrices.shape();
    return {matrices.rowRange(index, index + 1).reshaped({shape[1], shape[2]}), isTransposed};
  }
};

void multiplyEach(const MatrixStack& left, const MatrixStack& right, const Target& products) {
  const MatrixStack result{products.tensor, false};
  const int64_t count = products.tensor.rows();
  if (products.tensor.size() == 0) return;
  const int worthwhile = threadsFor(products.tensor.size() * left[0].cols());
  const int lanes =
      count < worthwhile ? 1 : std::min(mostLanes(products.tensor.device()), worthwhile);
  runLanes(lanes, [&](int lane) {
    for (int64_t i = count * lane / lanes; i < count * (lane + 1) / lanes; ++i) {
      multiply(left[i], right[i], {result[i].matrix, products.write});
    }
  });
}

struct MatmulFactor {
  Shape own, repeated;  ///< the second has the leading axes of the output
  MatrixStack stack;
};

struct MatmulMemo {
  MatmulFactor left, right;
  Shape products;
};

class Matmul final : public TensorLayer<MatmulMemo> {
 public:
  explicit Matmul(const Inference& layer)
      : TensorLayer(layer),
        transposesX_(layer.config.tensor().transpose_x()),
        transposesY_(layer.config.tensor().transpose_y()) {
    require(form_.sharedKind() != Kind::Ids, "its inputs hold ids; expected floats");
    const Lengths& x = form_.inputs()[0].dims;
    const MatmulShapes shapes(x, form_.inputs()[1].dims, transposesX_, transposesY_);
    form_.setOutput(shapes.output, Kind::Dense, shapes.keepsFirstAxisOf(x) ? 0 : -1);
  }

  MatmulMemo forward(Forward& call) const override {
    const Tensor x = form_.read(call, 0);
    const Tensor y = form_.read(call, 1);
    MatmulShapes shapes(lengthsOf(x.shape()), lengthsOf(y.shape()), transposesX_, transposesY_);
    const Tensor output = Tensor::empty(call.device(), shapeOfTensor(shapes.output));
    if (shapes.right.size() == 2 && !shapes.transposesLeft) {  // one tall product does it
      shapes.rows *= productOf(std::exchange(shapes.stack, {}));
      shapes.left = {shapes.rows, shapes.left.back()};
    }
    MatmulMemo memo{factorOf(x, shapes.left, shapes.stack, shapes.transposesLeft),
                    factorOf(y, shapes.right, shapes.stack, shapes.transposesRight),
                    {productOf(shapes.stack), shapes.rows, shapes.cols}};
    multiplyEach(memo.left.stack, memo.right.stack, output.reshaped(memo.products));
    form_.write(call, output);
    return memo;
  }

  void backward(const MatmulMemo& memo, Backward& call) const override {
    const MatrixStack g{reshapedWhole(call.outputGradient, memo.products), false};
    if (call.wants(0)) send(g, memo.right.stack.flipped(), memo.left, call, 0);
    if (call.wants(1)) send(memo.left.stack.flipped(), g, memo.right, call, 1);
  }

 private:
  static MatmulFactor factorOf(const Tensor& values, const Lengths& lengths, Lengths stack,
                               bool isTransposed) {
    const Shape matrices{productOf(stack), lengths.rbegin()[1], lengths.back()};
    stack.insert(stack.end(), lengths.end() - 2, lengths.end());
    const Shape repeated = shapeOfTensor(stack);
    Tensor all = values.reshaped(Shape(lengths));
    if (all.size() != repeated.size()) all = packedCopy(broadcastView(all, repeated));
    return {Shape(lengths), repeated, {all.reshaped(matrices), isTransposed}};
  }

  /// The gradient of `factor`, before any transposition, is `first` times `second`.
  static void send(MatrixStack first, MatrixStack second, const MatmulFactor& factor,
                   Backward& call, int operand) {
    if (factor.stack.isTransposed) {
      std::tie(first, second) = std::pair(second.flipped(), first.flipped());
    }
    const Tensor& matrices = factor.stack.matrices;
    if (factor.own.size() == matrices.size()) {
      return multiplyEach(first, second, gradientIn(matrices.shape(), call, operand));
    }
    const Tensor each = Tensor::empty(matrices.device(), matrices.shape());
    multiplyEach(first, second, each);
    copy(reducedTo(factor.own, each.reshaped(factor.repeated), AxisReduction::Sum),
         gradientIn(factor.own, call, operand));
  }

  bool transposesX_, transposesY_;
};

const bool kReduce = registerTensorLayer<Reduce>({
    .name = "tensor_reduce",
    .help = "`tensor.function` over `tensor.axes`, by default all: `sum`, `mean`, `max` or `min`; "
            "or over one axis `argmax` or `argmin`, which give ids. `tensor.keep_dims` (false) "
            "leaves those axes at length 1. Equal extremes share the gradient.",
});

const bool kMatmul = registerTensorLayer<Matmul>({
    .name = "tensor_matmul",
    .help = "The product of two inputs, as NumPy's `matmul`. `tensor.transpose_x` and "
            "`tensor.transpose_y` (false) first swap an input's last two axes.",
    .fewestInputs = 2,
    .mostInputs = 2,
});

}  // namespace
}  // namespace paddle
