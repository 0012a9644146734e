// What looks at a window of rows around each row of a sequence.

#include "gserver/layers/sequence/windows.h"

#include "gserver/layers/carried_state.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

using E = const Expr&;

constexpr int64_t kLongestWindow = 1 << 16;

void checkWindowLength(int64_t length) {
  require(length >= 1 && length <= kLongestWindow, "context_length is {}; expected 1 to {}", length,
          kLongestWindow);
}

struct Window {
  explicit Window(const ProjectionConfig& config)
      : start(config.has_context_start() ? config.context_start() : -(config.context_length() / 2)),
        length(config.context_length()) {}

  /// How many rows it reaches past each end of a sequence.
  int64_t before() const { return std::max<int64_t>(0, -start); }
  int64_t after() const { return std::max<int64_t>(0, start + length - 1); }

  int64_t start;
  int64_t length;
};

struct ContextMemo {
  /// For each place of each window, its row of the table: first the frame, and then the input.
  Tensor rows;
  int64_t frameRows = 0;
  bool isFrameCarried = false;
};

/// The frame is what lies around each sequence: the padding in operand 1, the last rows of earlier
/// batches, or else zeros, which need no rows.
class Context final : public LayerWith<ContextMemo> {
 public:
  Reach reach() const override { return Reach::Sample; }

  Context(const Inference& layer, int input)
      : name_(layer.config.inputs(input).proj_conf().name()),
        window_(layer.config.inputs(input).proj_conf()) {}

  ContextMemo forward(Forward& call) const override {
    const Tensor carried = carriedInto(call);
    const Tensor frame = carried || call.operands.size() == 1 ? carried : call[1];
    const Tensor table = frame ? stackRows({frame, call[0]}) : call[0];
    const int64_t frameRows = table.rows() - call[0].rows();
    const Tensor rows =
        rowNumbersOn(call.device(), rowsOfWindows(call.operands.front().sequences, frameRows));
    const Tensor& output = call.newOutput(window_.length * table.cols());
    gatherRows(table, rows, output.reshaped({rows.size(), table.cols()}));
    if (call.carry != nullptr) call.carry->after[name_] = {lastRows(table)};
    return {rows, frameRows, static_cast<bool>(carried)};
  }

  void backward(const ContextMemo& memo, Backward& call) const override {
    const Tensor& g = call.outputGradient;
    const int64_t width = g.cols() / window_.length;
    const Tensor places = (g.isContiguous() ? g : g.clone()).reshaped({memo.rows.size(), width});
    if (memo.frameRows == 0) return scatterAddRows(places, memo.rows, call.gradients[0]->sum());

    const Tensor table = Tensor::zeros(g.device(), {memo.frameRows + g.rows(), width});
    scatterAddRows(places, memo.rows, table);
    if (call.wants(0)) copy(table.rowRange(memo.frameRows, table.rows()), call.gradient(0));
    if (call.gradients.size() == 1 || !call.wants(1)) return;
    if (memo.isFrameCarried) {
      call.gradients[1]->sum();  // a gradient of zeros, which is not the same as none
    } else {
      copy(table.rowRange(0, memo.frameRows), call.gradient(1));
    }
  }

 private:
  /// -1 stands for zeros.
  std::vector<int64_t> rowsOfWindows(const Ragged& sequences, int64_t frameRows) const {
    const auto rowAt = [&](int64_t position, int64_t first, int64_t length) -> int64_t {
      if (position >= 0 && position < length) return frameRows + first + position;
      if (frameRows == 0) return -1;
      return window_.before() + (position < 0 ? position : position - length);
    };
    std::vector<int64_t> rows;
    rows.reserve(sequences.rows() * window_.length);
    for (int64_t i = 0; i < sequences.count(); ++i) {
      const int64_t first = sequences.offsets()[i];
      const int64_t length = sequences.length(i);
      for (int64_t from = window_.start; from < window_.start + length; ++from) {
        for (int64_t j = 0; j < window_.length; ++j) rows.push_back(rowAt(from + j, first, length));
      }
    }
    return rows;
  }

  /// Empty unless an earlier batch left rows.
  Tensor carriedInto(const Forward& call) const {
    if (call.carry == nullptr) return {};
    require(window_.after() == 0,
            "its context reads {} rows ahead; with state carried between batches, expected none",
            window_.after());
    const Argument& input = call.operands.front();
    require(input.samples() <= 1,
            "the batch has {} sequences; a context with state carried between batches takes one",
            input.samples());
    const auto found = call.carry->before.find(name_);
    if (found == call.carry->before.end()) return {};
    const std::vector<Tensor>& state = found->second;
    const Shape shape{window_.before(), input.width()};
    require(state.size() == 1 && state.front().shape() == shape,
            "the state that was carried to it is not of this context; expected one matrix, {}",
            shape.toString());
    return state.front().to(call.device());
  }

  /// The next batch's frame, which starts with zeros if the table is too short.
  Tensor lastRows(const Tensor& table) const {
    const int64_t count = window_.before();
    const int64_t known = std::min(count, table.rows());
    Tensor last = Tensor::zeros(table.device(), {count, table.cols()});
    copy(table.rowRange(table.rows() - known, table.rows()), last.rowRange(count - known, count));
    return last;
  }

  std::string name_;
  Window window_;
};

void inferContext(Inference& layer, int input, int64_t /*outputSize*/) {
  layer.expectSequence(input);
  ProjectionConfig& config = *layer.config.mutable_inputs(input)->mutable_proj_conf();
  const Window window(config);
  require(std::abs(window.start) <= kLongestWindow, "context_start is {}; expected -{} to {}",
          window.start, kLongestWindow, kLongestWindow);
  config.set_context_start(static_cast<int32_t>(window.start));
  config.set_trainable_padding(config.trainable_padding());
  const int64_t width = layer.dense(input).size;
  if (const int64_t rows = window.before() + window.after();
      rows > 0 && config.trainable_padding()) {
    layer.weights[input] = ParameterSpec::matrix(rows, width, {{0, 0}});
  }
}

struct RowConvMemo {
  Tensor input, weights;
  Tensor rowsAhead;  ///< for each row, how many its sequence has from there on
};

/// Each tap of the filter is one pass over the whole batch, shifted by that many rows.
class RowConv final : public LayerWith<RowConvMemo> {
 public:
  Reach reach() const override { return Reach::Sample; }

  static void infer(Inference& layer) {
    layer.expectSequence(0);
    const int64_t length = layer.config.inputs(0).row_conv_conf().context_length();
    checkWindowLength(length);
    layer.output.size = layer.dense(0).size;
    layer.weights[0] = ParameterSpec::matrix(length, layer.output.size);
  }

  explicit RowConv(const Inference& /*layer*/) {}

  RowConvMemo forward(Forward& call) const override {
    const RowConvMemo memo{call[0], call[1], rowsAheadIn(call.operands.front())};
    const Tensor& output = call.newOutput(memo.input.cols());
    for (int64_t tap = 0; tap < tapsOf(memo); ++tap) {
      const Target sum(early(output, tap), tap == 0 ? Write::Assign : Write::Add);
      multiplyInside(memo, tap, late(memo.input, tap), weightsOf(memo, tap), sum);
    }
    return memo;
  }

  void backward(const RowConvMemo& memo, Backward& call) const override {
    for (int64_t tap = 0; tap < tapsOf(memo); ++tap) {
      const Tensor g = early(call.outputGradient, tap);
      if (call.wants(0)) {
        const Target sum = call.gradient(0);
        multiplyInside(memo, tap, g, weightsOf(memo, tap),
                       Target(late(sum.tensor, tap), sum.write));
      }
      if (call.wants(1)) {
        const Tensor sum = call.gradients[1]->sum().rowRange(tap, tap + 1);
        multiplyInside(memo, tap, g, late(memo.input, tap), sumPerChannel(addTo(sum)));
      }
    }
  }

 private:
  static Tensor rowsAheadIn(const Argument& input) {
    std::vector<float> counts;
    counts.reserve(input.rows());
    for (int64_t i = 0; i < input.samples(); ++i) {
      for (int64_t n = input.sequences.length(i); n > 0; --n)
        counts.push_back(static_cast<float>(n));
    }
    return Tensor::of(counts).to(input.device());
  }

  static int64_t tapsOf(const RowConvMemo& memo) {
    return std::clamp<int64_t>(memo.input.rows(), 1, memo.weights.rows());
  }
  static Operand weightsOf(const RowConvMemo& memo, int64_t tap) {
    return perChannel(memo.weights.rowRange(tap, tap + 1));
  }
  static Tensor early(const Tensor& rows, int64_t tap) {
    return rows.rowRange(0, rows.rows() - tap);
  }
  static Tensor late(const Tensor& rows, int64_t tap) { return rows.rowRange(tap, rows.rows()); }

  /// a * b, or 0 where the tap reaches into the next sequence, even if that holds a NaN.
  static void multiplyInside(const RowConvMemo& memo, int64_t tap, const Tensor& a,
                             const Operand& b, const Result& result) {
    static const Formula kProduct =
        Formula::of([](E x, E y, E ahead, E shift) { return ifPositive(ahead - shift, x * y, 0); });
    map(kProduct, {a, b, perRow(early(memo.rowsAhead, tap)), static_cast<float>(tap)}, {result});
  }
};

const bool kRowConv = registerLayer({
    .name = "row_conv",
    .help = "A filter for each column that looks ahead: row t is the sum of `W[j] * x[t + j]` over "
            "the rows that the sequence still has. W is [`row_conv_conf.context_length`, size].",
    .fields = {"row_conv_conf"},
    .hasActivation = true,
    .infer = RowConv::infer,
    .lower = lowerTo<RowConv>,
});

}  // namespace

ProjectionType contextProjection() {
  return {
      .help =
          "For row t of a sequence, `context_length` rows side by side, from t + `context_start` "
          "on; by default the window is centred. Outside the sequence it reads zeros, or with "
          "`trainable_padding` a weight: the rows that go before every sequence, then those after.",
      .ownSize =
          [](const ProjectionConfig& config, int64_t inputSize) {
            checkWindowLength(config.context_length());
            return checkedProduct({inputSize, config.context_length()});
          },
      .infer = inferContext,
      .lower =
          [](const Inference& layer, int input, Lowering& graph) {
            std::vector operands = {graph.input(input)};
            if (layer.weights[input]) operands.push_back(graph.weight(input));
            return graph.add(std::make_shared<Context>(layer, input), std::move(operands));
          },
  };
}

}  // namespace paddle
