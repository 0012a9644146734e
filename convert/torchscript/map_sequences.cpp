// Recurrent layers and attention.

#include <limits>

#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// One direction of one layer. The weights are the input's and the state's, then their biases.
Terms recurrent(const std::string& cell, const Term& x, const Terms& weights, const Terms& state,
                bool isReversed = false) {
  Terms inputs = {weights[1].swapped(0, 1), weights[3]};
  inputs.insert(inputs.end(), state.begin(), state.end());
  return linear(x, weights[0], weights[2])
      .applyAll("recurrent", inputs, {{"cell", cell}, {"reversed", int64_t{isReversed}}});
}

Terms firstState(Call& c, const std::string& cell) {
  return cell == "lstm" ? c.terms(1) : Terms{c.term(1)};
}

Result oneStep(Call& c, const std::string& cell) {
  const Terms weights = {c.weight(2), c.weight(3), c.optionalWeight(4), c.optionalWeight(5)};
  const Terms results = recurrent(cell, c.term(0).unsqueezed(0), weights, firstState(c, cell));
  return cell == "lstm" ? Result(c.tuple({results[1], results[2]})) : results[1];
}

Object allSteps(Call& c, const std::string& cell) {
  refuseUnless(!is<List>(c[3]), "on a packed sequence");
  const Objects parameters = c.items(2);
  const int64_t each = c.flag(3) ? 4 : 2, layers = c.integer(4), directions = c.flag(7) ? 2 : 1;
  const double rate = c.number(5);
  refuseUnless(!c.flag(6) || rate == 0,
               "with dropout that stays on in predictions; call eval() before tracing");
  refuseUnless(std::ssize(parameters) % (each * directions) == 0 &&
                   std::ssize(parameters) / (each * directions) == layers,
               "with a projection");
  const Terms first = firstState(c, cell);
  require(first.size() == (cell == "lstm" ? 2 : 1), "it has {} first states", first.size());
  std::vector<Terms> last(first.size());
  Term x = c.flag(8) ? c.term(0).swapped(0, 1) : c.term(0);
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0) x = x.apply("dropout", {}, {{"rate", rate}});
    Terms outputs;
    for (int64_t place = layer * directions; place < (layer + 1) * directions; ++place) {
      Terms weights(4), state;
      for (int64_t i = 0; i < each; ++i) weights[i] = c.memory.weight(parameters[place * each + i]);
      for (const Term& all : first) state.push_back(all.gathered(0, place));
      const Terms results = recurrent(cell, x, weights, state, !outputs.empty());
      outputs.push_back(results[0]);
      for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[i + 1]);
    }
    x = combine("concat", outputs, {{"axis", 2}});
  }
  Terms results = {c.flag(8) ? x.swapped(0, 1) : x};
  for (const Terms& states : last) results.push_back(combine("stack", states, {{"axis", 0}}));
  return c.tuple(results, false);
}

/// `bias` may be absent. A query that may see no key gets weights of 0.
Term attentionWeights(const Term& query, const Term& key, const Term& scale, const Term& bias) {
  const Term scores = (query * scale).apply("matmul", {key.swapped(-1, -2)});
  if (!bias.exists()) return scores.apply("softmax");
  const Term isBlind = equal(bias.reduced("max", {-1}, true), kMasked);
  if (knownInteger(isBlind.reduced("max", {}).value()) == 0)
    return (scores + bias).apply("softmax");
  return where(isBlind, 0, (scores + where(isBlind, 0, bias)).apply("softmax"));
}

Term usualScale(const Term& query) { return 1 / query.length(-1).floats().apply("sqrt"); }

Object dotProductAttention(Call& c) {
  const Term query = c.term(0);
  Term key = c.term(1), value = c.term(2), bias = c.termOr(3, {});
  refuseUnless(c.number(4, 0) == 0, "with dropout that stays on in predictions");
  if (c.flag("enable_gqa")) {
    const Term heads =
        combine("floor_divide", {query.length(-3).range() * key.length(-3), query.length(-3)});
    key = key.gathered(-3, heads);
    value = value.gathered(-3, heads);
  }
  if (bias.exists() && bias.type() == DType::Bool) bias = where(bias, 0.0, kMasked);
  if (c.flag(5))
    bias = where(key.length(-2).range() > query.places(-2), kMasked, bias.exists() ? bias : 0.0);
  const Term weights = attentionWeights(query, key, c.termOr("scale", usualScale(query)), bias);
  return c.tensor(weights.apply("matmul", {value}), false);
}

/// The places of the arguments of the two operators that traces have for multi-head attention.
struct AttentionForm {
  int width;  ///< then come the heads, and the weights and biases of the two projections
  int mask, maskKind;
};

/// Gives the output, and the weights of each head.
Terms multiHead(Call& c, const Terms& inputs, const AttentionForm& form, Term bias = {}) {
  const Term width = c.term(form.width), heads = c.term(form.width + 1);
  Terms parts;
  for (int i = 0; i < 3; ++i) {
    const Term all = linear(inputs[i], c.weight(form.width + 2), c.weight(form.width + 3));
    parts.push_back(
        all.sliced(-1, width * i, width * (i + 1)).unflattened(-1, {heads, -1}).swapped(1, 2));
  }
  if (c.has(form.mask)) {
    constexpr int64_t kOfPadding = 1;
    bias = where(c.term(form.mask), kMasked, 0.0);
    if (bias.rank() == 2 && c.integer(form.maskKind, 0) == kOfPadding)
      bias = bias.unsqueezed(1).unsqueezed(1);
  }
  c.ignoreFrom(form.maskKind);
  const Term weights = attentionWeights(parts[0], parts[1], usualScale(parts[0]), bias);
  const Term mixed = weights.apply("matmul", {parts[2]}).swapped(1, 2).flattened(2, 3);
  return {linear(mixed, c.weight(form.width + 4), c.weight(form.width + 5)), weights};
}

Object nativeAttention(Call& c) {
  const Terms results = multiHead(c, {c.term(0), c.term(1), c.term(2)}, {3, 9, 12});
  const Term weights = c.flag(11, true) ? results[1].reduced("mean", {1}) : results[1];
  return c.memory.heap.tuple({c.tensor(results[0]), c.flag(10, true) ? c.tensor(weights) : None{}});
}

Term encoded(Call& c, const Term& x, const Term& bias) {
  const auto normalised = [&](const Term& y, int place) {
    return y.apply("layer_norm", {c.weight(place), c.weight(place + 1)},
                   {{"epsilon", c.number(9)}});
  };
  const auto attended = [&](const Term& y) {
    return multiHead(c, {y, y, y}, {1, 18, 19}, bias)[0];
  };
  const auto fedForward = [&](const Term& y) {
    const Term hidden = linear(y, c.weight(14), c.weight(15)).apply(c.flag(7) ? "gelu" : "relu");
    return linear(hidden, c.weight(16), c.weight(17));
  };
  if (c.flag(8)) {
    const Term middle = x + attended(normalised(x, 10));
    return middle + fedForward(normalised(middle, 12));
  }
  const Term middle = normalised(x + attended(x), 10);
  return normalised(middle + fedForward(middle), 12);
}

/// A nested tensor is a tuple here: the padded values, and where they count.
Terms nestedParts(Call& c) {
  Terms parts = c.terms(0);
  require(parts.size() == 2, "found {}; expected a nested tensor", describe(c[0]));
  return parts;
}

Result encoderLayer(Call& c) {
  if (isTensor(c[0])) return encoded(c, c.term(0), {});
  const Terms parts = nestedParts(c);
  const Term bias = where(parts[1], 0.0, kMasked).unsqueezed(1).unsqueezed(1);
  return c.tuple({encoded(c, parts[0], bias), parts[1]});
}

}  // namespace

void addSequenceOperators(Operators& table) {
  Mappers& m = table.others;
  for (const std::string cell : {"lstm", "gru", "tanh", "relu"}) {
    const std::string name = cell == "lstm" || cell == "gru" ? cell : "rnn_" + cell;
    m[name] = [cell](Call& c) { return allSteps(c, cell); };
    m[name + "_cell"] = [cell](Call& c) { return oneStep(c, cell); };
  }
  m["scaled_dot_product_attention"] = dotProductAttention;
  m["_native_multi_head_attention"] = nativeAttention;
  m["_transformer_encoder_layer_fwd"] = encoderLayer;
  m["_nested_tensor_from_mask"] = [](Call& c) {
    c.ignoreFrom(2);
    return c.tuple({c.term(0), c.term(1)});
  };
  m["to_padded_tensor"] = [](Call& c) {
    refuseUnless(c.has(2), "without a shape");
    const Terms parts = nestedParts(c);
    return where(parts[1].unsqueezed(-1), parts[0], c.term(1)).reshaped(c.terms(2));
  };
}

}  // namespace paddle::convert::script
