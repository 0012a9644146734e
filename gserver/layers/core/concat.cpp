#include "gserver/layers/core/concat.h"

#include "gserver/layers/core/projections.h"
#include "gserver/layers/core/run_on.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/image/conv_terms.h"
#include "math/cpu/threads.h"
#include "math/lanes.h"

namespace paddle {

void Concat::append(int64_t size) { parts_.push_back({width(), width() + size}); }

std::vector<Tensor> Concat::forward(Forward& call) const {
  const Tensor& output = call.newOutput(width());
  std::vector<Tensor> ids(parts_.size());
  for (int i = 0; i < std::ssize(parts_); ++i) {
    if (parts_[i].table == 0) continue;
    ids[i] = call[i];
    checkIds(ids[i], -1, call[parts_[i].table].rows() - 1);
  }
  // Each part may be too small for two threads, so they split the work once for all parts.
  constexpr int64_t kWorkPerRowOfPart = 32;
  const int64_t parts = std::ssize(parts_);
  const int64_t work = output.size() + output.rows() * parts * kWorkPerRowOfPart;
  const int lanes = output.rows() < 2 ? 1 : std::min(mostLanes(output.device()), threadsFor(work));
  // Many tables are shared out as their updates are, so that each stays in one core's cache.
  constexpr int kFewestTablesEach = 4;
  const bool splitsParts = std::ranges::count_if(parts_, &Part::table) >= kFewestTablesEach * lanes;
  runLanes(lanes, [&](int lane) {
    const int rowShares = splitsParts ? 1 : lanes;
    const int partShares = lanes / rowShares;
    const int64_t firstRow = output.rows() * (lane % rowShares) / rowShares;
    const int64_t endRow = output.rows() * (lane % rowShares + 1) / rowShares;
    const int64_t endPart = parts * (lane % partShares + 1) / partShares;
    const Tensor own = output.rowRange(firstRow, endRow);
    for (int64_t i = parts * (lane % partShares) / partShares; i < endPart; ++i) {
      const Tensor operand = call[i].rowRange(firstRow, endRow);
      const Tensor place = parts_[i].of(own);
      ids[i] ? gatherRows(call[parts_[i].table], operand, place) : copy(operand, place);
    }
  });
  return ids;
}

void Concat::backward(const std::vector<Tensor>& ids, Backward& call) const {
  for (int i = 0; i < std::ssize(parts_); ++i) {
    const Part& part = parts_[i];
    if (!ids[i] && call.wants(i)) copy(part.of(call.outputGradient), call.gradient(i));
    if (ids[i] && call.wants(part.table)) {
      call.gradients[part.table]->addRows({part.of(call.outputGradient), ids[i]});
    }
  }
}

namespace {

void inferConcat(Inference& layer) {
  const ValueShape& first = layer.inputs.front();
  bool stacksImages = first.height > 0;
  int64_t depth = first.depth;
  for (int i = 0; i < layer.inputCount(); ++i) {
    const ValueShape& input = layer.dense(i);
    layer.output.size += input.size;
    stacksImages = stacksImages && input.channels > 0 && input.height == first.height &&
                   input.width == first.width;
    if (input.depth != depth) depth = 0;
  }
  if (!stacksImages) return;
  layer.output.height = first.height;
  layer.output.width = first.width;
  layer.output.depth = depth;
  layer.output.channels =
      layer.output.size / (std::max<int64_t>(1, depth) * first.height * first.width);
}

ValueId lowerConcat(const Inference& layer, Lowering& graph) {
  auto step = std::make_shared<Concat>();
  std::vector<ValueId> parts;
  for (int i = 0; i < layer.inputCount(); ++i) {
    step->append(layer.inputs[i].size);
    parts.push_back(graph.input(i));
  }
  return graph.add(step, std::move(parts));
}

const bool kConcatRegistered = registerLayer({
    .name = "concat",
    .help = "The inputs side by side; for images of one size, their channels stacked.",
    .aliases = {"mkldnn_concat"},
    .mostInputs = kAnyNumber,
    .hasActivation = true,
    .infer = inferConcat,
    .lower = lowerConcat,
});

void inferProjectedConcat(Inference& layer) {
  const bool startsWithConv = layer.config.inputs(0).proj_conf().type() == "conv";
  for (int i = 0; i < layer.inputCount(); ++i) {
    const int64_t size = ownSizeOfProjection(layer, i);
    require(size > 0, "the projection of '{}' has no size; expected one of at least 1",
            layer.inputName(i));
    require(!startsWithConv || layer.config.inputs(i).proj_conf().type() == "conv",
            "the projection of '{}' follows a conv projection; expected that type too",
            layer.inputName(i));
    inferProjection(layer, i, size);
    layer.output.size += size;
    if (runsOn(layer, i)) warnOfRunningOn(layer, i);
  }
  inferBiasOfTerms(layer);
}

ValueId lowerProjectedConcat(const Inference& layer, Lowering& graph) {
  checkBiasOfTerms(layer);
  auto step = std::make_shared<Concat>();
  std::vector<ValueId> parts;
  for (int i = 0; i < layer.inputCount(); ++i) {
    step->append(ownSizeOfProjection(layer, i));
    parts.push_back(
        (runsOn(layer, i) ? addPlaceholder : projectionOf(layer, i).lower)(layer, i, graph));
  }
  ValueId whole = graph.add(step, std::move(parts));
  for (int i = 0; i < layer.inputCount(); ++i) {
    if (runsOn(layer, i)) whole = addRunningOn(layer, i, step->startOf(i), whole, graph);
  }
  return whole;
}

const bool kProjectedRegistered = registerLayer({
    .name = "concat2",
    .help = "The projections of the inputs side by side. Each `proj_conf` must have a size, given "
            "or of its own. `identity` and `trans_fc` keep [two "
            "faults](coming-from-v1.md#oddities-that-are-kept) here, and warn.",
    .mostInputs = kAnyNumber,
    .fields = {"proj_conf", "bias_size", "shared_biases"},
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = inferProjectedConcat,
    .lower = lowerProjectedConcat,
});

}  // namespace
}  // namespace paddle
