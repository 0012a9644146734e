#pragma once

#include <optional>

#include "gserver/eager/variable.h"
#include "gserver/machines/frame.h"

namespace paddle::eager {

/// One operation that has run forward, and waits for its gradients. An entry owns those before it,
/// so a tape lives for as long as its results. It holds no value but those that the memos need.
class TapeEntry : public std::enable_shared_from_this<TapeEntry> {
 public:
  /// `owner` keeps alive what the frame's plan points to. `values` is for `compute`.
  TapeEntry(std::shared_ptr<const void> owner, Frame frame, int64_t values);
  TapeEntry(const TapeEntry&) = delete;
  ~TapeEntry();

  /// The plan's input of that number was `variable`, as a tensor of the shape `seenAs`. Without a
  /// variable its gradient is dropped.
  void addInput(size_t input, const VariablePtr& variable, const Shape& seenAs);
  /// Makes this the origin of `variable`, which the plan gave in the shape `seenAs`.
  void addOutput(size_t output, const VariablePtr& variable, const Shape& seenAs);

  /// Sends `gradient`, by default ones, back from `result`, and frees the entries that it reaches.
  static void backward(const VariablePtr& result, const Tensor& gradient = {});

 private:
  struct Input {
    size_t index;
    Shape seenAs, matrix;
    /// Its gradient goes to one of these two.
    VariablePtr leaf;
    std::shared_ptr<TapeEntry> origin;
    int originOutput;

    Gradient* destination() const;
  };
  struct Output {
    size_t index;
    Shape seenAs;
    std::weak_ptr<Variable> variable;
    Gradient gradient;
  };

  /// This entry and all before it, latest first. No other backward can have them afterwards.
  std::vector<std::shared_ptr<TapeEntry>> claimAll();
  bool passOutputGradients();
  void runBackward();

  std::shared_ptr<const void> owner_;
  std::optional<Frame> frame_;
  int64_t values_;
  uint64_t number_;     // in the order of making
  uint64_t claim_ = 0;  // the number of the backward that has it, from 1
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace paddle::eager
