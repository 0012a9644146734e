#pragma once

#include <functional>
#include <memory>

#include "convert/graph/graph.h"

namespace paddle::convert {

/// Makes a graph, and evaluates on the way all that constants and known shapes decide. It checks
/// each node against its operator's shape rule, and gives the earlier outputs for a node that it
/// has already. So what `add` returns may be a constant, or a value that was there before.
class Builder {
 public:
  Builder();
  ~Builder();

  /// `example` has no free length.
  Value input(const std::string& name, DType type, Lengths dims, Lengths example);
  /// `data` may be empty. The name gets a suffix if it is taken.
  Value weight(const std::string& name, Lengths dims, Tensor data, WeightInfo info = {});
  Value constant(Tensor data);
  /// Constants of rank 0.
  Value integer(int64_t value);
  Value number(double value);
  Value boolean(bool value);
  /// A constant of rank 0 for each.
  Values integers(const Lengths& values);

  /// The nodes that follow get this name.
  void setName(std::string name);
  Value add(const std::string& op, Values inputs, Attributes attributes = {});
  /// For an operator with several outputs.
  Values addAll(const std::string& op, Values inputs, Attributes attributes = {});

  /// The length of an axis, of rank 0: a constant if it is known.
  Value length(const Value& x, int64_t axis);
  Values lengths(const Value& x);
  /// The elements of a vector of known length, each of rank 0. Those of a stack of lengths are
  /// these lengths again, also after slices, concatenations and arithmetic.
  Values elements(const Value& vector);

  /// Each function adds the nodes of its branch, and returns as many values of the same types and
  /// ranks. If the condition is a constant only one is called, and no node is made for it.
  Values addIf(const Value& condition, const std::function<Values()>& whenTrue,
               const std::function<Values()>& whenFalse);

  struct Step {
    Value goesOn;    ///< a bool of rank 0; null for true
    Values carried;  ///< for the next step
    Values stacked;  ///< the loop gives those of all steps, along a new first axis
  };
  using Body = std::function<Step(const Value& index, const Values& carried)>;
  /// Runs `body` at most `count` times, while the condition holds; either may be null. Returns the
  /// last carried values and then the stacked ones. `body` may be called more than once: a loop
  /// of constants is evaluated, and a carried length that changes is made free.
  Values addLoop(const Value& count, const Value& condition, const Values& carried,
                 const Body& body);

  /// Adds a node of another graph, with its blocks. `known` maps that graph's values to these, and
  /// gains the node's outputs; constants and weights that it lacks stand for themselves.
  void replay(const Node& node, std::map<Value, Value>& known);
  /// From now on, `addLoop` writes out the steps of a loop whose count is a constant.
  void unrollLoops();

  void output(const std::string& name, const Value& value, double lossWeight = 0);
  /// Leaves out the nodes that lead to no output.
  Graph finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Of a constant with one element; otherwise nothing.
std::optional<int64_t> knownInteger(const Value& value);
std::optional<double> knownNumber(const Value& value);

}  // namespace paddle::convert
