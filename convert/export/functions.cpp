// Activations, and the functions of `tensor_elementwise`.

#include <cmath>
#include <limits>
#include <numbers>

#include "convert/export/operands.h"

namespace paddle::convert::exporting {
namespace {

Name clamped(OnnxGraph& graph, const Name& x, double low, double high) {
  return graph.add("Clip", {x, graph.number(low), graph.number(high)});
}

Name times(OnnxGraph& graph, const Name& x, double factor) {
  return graph.add("Mul", {x, graph.number(factor)});
}

/// x (1 + s) / 2, where s runs from -1 to 1.
Name gated(OnnxGraph& graph, const Name& x, const Name& s) {
  return times(graph, graph.add("Mul", {x, graph.add("Add", {s, graph.number(1)})}), 0.5);
}

Name tanhGelu(OnnxGraph& graph, const Name& x) {
  const Name cubic = times(graph, graph.add("Pow", {x, graph.number(3)}), 0.044715);
  const Name inner = times(graph, graph.add("Add", {x, cubic}), std::sqrt(2 / std::numbers::pi));
  return gated(graph, x, graph.add("Tanh", {inner}));
}

Name sigmoid(OnnxGraph& graph, const Name& x) {
  const Name z = clamped(graph, x, -40, 13);
  Name y = graph.add("Sigmoid", {z});
  graph.noteLogarithm(y, graph.add("Neg", {graph.add("Softplus", {graph.add("Neg", {z})})}));
  return y;
}

/// In the engine no value counts as more than 64 below the largest, which only a logarithm shows.
Name softmaxOfRows(OnnxGraph& graph, const Name& x) {
  Name y = graph.add("Softmax", {x}, {{"axis", -1}});
  const Name largest = graph.add("ReduceMax", {x}, {{"axes", Lengths{-1}}});
  const Name z = graph.add("Max", {graph.add("Sub", {x, largest}), graph.number(-64)});
  graph.noteLogarithm(y, graph.add("LogSoftmax", {z}, {{"axis", -1}}));
  return y;
}

/// Empty unless `name` is an activation that treats each value by itself. The clamps are those of
/// gserver/layers/activations.cpp.
std::optional<Name> activateEach(OnnxGraph& graph, const std::string& name, const Name& x) {
  static const std::map<std::string, std::string> kOperators = {
      {"tanh", "Tanh"},
      {"mkldnn_tanh", "Tanh"},
      {"relu", "Relu"},
      {"mkldnn_relu", "Relu"},
      {"abs", "Abs"},
      {"exponential", "Exp"},
      {"reciprocal", "Reciprocal"},
      {"sqrt", "Sqrt"},
      {"softsign", "Softsign"},
      {"erf", "Erf"},
      {"hard_swish", "HardSwish"},
  };
  if (name.empty() || name == "linear") return x;
  if (kOperators.contains(name)) return graph.add(kOperators.at(name), {x});
  if (name == "sigmoid") return sigmoid(graph, x);
  if (name == "log") return graph.logarithm(x);
  if (name == "softrelu") return graph.add("Softplus", {clamped(graph, x, -40, 40)});
  if (name == "brelu") return clamped(graph, x, 0, 24);
  if (name == "relu6") return clamped(graph, x, 0, 6);
  if (name == "silu") return graph.add("Mul", {x, graph.add("Sigmoid", {x})});
  if (name == "mish") return graph.add("Mul", {x, graph.add("Tanh", {graph.add("Softplus", {x})})});
  if (name == "stanh") return times(graph, graph.add("Tanh", {times(graph, x, 2.0 / 3)}), 1.7159);
  if (name == "square") return graph.add("Mul", {x, x});
  if (name == "gelu_tanh") return tanhGelu(graph, x);
  if (name != "gelu") return std::nullopt;
  const Name scaled = graph.add("Div", {x, graph.number(std::numbers::sqrt2)});
  return gated(graph, x, graph.add("Erf", {scaled}));
}

/// With the sign of b.
Name modulo(Site& site, const Name& a, const Name& b, bool areIds) {
  if (areIds) return site.add("Mod", {a, b});
  const Name rest = site.add("Mod", {a, b}, {{"fmod", 1}});
  const Name signs = site.add("Mul", {site.add("Sign", {rest}), b});
  const Name differ = site.add("Less", {signs, site.graph.number(0)});
  return site.add("Where", {differ, site.add("Add", {rest, b}), rest});
}

Name applyFunction(Site& site, const std::string& function, const Names& x, bool areIds) {
  static const std::map<std::string, std::string> kOperators = {
      {"negative", "Neg"}, {"sign", "Sign"},    {"floor", "Floor"},  {"ceil", "Ceil"},
      {"round", "Round"},  {"sin", "Sin"},      {"cos", "Cos"},      {"softplus", "Softplus"},
      {"add", "Add"},      {"subtract", "Sub"}, {"multiply", "Mul"}, {"divide", "Div"},
      {"power", "Pow"},    {"maximum", "Max"},  {"minimum", "Min"},
  };
  static const std::map<std::string, std::string> kComparisons = {
      {"less", "Less"},   {"less_equal", "LessOrEqual"}, {"greater", "Greater"},
      {"equal", "Equal"}, {"not_equal", "Equal"},        {"greater_equal", "GreaterOrEqual"},
  };
  OnnxGraph& graph = site.graph;
  const Name zero = areIds ? graph.integer(0) : graph.number(0);
  const bool isRounding = function == "floor" || function == "ceil" || function == "round";
  if (function == "detach" || (areIds && isRounding)) return x[0];
  if (kOperators.contains(function)) return site.add(kOperators.at(function), x);
  if (kComparisons.contains(function)) {
    const Name truths = site.add(kComparisons.at(function), x);
    return graph.cast(function == "not_equal" ? site.add("Not", {truths}) : truths, DType::Float32);
  }
  if (function == "to_float") return areIds ? graph.cast(x[0], DType::Float32) : x[0];
  if (function == "to_ids") return areIds ? x[0] : graph.cast(x[0], DType::Int64);
  if (function == "modulo") return modulo(site, x[0], x[1], areIds);
  if (function == "broadcast") return site.add("Expand", {x[0], site.add("Shape", {x[1]})});
  if (function == "clip") return site.add("Min", {site.add("Max", {x[0], x[1]}), x[2]});
  if (function == "where") return site.add("Where", {site.add("Equal", {x[0], zero}), x[2], x[1]});
  if (function == "leaky_relu" || function == "elu") {
    const Name below = site.add("Mul", {function == "elu" ? site.add("Elu", {x[0]}) : x[0], x[1]});
    return site.add("Where", {site.add("Greater", {x[0], zero}), x[0], below});
  }
  if (function == "floor_divide") {
    const Name whole = site.add("Sub", {x[0], modulo(site, x[0], x[1], areIds)});
    const Name quotient = site.add("Div", {whole, x[1]});
    return areIds ? quotient : site.add("Round", {quotient});
  }
  if (const std::optional<Name> activated = activateEach(graph, function, x[0])) return *activated;
  throw Refusal(fmt::format("the function '{}'", function));
}

Array elementwise(Site& site) {
  const TensorConfig& config = site.config.tensor();
  const Operands x(site);
  const Lengths dims = broadcastLengths(x.dims);
  Names numbers;
  for (const double value : config.values()) {
    numbers.push_back(x.holdIds ? site.graph.integer(static_cast<int64_t>(value))
                                : site.graph.number(value));
  }
  if (config.function() == "clip" && numbers.size() == 2 && !site.config.reversed()) {
    return x.result(site.add("Clip", {x.names[0], numbers[0], numbers[1]}), dims);
  }
  const bool hasAlpha = config.function() == "leaky_relu" || config.function() == "elu";
  if (hasAlpha && numbers.size() == 1 && !site.config.reversed()) {
    return x.result(site.add(config.function() == "elu" ? "Elu" : "LeakyRelu", x.names,
                             {{"alpha", static_cast<float>(config.values(0))}}),
                    dims);
  }
  Names all = x.names;
  all.insert(site.config.reversed() ? all.begin() : all.end(), numbers.begin(), numbers.end());
  return x.result(applyFunction(site, config.function(), all, x.holdIds), dims);
}

}  // namespace

Array activate(OnnxGraph& graph, const std::string& name, const Array& x, int64_t size,
               const StepsPtr& steps) {
  if (const std::optional<Name> each = activateEach(graph, name, x.name)) return {*each, x.dims};
  const Lengths dims = rowDims(steps, {size});
  const Name rows = reshaped(graph, x, dims, steps);
  if (name == "softmax" || name == "mkldnn_softmax") return {softmaxOfRows(graph, rows), dims};
  if (name != "sequence_softmax") throw Refusal(fmt::format("the activation '{}'", name));
  require(steps != nullptr, "its input is no sequence; sequence_softmax needs one");
  const Name lowest = graph.number(std::numeric_limits<float>::lowest());
  return {graph.add("Softmax", {graph.add("Where", {steps->mask, rows, lowest})}, {{"axis", 1}}),
          dims};
}

Array afterDropout(Site& site, const Array& x) {
  if (site.config.drop_rate() == 0) return x;
  return {times(site.graph, x.name, 1 - site.config.drop_rate()), x.dims};
}

Mappers functionMappers() { return {{"tensor_elementwise", {elementwise, Reads::Anything}}}; }

}  // namespace paddle::convert::exporting
