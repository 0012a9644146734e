#include "gserver/layers/sequence/stretches.h"

#include <algorithm>

#include "gserver/layers/selection.h"
#include "utils/error.h"

namespace paddle {
namespace {

StretchCutter::Level levelOf(const LayerConfig& config) {
  if (config.trans_type() == "seq") return StretchCutter::Level::SubSequence;
  return config.seq_pool_stride() > 0 ? StretchCutter::Level::Window : StretchCutter::Level::Sample;
}

Stretches subSequencesOf(const Argument& input) {
  return {input.subSequences, Ragged(subSequenceStarts(input))};
}

}  // namespace

void StretchCutter::infer(Inference& layer) {
  LayerConfig& config = layer.config;
  const std::string level = config.trans_type();
  const int stride = config.seq_pool_stride();
  require(level == "non-seq" || level == "seq", "trans_type is '{}'; expected non-seq or seq",
          level);
  require(level == "non-seq" || stride <= 0,
          "it has the stride {}; sub-sequences are pooled whole, so expected -1", stride);
  config.set_trans_type(level);
  config.set_seq_pool_stride(stride);

  const int levels = layer.dense(0).sequenceLevels;
  const std::string& name = layer.inputName(0);
  require(levels != 0, "input '{}' is no sequence; expected one", name);
  require(level != "seq" || levels != 1,
          "input '{}' has no sub-sequences; pooling to a sequence needs them", name);
  require(stride <= 0 || levels != 2, "input '{}' is nested; a stride needs a plain sequence",
          name);
  layer.output.size = layer.inputs[0].size;
  layer.output.sequenceLevels = level == "seq" || stride > 0 ? 1 : 0;
}

StretchCutter::StretchCutter(const LayerConfig& config, From from)
    : level_(levelOf(config)), stride_(config.seq_pool_stride()), from_(from) {}

Stretches StretchCutter::cut(const Argument& input) const {
  if (level_ == Level::Sample) return {input.sequences};
  const Stretches made =
      level_ == Level::SubSequence ? subSequencesOf(input) : windowsOf(input.sequences);
  return {made.rows.to(input.device()), made.sequences.to(input.device())};
}

Stretches StretchCutter::windowsOf(const Ragged& sequences) const {
  std::vector<int64_t> borders = {0};
  std::vector<int64_t> firsts = {0};
  for (const int64_t end : sequences.offsets().subspan(1)) {
    const int64_t leftOver = (end - borders.back()) % stride_;
    if (from_ == From::Back && leftOver > 0) borders.push_back(borders.back() + leftOver);
    while (borders.back() < end) borders.push_back(std::min(borders.back() + stride_, end));
    firsts.push_back(std::ssize(borders) - 1);
  }
  return {Ragged(borders), Ragged(firsts)};
}

}  // namespace paddle
