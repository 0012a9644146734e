#include <fmt/format.h>

#include <algorithm>

#include "convert/onnx/idioms.h"

namespace paddle::convert::onnx_reader {
namespace {

enum RecurrentInput { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes };

bool isAllZeros(const Tensor& data) {
  return data && data.type() == DType::Float32 &&
         std::ranges::all_of(data.host<const float>(), [](float value) { return value == 0; });
}

Lengths dimsOf(Operation& op, int index) {
  const Tensor data = op.dataOf(index);
  return data ? lengthsOf(data.shape()) : op.input(index)->dims;
}

/// What RNN, GRU and LSTM have in common.
class Recurrence {
 public:
  /// `gates` has, for each gate of our cell, its place among ONNX's.
  Recurrence(Operation& op, Lengths gates)
      : op_(op),
        gates_(std::move(gates)),
        direction_(op.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        isBatchFirst_(op.flag("layout")) {
    const Lengths w = dimsOf(op, kW);
    const Lengths r = dimsOf(op, kR);
    require(w.size() == 3 && r.size() == 3 && productOf(w) > 0 && productOf(r) > 0,
            "W is {} and R is {}; expected 3 fixed axes in each", textOfLengths(w),
            textOfLengths(r));
    width_ = r[2];
    require(op.integer("hidden_size", width_) == width_, "hidden_size is {}, but R is {}",
            op.integer("hidden_size", width_), textOfLengths(r));
    rows_ = std::ssize(gates_) * width_;
    requireShape(kW, "W", {directions_, rows_, w[2]});
    requireShape(kR, "R", {directions_, rows_, width_});
    if (op.hasInput(kB)) requireShape(kB, "B", {directions_, 2 * rows_});
  }

  /// Those of each direction; by default `usual`.
  std::vector<std::string> activations(const std::vector<std::string>& usual) const {
    if (!op_.has("activations")) return usual;
    std::vector<std::string> names = op_.texts("activations");
    require(names.size() >= usual.size() &&
                (names.size() == usual.size() * directions_ || names.size() == usual.size() * 2),
            "it has {} activations; expected {}", names.size(), usual.size() * directions_);
    require(directions_ == 1 ||
                std::equal(names.begin() + std::ssize(usual), names.end(), names.begin()),
            "the two directions have different activations, which is not supported");
    names.resize(usual.size());
    return names;
  }

  void requireActivations(const std::vector<std::string>& usual) const {
    const std::vector<std::string> names = activations(usual);
    if (names == usual) return;
    op_.refuse(fmt::format("the activations are {}; only {} are supported", fmt::join(names, ", "),
                           fmt::join(usual, ", ")));
  }

  Values run(const std::string& cell) {
    Value x = op_.input(kX);
    require(x->rank() == 3, "the input is {}; expected 3 axes", textOfLengths(x->dims));
    if (isBatchFirst_) x = moved(op_, x, 0, 1);
    std::vector<Values> results;
    for (int64_t way = 0; way < directions_; ++way) {
      const std::string suffix = way == 1 ? "_reverse" : "";
      const Value gates = op_.add("linear", {x, weight(kW, way, "weight_ih" + suffix),
                                             weight(kB, 2 * way, "bias_ih" + suffix)});
      results.push_back(op_.builder.addAll(
          "recurrent",
          {gates, weight(kR, way, "weight_hh" + suffix),
           weight(kB, 2 * way + 1, "bias_hh" + suffix), initial(kInitialH, way),
           cell == "lstm" ? initial(kInitialC, way) : nullptr, op_.optionalInput(kLengths)},
          {{"cell", cell}, {"reversed", flagOf(way == 1 || direction_ == "reverse")}}));
    }
    Values outputs;
    for (size_t i = 0; i < results[0].size(); ++i) {
      const int64_t axis = i == 0 ? 1 : 0;
      const Value both = directions_ == 1
                             ? unsqueezed(op_, results[0][i], {axis})
                             : op_.add("stack", {results[0][i], results[1][i]}, {{"axis", axis}});
      outputs.push_back(isBatchFirst_ ? moved(op_, both, axis + 1, 0) : both);
    }
    return outputs;
  }

 private:
  void requireShape(int index, const char* name, const Lengths& wanted) const {
    const Lengths dims = dimsOf(op_, index);
    require(dims == wanted, "{} is {}; expected {}", name, textOfLengths(dims),
            textOfLengths(wanted));
  }

  /// One block of all gates out of W, R or B, in our order of gates and with these as columns.
  Value weight(int index, int64_t block, const std::string& role) {
    if (!op_.hasInput(index)) return nullptr;
    Lengths rows;
    for (const int64_t gate : gates_) {
      for (int64_t i = 0; i < width_; ++i) rows.push_back(block * rows_ + gate * width_ + i);
    }
    if (!op_.dataOf(index)) {
      const Value all = flattened(op_, op_.input(index), 0, 1);
      const Value chosen = gathered(op_, all, 0, op_.builder.constant(Tensor::of(rows)));
      return index == kB ? chosen : transposed(op_, chosen, {1, 0});
    }
    return op_.weightFrom(index, role, {}, [&](const Tensor& source) {
      require(source.type() == DType::Float32, "its weights are not floats");
      const int64_t inputs = index == kB ? 1 : source.shape()[2];
      Tensor result = Tensor::empty(cpu(), index == kB ? Shape{rows_} : Shape{inputs, rows_});
      const std::span<const float> from = source.host<const float>();
      const std::span<float> to = result.host<float>();
      for (int64_t row = 0; row < rows_; ++row) {
        for (int64_t i = 0; i < inputs; ++i) to[i * rows_ + row] = from[rows[row] * inputs + i];
      }
      return result;
    });
  }

  /// Zeros are left out, since they would tie the model to one batch size.
  Value initial(int index, int64_t way) {
    if (!op_.hasInput(index) || isAllZeros(op_.dataOf(index))) return nullptr;
    return gathered(op_, op_.input(index), isBatchFirst_ ? 1 : 0, op_.builder.integer(way));
  }

  Operation& op_;
  Lengths gates_;
  std::string direction_;
  int64_t directions_;
  bool isBatchFirst_;
  int64_t width_ = 0;
  int64_t rows_ = 0;
};

Values rnn(Operation& op) {
  Recurrence recurrence(op, {0});
  const std::string name = recurrence.activations({"Tanh"})[0];
  require(name == "Tanh" || name == "Relu", "the activation is {}; expected Tanh or Relu", name);
  return recurrence.run(name == "Tanh" ? "tanh" : "relu");
}

Values gru(Operation& op) {
  Recurrence recurrence(op, {1, 0, 2});  // r, z, n of z, r, n
  recurrence.requireActivations({"Sigmoid", "Tanh"});
  return recurrence.run(op.integer("linear_before_reset", 0) != 0 ? "gru" : "gru_reset_first");
}

Values lstm(Operation& op) {
  Recurrence recurrence(op, {0, 2, 3, 1});  // i, f, g, o of i, o, f, g
  recurrence.requireActivations({"Sigmoid", "Tanh", "Tanh"});
  if (op.flag("input_forget")) op.refuse("input_forget is not supported");
  if (op.hasInput(kPeepholes) && !isAllZeros(op.dataOf(kPeepholes))) {
    op.refuse("peepholes are not supported");
  }
  return recurrence.run("lstm");
}

const bool kRecurrentRegistered = addMappers({{"GRU", gru}, {"LSTM", lstm}, {"RNN", rnn}});

}  // namespace
}  // namespace paddle::convert::onnx_reader
