#include "gserver/layers/core/key_lookup.h"
#include "gserver/layers/definition.h"

namespace paddle {
namespace {

void inferData(Inference& layer) {
  const LayerConfig& config = layer.config;
  ValueShape& output = layer.output;
  if (config.holds_keys()) {
    require(config.type() == "data", "only a data layer can hold keys");
    require(config.size() + config.height() + config.width() == 0,
            "it holds keys, so it can have no size, height or width");
    output = kKeysShape;
    return;
  }
  output = {.size = layer.givenSize(),
            .kind = ValueShape::Kind::Unknown,
            .sequenceLevels = ValueShape::kUnknownLevels};
  if (config.height() == 0 && config.width() == 0) return;

  output.height = static_cast<int64_t>(config.height());
  output.width = static_cast<int64_t>(config.width());
  require(output.height > 0 && output.width > 0,
          "its height is {} and its width {}; expected both or neither", config.height(),
          config.width());
  const int64_t depth = std::max<int64_t>(1, static_cast<int64_t>(config.depth()));
  if (depth > 1) output.depth = depth;
  const int64_t pixels = checkedProduct({output.height, output.width, depth});
  require(output.size % pixels == 0, "its size is {}; expected a multiple of its {} pixels",
          output.size, pixels);
  output.channels = output.size / pixels;
}

const bool kOutputRegistered = registerLayer({
    .name = "get_output",
    .help =
        "The further output of its input that `input_layer_argument` names, such as the `state` "
        "of an `lstm_step`.",
    .fields = {"input_layer_argument"},
    .infer =
        [](Inference& layer) {
          require(!layer.config.inputs(0).input_layer_argument().empty(),
                  "its input has no input_layer_argument; expected the name of an output");
          layer.output = layer.inputs[0];
        },
    .lower = [](const Inference& /*layer*/, Lowering& graph) { return graph.input(0); },
});

/// The shapes that count come through the group's links; this is what the config alone says.
void inferLink(Inference& layer) {
  if (layer.config.size() > 0) return inferData(layer);
  layer.output = {.kind = ValueShape::Kind::Unknown, .sequenceLevels = ValueShape::kUnknownLevels};
}

const bool kDataRegistered = registerLayer({
    .name = "data",
    .help = "One slot of the data: dense or sparse rows of `size`, or ids below `size`. `height` "
            "and `width` make it an image, and `depth` a volume. With `holds_keys` it has no size, "
            "and feeds "
            "[tables that grow](growing-tables.md).",
    .fewestInputs = 0,
    .mostInputs = 0,
    .fields = {"holds_keys"},
    .role = LayerType::Role::Data,
    .infer = inferData,
});

const bool kAgentRegistered = registerLayer({
    .name = "agent",
    .help = "Stands for a layer of `size` in another network, or one that `external_config` lists. "
            "A program joins the two with `NeuralNetwork::connect`, or feeds it as an input. "
            "In a recurrent group it is a memory or a static input.",
    .fewestInputs = 0,
    .mostInputs = 0,
    .role = LayerType::Role::Data,
    .infer = inferData,
});

const bool kGroupRegistered = registerLayer({
    .name = "recurrent_layer_group",
    .help = "The place where the recurrent group of the same name runs. It has no output.",
    .fewestInputs = 0,
    .mostInputs = 0,
    .infer = [](Inference& layer) { layer.output.kind = ValueShape::Kind::None; },
});

const bool kScatterRegistered = registerLayer({
    .name = "scatter_agent",
    .help = "In a recurrent group: the part of an in-link that belongs to the current step.",
    .fewestInputs = 0,
    .mostInputs = 0,
    .infer = inferLink,
});

const bool kGatherRegistered = registerLayer({
    .name = "gather_agent",
    .help = "After a recurrent group: what the layer of an out-link gave at all the steps.",
    .fewestInputs = 0,
    .mostInputs = 0,
    .infer = inferLink,
});

}  // namespace
}  // namespace paddle
