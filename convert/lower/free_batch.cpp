// Specialises a graph for two batch sizes, and writes what differs in terms of the batch.

#include "convert/lower/free_batch.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "convert/graph/builder.h"
#include "convert/graph/constants.h"
#include "convert/graph/rewrites.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

constexpr int64_t kFew = 2;
/// Few enough to write out a loop over the batch, and so to learn that there is one.
constexpr int64_t kSome = 11;
/// So many that a model which treats large batches differently shows it.
constexpr int64_t kMany = 65'537;

void expectAlike(bool condition) { require(condition, "the model depends on the batch's size"); }

/// The batch's axis is the first free one of each input that has the first such length.
std::vector<Lengths> dimsForBatch(const Graph& graph, int64_t size) {
  std::vector<Lengths> all = graph.exampleDims;
  std::optional<int64_t> example;
  for (size_t i = 0; i < all.size(); ++i) {
    const Lengths& dims = graph.body.inputs[i]->dims;
    const auto free = std::ranges::find(dims, kFreeLength);
    if (free == dims.end()) continue;
    int64_t& length = all[i][free - dims.begin()];
    if (!example) example = length;
    if (length == example) length = size;
  }
  require(example.has_value(), "no input has a free length");
  return all;
}

Value valueOf(DType type, Lengths dims, std::string name = "") {
  return std::make_shared<ValueInfo>(ValueInfo{std::move(name), type, std::move(dims)});
}

Value constantOf(DType type, const Lengths& dims, const std::vector<double>& numbers) {
  return std::make_shared<ValueInfo>(
      ValueInfo{"", type, dims, tensorOfNumbers(numbers, dims, type)});
}

bool areSameNumbers(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

Lengths mergedDims(const Value& few, const Value& many) {
  expectAlike(few->type == many->type && few->rank() == many->rank());
  Lengths dims = few->dims;
  for (int axis = 0; axis < few->rank(); ++axis) {
    if (dims[axis] != many->dims[axis]) dims[axis] = kFreeLength;
  }
  expectAlike(std::ranges::count(dims, kFreeLength) <= 1);
  return dims;
}

class Merger {
 public:
  /// `size` is that of the larger batch.
  explicit Merger(int64_t size) : size_(size) {}

  Graph merge(Graph few, const Graph& many) {
    few.body = merge(few.body, many.body);
    return few;
  }

  /// The operators of the nodes that read the batch's size as a number.
  const std::multiset<std::string>& readersOfSize() const { return readersOfSize_; }

 private:
  Block merge(const Block& few, const Block& many) {
    expectAlike(few.nodes.size() == many.nodes.size());
    Block block{.inputs = define(few.inputs, many.inputs)};
    for (const Value& input : block.inputs) {
      if (!batched_ && std::ranges::count(input->dims, kFreeLength) > 0) batched_ = input;
    }
    Block* const outer = std::exchange(block_, &block);
    for (size_t i = 0; i < few.nodes.size(); ++i) add(few.nodes[i], many.nodes[i]);
    block.outputs = read(few.outputs, many.outputs);
    block_ = outer;
    return block;
  }

  void add(const Node& few, const Node& many) {
    expectAlike(few.op == many.op && few.attributes == many.attributes &&
                few.blocks.size() == many.blocks.size());
    name_ = few.name;
    op_ = few.op;
    Node node{.op = few.op, .attributes = few.attributes, .name = few.name};
    // The lengths of these two are in their output's dims.
    const bool takesShape = few.op == "reshape" || few.op == "expand";
    node.inputs =
        takesShape ? Values{read(few.inputs[0], many.inputs[0])} : read(few.inputs, many.inputs);
    const auto isFree = [](const Lengths& dims) { return productOf(dims) == kFreeLength; };
    if (few.op == "expand" && !isFree(node.inputs[0]->dims) &&
        isFree(mergedDims(few.outputs[0], many.outputs[0]))) {
      merged_[{few.outputs[0], many.outputs[0]}] =
          repeated(node.inputs[0], few.outputs[0], many.outputs[0]);
      return;
    }
    for (size_t i = 0; i < few.blocks.size(); ++i) {
      node.blocks.push_back(merge(few.blocks[i], many.blocks[i]));
    }
    node.outputs = define(few.outputs, many.outputs);
    block_->nodes.push_back(std::move(node));
  }

  Values define(const Values& few, const Values& many) {
    expectAlike(few.size() == many.size());
    Values all;
    for (size_t i = 0; i < few.size(); ++i) {
      all.push_back(merged_[{few[i], many[i]}] =
                        valueOf(few[i]->type, mergedDims(few[i], many[i]), few[i]->name));
    }
    return all;
  }

  Values read(const Values& few, const Values& many) {
    expectAlike(few.size() == many.size());
    Values all;
    for (size_t i = 0; i < few.size(); ++i) all.push_back(read(few[i], many[i]));
    return all;
  }

  Value read(const Value& few, const Value& many) {
    if (few == many) return few;
    if (const auto found = merged_.find({few, many}); found != merged_.end()) return found->second;
    expectAlike(few && many && few->isConstant() && many->isConstant());
    if (mergedDims(few, many) != few->dims) return filled(few, many);
    return areSameNumbers(numbersOf(few->data), numbersOf(many->data)) ? few : scaled(few, many);
  }

  Value emit(const std::string& op, Values inputs, DType type, Lengths dims,
             Attributes attributes = {}) {
    Value output = valueOf(type, std::move(dims));
    block_->nodes.push_back({op, std::move(inputs), std::move(attributes), {}, {output}, name_});
    return output;
  }

  static int freeAxisOf(const Lengths& dims) {
    return static_cast<int>(std::ranges::find(dims, kFreeLength) - dims.begin());
  }

  /// `x` expanded to the shape of the two, whose free length is a multiple of the batch's.
  Value repeated(Value x, const Value& few, const Value& many) {
    const Lengths dims = mergedDims(few, many);
    const int axis = freeAxisOf(dims);
    const int64_t each = few->dims[axis] / kFew;
    expectAlike(few->dims[axis] == each * kFew && many->dims[axis] == each * size_);
    if (each == 1) return emit("expand_like", {x, batched_}, x->type, dims);
    Lengths own = x->dims;
    own.insert(own.begin(), dims.size() - own.size(), 1);
    own.insert(own.begin() + axis, 1);
    Lengths split = dims;
    split.insert(split.begin() + axis + 1, each);
    x = emit("expand_like", {emit("reshape", {x}, x->type, own), batched_}, x->type, split);
    return emit("reshape", {x}, x->type, dims);
  }

  /// A constant that is the same at each place of its free axis, such as a first state.
  Value filled(const Value& few, const Value& many) {
    Lengths dims = mergedDims(few, many);
    const int axis = freeAxisOf(dims);
    const auto firstPlace = [&](const Value& constant) {
      const std::vector<double> all = numbersOf(constant->data);
      const int64_t inner = productOf(std::span(dims).subspan(axis + 1));
      const int64_t run = inner * constant->dims[axis];
      std::vector<double> first;
      std::vector<double> again;
      for (int64_t i = 0; i < std::ssize(all); ++i) {
        if (i % run < inner) first.push_back(all[i]);
        again.push_back(first[i / run * inner + i % inner]);
      }
      expectAlike(areSameNumbers(all, again));
      return first;
    };
    const std::vector<double> numbers = firstPlace(few);
    expectAlike(!numbers.empty() && areSameNumbers(numbers, firstPlace(many)));
    dims[axis] = 1;
    return repeated(constantOf(few->type, dims, numbers), few, many);
  }

  /// A constant that is a multiple of the batch's size or of its reciprocal, as in a mean loss.
  Value scaled(const Value& few, const Value& many) {
    const std::vector<double> last = numbersOf(many->data);
    const auto factorsFor = [&](double power) -> std::optional<std::vector<double>> {
      std::vector<double> factors = numbersOf(few->data);
      for (size_t i = 0; i < factors.size(); ++i) {
        factors[i] /= std::pow(kFew, power);
        const double expected = factors[i] * std::pow(size_, power);
        if (!(std::abs(expected - last[i]) <= 1e-6 * std::abs(expected))) return {};
      }
      return factors;
    };
    const DType type = few->type;
    const auto multiples = factorsFor(1);
    const auto factors = multiples || type != DType::Float32 ? multiples : factorsFor(-1);
    expectAlike(factors.has_value());
    readersOfSize_.insert(op_);
    Value size = emit("length", {batched_}, DType::Int64, {},
                      {{"axis", int64_t{freeAxisOf(batched_->dims)}}});
    if (type == DType::Float32) size = emit("cast", {size}, type, {});
    return emit(multiples ? "multiply" : "divide",
                {constantOf(type, few->dims, factors.value_or(last)), size}, type, few->dims);
  }

  int64_t size_;
  std::map<std::pair<Value, Value>, Value> merged_;
  Value batched_;  // an input whose free length is the batch's
  Block* block_ = nullptr;
  std::string name_, op_;  // of the present node
  std::multiset<std::string> readersOfSize_;
};

/// The operators that compute. A batch of one may do without some that only move values.
void listWork(const Block& block, std::multiset<std::string>& work) {
  static const std::set<std::string> kMoves = {"reshape",   "expand", "flatten", "squeeze",
                                               "unsqueeze", "slice",  "gather",  "transpose"};
  for (const Node& node : block.nodes) {
    if (!kMoves.contains(node.op)) work.insert(node.op);
    for (const Block& inner : node.blocks) listWork(inner, work);
  }
}

/// Nothing if the source has no result for that batch, which the layers could miss.
std::optional<Graph> forBatchOf(int64_t size, const Graph& graph) {
  try {
    return specialize(graph, dimsForBatch(graph, size));
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The `optional` operators may be gone, as a division by 1 is.
bool treatsOneAlike(const Graph& graph, const Graph& few, std::multiset<std::string> optional) {
  const std::optional<Graph> one = forBatchOf(1, graph);
  if (!one) return true;
  std::multiset<std::string> ofFew;
  std::multiset<std::string> ofOne;
  listWork(few.body, ofFew);
  listWork(one->body, ofOne);
  optional.insert(ofOne.begin(), ofOne.end());
  return std::ranges::includes(ofFew, ofOne) && std::ranges::includes(optional, ofFew) &&
         std::ranges::equal(few.body.outputs, one->body.outputs, {}, &ValueInfo::rank,
                            &ValueInfo::rank);
}

/// The single numbers that can agree for some batch sizes and not for others: conditions and
/// remainders. Also the sizes at which one of them may turn.
class Conditions {
 public:
  explicit Conditions(const Graph& graph) : graph_(graph) { collect(graph.body); }

  /// Whether shapes decide them for every such batch as they do for a few samples.
  bool holdForAnyBatch() const {
    constexpr size_t kMostSizes = 64;
    if (conditions_.empty()) return true;
    const Outcomes ofFew = outcomesFor(dimsForBatch(graph_, kFew));
    const auto agrees = [&](const std::vector<Lengths>& dims) {
      try {
        return outcomesFor(dims) == ofFew;
      } catch (const Error&) {
        return true;  // the source has no result for that batch
      }
    };
    return sizes_.size() <= kMostSizes && agrees(graph_.exampleDims) &&
           std::ranges::all_of(sizes_,
                               [&](int64_t size) { return agrees(dimsForBatch(graph_, size)); });
  }

 private:
  using Outcomes = std::vector<std::optional<double>>;

  void collect(const Block& block) {
    for (const Node& node : block.nodes) {
      for (const Block& inner : node.blocks) collect(inner);
      if (node.op == "if") conditions_.push_back(node.inputs[0]);
      const Value& result = node.outputs.front();
      if (productOf(result->dims) != 1) continue;
      const bool mayTurn = result->type == DType::Bool || node.op == "modulo";
      if (mayTurn) conditions_.push_back(result);
      if (!mayTurn && node.op != "floor_divide" && node.op != "truncate_divide") continue;
      for (const Value& input : node.inputs) {
        if (!input || input->type == DType::Bool) continue;
        const int64_t bound = knownInteger(input).value_or(0);
        if (bound > 0 && bound < kMany) sizes_.insert({bound, bound + 1});
      }
    }
  }

  Outcomes outcomesFor(const std::vector<Lengths>& dims) const {
    Builder builder;
    builder.unrollLoops();
    std::map<Value, Value> known;
    for (size_t i = 0; i < dims.size(); ++i) {
      const Value& input = graph_.body.inputs[i];
      known[input] = builder.input(input->name, input->type, dims[i], dims[i]);
    }
    for (const Node& node : graph_.body.nodes) builder.replay(node, known);
    Outcomes outcomes;
    outcomes.reserve(conditions_.size());
    for (const Value& condition : conditions_) outcomes.push_back(knownNumber(known[condition]));
    return outcomes;
  }

  const Graph& graph_;
  Values conditions_;
  std::set<int64_t> sizes_ = {1};
};

}  // namespace

Graph withFreeBatch(const Graph& graph) {
  const Graph few = specialize(graph, dimsForBatch(graph, kFew));
  Merger merger(kSome);
  Graph merged = merger.merge(few, specialize(graph, dimsForBatch(graph, kSome)));
  expectAlike(treatsOneAlike(graph, few, merger.readersOfSize()));
  expectAlike(Conditions(graph).holdForAnyBatch());
  if (const std::optional<Graph> many = forBatchOf(kMany, graph)) Merger(kMany).merge(few, *many);
  return merged;
}

}  // namespace paddle::convert
