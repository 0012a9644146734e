#include "convert/fusers/matcher.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <unordered_map>

#include "convert/graph/builder.h"
#include "convert/graph/constants.h"
#include "convert/graph/rewrites.h"

namespace paddle::convert {

struct Pattern::Part {
  enum class Kind : uint8_t { Anything, Stored, Number, Absent, Either, Node };

  Kind kind;
  std::optional<double> number;
  Patterns inputs;  ///< or the choices
  std::string op;
  Attributes attributes;
  std::vector<Block> blocks;
};
using Part = Pattern::Part;
using Kind = Part::Kind;

Pattern::Pattern(double number) : Pattern(Part{Kind::Number, number}) {}
Pattern::Pattern(Part part) : part_(std::make_shared<Part>(std::move(part))) {}

namespace patterns {

Pattern anything() { return Pattern(Part{Kind::Anything}); }
Pattern stored() { return Pattern(Part{Kind::Stored}); }
Pattern anyNumber() { return Pattern(Part{Kind::Number}); }
Pattern absent() { return Pattern(Part{Kind::Absent}); }
Pattern either(Patterns choices) { return Pattern(Part{Kind::Either, {}, std::move(choices)}); }

Pattern op(std::string name, Patterns inputs, Attributes attributes,
           std::vector<Pattern::Block> blocks) {
  return Pattern(Part{Kind::Node,
                      {},
                      std::move(inputs),
                      std::move(name),
                      std::move(attributes),
                      std::move(blocks)});
}

Pattern branch(const Pattern& condition, const Pattern& whenTrue, const Pattern& whenFalse) {
  return op("if", {condition}, {}, {{.outputs = {whenTrue}}, {.outputs = {whenFalse}}});
}

Pattern product(const Patterns& factors) {
  if (factors.size() == 1) return factors.front();
  Patterns choices;
  // The bits choose the factors of one side; the last is always on the other.
  for (size_t bits = 1; bits < size_t{1} << (factors.size() - 1); ++bits) {
    std::array<Patterns, 2> sides;
    for (size_t i = 0; i < factors.size(); ++i) sides[bits >> i & 1].push_back(factors[i]);
    const std::array<Pattern, 2> both = {product(sides[0]), product(sides[1])};
    choices.push_back(op("multiply", {both[0], both[1]}));
    for (const int side : {0, 1}) {
      if (const auto number = both[side].part()->number) {
        choices.push_back(both[1 - side] / (1 / *number));
      }
    }
  }
  const Pattern& first = factors.front();
  if (std::ranges::count(factors, first.part(), &Pattern::part) == std::ssize(factors)) {
    choices.push_back(op("power", {first, static_cast<double>(factors.size())}));
    if (factors.size() == 2) choices.push_back(op("square", {first}));
  }
  return either(std::move(choices));
}

}  // namespace patterns

Pattern operator+(const Pattern& a, const Pattern& b) { return patterns::op("add", {a, b}); }
Pattern operator-(const Pattern& a, const Pattern& b) { return patterns::op("subtract", {a, b}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return patterns::product({a, b}); }
Pattern operator/(const Pattern& a, const Pattern& b) { return patterns::op("divide", {a, b}); }

/// Where each value of a graph comes from, and how often it is read.
class Match::Index {
 public:
  /// What it takes to know a value; each includes those before it.
  enum class Needs : uint8_t { Weights, Lengths, Data };
  struct Entry {
    const Block* block = nullptr;
    const Node* maker = nullptr;
    Needs needs = Needs::Weights;
    int64_t reads = 0;
  };

  explicit Index(const Block& body) { enter(body); }
  const Entry& operator[](const Value& value) const { return entries_.at(value.get()); }

 private:
  Needs read(const Values& values) {
    Needs needs = Needs::Weights;
    for (const Value& value : values) {
      Entry& entry = entries_[value.get()];
      ++entry.reads;
      needs = std::max(needs, entry.needs);
    }
    return needs;
  }

  Needs enter(const Block& block) {
    for (const Value& input : block.inputs) entries_[input.get()] = {&block, nullptr, Needs::Data};
    for (const Node& node : block.nodes) {
      Needs needs = read(node.inputs);
      for (const Block& inner : node.blocks) needs = std::max(needs, enter(inner));
      if (node.op == "length") needs = Needs::Lengths;
      if (node.op == "dropout") needs = Needs::Data;
      for (const Value& output : node.outputs) entries_[output.get()] = {&block, &node, needs};
    }
    return read(block.outputs);
  }

  std::unordered_map<const ValueInfo*, Entry> entries_;
};

bool Match::fits(const Pattern& pattern) {
  pattern_ = pattern;
  open_ = {{pattern.part(), result()}};
  met_.clear();
  return meetNext();
}

// The search backtracks: these four leave the goals as they found them when they fail.

bool Match::meet(std::span<const Goal> more) {
  const size_t before = open_.size();
  open_.insert(open_.end(), more.rbegin(), more.rend());
  if (meetNext()) return true;
  open_.resize(before);
  return false;
}

bool Match::meetNext() {
  if (open_.empty()) return isSelfContained();
  Goal goal = std::move(open_.back());
  open_.pop_back();
  if (const auto met = std::ranges::find(met_, goal.part, &Goal::part); met != met_.end()) {
    if (met->value == goal.value && meetNext()) return true;
  } else {
    met_.push_back(goal);
    if (meetPart(goal)) return true;
    met_.pop_back();
  }
  open_.push_back(std::move(goal));
  return false;
}

bool Match::meetPart(const Goal& goal) {
  const Part& part = *goal.part;
  const Value& value = goal.value;
  if (!value && part.kind != Kind::Either) return part.kind == Kind::Absent && meetNext();
  switch (part.kind) {
    case Kind::Anything:
      return meetNext();
    case Kind::Stored:
      return index_[value].needs == Index::Needs::Weights && meetNext();
    case Kind::Number: {
      constexpr double kTolerance = 1e-5;
      const std::optional<double> found = knownNumber(value);
      if (!found) return false;
      const double wanted = part.number.value_or(*found);
      return std::abs(*found - wanted) <= kTolerance * std::abs(wanted) && meetNext();
    }
    case Kind::Either:
      return std::ranges::any_of(part.inputs, [&](const Pattern& choice) {
        return meet(std::array{Goal{choice.part(), value}});
      });
    case Kind::Node: {
      const Node* maker = value == result() ? &root_ : index_[value].maker;
      return maker != nullptr && meetNode(part, *maker);
    }
    default:
      return false;
  }
}

bool Match::meetNode(const Part& part, const Node& node) {
  static const std::set<std::string> kCommutative = {"add", "multiply", "maximum", "minimum",
                                                     "and", "or",       "equal",   "not_equal"};
  const auto isGiven = [&](const auto& entry) {
    return std::ranges::count(node.attributes.entries(), entry) > 0;
  };
  if (node.op != part.op || node.outputs.size() != 1 || node.inputs.size() < part.inputs.size() ||
      node.blocks.size() != part.blocks.size() ||
      !std::ranges::all_of(part.attributes.entries(), isGiven)) {
    return false;
  }
  std::vector<Goal> goals;
  const auto expect = [&](const Patterns& parts, const Values& values, bool areBlockInputs) {
    for (size_t i = 0; i < parts.size(); ++i) {
      goals.push_back({parts[i].part(), values[i], areBlockInputs});
    }
  };
  expect(part.inputs, node.inputs, false);
  for (size_t i = 0; i < node.blocks.size(); ++i) {
    const auto& [inputs, outputs] = part.blocks[i];
    const Block& block = node.blocks[i];
    if (inputs.size() != block.inputs.size() || outputs.size() != block.outputs.size()) {
      return false;
    }
    expect(inputs, block.inputs, true);
    expect(outputs, block.outputs, false);
  }
  if (meet(goals)) return true;
  if (goals.size() != 2 || !kCommutative.contains(node.op)) return false;
  std::swap(goals[0].value, goals[1].value);
  return meet(goals);
}

bool Match::isSelfContained() const {
  std::set<const Node*> nodes;
  std::set<const Block*> blocks;
  std::map<Value, int64_t> reads;
  for (const Goal& goal : met_) {
    if (goal.part->kind != Kind::Node) continue;
    const Node* node = index_[goal.value].maker;
    if (!nodes.insert(node).second) continue;
    for (const Value& input : node->inputs) ++reads[input];
    for (const Block& block : node->blocks) {
      blocks.insert(&block);
      for (const Value& output : block.outputs) ++reads[output];
    }
  }
  return std::ranges::all_of(met_, [&](const Goal& goal) {
    if (goal.part->kind == Kind::Either || goal.isBlockInput || goal.value == result()) return true;
    const Index::Entry& entry = index_[goal.value];
    // The new node cannot read from a block that goes.
    if (goal.part->kind != Kind::Node) return !blocks.contains(entry.block);
    if (entry.needs != Index::Needs::Data) return true;
    // Work from an outer block would move into a loop.
    const bool isHere = entry.block == index_[result()].block || blocks.contains(entry.block);
    return isHere && reads[goal.value] == entry.reads;
  });
}

Value Match::operator[](const Pattern& part) const {
  const auto met = std::ranges::find(met_, part.part(), &Goal::part);
  return met == met_.end() ? nullptr : met->value;
}

const Node& Match::nodeOf(const Pattern& part) const { return *index_[(*this)[part]].maker; }

Value Match::add(const std::string& op, Values inputs, Attributes attributes) {
  Value output = std::make_shared<ValueInfo>();  // `rebuild` gives it a shape
  added_.push_back({op, std::move(inputs), std::move(attributes), {}, {output}, root_.name});
  return output;
}

Values withLengths(const Value& x, const Lengths& lengths) {
  Values inputs = {x};
  for (const int64_t length : lengths) {
    inputs.push_back(std::make_shared<ValueInfo>(
        ValueInfo{"", DType::Int64, {}, tensorOfIntegers({length}, {})}));
  }
  return inputs;
}

namespace {

/// One pass over a graph. Only roots are replaced: the inner nodes are then dead code, and so is a
/// smaller match that lies within a larger one.
class Round {
 public:
  Round(const Block& body, std::span<const Fuser> fusers) : index_(body), fusers_(fusers) {}

  Block fused(const Block& block) {
    Block result{block.inputs, {}, block.outputs};
    for (const Node& node : block.nodes) {
      if (fuseAt(node, result.nodes)) continue;
      Node& copy = result.nodes.emplace_back(
          Node{node.op, node.inputs, node.attributes, {}, node.outputs, node.name});
      for (const Block& inner : node.blocks) copy.blocks.push_back(fused(inner));
    }
    return result;
  }

  bool hasFused() const { return hasFused_; }

 private:
  bool fuseAt(const Node& root, std::vector<Node>& nodes) {
    Match match(index_, root);
    for (const Fuser fuser : fusers_) {
      match.added().clear();
      std::optional<Node> node = fuser(match);
      if (!node) continue;
      node->outputs = root.outputs;
      if (node->name.empty()) node->name = root.name;
      std::ranges::move(match.added(), std::back_inserter(nodes));
      nodes.push_back(*std::move(node));
      return hasFused_ = true;
    }
    return false;
  }

  Match::Index index_;
  std::span<const Fuser> fusers_;
  bool hasFused_ = false;
};

}  // namespace

Graph applyFusers(Graph graph, std::span<const Fuser> fusers) {
  constexpr int kMostRounds = 8;
  for (int count = 0; count < kMostRounds; ++count) {
    Round round(graph.body, fusers);
    Block body = round.fused(graph.body);
    if (!round.hasFused()) break;
    graph.body = std::move(body);
    graph = rebuild(graph);
  }
  return graph;
}

}  // namespace paddle::convert
