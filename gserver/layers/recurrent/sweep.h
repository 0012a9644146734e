#pragma once

// A cell's run along the sequences of a batch. After `prepare`, a sweep's lanes may run at once,
// and never wait for one another; `conclude` comes last. Different sweeps may do all that side by
// side.

#include <optional>

#include "gserver/argument.h"
#include "gserver/layers/recurrent/cells.h"
#include "gserver/layers/recurrent/schedule.h"
#include "math/gradient.h"
#include "math/packed_matrix.h"

namespace paddle {

/// What a sweep reads, or their gradients. A projection, which the input goes through first, and a
/// bias may be absent.
template <class Input, class Weight>
struct SweepOperands {
  Input input;
  Weight projection;
  Weight weight;
  Weight bias;
};

/// What a forward sweep leaves for the backward one.
struct SweepMemo {
  CellPtr cell;
  Schedule schedule;
  SweepOperands<Argument, Tensor> operands;  ///< the input stays only for a projection
  CellRows rows;  ///< in the schedule's order; empty if no backward sweep follows
};

/// Multiplies by a cell's matrices, or by their transposes, which it packs once.
class PackedWeights final : public WeightProducts {
 public:
  PackedWeights(const SweepMemo& memo, bool transposes);

  CellWeights weights() { return {matrices_, bias_, this}; }
  void multiply(const Tensor& rows, const Factor& weights, const Target& product) override;

 private:
  std::vector<Tensor> matrices_;
  Tensor bias_;
  std::vector<PackedMatrix> packed_;
};

class ForwardSweep {
 public:
  /// `state` has a row for each sample. It holds their first states, and in the end their last.
  ForwardSweep(SweepMemo memo, CellState state, bool expectsBackward);

  void prepare();
  void runLane(int index);
  void conclude();

  const Tensor& output() const { return output_; }
  const CellState& state() const { return state_; }
  SweepMemo takeMemo() { return std::move(memo_); }

 private:
  /// Puts the input of the rows from place `first` of the schedule on in `gates`.
  void fetchInput(int64_t first, const Tensor& gates) const;

  SweepMemo memo_;
  CellState state_;
  Tensor output_;
  Tensor input_;
  std::optional<PackedMatrix> projection_;
  std::optional<PackedWeights> packed_;
};

class BackwardSweep {
 public:
  /// Null where no gradient is wanted.
  using Wanted = SweepOperands<Gradient*, Gradient*>;

  /// Uses up the memo's rows. `ofState`, if given, has a row for each sample, and in the end holds
  /// the gradient of their first states. It starts as that of the last ones, whose outputs' part
  /// must be in `outputGradient` too.
  BackwardSweep(const SweepMemo& memo, Tensor outputGradient, Wanted wanted,
                CellState ofState = {});

  void prepare();
  void runLane(int index);
  /// Computes each weight's gradient in one product over all steps.
  void conclude() const;
  /// Adds what could not be written in its place. Only one sweep at a time may do so.
  void addUp() const;

 private:
  /// Memory for a gradient that no other sweep writes: the sum's own, if this is its first term.
  struct Term {
    explicit Term(Gradient* gradient);

    Tensor values;
    Gradient* awaitedBy = nullptr;
  };

  void sendInputGradient(int64_t begin, int64_t end) const;

  const SweepMemo& memo_;
  Tensor outputGradient_;
  Wanted wanted_;
  CellState ofState_;
  Term input_;
  Term projection_;
  Term weight_;
  std::vector<Tensor> biasGradients_;  // one for each lane
  std::optional<PackedMatrix> backProjection_;
  std::optional<PackedWeights> packed_;
};

}  // namespace paddle
