// The recurrent layers: as ONNX's LSTM, GRU and RNN where those can express them, and else as a
// Scan over the cell that also serves the steps of a group.

#include <algorithm>

#include "convert/export/operands.h"
#include "gserver/layers/tensor/input_roles.h"

namespace paddle::convert::exporting {
namespace {

using Floats = std::vector<float>;

/// Lists the blocks of an operator's gates, in ONNX's order.
struct Gate {
  int64_t block;  ///< where the engine has it
  float sign = 1;
};
using Gates = std::vector<Gate>;

/// From rows of the engine's blocks to ONNX's [gates x units, rows].
Floats gatesByRows(const Floats& matrix, const Gates& gates, int64_t units) {
  const int64_t width = std::ssize(gates) * units;
  Floats result;
  result.reserve(matrix.size());
  for (const auto& [block, sign] : gates) {
    for (int64_t unit = block * units; unit < (block + 1) * units; ++unit) {
      for (size_t at = unit; at < matrix.size(); at += width) result.push_back(sign * matrix[at]);
    }
  }
  return result;
}

/// Null for an activation that ONNX's recurrent operators lack.
const char* squashNamed(const std::string& name) {
  if (name == "sigmoid") return "Sigmoid";
  if (name == "tanh") return "Tanh";
  return name == "relu" ? "Relu" : nullptr;
}

struct Operator {
  std::string type;
  Gates gates;
  Floats recurrentWeight;  ///< [units, gates x units]
  std::vector<std::string> activations;
  Tensor bias;  ///< if any; it starts with gates x units values
  Name peepholes;
  Name lengths, firstOutput, firstCell;
  Settings settings;
};

bool canExpress(const std::vector<std::string>& activations) {
  return std::ranges::all_of(activations, [](const auto& name) { return squashNamed(name); });
}

/// The operator multiplies its input by a weight, so it takes over the layer before if it can.
Product productBefore(Site& site, int64_t width) {
  const std::optional<Product>& product = site.inputs[0].product;
  if (product && site.sizeOf(0) == width) return *product;
  Floats identity(width * width);
  for (int64_t i = 0; i < width; ++i) identity[i * width + i] = 1;
  return {site.asItIs(0), Tensor::of(identity)};
}

/// `x` is the product's input, as [steps, sequences, size]. Gives the output in that order, and
/// the last states.
Names addOperator(Site& site, Operator op, const Product& product, const Name& x, int64_t units) {
  OnnxGraph& graph = site.graph;
  const int64_t width = std::ssize(op.gates) * units;
  const auto stored = [&](const Floats& matrix) {
    return graph.constant(Tensor::of(gatesByRows(matrix, op.gates, units)),
                          {1, width, std::ssize(matrix) / width});
  };
  Floats biases;
  for (const Tensor& bias : {product.bias, op.bias}) {
    Floats values = bias ? bias.toVector<float>() : Floats();
    values.resize(width);
    std::ranges::copy(gatesByRows(values, op.gates, units), std::back_inserter(biases));
  }

  constexpr int64_t kInt32 = 6;
  const auto ofOneDirection = [&](const Name& state) {
    return state.empty() ? "" : graph.unsqueeze(state, {0});
  };
  Names operands = {x,
                    stored(product.weight.toVector<float>()),
                    stored(op.recurrentWeight),
                    graph.constant(Tensor::of(biases), {1, 2 * width}),
                    op.lengths.empty() ? "" : site.add("Cast", {op.lengths}, {{"to", kInt32}}),
                    ofOneDirection(op.firstOutput),
                    ofOneDirection(op.firstCell),
                    op.peepholes};
  while (operands.back().empty()) operands.pop_back();
  Names activations(op.activations.size());
  std::ranges::transform(op.activations, activations.begin(), squashNamed);
  op.settings.insert(op.settings.end(),
                     {{"hidden_size", units},
                      {"direction", site.config.reversed() ? "reverse" : "forward"},
                      {"activations", activations}});
  Names results = graph.addMany(op.type == "LSTM" ? 3 : 2, op.type, operands, op.settings);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = site.add("Squeeze", {results[i], graph.integers({i == 0 ? 1 : 0})});
  }
  return results;
}

Array runOperator(Site& site, Operator op) {
  const int64_t width = site.sizeOf(0);
  const Product product = productBefore(site, width);
  const Name x = reshaped(site.graph, product.input,
                          {kSequences, kSteps, product.weight.size() / width}, site.steps);
  op.bias = site.biasValues();
  if (site.steps->hasPadding) op.lengths = site.steps->lengths;
  const Settings swap = {{"perm", Lengths{1, 0, 2}}};
  const Name all =
      addOperator(site, std::move(op), product, site.add("Transpose", {x}, swap), site.size())[0];
  return site.asRows(site.add("Transpose", {all}, swap));
}

/// The operator that computes a cell of `tensor_recurrent`.
Operator standardOperator(const std::string& cell) {
  if (cell == "lstm") return {"LSTM", {{0}, {3}, {1}, {2}}, {}, {"sigmoid", "tanh", "tanh"}};
  if (!cell.starts_with("gru")) return {"RNN", {{0}}, {}, {cell}};
  Operator op{"GRU", {{1}, {0}, {2}}, {}, {"sigmoid", "tanh"}};
  if (cell == "gru") op.settings.emplace_back("linear_before_reset", 1);
  return op;
}

Array onTensors(Site& site) {
  const Operands x(site);
  x.refusePadding();
  const InputRoles roles(site.layer, 2, {"bias", "h", "c", "lengths"});
  const auto stored = [&](int input) {
    if (!site.layer.weights[input]) throw Refusal("a recurrent layer with computed weights");
    return site.weightValues(input);
  };
  const auto given = [&](const char* role) {
    return roles.only(role) ? x.names[*roles.only(role)] : "";
  };
  Operator op = standardOperator(site.config.tensor().function());
  op.recurrentWeight = stored(1).toVector<float>();
  if (roles.only("bias")) op.bias = stored(*roles.only("bias"));
  op.lengths = given("lengths");
  op.firstOutput = given("h");
  op.firstCell = given("c");

  Lengths dims = x.dims[0];
  const auto [units, width] = std::pair(x.dims[1][0], x.dims[1][1]);
  if (site.layer.weights[0] || dims[2] != width)
    throw Refusal("a recurrent layer with a stored input, or one of a free width");
  const Product product = productBefore(site, width);
  dims[2] = product.weight.size() / width;
  Names results =
      addOperator(site, op, product, reshaped(site.graph, product.input, dims, nullptr), units);
  for (size_t i = 1; i < results.size(); ++i) {
    // ONNX leaves open what the last state of an empty sequence is.
    if (const Name& first = i == 1 ? op.firstOutput : op.firstCell;
        !first.empty() && !op.lengths.empty()) {
      const Name lengths = site.graph.cast(site.graph.unsqueeze(op.lengths, {1}), DType::Int64);
      results[i] = site.add(
          "Where", {site.add("Greater", {lengths, site.graph.integer(0)}), results[i], first});
    }
    site.moreOutputs[i == 1 ? "h" : "c"] = {results[i], {dims[1], units}};
  }
  Array output = x.result(results[0], {dims[0], dims[1], units});
  if (dims[0] > 0) site.shareOfMore = site.share / dims[0];
  return output;
}

/// `cell` gives the new states, of which the first is the output, from a step's input and the old.
Array runCell(Site& site, int stateCount, const std::function<Names(const Name&, Names)>& cell) {
  const Name x = site.padded(0);
  const Terminals zeros(stateCount, {zeroRows(site.graph, *site.steps, site.size())});
  const auto step = [&](const Names& given) {
    const Names states = cell(given[stateCount], {given.begin(), given.begin() + stateCount});
    Terminals results;
    for (int i = 0; i < stateCount; ++i) {
      results.push_back({site.add("Where", {given.back(), states[i], given[i]})});
    }
    results.push_back({states.front()});
    return results;
  };
  return site.asRows(
      site.graph.scan(zeros, {{x}, {site.steps->mask, DType::Bool}}, site.config.reversed(), step)
          .back());
}

Name squash(Site& site, const std::string& name, const Name& x) {
  return activate(site.graph, name, {x, {kFreeLength, site.size()}}, site.size(), nullptr).name;
}

/// `count` blocks of the layer's bias from `first` on, or an empty name.
Name biasBlocks(Site& site, int64_t first, int64_t count) {
  const Tensor bias = site.biasValues();
  if (!bias) return "";
  const int64_t units = site.size();
  return site.graph.constant(
      bias.reshaped({bias.size()}).rowRange(first * units, (first + count) * units),
      {count * units});
}

Name plusBias(Site& site, const Name& x, int64_t blocks) {
  const Name bias = biasBlocks(site, 0, blocks);
  return bias.empty() ? x : site.add("Add", {x, bias});
}

/// The output and the cell. The bias has the peepholes from the block `peepholes` on.
Names lstmCell(Site& site, const Name& gates, const Name& before, int64_t peepholes) {
  const Names blocks = site.graph.addMany(4, "Split", {gates}, {{"axis", 1}});
  const auto gate = [&](int index, const Name& cell) {
    Name sum = blocks[1 + index];
    if (const Name peephole = biasBlocks(site, peepholes + index, 1); !peephole.empty()) {
      sum = site.add("Add", {sum, site.add("Mul", {cell, peephole})});
    }
    return squash(site, site.config.active_gate_type(), sum);
  };
  const Name candidate = squash(site, site.config.active_type(), blocks[0]);
  const Name cell = site.graph.total(
      {site.add("Mul", {candidate, gate(0, before)}), site.add("Mul", {before, gate(1, before)})});
  return {site.add("Mul", {gate(2, cell), squash(site, site.config.active_state_type(), cell)}),
          cell};
}

Name gruCell(Site& site, const Name& x, const Name& before) {
  OnnxGraph& graph = site.graph;
  const int64_t units = site.size();
  const Tensor weight = site.weightValues(0).reshaped({3 * units, units});
  const Name ofGates = graph.constant(weight.rowRange(0, 2 * units), {units, 2 * units});
  const Name ofCandidate = graph.constant(weight.rowRange(2 * units, 3 * units), {units, units});
  const Name input = plusBias(site, x, 3);
  const Name sums =
      graph.total({graph.slice(input, 1, 0, 2 * units), site.add("MatMul", {before, ofGates})});
  const Names gates = graph.addMany(
      2, "Split", {squash(site, site.config.active_gate_type(), sums)}, {{"axis", 1}});
  const Name reset = site.add("MatMul", {site.add("Mul", {gates[1], before}), ofCandidate});
  const Name candidate = squash(site, site.config.active_type(),
                                graph.total({graph.slice(input, 1, 2 * units, 3 * units), reset}));
  return graph.total({before, site.add("Mul", {gates[0], site.add("Sub", {candidate, before})})});
}

/// x + h W + b
Name affine(Site& site, const Name& x, const Name& before, int64_t blocks) {
  const Name weight = site.weight(0, {site.size(), blocks * site.size()});
  return plusBias(site, site.add("Add", {x, site.add("MatMul", {before, weight})}), blocks);
}

Array simple(Site& site) {
  const std::string& activation = site.config.active_type();
  if (canExpress({activation})) {
    return runOperator(site, {"RNN", {{0}}, site.weightValues(0).toVector<float>(), {activation}});
  }
  return runCell(site, 1, [&](const Name& x, const Names& states) {
    return Names{squash(site, activation, affine(site, x, states[0], 1))};
  });
}

Array lstm(Site& site) {
  const LayerConfig& config = site.config;
  // The engine's blocks are the candidate and the input, forget and output gates.
  Operator op{"LSTM",
              {{1}, {3}, {2}, {0}},
              site.weightValues(0).toVector<float>(),
              {config.active_gate_type(), config.active_type(), config.active_state_type()}};
  if (!canExpress(op.activations)) {
    return afterDropout(site, runCell(site, 2, [&](const Name& x, const Names& states) {
                          return lstmCell(site, affine(site, x, states[0], 4), states[1], 4);
                        }));
  }
  if (const Tensor bias = site.biasValues()) {
    const Floats all = bias.toVector<float>();
    const Floats peepholes(all.begin() + 4 * site.size(), all.end());
    if (std::ranges::any_of(peepholes, [](float value) { return value != 0; })) {
      op.peepholes = site.graph.constant(
          Tensor::of(gatesByRows(peepholes, {{0}, {2}, {1}}, site.size())), {1, 3 * site.size()});
    }
  }
  return afterDropout(site, runOperator(site, op));
}

Array gru(Site& site) {
  const LayerConfig& config = site.config;
  if (config.active_gate_type() != "sigmoid" || !canExpress({config.active_type()})) {
    return runCell(site, 1, [&](const Name& x, const Names& states) {
      return Names{gruCell(site, x, states[0])};
    });
  }
  const int64_t units = site.size();
  const Floats weight = site.weightValues(0).toVector<float>();
  Floats joined;
  for (int64_t row = 0; row < units; ++row) {
    std::copy_n(&weight[row * 2 * units], 2 * units, std::back_inserter(joined));
    std::copy_n(&weight[(2 * units + row) * units], units, std::back_inserter(joined));
  }
  // ONNX's first gate is the share that is kept: 1 - sigmoid(z), which is sigmoid(-z).
  return runOperator(site, {"GRU", {{0, -1}, {1}, {2}}, joined, {"sigmoid", config.active_type()}});
}

Name plainRows(Site& site, int input) {
  if (site.steps) throw Refusal(fmt::format("{} over a sequence", site.config.type()));
  return site.rows(input);
}

Array lstmStep(Site& site) {
  const Names states = lstmCell(site, plainRows(site, 0), site.rows(1), 0);
  site.moreOutputs["state"] = site.asRows(states[1]);
  site.shareOfMore = site.share;
  return site.asRows(states[0]);
}

Array gruStep(Site& site) { return site.asRows(gruCell(site, plainRows(site, 0), site.rows(1))); }

}  // namespace

Mappers recurrentMappers() {
  return {
      {"recurrent", {simple, Reads::Steps}},
      {"lstmemory", {lstm, Reads::Steps}},
      {"gated_recurrent", {gru, Reads::Steps}},
      {"lstm_step", {lstmStep}},
      {"gru_step", {gruStep}},
      {"tensor_recurrent", {onTensors, Reads::Anything}},
  };
}

}  // namespace paddle::convert::exporting
