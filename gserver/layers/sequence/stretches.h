#pragma once

#include "gserver/argument.h"
#include "gserver/layers/inference.h"

namespace paddle {

/// The runs of rows that each become one row of a pooling layer's output.
struct Stretches {
  Ragged rows;
  /// How the stretches group into sequences; none if each is a whole sample.
  Ragged sequences;
};

/// Cuts a batch into stretches as a layer's `trans_type` and `seq_pool_stride` say.
class StretchCutter {
 public:
  /// The end of a sequence from which windows are counted; the other may have a short one.
  enum class From { Front, Back };

  /// What a stretch is.
  enum class Level { Sample, SubSequence, Window };

  /// The shape rule that all pooling layers share.
  static void infer(Inference& layer);

  explicit StretchCutter(const LayerConfig& config, From from = From::Front);

  Level level() const { return level_; }
  Stretches cut(const Argument& input) const;

 private:
  Stretches windowsOf(const Ragged& sequences) const;

  Level level_;
  int64_t stride_;
  From from_;
};

}  // namespace paddle
