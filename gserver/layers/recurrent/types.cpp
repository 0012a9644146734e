// The recurrent layers that run along whole sequences, and those that are one step of a group.

#include "gserver/layers/activations.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/finishing.h"
#include "gserver/layers/recurrent/recurrence.h"
#include "math/gates.h"

namespace paddle {
namespace {

constexpr ParameterSpec::Normal kZeros{0, 0};

/// Sets the size from that of input 0, which has so many blocks, and returns it.
int64_t inferGated(Inference& layer, int blocks) {
  const int64_t width = layer.dense(0).size;
  require(width > 0 && width % blocks == 0,
          "input '{}' has size {}; expected a multiple of {}, with a block for each gate and one "
          "for the candidate",
          layer.inputName(0), width, blocks);
  LayerConfig& config = layer.config;
  if (!config.has_active_gate_type()) config.set_active_gate_type("sigmoid");
  if (blocks == 4 && !config.has_active_state_type()) config.set_active_state_type("sigmoid");
  squashesOf(config);
  return layer.output.size = width / blocks;
}

void inferDirection(Inference& layer) {
  layer.expectSequence(0);
  layer.config.set_reversed(layer.config.reversed());
}

void inferSimple(Inference& layer) {
  inferDirection(layer);
  const int64_t units = layer.output.size = layer.dense(0).size;
  layer.weights[0] = ParameterSpec::matrix(units, units);
  const LayerPtr activation = activationNamed(layer.config.active_type());
  require(!activation || activation->reach() == Reach::Row,
          "active_type is '{}'; expected one that works on a single row",
          layer.config.active_type());
}

void inferLstm(Inference& layer) {
  inferDirection(layer);
  const int64_t units = inferGated(layer, 4);
  layer.weights[0] = {checkedProduct({units, units, 4}), {units, units, 4}};
  layer.bias = ParameterSpec::matrix(1, 7 * units, kZeros);
  checkFinishingSteps(layer.config, layer.output);
}

void inferGruWeights(Inference& layer) {
  const int64_t units = inferGated(layer, 3);
  layer.weights[0] = ParameterSpec::matrix(units, 3 * units);
  layer.bias = ParameterSpec::matrix(1, 3 * units, kZeros);
}

void inferGru(Inference& layer) {
  inferDirection(layer);
  inferGruWeights(layer);
}

template <CellPtr (*kMakeCell)(const LayerConfig&)>
ValueId lowerRecurrence(const Inference& layer, Lowering& graph) {
  const LayerConfig& config = layer.config;
  std::vector<ValueId> operands = {graph.input(0), graph.weight(0)};
  const auto bias = graph.bias();
  if (bias) operands.push_back(*bias);
  const Recurrence::Member member{config.name(), kMakeCell(config), config.reversed(),
                                  bias.has_value()};
  return graph.add(std::make_shared<Recurrence>(std::vector{member}), std::move(operands));
}

ValueId lowerLstm(const Inference& layer, Lowering& graph) {
  LayerConfig finishing = layer.config;
  finishing.clear_active_type();  // it is the candidate's
  return addFinishingSteps(finishing, lowerRecurrence<makeLstmCell>(layer, graph), graph);
}

const bool kSimple = registerLayer({
    .name = "recurrent",
    .help = "Runs along each sequence, from its end if `reversed`: h' = f(x + h W + b), where h is "
            "the output of the row before, and zero at first. f is `active_type`, any activation "
            "but `sequence_softmax`.",
    .fields = {"reversed", "active_type"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .infer = inferSimple,
    .lower = lowerRecurrence<makeSimpleCell>,
});

const bool kLstm = registerLayer({
    .name = "lstmemory",
    .help = "An LSTM with peepholes along each sequence, from its end if `reversed`. The input has "
            "four times its size H, and [a, i, g, o] = x + h W + b. Then "
            "c' = f(a) G(i + p c) + c G(g + q c) and h' = G(o + r c') S(c'). W is stored as H rows "
            "of 4H; the bias holds b, p, q and r. f is `active_type`; G is `active_gate_type` and "
            "S `active_state_type`, both `sigmoid` by default. Each is `sigmoid`, `tanh`, `relu` "
            "or `linear`. Dropout and error clipping act on the output, not on the h fed back.",
    .fields = {"reversed", "active_type", "active_gate_type", "active_state_type", "drop_rate",
               "error_clipping_threshold"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .infer = inferLstm,
    .lower = lowerLstm,
});

const bool kGru = registerLayer({
    .name = "gated_recurrent",
    .help = "A GRU along each sequence, from its end if `reversed`. The input has three times its "
            "size H, and [x, y, z] = input + b. Then [u, r] = G([x, y] + h U) and "
            "h' = (1 - u) h + u f(z + (r h) V). The weight holds U, H rows of 2H, and then V. f is "
            "`active_type`, and G `active_gate_type`, by default `sigmoid`. Each is `sigmoid`, "
            "`tanh`, `relu` or `linear`.",
    .fields = {"reversed", "active_type", "active_gate_type"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .infer = inferGru,
    .lower = lowerRecurrence<makeGruCell>,
});

/// Operand 0 in memory that the cell may overwrite.
Tensor gatesOf(const Forward& call) {
  return call[0].isSoleOwner() && call[0].isContiguous() ? call[0] : call[0].clone();
}

Tensor sumIfWanted(Backward& call, size_t operand) {
  const bool isWanted = operand < call.gradients.size() && call.gradients[operand] != nullptr;
  return isWanted ? call.gradients[operand]->sum() : Tensor();
}

/// Adds a contribution that nothing will read again, without a copy if it is the first.
void handOver(const Tensor& contribution, Gradient* gradient) {
  if (gradient == nullptr) return;
  if (gradient->hasMemory() || gradient->hasContributions()) return gradient->add(contribution);
  *gradient = Gradient(contribution, Write::Add);
}

struct LstmStepMemo {
  Tensor gates;
  Tensor cellBefore;
  LstmWeights weights;
};

/// Its operands are the gates' inputs, the cell before and perhaps the peepholes.
class LstmStep final : public LayerWith<LstmStepMemo> {
 public:
  static void infer(Inference& layer) {
    const int64_t units = inferGated(layer, 4);
    layer.dense(1);
    layer.expectSize(1, units, "a quarter of the first input's");
    layer.bias = ParameterSpec::matrix(1, 3 * units, kZeros);
    layer.moreOutputs["state"] = {.size = units};
  }

  static ValueId lower(const Inference& layer, Lowering& graph) {
    const ValueId output = lowerTo<LstmStep>(layer, graph);
    graph.nameOutput("state", output + 1);
    return output;
  }

  explicit LstmStep(const Inference& layer) : squashes_(squashesOf(layer.config)) {}

  Reach reach() const override { return Reach::Sample; }
  int outputCount() const override { return 2; }

  LstmStepMemo forward(Forward& call) const override {
    LstmStepMemo memo{gatesOf(call), call[1]};
    if (call.operands.size() > 2) memo.weights.peepholes = call[2];
    const Tensor& output = call.newOutput(call[1].cols());
    const Tensor cell = Tensor::empty(call.device(), output.shape());
    lstmForward(squashes_, memo.weights, memo.gates, memo.cellBefore, cell, output);
    call.moreOutputs = {{cell}};
    return memo;
  }

  void backward(const LstmStepMemo& memo, Backward& call) const override {
    const auto orZeros = [&](const Tensor& gradient) {
      return gradient ? gradient : Tensor::zeros(memo.gates.device(), memo.cellBefore.shape());
    };
    const Tensor ofCell = orZeros(call.moreOutputGradients.front());
    lstmBackward(squashes_, memo.weights, memo.gates, memo.cellBefore, orZeros(call.outputGradient),
                 ofCell, {.peepholes = sumIfWanted(call, 2)});
    handOver(memo.gates, call.gradients[0]);
    handOver(ofCell, call.gradients[1]);
  }

 private:
  CellSquashes squashes_;
};

struct GruStepMemo {
  CellRows rows;
  CellWeights weights;
};

/// Its operands are the input, the output before, the weight and perhaps the bias.
class GruStep final : public LayerWith<GruStepMemo> {
 public:
  static void infer(Inference& layer) {
    inferGruWeights(layer);
    layer.dense(1);
    layer.expectSize(1, layer.output.size, "a third of the first input's");
  }

  explicit GruStep(const Inference& layer) : cell_(makeGruCell(layer.config)) {}

  Reach reach() const override { return Reach::Row; }

  GruStepMemo forward(Forward& call) const override {
    GruStepMemo memo{
        {gatesOf(call), {call[1]}, cell_->newReset(call.device(), call[0].rows())},
        {cell_->matricesOf(call[2]), call.operands.size() > 3 ? call[3] : Tensor(), call.products}};
    cell_->forward(memo.rows, memo.weights, {call.newOutput(cell_->units())});
    return memo;
  }

  void backward(const GruStepMemo& memo, Backward& call) const override {
    cell_->backward(memo.rows, {memo.weights.matrices, memo.weights.bias, call.products},
                    {{call.outputGradient}, sumIfWanted(call, 1), sumIfWanted(call, 3)});
    // A copy, since the weight's gradient may read the gates later.
    if (call.wants(0)) call.gradients[0]->add(memo.rows.gates);
    if (!call.wants(2)) return;
    cell_->addWeightGradient(memo.rows, *call.products, addTo(call.gradients[2]->sum()));
  }

 private:
  CellPtr cell_;
};

const bool kLstmStep = registerLayer({
    .name = "lstm_step",
    .help = "One step of `lstmemory`, with its activations. The inputs are [a, i, g, o], to "
            "which it adds nothing, and the cell before. Its bias, if it has one, holds only the "
            "three peepholes. The new cell is a second output, named `state`.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"active_type", "active_gate_type", "active_state_type"},
    .bias = LayerType::Bias::OnRequest,
    .addsOwnBias = true,
    .infer = LstmStep::infer,
    .lower = LstmStep::lower,
});

const bool kGruStep = registerLayer({
    .name = "gru_step",
    .help = "One step of `gated_recurrent`, with its weight, bias and activations. The inputs are "
            "that layer's input, which has the weight, and the output before.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"active_type", "active_gate_type"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .infer = GruStep::infer,
    .lower = lowerTo<GruStep>,
});

}  // namespace
}  // namespace paddle
