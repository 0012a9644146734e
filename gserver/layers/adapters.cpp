#include "gserver/layers/adapters.h"

#include "gserver/layers/definition.h"

namespace paddle {
namespace {

/// Hands its operand on, perhaps in another form, and the gradient back.
class Adapter : public LayerWith<NoMemo> {
 public:
  Reach reach() const override { return Reach::Row; }

  void backward(const NoMemo& /*memo*/, Backward& call) const final {
    copy(call.outputGradient, call.gradient(0));
  }
};

class Densifier final : public Adapter {
 public:
  NoMemo forward(Forward& call) const override {
    const Argument& input = call.operands.front();
    call.output = input.sparse ? input.with(toDense(input.sparse)) : input;
    return {};
  }
};

class WidthCheck final : public Adapter {
 public:
  WidthCheck(std::string name, int64_t width) : name_(std::move(name)), width_(width) {}

  NoMemo forward(Forward& call) const override {
    call.output = call.operands.front();
    require(call.output.width() == width_,
            "input '{}' has rows of {} values in this batch; expected its size, {}", name_,
            call.output.width(), width_);
    return {};
  }

 private:
  std::string name_;
  int64_t width_;
};

}  // namespace

LayerPtr makeDensifier() { return std::make_shared<Densifier>(); }

LayerPtr makeWidthCheck(std::string name, int64_t width) {
  return std::make_shared<WidthCheck>(std::move(name), width);
}

}  // namespace paddle
