#pragma once

// A cell's run along the sequences of a batch. A sweep is made and finished by one thread; between
// the two, its lanes may run at once, and never wait for one another.

#include "gserver/layers/recurrent/cells.h"
#include "gserver/layers/recurrent/schedule.h"
#include "math/gradient.h"
#include "math/packed_matrix.h"

namespace paddle {

/// What a forward sweep leaves for the backward one.
struct SweepMemo {
  CellPtr cell;
  Schedule schedule;
  Tensor weight;
  Tensor bias;    ///< may be empty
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
  ForwardSweep(SweepMemo memo, Tensor input, CellState state, bool expectsBackward);

  void runLane(int index);

  const Tensor& output() const { return output_; }
  const CellState& state() const { return state_; }
  SweepMemo takeMemo() { return std::move(memo_); }

 private:
  SweepMemo memo_;
  PackedWeights packed_;
  Tensor input_;
  CellState state_;
  Tensor output_;
};

class BackwardSweep {
 public:
  /// Null where no gradient is wanted.
  struct Wanted {
    Gradient* input;
    Gradient* weight;
    Gradient* bias;
  };

  /// Uses up the memo's rows.
  BackwardSweep(const SweepMemo& memo, Tensor outputGradient, Wanted wanted);

  void runLane(int index);
  /// Joins the lanes' shares, and computes the weight's gradient over all steps at once.
  void finish() const;

 private:
  const SweepMemo& memo_;
  PackedWeights packed_;
  Tensor outputGradient_;
  Wanted wanted_;
  Tensor inputGradient_;
  bool addsInputGradient_ = false;     // else the lanes write it in its place
  std::vector<Tensor> biasGradients_;  // one for each lane
};

}  // namespace paddle
