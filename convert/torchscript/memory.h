#pragma once

#include <unordered_map>

#include "convert/torchscript/object.h"
#include "utils/error.h"

namespace paddle::convert::script {

/// An operator does not support its arguments. It is listed, and evaluation goes on.
class Refusal : public Error {
 public:
  using Error::Error;
};
/// `how` completes the operator's name, as in "with a projection".
void refuseUnless(bool isSupported, std::string_view how);
[[noreturn]] void failToRead(const Object& found, std::string_view expected);

struct Change {
  Cell* cell;
  Objects before, after;
};
using Changes = std::vector<Change>;

/// The state of a program that is being evaluated. A write to a tensor gives its storage a new
/// value of the graph, from which the views are made again.
class Memory {
 public:
  /// Undoes, when it ends, what was done to the cells that are older than it.
  class Attempt {
   public:
    explicit Attempt(Memory& memory);
    Attempt(const Attempt&) = delete;
    ~Attempt();
    Changes changes() const;

   private:
    friend Memory;
    Memory& memory_;
    Attempt* outer_;
    int64_t birth_;
    std::vector<Cell*> order_;
    std::unordered_map<Cell*, Objects> before_;
  };

  /// `stored` has the objects of the archive.
  explicit Memory(const Heap& stored);

  bool isStored(int64_t birth) const { return birth < firstBirth_; }
  /// The only way to change a cell.
  Objects& change(Cell* cell);
  /// The same, for a list or dict that the program itself changes.
  Objects& changeItems(const Object& container);
  void apply(const Changes& changes);

  /// Those of a list, tuple or dict, with Slices among them.
  const Objects& packedItems(const Object& container);
  /// The same, with a tensor for each slice.
  Objects items(const Object& container);
  /// Tensors and Slices along a new axis.
  Term stacked(const Objects& items, int64_t axis);

  /// The present values of a tensor or a number.
  Term term(const Object& object);
  /// The same, but any stored tensor of floats becomes a parameter.
  Term weight(const Object& object);
  /// A bool, an int or a float if the term is one constant, and otherwise a Number.
  Object number(const Term& term);
  const View* tensor(const Term& term, bool isPacked, std::vector<Storage*> origins = {});
  const View* view(const View* base, View::Read read, View::Write write, bool staysPacked);
  /// The view of one place along an axis.
  const View* select(const View* base, int axis, const Term& index);
  void write(const View* target, const Term& content);

  Heap heap;
  Builder builder;
  std::unordered_map<Value, Term> fills;  ///< of tensors such as zeros(n), the one number
  Terms freeLengths;                      ///< of the inputs
  bool hasBatchOfOne = false;             ///< one of them is 1 in the shapes that the user gave

 private:
  Term contentOf(const Storage& storage);
  Term read(const View* tensor);
  Term weightOf(const StoredTensor& stored);

  int64_t firstBirth_;
  Attempt* attempt_ = nullptr;
  std::unordered_map<const StoredTensor*, Value> weights_, constants_;
};

}  // namespace paddle::convert::script
