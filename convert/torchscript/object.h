#pragma once

// The values of a TorchScript program, as far as they are known before it runs.

#include <deque>
#include <functional>
#include <string_view>

#include "convert/torchscript/term.h"

namespace paddle::convert::script {

struct Cell;
struct Instance;
struct View;

template <class Tag>
struct Marker {
  bool operator==(const Marker&) const = default;
};
template <class Tag, class T>
struct Tagged {
  T of;
  bool operator==(const Tagged&) const = default;
};

using Absent = Marker<struct AbsentTag>;  ///< no argument, or a variable that has not been set
using None = Marker<struct NoneTag>;
/// What the compiler passes along a path on which it is never read.
using Uninitialized = Marker<struct UninitializedTag>;
/// The result of an unsupported operator. Evaluation goes on, so that one error lists them all.
using Unknown = Marker<struct UnknownTag>;
/// What cannot be expressed, and why. It is an error only if it is read.
using Broken = Tagged<struct BrokenTag, std::string_view>;
using Global = Tagged<struct GlobalTag, std::string_view>;  ///< a dotted name
using List = Tagged<struct ListTag, Cell*>;
using Tuple = Tagged<struct TupleTag, Cell*>;
using Dict = Tagged<struct DictTag, Cell*>;  ///< keys and values in turn
/// A number or bool that is known only at run time.
using Number = Tagged<struct NumberTag, const Value*>;
/// An item of a list that stands for a tensor's slices along an axis, which may be of free length.
struct Slices {
  const View* tensor;
  int axis;
  bool operator==(const Slices&) const = default;
};

/// What it points to belongs to a Heap, or to the program. Equality is Python's `is`.
using Object = std::variant<Absent, None, Uninitialized, Unknown, Broken, bool, int64_t, double,
                            std::string_view, Global, List, Tuple, Dict, Instance*, const View*,
                            Number, Slices>;
using Objects = std::vector<Object>;

template <class... Kinds>
bool is(const Object& object) {
  return (std::holds_alternative<Kinds>(object) || ...);
}
inline bool isTensor(const Object& object) { return is<const View*>(object); }
inline bool isNumber(const Object& object) { return is<bool, int64_t, double, Number>(object); }
/// "a list", "None", ...
std::string_view describe(const Object& object);
/// The cell of a list, tuple or dict; otherwise null.
Cell* cellOf(const Object& object);

/// All that a program can change is in cells: a variable, an attribute, a list or a tensor's
/// values.
struct Cell {
  enum class Kind : uint8_t { Variable, Container, Storage };

  Objects items;  ///< one, unless it is a container
  Kind kind;
  int64_t birth;          ///< older cells have smaller ones
  bool isFrozen = false;  ///< only the run decides whether another list is this one
};

/// A module, an object of a scripted class, or the variables of a call.
struct Instance {
  std::string_view type;
  int64_t birth;
  std::map<std::string_view, Cell*> attributes;
  std::vector<std::string_view> order;  ///< of the attributes, as they were stored
  std::optional<std::string> path;      ///< of a module, as in its state_dict
};

/// A tensor in the archive.
struct StoredTensor {
  Tensor data;
  Lengths dims;
  bool needsGradient = false;
  std::string name;  ///< of a parameter or a buffer
};

/// The memory that a tensor shares with its views.
struct Storage {
  /// Holds a number of any rank, unless the tensor is stored. After a write it also has the view
  /// that was written through, and that view's values.
  Cell* cell;
  StoredTensor* stored = nullptr;
  /// It is the memory of one of these, but only the run decides which. Most are their own origin.
  std::vector<Storage*> origins;
  std::vector<Storage*> sharers;  ///< those that have this one among their origins
  bool hasViews = false;
};

/// A tensor: a whole storage, or a view of another tensor.
struct View {
  using Read = std::function<Term(const Term& base)>;
  /// Gives the base after `content` is written through the view.
  using Write = std::function<Term(const Term& base, const Term& content)>;

  Storage* storage;
  bool isPacked = true;  ///< it is sure to be contiguous in PyTorch
  const View* base = nullptr;
  Read read;
  Write write;  ///< null if writes are not supported
  /// The view's value for as long as the storage has the one that it was made from.
  Value made, madeFrom;
  int depth = 0;  ///< how many bases it has
};

/// Owns objects, which may be nested without limit and in cycles, and bounds the work on them.
class Heap {
 public:
  static constexpr int64_t kMostSteps = 5'000'000;
  static constexpr int64_t kStepsOfException = 100;
  static constexpr int kDeepestValue = 64;
  static constexpr size_t kLongestText = 1 << 16;

  /// Counts work or memory. An Error once there has been too much.
  void spend(int64_t steps);
  bool isSpent() const { return steps_ > kMostSteps; }
  /// Later than all before it.
  int64_t nextBirth() { return births_++; }
  /// This heap's cells will count as younger than those of `other`.
  void follow(const Heap& other) { births_ = other.births_; }
  size_t tensorCount() const { return views_.size(); }

  Cell* cell(Cell::Kind kind, Objects items);
  Object list(Objects items) { return List{cell(Cell::Kind::Container, std::move(items))}; }
  Object tuple(Objects items) { return Tuple{cell(Cell::Kind::Container, std::move(items))}; }
  Object dict(Objects items) { return Dict{cell(Cell::Kind::Container, std::move(items))}; }
  std::string_view text(std::string text);
  Number number(Value value) { return {&values_.emplace_back(std::move(value))}; }
  Instance* instance(std::string_view type);
  /// The cell of an attribute. A new one holds Absent, and is as old as the instance.
  Cell* attribute(Instance& instance, std::string_view name);
  const View* view(View view);
  /// A tensor with memory of its own, or else with that of one of `origins`.
  const View* tensor(const Object& content, bool isPacked, std::vector<Storage*> origins = {});
  const View* tensor(StoredTensor stored, bool isPacked);

 private:
  int64_t steps_ = 0;
  int64_t births_ = 0;
  std::deque<Cell> cells_;
  std::deque<std::string> texts_;
  std::deque<Value> values_;
  std::deque<Instance> instances_;
  std::deque<StoredTensor> stored_;
  std::deque<Storage> storages_;
  std::deque<View> views_;
};

}  // namespace paddle::convert::script
