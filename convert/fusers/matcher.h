#pragma once

// The pattern matcher. A pattern is a small graph, named by the value that it ends in. A part that
// is used twice in it stands for the same value in both places.

#include <span>

#include "convert/graph/graph.h"

namespace paddle::convert {

class Pattern {
 public:
  struct Part;
  /// Its inputs are patterns of `anything()`.
  struct Block {
    std::vector<Pattern> inputs, outputs;
  };

  /// A constant with one element, which is this number to five digits.
  Pattern(double number);
  explicit Pattern(Part part);

  const Part* part() const { return part_.get(); }

 private:
  std::shared_ptr<const Part> part_;
};
using Patterns = std::vector<Pattern>;

namespace patterns {

Pattern anything();
/// Weights and constants alone decide it.
Pattern stored();
/// A constant with one element.
Pattern anyNumber();
/// An optional input that is null.
Pattern absent();
Pattern either(Patterns choices);

/// A node with one output, whose inputs start with these and whose attributes include these. The
/// operands of a commutative operator fit in either order.
Pattern op(std::string name, Patterns inputs, Attributes attributes = {},
           std::vector<Pattern::Block> blocks = {});
Pattern branch(const Pattern& condition, const Pattern& whenTrue, const Pattern& whenFalse);

/// The factors in any order and grouping. A number may also divide as its reciprocal, and a factor
/// times itself may be a square or a power.
Pattern product(const Patterns& factors);

}  // namespace patterns

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);

/// x, and a constant for each length.
Values withLengths(const Value& x, const Lengths& lengths);

class Match;
/// Gives the node that takes the root's place, if any. Its outputs are filled in, and so is its
/// name if it has none.
using Fuser = std::optional<Node> (*)(Match& match);

/// Tries the fusers in their order at each node, and again on the result, up to eight times.
Graph applyFusers(Graph graph, std::span<const Fuser> fusers);

/// What a fuser sees of one node, its root.
class Match {
 public:
  class Index;

  Match(const Index& index, const Node& root) : index_(index), root_(root) {}

  const Node& root() const { return root_; }
  const Value& result() const { return root_.outputs.front(); }

  /// Whether the pattern ends in the root, and none of its inner values is used outside it. Those
  /// that weights and lengths alone decide may be, and then stay for their other readers.
  bool fits(const Pattern& pattern);
  /// What a part stood for in the last fit; null if it was in a choice that was not taken.
  Value operator[](const Pattern& part) const;
  /// The node that makes it.
  const Node& nodeOf(const Pattern& part) const;

  /// Puts a node in front of the new one, such as a reshape of its weight.
  Value add(const std::string& op, Values inputs, Attributes attributes = {});
  std::vector<Node>& added() { return added_; }

 private:
  struct Goal {
    const Pattern::Part* part;
    Value value;
    bool isBlockInput = false;
  };

  bool meet(std::span<const Goal> more);
  bool meetNext();
  bool meetPart(const Goal& goal);
  bool meetNode(const Pattern::Part& part, const Node& node);
  bool isSelfContained() const;

  const Index& index_;
  const Node& root_;
  std::optional<Pattern> pattern_;  // keeps the parts alive
  std::vector<Goal> open_, met_;
  std::vector<Node> added_;
};

}  // namespace paddle::convert
