// The layers that read across the steps of a sequence, but for the recurrent ones.

#include <cmath>
#include <limits>
#include <numbers>

#include "convert/export/site.h"

namespace paddle::convert::exporting {
namespace {

Name lowest(Site& site) { return site.graph.number(std::numeric_limits<float>::lowest()); }

/// Input 0, with `filler` in its padding.
Name filled(Site& site, const Name& filler) {
  const Name x = site.padded(0);
  return site.add("Where", {site.inputs[0].steps->mask, x, filler});
}

/// The sequences of input 0, each of which gives a row.
const Steps& pooledSteps(Site& site) {
  if (site.config.seq_pool_stride() > 0) throw Refusal("sequence pooling with a stride");
  if (site.config.output_max_index()) throw Refusal("output_max_index");
  const StepsPtr& steps = site.inputs[0].steps;
  require(steps != nullptr, "input '{}' is no sequence; expected one", site.layer.inputName(0));
  if (!steps->hasPadding) site.share = 0;
  return *steps;
}

Array zeroIfEmpty(Site& site, const Steps& steps, const Name& rows) {
  const Name hasSteps =
      site.add("Greater", {site.graph.unsqueeze(steps.lengths, {1}), site.graph.integer(0)});
  return site.asRows(site.add("Where", {hasSteps, rows, site.graph.number(0)}));
}

Array maximum(Site& site) {
  const Steps& steps = pooledSteps(site);
  const Name x = filled(site, site.graph.number(-std::numeric_limits<double>::infinity()));
  return zeroIfEmpty(site, steps,
                     site.add("ReduceMax", {x}, {{"axes", Lengths{1}}, {"keepdims", 0}}));
}

Array average(Site& site) {
  const Steps& steps = pooledSteps(site);
  const Name sums = site.graph.sum(filled(site, site.graph.number(0)), 1, false);
  const std::string& strategy = site.config.average_strategy();
  if (strategy == "sum") return site.asRows(sums);
  const Name lengths = site.graph.cast(site.graph.unsqueeze(steps.lengths, {1}), DType::Float32);
  const Name count = site.add("Max", {lengths, site.graph.number(1)});
  return site.asRows(
      site.add("Div", {sums, strategy == "average" ? count : site.add("Sqrt", {count})}));
}

Array endOfSequence(Site& site) {
  const Steps& steps = pooledSteps(site);
  Name rows = steps.firstRows;
  if (!site.config.select_first()) {
    rows = site.graph.total({rows, steps.lengths, site.graph.integer(-1)});
  }
  return zeroIfEmpty(site, steps, site.add("Gather", {site.rows(0), rows}));
}

Array expandOverSteps(Site& site) {
  if (site.inputs[0].steps) throw Refusal("expand of a sequence");
  const Name shape =
      site.add("Concat", {site.steps->shape, site.graph.integers({1})}, {{"axis", 0}});
  return site.asRows(site.add("Expand", {site.read(0, {kFreeLength, 1, site.size()}), shape}));
}

/// [sequences, steps, length, size]: for step t the rows from t + `start` on. `frame` has the rows
/// that go before each sequence, and then those that go after; without it they are zeros.
Name windows(Site& site, int input, int64_t start, int64_t length, Tensor frame) {
  OnnxGraph& graph = site.graph;
  require(site.steps != nullptr, "input '{}' is no sequence; expected one",
          site.layer.inputName(input));
  const int64_t size = site.sizeOf(input);
  const int64_t before = std::max<int64_t>(0, -start);
  if (!frame) frame = Tensor::zeros(cpu(), {before + 1, size});
  const int64_t frameRows = frame.size() / size;
  const Name table = site.add(
      "Concat", {graph.constant(frame, {frameRows, size}), site.read(input, {kFreeLength, size})},
      {{"axis", 0}});

  const Name offsets =
      site.add("Range", {graph.integer(start), graph.integer(start + length), graph.integer(1)});
  const Name at = site.add("Add", {graph.unsqueeze(site.steps->positions, {1}), offsets});
  const Name lengths = graph.unsqueeze(site.steps->lengths, {1, 2});
  const Name inFront = site.add("Add", {at, graph.integer(before)});
  const Name behind =
      site.add("Min", {site.add("Sub", {inFront, lengths}), graph.integer(frameRows - 1)});
  const Name inside =
      graph.total({graph.unsqueeze(site.steps->firstRows, {1, 2}), graph.integer(frameRows), at});
  const Name later = site.add("Where", {site.add("Less", {at, lengths}), inside, behind});
  const Name rows = site.add("Where", {site.add("Less", {at, graph.integer(0)}), inFront, later});
  return site.add("Gather", {table, rows});
}

Array rowConv(Site& site) {
  const int64_t length = site.config.inputs(0).row_conv_conf().context_length();
  const Name products =
      site.add("Mul", {windows(site, 0, 0, length, {}), site.weight(0, {length, site.size()})});
  return site.asRows(site.graph.sum(products, 2, false));
}

Array withLengths(Site& site, const Name& padded, const Name& lengths) {
  site.steps = std::make_shared<Steps>(stepsOf(site.graph, padded, lengths, site.config.name()));
  return site.asRows(padded);
}

Array concatSequences(Site& site) {
  OnnxGraph& graph = site.graph;
  const Name both = site.add("Concat", {site.padded(0), site.padded(1)}, {{"axis", 1}});
  const Steps& first = *site.inputs[0].steps;
  withLengths(site, both, site.add("Add", {first.lengths, site.inputs[1].steps->lengths}));
  // The second sequence moves forward, over the first one's padding.
  const Steps& joined = *site.steps;
  const Name lengths = graph.unsqueeze(first.lengths, {1});
  const Name past = site.add("Add", {joined.positions, site.add("Sub", {first.count, lengths})});
  const Name last = site.add("Sub", {joined.count, graph.integer(1)});
  const Name at = site.add("Where", {site.add("Less", {joined.positions, lengths}),
                                     joined.positions, site.add("Min", {past, last})});
  const Name rows = site.add("Add", {graph.unsqueeze(joined.firstRows, {1}), at});
  return site.asRows(site.add("Gather", {graph.reshape(both, {kFreeLength, site.size()}), rows}));
}

Array reshapeSequences(Site& site) {
  OnnxGraph& graph = site.graph;
  const StepsPtr& steps = site.inputs[0].steps;
  const Name x = steps ? site.padded(0) : site.read(0, {kFreeLength, 1, site.sizeOf(0)});
  const Name sequences = graph.slice(site.add("Shape", {x}), 0, 0, 1);
  const Name given = steps ? steps->lengths : site.add("Expand", {graph.integer(1), sequences});
  const Name size = graph.integer(site.size());
  const Name lengths =
      site.add("Div", {site.add("Mul", {given, graph.integer(site.sizeOf(0))}), size});
  // With its padding a sequence need not fill whole rows.
  const Name flat = site.add("Flatten", {x});
  const Name values = graph.slice(site.add("Shape", {flat}), 0, 1, 2);
  const Name lacking = site.add("Mod", {site.add("Neg", {values}), size});
  const Name pads = site.add("Concat", {graph.integers({0, 0, 0}), lacking}, {{"axis", 0}});
  const Name shape = graph.integers({0, kFreeLength, site.size()});
  site.share =
      site.inputs[0].share == site.sizeOf(0) && (!steps || steps->hasPadding) ? site.size() : 0;
  return withLengths(site, site.add("Reshape", {site.add("Pad", {flat, pads}), shape}), lengths);
}

Array positionEmbedding(Site& site) {
  const Name x = site.padded(0);
  const int64_t size = site.size();
  if (site.config.has_max_positions()) {
    const Name table = site.weight(0, {site.config.max_positions(), size});
    return site.asRows(site.add("Add", {x, site.add("Gather", {table, site.steps->positions})}));
  }
  std::vector<float> rates;
  std::vector<float> phases;
  for (int64_t column = 0; column < size; ++column) {
    const int64_t odd = column % 2;
    rates.push_back(static_cast<float>(std::pow(1e4, double(odd - column) / double(size))));
    phases.push_back(odd == 1 ? std::numbers::pi_v<float> / 2 : 0);
  }
  const Name positions =
      site.graph.cast(site.graph.unsqueeze(site.steps->positions, {1}), DType::Float32);
  const Name angles =
      site.add("Add", {site.add("Mul", {positions, site.graph.constant(Tensor::of(rates), {size})}),
                       site.graph.constant(Tensor::of(phases), {size})});
  return site.asRows(site.add("Add", {x, site.add("Sin", {angles})}));
}

Array selfAttention(Site& site) {
  OnnxGraph& graph = site.graph;
  const int64_t size = site.size();
  const int64_t heads = site.config.num_heads();
  const Name bias = site.takeBias({4 * size});
  const auto project = [&](const Name& x, int weight, int64_t rows, int64_t first, int64_t count) {
    const Name product = site.add("MatMul", {x, site.weight(weight, {rows, count})});
    return bias.empty() ? product
                        : site.add("Add", {product, graph.slice(bias, 0, first, first + count)});
  };
  const Name all = project(filled(site, graph.number(0)), 0, site.sizeOf(0), 0, 3 * size);
  const Names parts = graph.addMany(3, "Split", {all}, {{"axis", 2}});
  const auto byHead = [&](const Name& x, const Lengths& order) {
    const Name split = site.add("Reshape", {x, graph.integers({0, 0, heads, size / heads})});
    return site.add("Transpose", {split}, {{"perm", order}});
  };
  const Name products =
      site.add("MatMul", {byHead(parts[0], {0, 2, 1, 3}), byHead(parts[1], {0, 2, 3, 1})});
  const int64_t perHead = size / heads;
  const Name scores = site.add("Mul", {products, graph.number(1 / std::sqrt(double(perHead)))});

  const Name& positions = site.steps->positions;
  Name isSeen = site.add("Less", {positions, graph.unsqueeze(site.steps->lengths, {1, 2, 3})});
  if (site.config.causal()) {
    isSeen = site.add(
        "And", {isSeen, site.add("LessOrEqual", {positions, graph.unsqueeze(positions, {1})})});
  }
  const Name weights =
      site.add("Softmax", {site.add("Where", {isSeen, scores, lowest(site)})}, {{"axis", -1}});
  const Name mixed =
      site.add("Transpose", {site.add("MatMul", {weights, byHead(parts[2], {0, 2, 1, 3})})},
               {{"perm", Lengths{0, 2, 1, 3}}});
  const Name joined = site.add("Reshape", {mixed, graph.integers({0, 0, size})});
  return site.asRows(project(joined, 1, size, 3 * size, size));
}

/// Viterbi's algorithm: forward for the best way to each tag, and back along the best of all.
Array decodeChain(Site& site) {
  OnnxGraph& graph = site.graph;
  const int64_t tags = site.sizeOf(0);
  const Tensor weight = site.weightValues(0).reshaped({tags + 2, tags});
  const Name scores = site.padded(0);
  const Name isFirst =
      site.add("Equal", {graph.unsqueeze(site.steps->positions, {0, 2}), graph.integer(0)});
  const Name sameTags =
      site.add("Range", {graph.integer(0), graph.integer(tags), graph.integer(1)});
  const Name firstScores = site.add("Gather", {scores, graph.integer(0)}, {{"axis", 1}});

  const auto advance = [&](const Names& step) -> Terminals {
    const Name &totals = step[0], &ownScores = step[1], &isInside = step[2], &starts = step[3];
    const Name ways = site.add("Add", {graph.unsqueeze(totals, {2}),
                                       graph.constant(weight.rowRange(2, tags + 2), {tags, tags})});
    const Name best =
        site.add("Where", {starts, graph.constant(weight.rowRange(0, 1), {tags}),
                           site.add("ReduceMax", {ways}, {{"axes", Lengths{1}}, {"keepdims", 0}})});
    const Name from = site.add("ArgMax", {ways}, {{"axis", 1}, {"keepdims", 0}});
    return {{site.add("Where", {isInside, site.add("Add", {best, ownScores}), totals})},
            {site.add("Where", {isInside, from, sameTags}), DType::Int64}};
  };
  const Names forward = graph.scan(
      {{firstScores}}, {{scores}, {site.steps->mask, DType::Bool}, {isFirst, DType::Bool}}, false,
      advance);

  const Name ends = site.add("Add", {forward[0], graph.constant(weight.rowRange(1, 2), {tags})});
  const auto retreat = [&](const Names& step) -> Terminals {
    return {{site.add("GatherElements", {step[1], step[0]}, {{"axis", 1}}), DType::Int64},
            {step[0], DType::Int64}};
  };
  const Names path = graph.scan({{site.add("ArgMax", {ends}, {{"axis", 1}}), DType::Int64}},
                                {{forward[1], DType::Int64}}, true, retreat);
  return {path[1], {kSequences, kSteps, 1}};
}

}  // namespace

Array contextProjection(Site& site, int input) {
  const ProjectionConfig& config = site.config.inputs(input).proj_conf();
  const Tensor frame = site.layer.weights[input] ? site.weightValues(input) : Tensor();
  const int64_t length = config.context_length();
  const Name all = windows(site, input, config.context_start(), length, frame);
  const int64_t size = length * site.sizeOf(input);
  return {site.add("Reshape", {all, site.graph.integers({0, 0, size})}),
          {kSequences, kSteps, size}};
}

Mappers sequenceMappers() {
  return {
      {"max", {maximum, Reads::Whole}},
      {"average", {average, Reads::Whole}},
      {"seqlastins", {endOfSequence, Reads::Whole}},
      {"seqconcat", {concatSequences, Reads::Whole}},
      {"seqreshape", {reshapeSequences, Reads::Anything}},
      {"expand", {expandOverSteps, Reads::Pattern}},
      {"row_conv", {rowConv, Reads::Steps}},
      {"position_embedding", {positionEmbedding, Reads::Steps}},
      {"self_attention", {selfAttention, Reads::Steps}},
      {"crf_decoding", {decodeChain, Reads::Steps}},
  };
}

}  // namespace paddle::convert::exporting
