// Branches, loops and recurrent layers. The layers of a block stand among all the others, and the
// engine nests them again (docs/control-flow.md).

#include <fmt/format.h>

#include <algorithm>

#include "convert/graph/builder.h"
#include "convert/lower/pieces.h"

namespace paddle::convert {
namespace {

/// The inputs of a layer whose `user_arg` says what they are.
struct Roles {
  void add(const char* role, const Place& place) {
    if (!place) return;
    words.push_back(role);
    places.push_back(place);
  }

  LayerConfig layer(Draft& draft, const std::string& type, const std::string& function = "") const {
    LayerConfig config = tensorLayer(draft, type, places, function);
    if (!words.empty()) config.set_user_arg(fmt::format("{}", fmt::join(words, " ")));
    return config;
  }

  Places places;  ///< those without a word come first
  std::vector<std::string_view> words;
};

/// Adds a layer whose further outputs are named by their numbers.
Places outputsOf(Draft& draft, LayerConfig layer, const Node& node) {
  Places all(node.outputs.size(), draft.add(std::move(layer), {}));
  for (size_t i = 1; i < all.size(); ++i) {
    all[i].argument = std::to_string(i);
    all[i].holdsIds = node.outputs[i]->type == DType::Int64;
  }
  return all;
}

Places lowerIf(Draft& draft, const Node& node) {
  Places inputs = {draft[node.inputs[0]]};
  for (const Block& branch : node.blocks) {
    draft.lower(branch);
    for (const Value& output : branch.outputs) inputs.push_back(draft[output]);
  }
  return outputsOf(draft, tensorLayer(draft, "if", inputs), node);
}

bool reads(const Block& block, const Value& value) {
  const auto has = [&](const Values& values) { return std::ranges::count(values, value) > 0; };
  return has(block.outputs) || std::ranges::any_of(block.nodes, [&](const Node& node) {
           return has(node.inputs) || std::ranges::any_of(node.blocks, [&](const Block& inner) {
                    return reads(inner, value);
                  });
         });
}

Place defineLoopInput(Draft& draft, const Value& value, LayerConfig layer) {
  Place place = draft.add(std::move(layer), value->dims);
  place.isUnshared = false;  // the loop reads it too
  draft.define(value, place);
  return place;
}

LayerConfig stateLayer(Draft& draft, Place first, const Lengths& dims) {
  // No parameter is empty, as the start of a state that grows may be.
  const auto empty = std::ranges::find(first.dims, 0);
  if (first.stored && empty != first.dims.end()) {
    const auto axis = static_cast<int>(empty - first.dims.begin());
    *empty = 1;
    first = sliced(draft, expanded(draft, numberLike(first, 0), first.dims), {{axis, 0, 0, 1}});
  }
  LayerConfig layer = tensorLayer(draft, "loop_state", {first});
  if (first.dims != dims) layer.mutable_tensor()->mutable_dims()->Add(dims.begin(), dims.end());
  return layer;
}

Places lowerLoop(Draft& draft, const Node& node) {
  const Block& body = node.blocks[0];
  const size_t states = body.inputs.size() - 1;
  Roles roles;
  if (states == 0 || reads(body, body.inputs[0])) {
    LayerConfig index = ordinaryLayer("tensor_loop_index", {{draft.config().layers(0).name()}});
    index.set_name("index");
    roles.add("index", defineLoopInput(draft, body.inputs[0], std::move(index)));
  }
  for (size_t i = 1; i <= states; ++i) {
    const Value& state = body.inputs[i];
    LayerConfig layer = stateLayer(draft, draft[node.inputs[i + 1]], state->dims);
    roles.add("state", defineLoopInput(draft, state, std::move(layer)));
  }
  draft.lower(body);
  for (size_t i = 1; i < body.outputs.size(); ++i) {
    roles.add(i <= states ? "next" : "stacked", draft[body.outputs[i]]);
  }

  const std::optional<int64_t> count = knownInteger(node.inputs[0]);
  if (!count) roles.add("count", draft[node.inputs[0]]);
  roles.add("condition", draft[node.inputs[1]]);
  if (knownInteger(body.outputs[0]) != 1) roles.add("goes_on", draft[body.outputs[0]]);
  LayerConfig layer = roles.layer(draft, "while");
  if (count && *count != INT64_MAX) layer.mutable_tensor()->add_steps(*count);
  return outputsOf(draft, std::move(layer), node);
}

Places lowerRecurrent(Draft& draft, const Node& node) {
  Roles roles{.places = {draft[node.inputs[0]], draft[node.inputs[1]]}};
  size_t input = 2;
  for (const char* role : {"bias", "h", "c", "lengths"}) {
    roles.add(role, draft[inputOf(node, input++)]);
  }
  LayerConfig layer = roles.layer(draft, "recurrent", node.attributes.text("cell"));
  if (node.attributes.flag("reversed")) layer.set_reversed(true);
  Places all(3, draft.add(std::move(layer), {}));
  all[1].argument = "h";
  all[2].argument = "c";
  return all;
}

const bool kControlRegistered = registerOperatorOfMany("if", lowerIf) &&
                                registerOperatorOfMany("loop", lowerLoop) &&
                                registerOperatorOfMany("recurrent", lowerRecurrent);

}  // namespace
}  // namespace paddle::convert
