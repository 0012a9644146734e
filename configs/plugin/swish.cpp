// A plug-in with a layer and a network type of its own; docs/extending.md explains it.

#include <glog/logging.h>

#include "gserver/layers/definition.h"
#include "gserver/machines/network_types.h"

namespace {

using namespace paddle;
using E = const Expr&;

Expr gate(E x, E beta) { return 1 / (1 + exp(-beta * x)); }

/// y = x sigmoid(beta x), with a trained beta for each column. The memo is the two operands.
class Swish final : public LayerWith<std::vector<Operand>> {
 public:
  static void infer(Inference& layer) {
    layer.output.size = layer.dense(0).size;
    layer.weights[0] = ParameterSpec::matrix(1, layer.output.size, {{.mean = 1, .std = 0}});
  }

  explicit Swish(const Inference& /*layer*/) {}

  std::vector<Operand> forward(Forward& call) const override {
    static const Formula kValue = Formula::of([](E x, E beta) { return x * gate(x, beta); });
    std::vector<Operand> operands = {call[0], perChannel(call[1])};
    map(kValue, operands, {call.newOutput(call[0].cols())});
    return operands;
  }

  void backward(const std::vector<Operand>& memo, Backward& call) const override {
    static const Formula kGradients = Formula::of([](E x, E beta, E g) {
      const Expr s = gate(x, beta);
      const Expr throughGate = g * x * s * (1 - s);
      return std::vector{g * s + throughGate * beta, throughGate * x};
    });
    map(kGradients, {memo[0], memo[1], call.outputGradient},
        {call.gradient(0), sumPerChannel(call.gradient(1))});
  }
};

/// An ordinary network that also logs how many rows each pass had.
class CountingNetwork final : public NeuralNetwork {
 public:
  using NeuralNetwork::NeuralNetwork;

  Arguments forward(const Arguments& inputs, PassType pass) override {
    rows_ += inputs.front().rows();
    return NeuralNetwork::forward(inputs, pass);
  }

  void onPassEnd() override {
    LOG(INFO) << "The network saw " << std::exchange(rows_, 0) << " rows";
    NeuralNetwork::onPassEnd();
  }

 private:
  int64_t rows_ = 0;
};

const bool kLayerRegistered = registerLayer({
    .name = "swish",
    .help = "x sigmoid(beta x), with a trained beta for each column.",
    .infer = Swish::infer,
    .lower = lowerTo<Swish>,
});

const bool kNetworkRegistered = registerNetwork<CountingNetwork>("counting_nn");

}  // namespace
