// The layers that sum or join terms: fc, mixed and their kin, with the projections.

#include <algorithm>

#include "convert/export/site.h"

namespace paddle::convert::exporting {
namespace {

Name timesTransposed(Site& site, int input, int64_t columns) {
  const Name weight = site.weight(input, {columns, site.sizeOf(input)});
  return site.add("MatMul", {site.rows(input), site.add("Transpose", {weight})});
}

/// The id -1 gives zeros.
Name lookUp(Site& site, int input, int64_t columns) {
  const Name ids = site.rows(input);
  const Name rows = site.add("Gather", {site.weight(input, {site.sizeOf(input), columns}), ids});
  const Name isAbsent = site.add("Less", {site.graph.unsqueeze(ids, {-1}), site.graph.integer(0)});
  return site.add("Where", {isAbsent, site.graph.number(0), rows});
}

Name slices(Site& site, int input) {
  const Name rows = site.rows(input);
  Names parts;
  for (const SliceConfig& slice : site.config.inputs(input).proj_conf().slices()) {
    parts.push_back(site.graph.slice(rows, -1, slice.start(), slice.end()));
  }
  return site.add("Concat", parts, {{"axis", -1}});
}

Array project(Site& site, int input) {
  const ProjectionConfig& config = site.config.inputs(input).proj_conf();
  const std::string& type = config.type();
  const auto size = static_cast<int64_t>(config.output_size());
  const Lengths dims = rowDims(site.steps, {size});
  if (type == "fc") return {timesWeight(site, input, size), dims};
  if (type == "trans_fc") return {timesTransposed(site, input, size), dims};
  if (type == "table") return {lookUp(site, input, size), dims};
  if (type == "identity") return site.asItIs(input);
  if (type == "slice") return {slices(site, input), dims};
  if (type == "context") return contextProjection(site, input);
  if (type == "conv" || type == "convt") return convolveProjection(site, input);
  if (type == "identity_offset") {
    const auto offset = static_cast<int64_t>(config.offset());
    return {site.graph.slice(site.rows(input), -1, offset, offset + size), dims};
  }
  if (type != "dot_mul" && type != "scaling") {
    throw Refusal(fmt::format("the projection '{}'", type));
  }
  return {site.add("Mul", {site.rows(input), site.weight(input, {type == "scaling" ? 1 : size})}),
          dims};
}

Array operate(Site& site, const OperatorConfig& config) {
  if (config.type() != "dot_mul") throw Refusal(fmt::format("the operator '{}'", config.type()));
  Name product =
      site.add("Mul", {site.rows(config.input_indices(0)), site.rows(config.input_indices(1))});
  if (config.dotmul_scale() != 1) {
    product = site.add("Mul", {product, site.graph.number(config.dotmul_scale())});
  }
  return site.asRows(product);
}

/// In the shape of the first term.
Array sumOf(Site& site, const std::vector<Array>& terms) {
  Lengths dims = terms.front().dims;
  if (std::ranges::count(dims, kFreeLength) > 1) dims = rowDims(site.steps, {site.size()});
  Names names;
  names.reserve(terms.size());
  for (const Array& term : terms) names.push_back(reshaped(site.graph, term, dims, site.steps));
  return {site.graph.total(names), dims};
}

bool noteProduct(Site& site) {
  if (site.inputCount() > 1 || !site.inputs[0].entryValues.empty()) return false;
  site.product = {site.inputs[0].array, site.weightValues(0), site.biasValues()};
  return true;
}

Array fc(Site& site) {
  if (noteProduct(site) && !site.steps) {
    Names operands = {site.rows(0), site.weight(0, {site.sizeOf(0), site.size()})};
    if (const Name bias = site.takeBias({site.size()}); !bias.empty()) operands.push_back(bias);
    return site.asRows(site.add("Gemm", operands));
  }
  Names terms(site.inputCount());
  for (int i = 0; i < site.inputCount(); ++i) terms[i] = timesWeight(site, i, site.size());
  return site.asRows(site.graph.total(terms));
}

Array selectiveFc(Site& site) {
  Names terms(site.inputCount());
  for (int i = 0; i < site.inputCount(); ++i) terms[i] = timesTransposed(site, i, site.size());
  if (const Name bias = site.takeBias({site.size()}); !bias.empty()) terms.push_back(bias);
  const Array sum = site.asRows(site.graph.total(terms));
  return afterDropout(
      site, activate(site.graph, site.config.active_type(), sum, site.size(), site.steps));
}

Array mixed(Site& site) {
  if (site.config.inputs(0).proj_conf().type() == "fc") noteProduct(site);
  std::vector<Array> terms;
  for (int i = 0; i < site.inputCount(); ++i) {
    if (site.config.inputs(i).has_proj_conf()) terms.push_back(project(site, i));
  }
  for (const OperatorConfig& config : site.config.operator_confs()) {
    terms.push_back(operate(site, config));
  }
  return sumOf(site, terms);
}

Array embedding(Site& site) { return site.asRows(lookUp(site, 0, site.size())); }

Array addTo(Site& site) {
  std::vector<Array> terms(site.inputCount());
  for (int i = 0; i < site.inputCount(); ++i) terms[i] = site.asItIs(i);
  return sumOf(site, terms);
}

Array concatTerms(Site& site) {
  const ValueShape& shape = site.layer.output;
  const bool stacksImages = shape.channels > 0 && shape.depth == 0 &&
                            std::ranges::all_of(site.inputs, [&](const Output& input) {
                              return input.shape.size % (shape.height * shape.width) == 0;
                            });
  const auto imagesOf = [&](int64_t size) {
    return Lengths{kFreeLength, size / (shape.height * shape.width), shape.height, shape.width};
  };
  Names parts(site.inputCount());
  for (int i = 0; i < site.inputCount(); ++i) {
    parts[i] = stacksImages ? site.read(i, imagesOf(site.sizeOf(i))) : site.rows(i);
  }
  if (stacksImages) return {site.add("Concat", parts, {{"axis", 1}}), imagesOf(site.size())};
  return site.asRows(site.add("Concat", parts, {{"axis", -1}}));
}

Array concatProjections(Site& site) {
  Names parts;
  for (int i = 0; i < site.inputCount(); ++i) {
    const ProjectionConfig& config = site.config.inputs(i).proj_conf();
    if (config.type() == "identity" && site.inputCount() > 1) {
      throw Refusal("an identity projection in concat2, which mixes up the rows of a batch");
    }
    const Lengths dims = rowDims(site.steps, {static_cast<int64_t>(config.output_size())});
    parts.push_back(reshaped(site.graph, project(site, i), dims, site.steps));
  }
  return site.asRows(site.add("Concat", parts, {{"axis", -1}}));
}

/// Each sparse row's entries pick rows of `matrix`, and `factors` weigh them.
Name sumOfPicked(Site& site, const Output& sparse, const Name& factors, const Name& matrix) {
  const Name picked = site.add("Gather", {matrix, sparse.array.name});
  return site.graph.sum(site.add("Mul", {picked, site.graph.unsqueeze(factors, {-1})}), -2, false);
}

/// Half of |x V|^2 - sum_i x_i^2 |V_i|^2.
Array factorizationMachine(Site& site) {
  const auto squared = [&](const Name& x) { return site.add("Mul", {x, x}); };
  const int64_t factors = site.config.factor_size();
  const Name norms = site.graph.sum(squared(site.weight(0, {site.sizeOf(0), factors})), 1, true);
  const Output& input = site.inputs[0];
  const Name own = input.entryValues.empty()
                       ? site.add("MatMul", {squared(site.rows(0)), norms})
                       : sumOfPicked(site, input, squared(input.entryValues), norms);
  const Name all = site.graph.sum(squared(timesWeight(site, 0, factors)), -1, true);
  return site.asRows(site.add("Mul", {site.add("Sub", {all, own}), site.graph.number(0.5)}));
}

}  // namespace

Name timesWeight(Site& site, int input, int64_t columns) {
  const Name weight = site.weight(input, {site.sizeOf(input), columns});
  const Output& rows = site.inputs[input];
  if (rows.entryValues.empty()) return site.add("MatMul", {site.rows(input), weight});
  return sumOfPicked(site, rows, rows.entryValues, weight);
}

Mappers termMappers() {
  return {
      {"fc", {fc}},
      {"selective_fc", {selectiveFc}},
      {"mixed", {mixed}},
      {"embedding", {embedding}},
      {"addto", {addTo}},
      {"concat", {concatTerms}},
      {"concat2", {concatProjections}},
      {"factorization_machine", {factorizationMachine}},
  };
}

}  // namespace paddle::convert::exporting
