// Branches and loops. As in the engine, their layers are first added flat, like any others.

#include <algorithm>

#include "convert/export/operands.h"
#include "gserver/layers/tensor/input_roles.h"

namespace paddle::convert::exporting {
namespace {

DType typeOf(const Site& site, int input) {
  return site.layer.weights[input] ? DType::Float32 : site.inputs[input].type();
}

Operands withoutSequences(Site& site) {
  Operands x(site);
  for (const int input : x.fed) {
    if (site.inputs[input].steps) throw Refusal("a branch or a loop over sequences");
  }
  return x;
}

Name scalar(const Operands& x, int input, DType type) {
  return x.site.graph.cast(x.site.graph.reshape(x.names[input], {}), type);
}

Array firstOfAll(Site& site, const Names& names, const std::vector<Lengths>& dims) {
  for (size_t i = 1; i < names.size(); ++i)
    site.moreOutputs[std::to_string(i)] = {names[i], dims[i]};
  return {names[0], dims[0]};
}

Array branch(Site& site) {
  const Operands x = withoutSequences(site);
  const int count = site.inputCount() / 2;
  Terminals ifTrue;
  Terminals ifFalse;
  std::vector<Lengths> dims;
  for (int i = 1; i <= count; ++i) {
    ifTrue.push_back({x.names[i], typeOf(site, i)});
    ifFalse.push_back({x.names[i + count], typeOf(site, i)});
    std::ranges::transform(x.dims[i], x.dims[i + count], std::back_inserter(dims.emplace_back()),
                           [](int64_t a, int64_t b) { return a == b ? a : kFreeLength; });
  }
  return firstOfAll(site, site.graph.branch(scalar(x, 0, DType::Bool), ifTrue, ifFalse), dims);
}

Array loopState(Site& site) {
  const Operands x = withoutSequences(site);
  const auto& given = site.config.tensor().dims();
  return {site.graph.loopInput(x.names[0]),
          given.empty() ? x.dims[0] : Lengths(given.begin(), given.end())};
}

Array loopIndex(Site& site) { return {site.graph.loopInput(""), {}}; }

Array loop(Site& site) {
  OnnxGraph& graph = site.graph;
  const Operands x = withoutSequences(site);
  const InputRoles roles(site.layer, 0,
                         {"index", "state", "next", "stacked", "count", "condition", "goes_on"});
  const auto truthOf = [&](const char* role) {
    const std::optional<int> input = roles.only(role);
    return input ? scalar(x, *input, DType::Bool) : graph.cast(graph.integer(1), DType::Bool);
  };
  OnnxGraph::Loop parts{.condition = truthOf("condition"), .goesOn = truthOf("goes_on")};
  if (const auto index = roles.only("index")) parts.index = site.inputs[*index].array.name;
  Names counts;
  if (const auto count = roles.only("count")) counts.push_back(scalar(x, *count, DType::Int64));
  for (const int64_t count : site.config.tensor().steps()) counts.push_back(graph.integer(count));
  if (!counts.empty()) parts.count = counts.size() == 1 ? counts[0] : site.add("Min", counts);

  std::vector<Lengths> dims;
  for (const int input : roles.all("state")) {
    const int next = roles.all("next")[dims.size()];
    const Array& state = site.inputs[input].array;
    const Name value = reshaped(graph, {x.names[next], x.dims[next]}, state.dims, nullptr);
    parts.states.push_back({state.name, typeOf(site, input)});
    parts.results.push_back({value, typeOf(site, input)});
    dims.push_back(state.dims);
  }
  for (const int input : roles.all("stacked")) {
    parts.results.push_back({x.names[input], typeOf(site, input)});
    dims.push_back(rowDims(nullptr, x.dims[input]));
  }
  return firstOfAll(site, graph.loop(parts), dims);
}

}  // namespace

Mappers controlMappers() {
  return {
      {"tensor_if", {branch, Reads::Anything}},
      {"tensor_loop_state", {loopState, Reads::Anything}},
      {"tensor_loop_index", {loopIndex, Reads::Anything}},
      {"tensor_while", {loop, Reads::Anything}},
  };
}

}  // namespace paddle::convert::exporting
