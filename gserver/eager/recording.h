#pragma once

#include <unordered_set>

#include "gserver/eager/variable.h"

namespace paddle::eager {

struct Prepared;

/// While one lives, it lists the calling thread's operations on its inputs and on weights.
class Recording {
 public:
  enum class Kind {
    Layers,     ///< any layers, whose operands are rows and then weights
    OnTensors,  ///< one layer on tensors
    Alias,      ///< the same values in the same order; to a layer, truths are floats
    Regroup,    ///< the same values in other sequences
  };

  struct Event {
    Kind kind;
    Variables operands, results;
    std::vector<bool> stopsGradient;  ///< of each operand, at the time
    std::shared_ptr<const Prepared> prepared;
  };

  explicit Recording(const Variables& inputs);
  Recording(const Recording&) = delete;
  ~Recording();

  /// Null if there is none.
  static Recording* current();

  /// An operation on constants is left out, so that its results are constants too.
  void add(Kind kind, const Variables& operands, const Variables& results,
           std::shared_ptr<const Prepared> prepared = {});
  /// Says what the operation that gave `result` really is.
  void relabel(const Variable& result, Kind kind);

  /// Whether it is, or comes from, an input or a weight.
  bool varies(const Variable& variable) const;
  std::vector<Event> takeEvents() { return std::move(events_); }

 private:
  std::unordered_set<const Variable*> varying_;
  std::vector<Event> events_;
};

}  // namespace paddle::eager
