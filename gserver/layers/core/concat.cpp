#include "gserver/layers/definition.h"

namespace paddle {
namespace {

/// The inputs side by side. For images of one size that stacks their channels.
class Concat final : public LayerWith<NoMemo> {
 public:
  static void infer(Inference& layer) {
    const ValueShape& first = layer.inputs.front();
    bool stacksImages = first.height > 0;
    for (int i = 0; i < layer.inputCount(); ++i) {
      const ValueShape& input = layer.dense(i);
      layer.output.size += input.size;
      stacksImages = stacksImages && input.height == first.height && input.width == first.width;
    }
    if (!stacksImages) return;
    layer.output.height = first.height;
    layer.output.width = first.width;
    layer.output.channels = layer.output.size / (first.height * first.width);
  }

  explicit Concat(const Inference& layer) : starts_{0} {
    for (const ValueShape& input : layer.inputs) starts_.push_back(starts_.back() + input.size);
  }

  NoMemo forward(Forward& call) const override {
    const Tensor& output = call.newOutput(starts_.back());
    for (int i = 0; i < std::ssize(call.operands); ++i) copy(call[i], part(output, i));
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    for (int i = 0; i < std::ssize(call.gradients); ++i) {
      if (call.wants(i)) copy(part(call.outputGradient, i), call.gradient(i));
    }
  }

 private:
  Tensor part(const Tensor& whole, int input) const {
    return whole.columnRange(starts_[input], starts_[input + 1]);
  }

  std::vector<int64_t> starts_;
};

const bool kRegistered = registerLayer({
    .name = "concat",
    .help = "The inputs side by side; for images of one size, their channels stacked.",
    .aliases = {"mkldnn_concat"},
    .mostInputs = kAnyNumber,
    .hasActivation = true,
    .infer = Concat::infer,
    .lower = lowerTo<Concat>,
});

}  // namespace
}  // namespace paddle
