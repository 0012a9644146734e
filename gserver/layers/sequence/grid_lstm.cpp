// mdlstmemory. A cell needs only its neighbours one step back along each axis, so all the cells of
// one anti-diagonal, in all the samples, make one step of the scan.

#include "gserver/layers/activations.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/sequence/grid_scan.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

using E = const Expr&;

void putProduct(const Operand& a, const Operand& b, const Result& result) {
  static const Formula kProduct = Formula::of([](E x, E y) { return x * y; });
  map(kProduct, {a, b}, {result});
}

/// An activation, by the step that layers use, after it has run.
class Activated {
 public:
  Activated(const LayerPtr& step, const Tensor& input) : step_(step.get()), output_(input) {
    if (step_ == nullptr) return;
    Forward call{.operands = {{input}}, .expectsBackward = true};
    memo_ = step_->runForward(call);
    output_ = call.output.value;
  }

  const Tensor& output() const { return output_; }

  /// The output's gradient is a * b.
  void backward(const Tensor& a, const Tensor& b, const Target& inputGradient) const {
    if (step_ == nullptr) return putProduct(a, b, inputGradient);
    Gradient sum(inputGradient.tensor, inputGradient.write);
    Backward call{.outputGradient = Tensor::empty(a.device(), a.shape()), .gradients = {&sum}};
    putProduct(a, b, call.outputGradient);
    step_->runBackward(memo_, call);
  }

 private:
  const Layer* step_;
  Tensor output_;
  std::any memo_;
};

/// All but the last two have a row for each cell, in the order of the scan.
struct GridMemo {
  GridScan scan;
  Tensor neighbours;  ///< the sum of their outputs
  /// What each gate's peephole sees: the sum of the neighbours' cells, each of those, the new cell.
  Tensor seen;
  /// For each diagonal: the candidate, the gates, and then the new cell.
  std::vector<std::vector<Activated>> activated;
  Tensor weights, peepholes;
};

/// The gates are input, forget for each axis, and output. In a row of sums, the candidate's block
/// comes before theirs.
class GridLstm final : public LayerWith<GridMemo> {
 public:
  Reach reach() const override { return Reach::Sample; }

  static void infer(Inference& layer) {
    constexpr int kMostAxes = 8;
    LayerConfig& config = layer.config;
    const int64_t axes = config.directions_size();
    require(axes >= 1 && axes <= kMostAxes,
            "it has {} directions; expected one for each axis of the grid, 1 to {}", axes,
            kMostAxes);
    layer.expectSequence(0);
    const int64_t blocks = 3 + axes;
    require(layer.dense(0).size % blocks == 0,
            "input '{}' has size {}; with {} axes, expected a multiple of {}", layer.inputName(0),
            layer.inputs[0].size, axes, blocks);
    const int64_t size = layer.output.size = layer.inputs[0].size / blocks;
    layer.weights[0] = {checkedProduct({size, size, blocks}), {size, size, blocks}};
    layer.bias = ParameterSpec::matrix(1, (2 * blocks - 1) * size, {{0, 0}});
    if (!config.has_active_gate_type()) config.set_active_gate_type("sigmoid");
    if (!config.has_active_state_type()) config.set_active_state_type("sigmoid");
    for (const std::string& name :
         {config.active_type(), config.active_gate_type(), config.active_state_type()}) {
      checkActivation(name, {.size = size});
    }
  }

  explicit GridLstm(const Inference& layer)
      : inputName_(layer.inputName(0)),
        directions_(layer.config.directions().begin(), layer.config.directions().end()),
        size_(layer.output.size),
        axes_(layer.config.directions_size()),
        candidate_(activationNamed(layer.config.active_type())),
        gate_(activationNamed(layer.config.active_gate_type())),
        state_(activationNamed(layer.config.active_state_type())) {}

  GridMemo forward(Forward& call) const override {
    Device& device = call.device();
    const int64_t rows = call[0].rows();
    const int64_t width = call[0].cols();
    const Shape biasShape{1, width + gates() * size_};
    const Tensor bias = call.operands.size() > kBias ? call[kBias].reshaped(biasShape)
                                                     : Tensor::zeros(device, biasShape);
    GridMemo memo{
        .scan = inContext(
            fmt::format("input '{}'", inputName_),
            [&] { return scanGrids(call.operands.front().sequences, directions_, device); }),
        .neighbours = Tensor::empty(device, {rows, size_}),
        .seen = Tensor::empty(device, {rows, gates() * size_}),
        .weights = call[kWeights].reshaped({size_, width}),
        .peepholes = bias.columnRange(width, bias.cols())};

    static const Formula kSum = Formula::of([](E x, E b) { return x + b; });
    const Tensor sums = takeRows(call[0], memo.scan.rows);
    map(kSum, {sums, perChannel(bias.columnRange(0, width))}, {sums});
    const Tensor outputs = Tensor::empty(device, {rows, size_});
    for (const GridScan::Diagonal& diagonal : memo.scan.diagonals) {
      readNeighbours(memo, diagonal, outputs);
      std::vector<Activated> activated = step(memo, diagonal, diagonal.of(sums), outputs);
      if (call.expectsBackward) memo.activated.push_back(std::move(activated));
    }
    putRows(outputs, memo.scan.rows, call.newOutput(size_));
    return memo;
  }

  void backward(const GridMemo& memo, Backward& call) const override {
    Device& device = call.outputGradient.device();
    const int64_t rows = memo.scan.rows.size();
    const Gradients g{.outputs = takeRows(call.outputGradient, memo.scan.rows),
                      .cells = Tensor::zeros(device, {rows, size_}),
                      .sums = Tensor::empty(device, {rows, memo.weights.cols()})};
    for (size_t i = memo.activated.size(); i-- > 0;) {
      stepBack(memo, memo.scan.diagonals[i], memo.activated[i], g);
    }
    if (call.wants(0)) scatterAddRows(g.sums, memo.scan.rows, call.gradients[0]->sum());
    if (call.wants(kWeights)) {
      const auto [sum, write] = call.gradient(kWeights);
      multiply(transposed(memo.neighbours), g.sums, {sum.reshaped(memo.weights.shape()), write});
    }
    if (call.gradients.size() <= kBias || !call.wants(kBias)) return;
    const int64_t width = g.sums.cols();
    const Tensor bias = call.gradients[kBias]->sum().reshaped({1, width + memo.seen.cols()});
    putProduct(g.sums, 1.F, sumPerChannel(addTo(bias.columnRange(0, width))));
    putProduct(g.sums.columnRange(size_, width), memo.seen,
               sumPerChannel(addTo(bias.columnRange(width, bias.cols()))));
  }

 private:
  static constexpr int kWeights = 1;
  static constexpr int kBias = 2;

  struct Gradients {
    Tensor outputs, cells, sums;
  };

  int gates() const { return axes_ + 2; }
  Tensor block(const Tensor& rows, int64_t index) const {
    return rows.columnRange(index * size_, (index + 1) * size_);
  }
  Tensor cellsOf(const GridMemo& memo) const { return block(memo.seen, gates() - 1); }

  void readNeighbours(const GridMemo& memo, const GridScan::Diagonal& diagonal,
                      const Tensor& outputs) const {
    const Tensor seen = diagonal.of(memo.seen);
    for (int axis = 0; axis < axes_; ++axis) {
      const Tensor before = diagonal.of(memo.scan.predecessors[axis]);
      const Write write = axis == 0 ? Write::Assign : Write::Add;
      gatherRows(outputs, before, {diagonal.of(memo.neighbours), write});
      gatherRows(cellsOf(memo), before, block(seen, 1 + axis));
      copy(block(seen, 1 + axis), {block(seen, 0), write});
    }
  }

  std::vector<Activated> step(const GridMemo& memo, const GridScan::Diagonal& diagonal,
                              const Tensor& sums, const Tensor& outputs) const {
    const Tensor seen = diagonal.of(memo.seen);
    const Tensor cells = diagonal.of(cellsOf(memo));
    multiply(diagonal.of(memo.neighbours), memo.weights, addTo(sums));
    std::vector<Activated> activated = {{candidate_, block(sums, 0)}};
    const auto open = [&](int gate) {
      const Tensor sum = block(sums, 1 + gate);
      putProduct(block(seen, gate), perChannel(block(memo.peepholes, gate)), addTo(sum));
      return activated.emplace_back(gate_, sum).output();
    };
    const Tensor input = open(0);
    putProduct(activated.front().output(), input, cells);
    for (int gate = 1; gate <= axes_; ++gate) {
      const Tensor forget = open(gate);
      putProduct(block(seen, gate), forget, addTo(cells));
    }
    const Tensor output = open(gates() - 1);
    putProduct(activated.emplace_back(state_, cells).output(), output, diagonal.of(outputs));
    return activated;
  }

  void stepBack(const GridMemo& memo, const GridScan::Diagonal& diagonal,
                const std::vector<Activated>& activated, const Gradients& g) const {
    const auto gateAt = [&](int gate) -> const Activated& { return activated[1 + gate]; };
    const Tensor ofOutputs = diagonal.of(g.outputs);
    const Tensor ofCells = diagonal.of(g.cells);
    const Tensor ofSums = diagonal.of(g.sums);
    const auto throughPeephole = [&](int gate, const Tensor& ofSeen) {
      putProduct(block(ofSums, 1 + gate), perChannel(block(memo.peepholes, gate)), addTo(ofSeen));
    };

    const int last = gates() - 1;
    gateAt(last).backward(ofOutputs, activated.back().output(), block(ofSums, 1 + last));
    activated.back().backward(ofOutputs, gateAt(last).output(), addTo(ofCells));
    throughPeephole(last, ofCells);
    activated.front().backward(ofCells, gateAt(0).output(), block(ofSums, 0));
    gateAt(0).backward(ofCells, activated.front().output(), block(ofSums, 1));
    const Tensor sent = Tensor::empty(ofCells.device(), ofCells.shape());
    for (int gate = 1; gate <= axes_; ++gate) {
      gateAt(gate).backward(ofCells, block(diagonal.of(memo.seen), gate), block(ofSums, 1 + gate));
      putProduct(ofCells, gateAt(gate).output(), sent);
      throughPeephole(gate, sent);
      throughPeephole(0, sent);
      scatterAddRows(sent, diagonal.of(memo.scan.predecessors[gate - 1]), g.cells);
    }
    multiply(ofSums, transposed(memo.weights), sent);
    for (const Tensor& before : memo.scan.predecessors) {
      scatterAddRows(sent, diagonal.of(before), g.outputs);
    }
  }

  std::string inputName_;
  std::vector<bool> directions_;
  int64_t size_;
  int axes_;
  LayerPtr candidate_, gate_, state_;
};

const bool kGridLstmRegistered = registerLayer({
    .name = "mdlstmemory",
    .help =
        "An LSTM over the grids of a `blockexpand`, with an entry in `directions` for each of the "
        "n "
        "axes: true scans it upwards. The input has 3 + n blocks of the layer's size: candidate, "
        "input gate, a forget gate for each axis, output gate. One weight serves the sum of a "
        "cell's predecessors. The bias has those blocks and then the gates' peepholes. "
        "`active_type` is the candidate's; `active_gate_type` and `active_state_type` are sigmoid "
        "by default.",
    .fields = {"directions", "active_type", "active_gate_type", "active_state_type"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .infer = GridLstm::infer,
    .lower = lowerTo<GridLstm>,
});

}  // namespace
}  // namespace paddle
