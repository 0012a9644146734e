// Self-attention, and the position embeddings that tell it the order of the rows.

#include "math/attention.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>

#include "gserver/layers/core/matrix_product.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

using E = const Expr&;

const Ragged& innermostSequences(const Argument& input) {
  return input.subSequences ? input.subSequences : input.sequences;
}

/// Adds the values of operand 1 from `first` on to each row of operand 0.
class PartOfBias final : public LayerWith<NoMemo> {
 public:
  explicit PartOfBias(int64_t first) : first_(first) {}

  Reach reach() const override { return Reach::Row; }

  NoMemo forward(Forward& call) const override {
    static const Formula kSum = Formula::of([](E x, E bias) { return x + bias; });
    const Tensor& output = call.outputOver(0);
    map(kSum, {call[0], perChannel(partOf(call[1], output.cols()))}, {output});
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    static const Formula kTwice = Formula::of([](E g) { return Exprs{g, g}; });
    const Target ofInput = call.gradientOverOutput(0);
    const Tensor& g = call.outputGradient;
    const Target ofBias =
        call.wants(1) ? addTo(partOf(call.gradients[1]->sum(), g.cols())) : Target();
    map(kTwice, {g}, {ofInput, sumPerChannel(ofBias)});
  }

 private:
  Tensor partOf(const Tensor& bias, int64_t count) const {
    return bias.reshaped({1, bias.size()}).columnRange(first_, first_ + count);
  }

  int64_t first_;
};

/// From queries, keys and values to the heads' outputs.
class Attention final : public LayerWith<Attended> {
 public:
  explicit Attention(const LayerConfig& config) : options_{config.num_heads(), config.causal()} {}

  Reach reach() const override { return Reach::Sample; }

  Attended forward(Forward& call) const override {
    const Argument& input = call.operands.front();
    Attended attended = attend(input.value, innermostSequences(input), options_);
    call.output = input.with(attended.output);
    return attended;
  }

  void backward(const Attended& attended, Backward& call) const override {
    attendBackward(attended, call.outputGradient, call.gradients[0]->sum());
  }

 private:
  AttentionOptions options_;
};

/// Each weight goes with an input, so the complete layer lists its one input twice.
void listInputTwice(Inference& layer) {
  LayerConfig& config = layer.config;
  if (config.inputs_size() == 1) {
    const LayerInputConfig only = config.inputs(0);
    require(!only.has_input_parameter_name() && !only.param_attr().has_name(),
            "it names one weight but has two; list the input twice, once for each");
    *config.add_inputs() = only;
  }
  require(layer.inputName(1) == layer.inputName(0),
          "it has the inputs '{}' and '{}'; expected one layer", layer.inputName(0),
          layer.inputName(1));
}

void inferSelfAttention(Inference& layer) {
  listInputTwice(layer);
  layer.expectSequence(0);
  const int64_t inputSize = layer.dense(0).size;
  const int64_t size = layer.config.size() > 0 ? layer.givenSize() : inputSize;
  const int64_t heads = layer.config.num_heads();
  require(heads > 0 && size % heads == 0, "num_heads is {}; expected a divisor of its size, {}",
          heads, size);
  for (Inference::Tolerance& accepts : layer.accepts) accepts.sparse = true;
  layer.output.size = size;
  layer.weights = {ParameterSpec::matrix(inputSize, 3 * size), ParameterSpec::matrix(size, size)};
  layer.bias = ParameterSpec::matrix(1, 4 * size, {{0, 0}});
}

ValueId lowerSelfAttention(const Inference& layer, Lowering& graph) {
  const auto project = [&](ValueId rows, int weight, int64_t firstOfBias) {
    const ValueId product =
        graph.add(std::make_shared<MatrixProduct>(false), {rows, graph.weight(weight)});
    const std::optional<ValueId> bias = graph.bias();
    return bias ? graph.add(std::make_shared<PartOfBias>(firstOfBias), {product, *bias}) : product;
  };
  const ValueId projected = project(graph.input(0), 0, 0);
  const ValueId heads = graph.add(std::make_shared<Attention>(layer.config), {projected});
  return project(heads, 1, 3 * layer.output.size);
}

const bool kAttentionRegistered = registerLayer({
    .name = "self_attention",
    .help = "Multi-head attention within each innermost sequence. The weight `.w0`, [input size, 3 "
            "`size`], makes each row's query, key and value, which `num_heads` (1) heads divide "
            "into parts of d values. Each head gives softmax(Q K^T / sqrt(d)) V, and `.w1`, "
            "[`size`, `size`], mixes the heads. With `causal`, a row sees only itself and those "
            "before it. `size` is the input's by default. The bias has 4 `size` values: for "
            "queries, keys, values and the output. To name the weights, list the input twice.",
    .mostInputs = 2,
    .fields = {"num_heads", "causal"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .hasActivation = true,
    .infer = inferSelfAttention,
    .lower = lowerSelfAttention,
});

/// Each pair of columns is a point that turns by a fixed angle from one row to the next.
Tensor sinusoids(int64_t positions, int64_t size) {
  constexpr double kLongestPeriod = 10'000;  // over 2 pi
  std::vector<std::complex<double>> turns;
  for (int64_t col = 0; col < size; col += 2) {
    const double exponent = static_cast<double>(col) / static_cast<double>(size);
    turns.push_back(std::polar(1.0, std::pow(kLongestPeriod, -exponent)));
  }
  std::vector<std::complex<double>> points(turns.size(), 1);
  std::vector<float> table;
  table.reserve(positions * size);
  for (int64_t position = 0; position < positions; ++position) {
    for (int64_t col = 0; col < size; col += 2) {
      std::complex<double>& point = points[col / 2];
      table.push_back(static_cast<float>(point.imag()));
      if (col + 1 < size) table.push_back(static_cast<float>(point.real()));
      point *= turns[col / 2];
    }
  }
  return Tensor::of(table).reshaped({positions, size});
}

/// The memo is each row's position.
class PositionEmbedding final : public LayerWith<Tensor> {
 public:
  static void infer(Inference& layer) {
    layer.expectSequence(0);
    layer.output.size = layer.dense(0).size;
    if (!layer.config.has_max_positions()) return;
    require(layer.config.max_positions() > 0,
            "max_positions is 0; expected at least 1, or none for sinusoids");
    layer.weights[0] =
        ParameterSpec::matrix(layer.config.max_positions(), layer.output.size, {{0, 0.02}});
  }

  explicit PositionEmbedding(const Inference& layer)
      : inputName_(layer.inputName(0)), isLearnt_(layer.config.has_max_positions()) {}

  Reach reach() const override { return Reach::Sample; }

  Tensor forward(Forward& call) const override {
    const Ragged& sequences = innermostSequences(call.operands.front());
    std::vector<int64_t> positions(sequences.rows());
    int64_t longest = 1;
    for (int64_t i = 0; i < sequences.count(); ++i) {
      const auto first = positions.begin() + sequences.offsets()[i];
      std::iota(first, first + sequences.length(i), 0);
      longest = std::max(longest, sequences.length(i));
    }
    const int64_t size = call[0].cols();
    const Tensor table = isLearnt_ ? call[1] : sinusoids(longest, size).to(call.device());
    require(longest <= table.rows(),
            "input '{}' has a sequence of {} steps; expected at most max_positions, {}", inputName_,
            longest, table.rows());

    Tensor rows = rowNumbersOn(call.device(), positions);
    const Tensor& output = call.newOutput(size);
    gatherRows(table, rows, output);
    copy(call[0], addTo(output));
    return rows;
  }

  void backward(const Tensor& positions, Backward& call) const override {
    if (isLearnt_ && call.wants(1)) call.gradients[1]->addRows({call.outputGradient, positions});
    if (call.wants(0)) copy(call.outputGradient, call.gradient(0));
  }

 private:
  std::string inputName_;
  bool isLearnt_;
};

const bool kPositionRegistered = registerLayer({
    .name = "position_embedding",
    .help = "The input plus a vector for each row's position p in its innermost sequence, from 0. "
            "With `max_positions` that is row p of a weight, which starts with deviation 0.02, and "
            "a longer sequence is an error. Otherwise columns 2i and 2i + 1 get the sine and "
            "cosine of p / 10000^(2i / size).",
    .fields = {"max_positions"},
    .hasActivation = true,
    .infer = PositionEmbedding::infer,
    .lower = lowerTo<PositionEmbedding>,
});

}  // namespace
}  // namespace paddle
