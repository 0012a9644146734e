#pragma once

#include <string>
#include <vector>

#include "gserver/layers/layer.h"
#include "gserver/layers/recurrent/sweep.h"

namespace paddle {

/// How the cells of a Recurrence use the threads.
struct LaneUse {
  int lanesEach;
  bool isSideBySide;  ///< else one cell runs after the other
};

/// For `together` cells like this one, which could run side by side, each on so many rows.
LaneUse laneUseOf(const RecurrentCell& cell, int together, int64_t samples, int64_t rows,
                  const Device& device);

struct RecurrenceMemo {
  LaneUse laneUse;
  std::vector<SweepMemo> sweeps;
};

/// Runs cells along whole sequences: one, or several side by side. Each has an output, and as
/// operands its input, perhaps a matrix that projects it, its weight, and perhaps a bias.
class Recurrence final : public LayerWith<RecurrenceMemo> {
 public:
  struct Member {
    std::string name;
    CellPtr cell;
    bool isReversed;
    bool hasBias;
    bool projects = false;

    int operandCount() const { return 2 + (projects ? 1 : 0) + (hasBias ? 1 : 0); }
  };

  explicit Recurrence(std::vector<Member> members) : members_(std::move(members)) {}

  const std::vector<Member>& members() const { return members_; }

  bool worksRowByRow() const override { return false; }
  Reach reach() const override { return Reach::Sample; }
  int outputCount() const override { return static_cast<int>(members_.size()); }

  RecurrenceMemo forward(Forward& call) const override;
  void backward(const RecurrenceMemo& memo, Backward& call) const override;

 private:
  LaneUse laneUseFor(const Forward& call) const;

  std::vector<Member> members_;
};

}  // namespace paddle
