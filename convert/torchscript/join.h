#pragma once

#include <set>

#include "convert/torchscript/memory.h"

namespace paddle::convert::script {

/// Where the paths through an `if` or a loop meet. It learns in which cells they differ, turns
/// those differences into values of the graph, and the node's results back into objects.
class Join {
 public:
  explicit Join(Memory& memory);
  ~Join();

  void learnFromBranches(const Changes& first, const Changes& second);
  /// Called in the state after a step. False if it knew all that already.
  bool learnFromStep(const Changes& changes);

  /// What differs, as it is in the present state.
  Values values();
  void assign(const Values& values);

  /// A step may add to a growing list, but not read it.
  void hideGrowingLists();
  /// What the step has added to each.
  Values additions();
  /// Takes the results of the loop: the carried values, and then the additions of all steps.
  void assignAfterLoop(const Values& results);

 private:
  struct Form;
  struct Entry;
  struct Growth;
  using Cursor = Values::const_iterator;

  void see(Entry& entry, const Objects& items);
  void see(Form& form, const Object& object, int depth);
  void seeValue(Form& form, const Object& object);
  void addOrigins(std::set<Storage*>& origins, const Object& object);
  void collect(Form& form, const Object& object, Values& values);
  Term placeholder(const Form& form);
  Object rebuild(const Form& form, Cursor& next);

  Memory& memory_;
  int64_t birth_;
  std::vector<Entry> entries_;
  std::vector<Growth> growths_;
  std::set<const Cell*> known_;
  int64_t lessons_ = 0;
  bool writesInPlace_ = false;
};

}  // namespace paddle::convert::script
