#include "gserver/eager/id_ranges.h"

#include <algorithm>
#include <ranges>

#include "gserver/eager/prepared.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/tensor/shapes.h"

namespace paddle::eager {
namespace {

/// Of the axis that a gather picks along; below 1 for other layers, and if it is not fixed.
int64_t gatheredLength(const LayerConfig& layer) {
  if (layer.type() != "tensor_gather" && layer.type() != "tensor_gather_elements") return 0;
  const auto& dims = layer.inputs(0).dims();
  return dims.empty() ? 0 : dims[axisAmong(layer.tensor().axes(0), dims.size())];
}

/// The range that an operation needs of the ids of one input; 1 if it does not say.
int64_t rangeNeeded(const Prepared& operation, const LayerConfig& data) {
  if (data.size() > 1) return static_cast<int64_t>(data.size());
  for (const LayerConfig& layer : operation.config.layers()) {
    if (layer.inputs_size() < 2 || layer.inputs(1).input_layer_name() != data.name()) continue;
    if (const int64_t length = gatheredLength(layer); length > 0) return length;
    if (!isCost(layer)) continue;
    if (layer.has_num_classes()) return layer.num_classes();
    return std::max<int64_t>(2, operation.layer(layer.inputs(0).input_layer_name()).size());
  }
  return 1;
}

}  // namespace

IdRanges::IdRanges(const TracedRun& run) {
  for (const Recording::Event* event : std::views::reverse(run.events())) {
    for (size_t i = 0; i < inputCountOf(*event); ++i) {
      int64_t needed = neededOf(*event->results.front());
      if (event->kind == Recording::Kind::Layers) {
        needed = rangeNeeded(*event->prepared, *event->prepared->inputLayers[i]);
      } else if (event->kind == Recording::Kind::OnTensors && i == 1) {
        const LayerConfig& layer = *event->prepared->outputLayers.front();
        if (layer.type() == "tensor_gather") {
          needed = event->operands[0]->shape()[layer.tensor().axes(0)];
        }
      }
      int64_t& range = needed_[event->operands[i].get()];
      range = std::max(range, needed);
    }
  }
}

int64_t IdRanges::of(const Variable& ids) const {
  const int64_t needed = neededOf(ids);
  if (needed > 1 || ids.shape().size() == 0) return std::max<int64_t>(needed, 1);
  const int64_t largest = std::ranges::max(ids.value().toVector<int64_t>());
  return std::clamp<int64_t>(largest, 0, kWidestRow - 1) + 1;
}

int64_t IdRanges::neededOf(const Variable& ids) const {
  const auto found = needed_.find(&ids);
  return found == needed_.end() ? 0 : found->second;
}

}  // namespace paddle::eager
