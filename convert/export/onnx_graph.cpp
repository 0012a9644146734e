#include "convert/export/onnx_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace paddle::convert::exporting {
namespace {

/// Adds what the remaining nodes read to `used`.
void keepUsed(Body& body, std::set<Name>& used) {
  for (const Terminal& output : body.outputs) used.insert(output.name);
  std::vector<OnnxNode> kept;
  for (OnnxNode& node : std::views::reverse(body.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](const Name& one) { return used.contains(one); })) {
      continue;
    }
    used.insert(node.inputs.begin(), node.inputs.end());
    for (auto& [name, inner] : node.bodies) keepUsed(inner, used);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  body.nodes = std::move(kept);
}

/// Also in its bodies.
void forEachRead(const OnnxNode& node, const std::function<void(const Name&)>& visit) {
  std::ranges::for_each(node.inputs, visit);
  for (const auto& [name, body] : node.bodies) {
    for (const OnnxNode& inner : body.nodes) forEachRead(inner, visit);
  }
}

/// For each node, the one branch among those of the body's Ifs that needs it, or else the body.
std::vector<Body*> homesOfNodes(Body& body) {
  std::map<Name, Body*> readers;
  const auto join = [&](Body*& known, Body* reader) {
    known = known == nullptr || known == reader ? reader : &body;
  };
  for (const Terminal& output : body.outputs) readers[output.name] = &body;
  std::vector<Body*> homes(body.nodes.size());
  for (size_t i = homes.size(); i-- > 0;) {
    OnnxNode& node = body.nodes[i];
    for (const Name& output : node.outputs) {
      if (readers.contains(output)) join(homes[i], readers[output]);
    }
    const auto readIn = [&](const OnnxNode& reader, Body* home) {
      forEachRead(reader, [&](const Name& name) { join(readers[name], home); });
    };
    if (node.op != "If" || homes[i] != &body) {
      readIn(node, homes[i]);
      continue;
    }
    readers[node.inputs.front()] = &body;
    for (auto& [name, branch] : node.bodies) {
      for (const OnnxNode& inner : branch.nodes) readIn(inner, &branch);
    }
  }
  return homes;
}

/// A branch that is not taken may be costly, or have ids that are out of range.
void fillBranches(Body& body) {
  const std::vector<Body*> homes = homesOfNodes(body);
  std::map<Body*, std::vector<OnnxNode>> sorted;
  for (size_t i = 0; i < homes.size(); ++i) sorted[homes[i]].push_back(std::move(body.nodes[i]));
  body.nodes.clear();
  for (auto& [home, nodes] : sorted) {
    home->nodes.insert(home->nodes.begin(), std::make_move_iterator(nodes.begin()),
                       std::make_move_iterator(nodes.end()));
  }
  for (OnnxNode& node : body.nodes) {
    for (auto& [name, inner] : node.bodies) fillBranches(inner);
  }
}

}  // namespace

Name OnnxGraph::newName(const std::string& wanted) {
  Name name = wanted;
  while (!uses_.emplace(name, 0).second) name = fmt::format("{}_{}", wanted, ++uses_[wanted]);
  return name;
}

OnnxNode& OnnxGraph::addNode(int outputs, const std::string& op, Names inputs, Settings settings) {
  OnnxNode node{op, std::move(inputs), {}, std::move(settings)};
  for (int i = 0; i < outputs; ++i) node.outputs.push_back(newName(scope_ + "/" + op));
  return present().nodes.emplace_back(std::move(node));
}

Name OnnxGraph::add(const std::string& op, Names inputs, Settings settings) {
  return addNode(1, op, std::move(inputs), std::move(settings)).outputs.front();
}

Names OnnxGraph::addMany(int outputs, const std::string& op, Names inputs, Settings settings) {
  return addNode(outputs, op, std::move(inputs), std::move(settings)).outputs;
}

Name OnnxGraph::constant(const Tensor& values, const Lengths& dims, const std::string& name) {
  const Tensor packed = (values.isContiguous() ? values : values.clone()).reshaped(Shape(dims));
  // Layers that share a parameter share its constant.
  Name& known = constantsByMemory_[{packed.address(), dims}];
  if (known.empty()) {
    known = newName(name.empty() ? scope_ + "/constant" : name);
    constants_[known] = packed;
  }
  return known;
}

Name OnnxGraph::number(double value) {
  return constant(Tensor::of(std::vector{static_cast<float>(value)}), {});
}

Name OnnxGraph::integer(int64_t value) { return constant(Tensor::of(Lengths{value}), {}); }

Name OnnxGraph::integers(const Lengths& values) {
  const Tensor list = values.empty() ? Tensor::empty(cpu(), {0}, DType::Int64) : Tensor::of(values);
  return constant(list, {std::ssize(values)});
}

Name OnnxGraph::reshape(const Name& x, const Lengths& dims) {
  Settings settings;
  if (std::ranges::count(dims, 0) > 0) settings.emplace_back("allowzero", 1);
  return add("Reshape", {x, integers(dims)}, std::move(settings));
}

Name OnnxGraph::cast(const Name& x, DType type) { return add("Cast", {x}, {{"to", codeOf(type)}}); }

Name OnnxGraph::slice(const Name& x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  return add("Slice", {x, integers({begin}), integers({end}), integers({axis}), integers({step})});
}

Name OnnxGraph::unsqueeze(const Name& x, const Lengths& axes) {
  return add("Unsqueeze", {x, integers(axes)});
}

Name OnnxGraph::sum(const Name& x, int64_t axis, bool keepsAxis) {
  return add("ReduceSum", {x, integers({axis})}, {{"keepdims", int64_t{keepsAxis}}});
}

Name OnnxGraph::total(const Names& terms) {
  Name result = terms.front();
  for (const Name& term : std::span(terms).subspan(1)) result = add("Add", {result, term});
  return result;
}

Name OnnxGraph::logarithm(const Name& x) {
  return logarithms_.contains(x) ? logarithms_[x] : add("Log", {x});
}

Body OnnxGraph::close(const Terminals& outputs) {
  // A body must make its outputs itself, and each only once.
  for (Terminal output : outputs) {
    output.name = add("Identity", {output.name});
    open_.back().outputs.push_back(std::move(output));
  }
  Body body = std::move(open_.back());
  open_.pop_back();
  return body;
}

Names OnnxGraph::scan(const Terminals& states, const Terminals& sequences, bool isReversed,
                      const std::function<Terminals(const Names&)>& step) {
  const std::string scope = scope_;
  Names operands;
  Names inside;
  open_.emplace_back();
  for (const Terminals* terminals : {&states, &sequences}) {
    for (const Terminal& terminal : *terminals) {
      operands.push_back(terminal.name);
      inside.push_back(newName(scope + "/step"));
      open_.back().inputs.push_back({inside.back(), terminal.type});
    }
  }
  Body body = close(step(inside));
  scope_ = scope;
  const size_t joined = body.outputs.size() - states.size();
  OnnxNode& node = addNode(static_cast<int>(body.outputs.size()), "Scan", std::move(operands),
                           {{"num_scan_inputs", std::ssize(sequences)},
                            {"scan_input_axes", Lengths(sequences.size(), 1)},
                            {"scan_input_directions", Lengths(sequences.size(), isReversed)},
                            {"scan_output_axes", Lengths(joined, 1)},
                            {"scan_output_directions", Lengths(joined, isReversed)}});
  node.bodies["body"] = std::move(body);
  return node.outputs;
}

Names OnnxGraph::branch(const Name& condition, const Terminals& ifTrue, const Terminals& ifFalse) {
  std::map<std::string, Body> bodies;
  open_.emplace_back();
  bodies["then_branch"] = close(ifTrue);
  open_.emplace_back();
  bodies["else_branch"] = close(ifFalse);
  OnnxNode& node = addNode(static_cast<int>(ifTrue.size()), "If", {condition}, {});
  node.bodies = std::move(bodies);
  return node.outputs;
}

Name OnnxGraph::loopInput(const Name& first) {
  Name name = newName(scope_ + "/step");
  firstValues_[name] = first;
  return name;
}

Names OnnxGraph::loop(const Loop& parts) {
  const std::vector<Terminal::Axis> scalar;
  Body body;
  body.inputs = {{parts.index.empty() ? loopInput("") : parts.index, DType::Int64, scalar},
                 {loopInput(""), DType::Bool, scalar}};
  Names operands = {parts.count, parts.condition};
  for (const Terminal& state : parts.states) {
    body.inputs.push_back(state);
    operands.push_back(firstValues_[state.name]);
  }

  std::set<Name> changing;
  for (const Terminal& input : body.inputs) changing.insert(input.name);
  for (OnnxNode& node : std::exchange(present().nodes, {})) {
    bool isInside = false;
    forEachRead(node, [&](const Name& name) { isInside = isInside || changing.contains(name); });
    if (isInside) changing.insert(node.outputs.begin(), node.outputs.end());
    (isInside ? body : present()).nodes.push_back(std::move(node));
  }

  Terminals outputs = parts.results;
  outputs.insert(outputs.begin(), {parts.goesOn, DType::Bool, scalar});
  open_.push_back(std::move(body));
  body = close(outputs);
  OnnxNode& node = addNode(static_cast<int>(parts.results.size()), "Loop", std::move(operands), {});
  node.bodies["body"] = std::move(body);
  return node.outputs;
}

void OnnxGraph::addOutput(const Name& value, Terminal output) {
  main_.nodes.push_back({"Identity", {value}, {output.name}});
  main_.outputs.push_back(std::move(output));
}

void OnnxGraph::finish() {
  std::set<Name> used;
  keepUsed(main_, used);
  fillBranches(main_);
  constantsByMemory_.clear();
  std::erase_if(constants_, [&](const auto& entry) { return !used.contains(entry.first); });
}

}  // namespace paddle::convert::exporting
