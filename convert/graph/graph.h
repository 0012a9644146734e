#pragma once

// The one form that every imported model takes. docs/import-graph.md lists its operators.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "gserver/layers/tensor/shapes.h"
#include "math/tensor.h"

namespace paddle::convert {

/// The limits of a model, in any source.
constexpr int64_t kMostNodes = 1'000'000;
constexpr int kDeepestBlock = 32;

/// A stored tensor that becomes a parameter.
struct WeightInfo {
  bool isTrained = true;
  double learningRate = 1;  ///< a factor, as Caffe's `lr_mult`
  /// How it starts if the source has no values for it.
  double initialMean = 0;
  double initialStd = 0;
};

struct ValueInfo;
/// A value is its address. Null stands for an optional input that is absent.
using Value = std::shared_ptr<const ValueInfo>;
using Values = std::vector<Value>;

/// What is known about a tensor before the model runs. It never changes.
struct ValueInfo {
  int rank() const { return static_cast<int>(dims.size()); }
  /// It is the same in every run and never trained, so its values may decide things.
  bool isConstant() const { return data && !weight; }

  std::string name;  ///< the source's own, where it has one; those of weights are unique
  DType type = DType::Float32;
  Lengths dims;  ///< any of them may be kFreeLength
  Tensor data;   ///< of a constant, or of a weight that has values
  std::optional<WeightInfo> weight;
};

using Attribute = std::variant<int64_t, double, std::string, Lengths, std::vector<double>>;

/// The getters throw an Error if the attribute is missing and has no fallback, or is of another
/// type.
class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

  bool has(std::string_view name) const { return entries_.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  Lengths integers(std::string_view name, std::optional<Lengths> fallback = {}) const;
  std::vector<double> numbers(std::string_view name,
                              std::optional<std::vector<double>> fallback = {}) const;

  void set(const std::string& name, Attribute value) { entries_[name] = std::move(value); }
  const Map& entries() const { return entries_; }
  bool operator==(const Attributes&) const = default;

 private:
  Map entries_;
};

struct Node;

/// Its nodes may also read what is made before it in the blocks around it. No node makes a
/// constant or a weight.
struct Block {
  Values inputs;
  std::vector<Node> nodes;  ///< each after those that make its inputs
  Values outputs;
};

struct Node {
  std::string op;
  Values inputs;
  Attributes attributes;
  std::vector<Block> blocks;
  Values outputs;
  std::string name;  ///< of the source's layer, node or module; it need not be unique
};

struct Graph {
  /// The values of its inputs have the source's names.
  Block body;
  std::vector<std::string> outputNames;
  /// For each input, a shape with no free length: the one that the source declares, or the user
  /// gave.
  std::vector<Lengths> exampleDims;
  /// The outputs that training minimises, by name, and their weights.
  std::map<std::string, double> losses;
};

/// Input `index` of the node, or null if it has none.
Value inputOf(const Node& node, size_t index);

/// How often each value is an input of a node or an output of a block, inner blocks included.
std::unordered_map<Value, int> readCountsOf(const Block& block);

/// first, first + 1, ... below `end`.
Lengths axesBetween(int64_t first, int64_t end);

/// Every weight that the graph reads, once, in the order of first use.
Values weightsOf(const Graph& graph);

/// A line for each node, for messages and tests.
std::string textOf(const Graph& graph);

}  // namespace paddle::convert
