// The layers that compute each row from that row of their inputs.

#include "convert/export/site.h"

namespace paddle::convert::exporting {
namespace {

Name dot(Site& site, const Name& a, const Name& b) {
  return site.graph.sum(site.add("Mul", {a, b}), -1, true);
}

/// Along the last axis. Zeros stay zeros.
Name unitLength(Site& site, const Name& x) {
  const Name squares = dot(site, x, x);
  const Name isZero = site.add("Equal", {squares, site.graph.number(0)});
  const Name length =
      site.add("Where", {isZero, site.graph.number(1), site.add("Sqrt", {squares})});
  return site.add("Div", {x, length});
}

Name cosine(Site& site, const Name& a, const Name& b) {
  return site.add("Mul", {dot(site, unitLength(site, a), unitLength(site, b)),
                          site.graph.number(site.config.cos_scale())});
}

/// Each row as a matrix.
Name matrices(Site& site, int input, int64_t rows) {
  return site.read(input, {kFreeLength, rows, site.sizeOf(input) / rows});
}

Array cosineWithMatrix(Site& site) {
  return {cosine(site, matrices(site, 0, 1), matrices(site, 1, site.size())),
          {kFreeLength, site.size(), 1}};
}

Array distance(Site& site) {
  const Name difference = site.add("Sub", {site.rows(0), site.rows(1)});
  return site.asRows(site.add("Sqrt", {dot(site, difference, difference)}));
}

Array sumToOne(Site& site) {
  const Name x = site.rows(0);
  return site.asRows(site.add("Div", {x, site.graph.sum(x, -1, true)}));
}

Array layerNorm(Site& site) {
  Names operands = {site.rows(0), site.weight(0, {site.size()})};
  if (const Name bias = site.takeBias({site.size()}); !bias.empty()) operands.push_back(bias);
  const auto epsilon = static_cast<float>(site.config.epsilon());
  return site.asRows(site.add("LayerNormalization", operands, {{"epsilon", epsilon}}));
}

Array dataNorm(Site& site) {
  enum Row { kMinimum, kInverseRange, kMean, kInverseDeviation, kInversePowerOfTen, kRows };
  const Tensor statistics = site.weightValues(0).reshaped({kRows, site.size()});
  const auto row = [&](int64_t index) {
    return site.graph.constant(statistics.rowRange(index, index + 1), {site.size()});
  };
  const std::string& strategy = site.config.data_norm_strategy();
  if (strategy == "decimal-scaling") {
    return site.asRows(site.add("Mul", {site.rows(0), row(kInversePowerOfTen)}));
  }
  const bool byRange = strategy == "min-max";
  const Name shifted = site.add("Sub", {site.rows(0), row(byRange ? kMinimum : kMean)});
  return site.asRows(site.add("Mul", {shifted, row(byRange ? kInverseRange : kInverseDeviation)}));
}

Array slopeIntercept(Site& site) {
  const auto [x, dims] = site.asItIs(0);
  const Name scaled = site.add("Mul", {x, site.graph.number(site.config.slope())});
  return {site.add("Add", {scaled, site.graph.number(site.config.intercept())}), dims};
}

Array clip(Site& site) {
  const auto [x, dims] = site.asItIs(0);
  const ClipConfig& range = site.config.inputs(0).clip_conf();
  return {site.add("Clip", {x, site.graph.number(range.min()), site.graph.number(range.max())}),
          dims};
}

Array withWeight(Site& site, const char* op) {
  return site.byChannel(op, site.asItIs(0), site.weightValues(0),
                        site.config.inputs(0).input_parameter_name());
}

Array interpolation(Site& site) {
  const Name weight = site.rows(0);
  const Name rest = site.add("Sub", {site.graph.number(1), weight});
  return site.asRows(site.graph.total(
      {site.add("Mul", {weight, site.rows(1)}), site.add("Mul", {rest, site.rows(2)})}));
}

Array outerProduct(Site& site) {
  return {site.add("Mul", {matrices(site, 0, site.sizeOf(0)), matrices(site, 1, 1)}),
          {kFreeLength, site.sizeOf(0), site.sizeOf(1)}};
}

Array combination(Site& site) {
  return {site.add("MatMul", {matrices(site, 0, 1), matrices(site, 1, site.sizeOf(0))}),
          {kFreeLength, 1, site.size()}};
}

Array convShift(Site& site) {
  const int64_t size = site.size();
  const int64_t taps = site.sizeOf(1);
  Lengths columns;
  for (int64_t i = 0; i < size; ++i) {
    // Gather counts a negative remainder from the end.
    for (int64_t tap = 0; tap < taps; ++tap) columns.push_back((i + tap - taps / 2) % size);
  }
  const Name windows = site.add(
      "Gather",
      {site.read(0, {kFreeLength, size}), site.graph.constant(Tensor::of(columns), {size, taps})},
      {{"axis", 1}});
  return {dot(site, windows, matrices(site, 1, 1)), {kFreeLength, size, 1}};
}

Array bilinear(Site& site) {
  const int64_t a = site.sizeOf(0);
  const int64_t b = site.sizeOf(1);
  const Name weight =
      site.graph.constant(permuted(site.weightValues(0), {site.size(), a, b}, {1, 0, 2}),
                          {a, site.size() * b}, site.config.inputs(0).input_parameter_name());
  const Name products =
      site.graph.reshape(site.add("MatMul", {site.rows(0), weight}), {kFreeLength, site.size(), b});
  return {dot(site, products, matrices(site, 1, 1)), {kFreeLength, site.size(), 1}};
}

Array pairwiseDots(Site& site) {
  const int64_t count = site.sizeOf(0) / site.config.factor_size();
  const Name vectors = matrices(site, 0, count);
  const Name all =
      site.add("MatMul", {vectors, site.add("Transpose", {vectors}, {{"perm", Lengths{0, 2, 1}}})});
  Lengths pairs;
  for (int64_t i = 1; i < count; ++i) {
    for (int64_t j = 0; j < i; ++j) pairs.push_back(i * count + j);
  }
  const Name flat = site.graph.reshape(all, {kFreeLength, count * count});
  return {site.add("Gather", {flat, site.graph.integers(pairs)}, {{"axis", 1}}),
          {kFreeLength, site.size()}};
}

Array pairwiseDotSum(Site& site) {
  const Name vectors = matrices(site, 0, site.sizeOf(0) / site.config.factor_size());
  const Name sums = site.graph.sum(vectors, 1, false);
  const Name own = site.graph.sum(dot(site, vectors, vectors), 1, false);
  return {site.add("Mul", {site.add("Sub", {dot(site, sums, sums), own}), site.graph.number(0.5)}),
          {kFreeLength, 1}};
}

Array repeat(Site& site) {
  const int64_t count = site.config.num_filters();
  const int64_t size = site.sizeOf(0);
  const bool repeatsValues = site.config.user_arg() == "as_col_vec";
  const Lengths copies = repeatsValues ? Lengths{1, 1, count} : Lengths{1, count, 1};
  const Name rows = matrices(site, 0, repeatsValues ? size : 1);
  return {site.add("Expand", {rows, site.graph.integers(copies)}),
          repeatsValues ? Lengths{kFreeLength, size, count} : Lengths{kFreeLength, count, size}};
}

Array multiplex(Site& site) {
  const Name ids = site.graph.unsqueeze(site.rows(0), {-1});
  Name chosen = site.rows(1);
  for (int id = 1; id + 1 < site.inputCount(); ++id) {
    const Name isChosen = site.add("Equal", {ids, site.graph.integer(id)});
    chosen = site.add("Where", {isChosen, site.rows(id + 1), chosen});
  }
  return site.asRows(chosen);
}

Array maxId(Site& site) {
  const int64_t count = site.config.has_beam_size() ? site.config.beam_size() : 1;
  if (count == 1) {
    return {site.add("ArgMax", {site.rows(0)}, {{"axis", -1}, {"keepdims", 0}}),
            rowDims(site.steps, {})};
  }
  if (site.steps) throw Refusal("maxid with a beam_size, over a sequence");
  site.share *= count;
  return {site.graph.addMany(2, "TopK", {site.rows(0), site.graph.integers({count})})[1],
          {kFreeLength, count}};
}

Array eosId(Site& site) {
  const auto [ids, dims] = site.asItIs(0);
  const Name isEnd = site.add("Equal", {ids, site.graph.integer(site.config.eos_id())});
  return {site.graph.cast(isEnd, DType::Int64), dims};
}

Array resizeRows(Site& site) {
  if (site.inputs[0].isPadded()) throw Refusal("resize of a sequence");
  site.share = site.inputs[0].share;
  return site.asRows(site.read(0, {kFreeLength, site.size()}));
}

}  // namespace

Mappers denseMappers() {
  return {
      {"get_output", {[](Site& s) { return s.asItIs(0); }}},
      {"slope_intercept", {slopeIntercept}},
      {"clip", {clip}},
      {"prelu", {[](Site& s) { return withWeight(s, "PRelu"); }}},
      {"scale_shift", {[](Site& s) { return withWeight(s, "Mul"); }}},
      {"scaling", {[](Site& s) {
         return s.asRows(s.add("Mul", {s.rows(0), s.rows(1)}));
       }}},
      {"power", {[](Site& s) {
         return s.asRows(s.add("Pow", {s.rows(1), s.rows(0)}));
       }}},
      {"interpolation", {interpolation}},
      {"dot_prod", {[](Site& s) { return s.asRows(dot(s, s.rows(0), s.rows(1))); }}},
      {"cos", {[](Site& s) { return s.asRows(cosine(s, s.rows(0), s.rows(1))); }}},
      {"cos_vm", {cosineWithMatrix}},
      {"l2_distance", {distance}},
      {"row_l2_norm", {[](Site& s) { return s.asRows(unitLength(s, s.rows(0))); }}},
      {"sum_to_one_norm", {sumToOne}},
      {"layer_norm", {layerNorm}},
      {"data_norm", {dataNorm}},
      {"out_prod", {outerProduct}},
      {"convex_comb", {combination}},
      {"conv_shift", {convShift}},
      {"tensor", {bilinear}},
      {"pairwise_dot", {pairwiseDots}},
      {"pairwise_dot_sum", {pairwiseDotSum}},
      {"featmap_expand", {repeat}},
      {"multiplex", {multiplex}},
      {"maxid", {maxId}},
      {"eos_id", {eosId}},
      {"resize", {resizeRows, Reads::Anything}},
  };
}

}  // namespace paddle::convert::exporting
