#pragma once

#include <optional>

#include "gserver/layers/elementwise.h"
#include "gserver/layers/image/batch_norm.h"

namespace paddle {

/// What a product or a convolution has taken over from the steps after it: a bias, a batch norm by
/// stored statistics with its shift, a residual sum and an activation. Each is optional. Their
/// operands follow the input and the weights, in the order in which they were taken over.
class PostOps {
 public:
  /// All but the activation, as `result * gain + bias + residual`. An empty one does nothing.
  struct Terms {
    Tensor gain;
    Tensor bias;
    Tensor residual;
  };

  /// The activation's input and output, where its gradient reads them.
  struct Memo {
    Tensor before;
    Tensor after;
  };

  /// With 0, the first bias or norm says how many channels there are.
  explicit PostOps(int64_t channels);

  /// These and then `next`, which reads them as its operand `position`; nothing if that cannot be.
  std::optional<PostOps> then(const ElementwiseRule& next, int position) const;
  /// The result has no backward.
  std::optional<PostOps> then(const BatchNorm& next) const;

  bool foldsNorm() const { return norm_.has_value(); }
  float epsilon() const { return epsilon_; }
  bool endsInRelu() const { return activation_ && activation_->name == "relu"; }
  /// The most that the activation gives, if it is a ReLU with or without such a bound.
  std::optional<float> reluCeiling() const;
  std::optional<int> residualOperand() const { return residual_; }
  /// As in "bias sum relu".
  const std::string& names() const { return names_; }

  /// Gives the call its output, in the residual's memory if `mayOverwriteResidual` and that is
  /// free.
  Terms start(Forward& call, int64_t width, bool mayOverwriteResidual) const;
  /// The two halves of `start`: the gain and the bias; and the output, which returns the residual.
  Terms channelTerms(const Forward& call) const;
  Tensor startOutput(Forward& call, int64_t width, bool mayOverwriteResidual) const;
  /// Applies to the output what its maker left undone.
  Memo finish(Forward& call, const Terms& left, bool isActivated = false) const;
  /// Makes the output's gradient that of the bare result, and serves the bias and the residual.
  void backward(const Memo& memo, Backward& call) const;

 private:
  bool takesChannels(int64_t count) const { return channels_ == 0 || channels_ == count; }
  PostOps adding(std::optional<int> PostOps::*term, int operands, const std::string& name) const;
  Terms folded(const Forward& call) const;

  int64_t channels_;
  int operandCount_ = 2;
  /// The number of each one's operand. A norm has three: its scale, mean and variance.
  std::optional<int> bias_, norm_, shift_, residual_;
  float epsilon_ = 0;
  bool residualGivesSequences_ = false;
  std::optional<ElementwiseRule> activation_;
  std::string names_;
  Formula forward_;
  Formula backward_;
};

struct PostOpsMemo {
  Argument input;
  Tensor weights;
  PostOps::Memo activation;
};

/// A product or a convolution with its post-ops.
class WithPostOps : public LayerWith<PostOpsMemo> {
 public:
  /// The layer as one of these, or null if it is of another kind.
  static std::shared_ptr<const WithPostOps> from(const LayerPtr& layer);

  explicit WithPostOps(PostOps postOps) : postOps_(std::move(postOps)) {}

  const PostOps& postOps() const { return postOps_; }
  /// The values in a convolution's input image; 0 for a product.
  virtual int64_t imageSize() const = 0;
  bool isConvolution() const { return imageSize() > 0; }
  virtual LayerPtr with(PostOps postOps) const = 0;

  Reach reach() const final { return Reach::Row; }

 private:
  PostOps postOps_;
};

}  // namespace paddle
