#include "gserver/passes/post_ops.h"

#include <glog/logging.h>

#include <bit>
#include <cmath>

#include "gserver/layers/core/matrix_product.h"
#include "gserver/layers/fixed_weights.h"
#include "gserver/layers/image/conv.h"

namespace paddle {
namespace {

using E = const Expr&;

/// The activation's output and its input.
Formula forwardOf(const ElementwiseRule& activation) {
  return Formula::of([&](E result, E gain, E bias, E residual) {
    const Expr z = result * gain + bias + residual;
    return Exprs{activation.value({z}), z};
  });
}

/// The gradient before the activation: for the result, the bias and the residual.
Formula backwardOf(const ElementwiseRule& activation) {
  return Formula::of([&](E z, E y, E g) { return Exprs(3, activation.gradients({z}, y, g)[0]); });
}

Operand operandOr(float absent, const Tensor& tensor, Spread spread) {
  return tensor ? Operand(tensor, spread) : Operand(absent);
}

bool isSameRule(const ElementwiseRule& first, const ElementwiseRule& second) {
  return first.name == second.name && first.operands == second.operands;
}

bool isSameMemory(const Tensor& first, const Tensor& second) {
  return first && second && first.address() == second.address();
}

class FusedProduct final : public WithPostOps {
 public:
  FusedProduct(MatrixProduct product, PostOps postOps)
      : WithPostOps(std::move(postOps)), product_(std::move(product)) {}

  int64_t imageSize() const override { return 0; }
  LayerPtr with(PostOps postOps) const override {
    return std::make_shared<FusedProduct>(product_, std::move(postOps));
  }

  PostOpsMemo forward(Forward& call) const override {
    const int64_t width = product_.transposesWeights() ? call[1].rows() : call[1].cols();
    PostOps::Terms left = postOps().start(call, width, !postOps().foldsNorm());
    Target product = call.output.value;
    if (isSameMemory(left.residual, product.tensor))
      product = addTo(std::exchange(left.residual, {}));
    product_.multiplyInto(product, call);
    return {call.operands.front(), call[1], postOps().finish(call, left)};
  }

  void backward(const PostOpsMemo& memo, Backward& call) const override {
    postOps().backward(memo.activation, call);
    product_.backwardForUpdate({memo.input, memo.weights}, call);
  }

 private:
  MatrixProduct product_;
};

class FusedConv final : public WithPostOps {
 public:
  FusedConv(Conv conv, PostOps postOps) : WithPostOps(std::move(postOps)), conv_(std::move(conv)) {}

  int64_t imageSize() const override { return conv_.inputSize(); }
  LayerPtr with(PostOps postOps) const override {
    return std::make_shared<FusedConv>(conv_, std::move(postOps));
  }
  LayoutNeeds layoutNeeds() const override { return conv_.layoutNeeds(); }

  PostOpsMemo forward(Forward& call) const override {
    if (const PackedConvolution* packed = packedFor(call)) {
      const Tensor residual = postOps().startOutput(call, conv_.outputSize(), true);
      packed->run(call[0], residual, call.output.value);
      postOps().finish(call, {}, postOps().reluCeiling().has_value());
      return {};
    }
    // A norm's gain goes on the filters or on the output, whichever has fewer values.
    const bool scalesOutput =
        postOps().foldsNorm() && call[0].rows() * conv_.outputSize() < call[1].size();
    const PostOps::Terms terms = postOps().start(call, conv_.outputSize(), !scalesOutput);
    if (scalesOutput) {
      conv_.convolveInto(call.output.value, {}, call);
      postOps().finish(call, terms);
      return {};
    }
    if (terms.gain) call.operands[1].value = scaledFilters(call[1], terms.gain);
    const bool relu = postOps().endsInRelu();
    conv_.convolveInto(call.output.value, {terms.bias, relu, terms.residual}, call);
    return {call.operands.front(), call[1], postOps().finish(call, {}, relu)};
  }

  void backward(const PostOpsMemo& memo, Backward& call) const override {
    postOps().backward(memo.activation, call);
    conv_.backward({memo.input.value, memo.weights}, call);
  }

 private:
  /// Null unless the filters, the bias and the norm are all fixed.
  const PackedConvolution* packedFor(const Forward& call) const {
    auto* fixed = dynamic_cast<FixedWeights*>(call.products);
    if (fixed == nullptr || call.expectsBackward) return nullptr;
    const Convolution shape = conv_.shapeIn(call.layouts);
    const std::optional<float> ceiling = postOps().reluCeiling();
    const auto numbers = std::bit_cast<std::array<int64_t, sizeof shape / sizeof(int64_t)>>(shape);
    FixedWeights::Key key(numbers.begin(), numbers.end());
    key.push_back(std::bit_cast<int32_t>(ceiling.value_or(0)));
    key.push_back(std::bit_cast<int32_t>(postOps().epsilon()));
    for (int i = 1; i < std::ssize(call.operands); ++i) {
      if (i == postOps().residualOperand()) continue;
      if (!fixed->holds(call[i])) return nullptr;
      key.push_back(reinterpret_cast<intptr_t>(call[i].address()));
    }
    return &fixed->convolution(key, [&] {
      const PostOps::Terms terms = postOps().channelTerms(call);
      return std::make_unique<PackedConvolution>(
          shape, call[1],
          PackedConvolution::Tail{terms.gain, terms.bias, ceiling.has_value(),
                                  ceiling.value_or(INFINITY)});
    });
  }

  Conv conv_;
};

}  // namespace

std::shared_ptr<const WithPostOps> WithPostOps::from(const LayerPtr& layer) {
  if (const auto* conv = dynamic_cast<const Conv*>(layer.get())) {
    return std::make_shared<FusedConv>(*conv, PostOps(conv->filters()));
  }
  if (const auto* product = dynamic_cast<const MatrixProduct*>(layer.get())) {
    return std::make_shared<FusedProduct>(*product, PostOps(0));
  }
  return std::dynamic_pointer_cast<const WithPostOps>(layer);
}

PostOps::PostOps(int64_t channels)
    : channels_(channels),
      forward_(forwardOf(ElementwiseRule::identity())),
      backward_(backwardOf(ElementwiseRule::identity())) {}

PostOps PostOps::adding(std::optional<int> PostOps::*term, int operands,
                        const std::string& name) const {
  PostOps more = *this;
  if (term != nullptr) more.*term = operandCount_;
  more.operandCount_ += operands;
  more.names_ += names_.empty() ? name : " " + name;
  return more;
}

std::optional<PostOps> PostOps::then(const ElementwiseRule& next, int position) const {
  if (next.operandCount() == 1) {
    PostOps more = adding(nullptr, 0, next.name);
    more.activation_ = activation_ ? ElementwiseRule::join(*activation_, next, 0) : next;
    if (!more.activation_) return std::nullopt;
    more.forward_ = forwardOf(*more.activation_);
    more.backward_ = backwardOf(*more.activation_);
    return more;
  }
  if (activation_) return std::nullopt;
  if (isSameRule(next, ElementwiseRule::sum()) && !residual_) {
    PostOps more = adding(&PostOps::residual_, 1, next.name);
    more.residualGivesSequences_ = position != next.leader;
    return more;
  }
  const auto term = norm_ ? &PostOps::shift_ : &PostOps::bias_;
  if (!isSameRule(next, ElementwiseRule::bias(0)) || position != 0 || this->*term ||
      !takesChannels(next.channels)) {
    return std::nullopt;
  }
  PostOps more = adding(term, 1, next.name);
  more.channels_ = next.channels;
  return more;
}

std::optional<PostOps> PostOps::then(const BatchNorm& next) const {
  const BatchNorm::Options& options = next.options();
  if (norm_ || residual_ || activation_ || options.testsWithBatchStatistics ||
      next.tail().name != "identity" || !takesChannels(options.channels)) {
    return std::nullopt;
  }
  PostOps more = adding(&PostOps::norm_, 3, "norm");
  more.channels_ = options.channels;
  more.epsilon_ = options.epsilon;
  return more;
}

PostOps::Terms PostOps::folded(const Forward& call) const {
  static const Formula kFolded =
      Formula::of([](E scale, E mean, E variance, E epsilon, E bias, E shift) {
        const Expr gain = scale / sqrt(max(variance, 0) + epsilon);
        return Exprs{gain, (bias - mean) * gain + shift};
      });
  const auto ofChannels = [&](std::optional<int> operand) {
    return operand ? perChannel(call[*operand]) : Operand(0);
  };
  const int scale = norm_.value_or(0);
  Terms terms{Tensor::empty(call.device(), {1, channels_}),
              Tensor::empty(call.device(), {1, channels_})};
  map(kFolded,
      {ofChannels(scale), ofChannels(scale + 1), ofChannels(scale + 2), epsilon_, ofChannels(bias_),
       ofChannels(shift_)},
      {terms.gain, terms.bias});
  return terms;
}

std::optional<float> PostOps::reluCeiling() const {
  static const std::map<std::string, float> kCeilings = {
      {"relu", INFINITY}, {"relu6", 6}, {"brelu", 24}};
  const auto found = activation_ ? kCeilings.find(activation_->name) : kCeilings.end();
  return found == kCeilings.end() ? std::nullopt : std::optional(found->second);
}

PostOps::Terms PostOps::channelTerms(const Forward& call) const {
  return norm_ ? folded(call) : Terms{.bias = bias_ ? call[*bias_] : Tensor()};
}

Tensor PostOps::startOutput(Forward& call, int64_t width, bool mayOverwriteResidual) const {
  const Tensor output =
      residual_ && mayOverwriteResidual ? call.outputOver(*residual_) : call.newOutput(width);
  if (!residual_) return {};
  if (residualGivesSequences_) call.output = call.operands[*residual_].with(output);
  return call[*residual_];
}

PostOps::Terms PostOps::start(Forward& call, int64_t width, bool mayOverwriteResidual) const {
  Terms terms = channelTerms(call);
  terms.residual = startOutput(call, width, mayOverwriteResidual);
  return terms;
}

PostOps::Memo PostOps::finish(Forward& call, const Terms& left, bool isActivated) const {
  Tensor& output = call.output.value;
  const Tensor result = output;
  const bool keepsBefore = call.expectsBackward && backward_.reads(0);
  if (keepsBefore) output = Tensor::empty(call.device(), result.shape());
  if (left.gain || left.bias || left.residual || (activation_ && !isActivated)) {
    map(forward_,
        {result, operandOr(1, left.gain, Spread::Channel), operandOr(0, left.bias, Spread::Channel),
         operandOr(0, left.residual, Spread::Element)},
        {output, keepsBefore ? result : Tensor()}, {channels_, call.layouts.out.block});
  }
  return {keepsBefore ? result : Tensor(), backward_.reads(1) ? output : Tensor()};
}

void PostOps::backward(const Memo& memo, Backward& call) const {
  CHECK(!norm_);
  const Tensor& g = call.outputGradient;
  const Target bias = bias_ ? call.gradient(*bias_) : Target();
  const Target residual = residual_ ? call.gradient(*residual_) : Target();
  if (!activation_ && !bias && !residual) return;
  map(backward_, {memo.before, memo.after, g},
      {activation_ ? g : Tensor(), sumPerChannel(bias), residual},
      {channels_, call.layouts.out.block});
}

}  // namespace paddle
