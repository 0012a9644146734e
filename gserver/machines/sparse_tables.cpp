// What the config says about parameters with sparse updates: where to keep them, and which of their
// rows a batch needs.

#include "gserver/machines/sparse_tables.h"

#include <algorithm>
#include <map>
#include <set>

#include "gserver/machines/input_checks.h"
#include "gserver/machines/neural_network.h"
#include "gserver/machines/sub_models.h"
#include "math/indexing.h"
#include "parameter/row_window.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// One place where the config names a parameter.
struct Use {
  const std::string* input = nullptr;  ///< set if that layer's ids or sparse columns pick the rows
  bool allowsGaps = false;
};

std::multimap<std::string, Use> usesOfParameters(const ModelConfig& model) {
  std::multimap<std::string, Use> uses;
  for (const LayerConfig& layer : model.layers()) {
    uses.emplace(layer.bias_parameter_name(), Use());
    for (const LayerInputConfig& input : layer.inputs()) {
      const std::string& type = input.has_proj_conf() ? input.proj_conf().type() : layer.type();
      const bool picksRows =
          type == "table" || type == "embedding" || type == "fc" || type == "mkldnn_fc";
      uses.emplace(input.input_parameter_name(),
                   Use{picksRows ? &input.input_layer_name() : nullptr,
                       picksRows || (type == "trans_fc" && layer.type() == "mixed")});
    }
  }
  for (const SubModelConfig& group : model.sub_models()) {
    for (const MemoryConfig& memory : group.memories()) {
      uses.emplace(memory.boot_bias_parameter_name(), Use());
    }
  }
  return uses;
}

NeededRows rowsNeeded(Parameter& parameter, const ModelConfig& model, const Arguments& inputs) {
  const auto pickers = inputsPickingRows(model, parameter.name());
  if (parameter.growingTable() != nullptr || !pickers)
    return {.parameter = &parameter, .needsAll = true};
  std::vector<int64_t> rows;
  for (const int picker : *pickers) {
    const Argument& input = inputs[picker];
    if (input.isDense()) return {.parameter = &parameter, .needsAll = true};
    const Tensor& ids = input.sparse ? input.sparse.columns : input.value;
    inContext(fmt::format("layer '{}'", model.input_layer_names(picker)),
              [&] { checkIds(ids, -1, wholeShapeOf(parameter).rows() - 1); });
    std::ranges::remove_copy(ids.toVector<int64_t>(), std::back_inserter(rows), -1);
  }
  std::ranges::sort(rows);
  rows.erase(std::ranges::unique(rows).begin(), rows.end());
  return {.parameter = &parameter, .rows = std::move(rows)};
}

}  // namespace

std::map<std::string, int> inputsByLayer(const ModelConfig& model) {
  std::map<std::string, int> inputs;
  for (int i = 0; i < model.input_layer_names_size(); ++i) inputs[model.input_layer_names(i)] = i;
  const auto link = [&](const std::string& outer, const std::string& inner) {
    if (inputs.contains(outer)) inputs[inner] = inputs.at(outer);
  };
  for (const SubModelConfig& group : model.sub_models()) {  // outer groups come first
    for (const LinkConfig& in : group.in_links()) link(in.layer_name(), in.link_name());
    for (const MemoryConfig& memory : group.memories()) {
      if (memory.layer_name() == memory.link_name())
        link(memory.boot_layer_name(), memory.link_name());
    }
  }
  return inputs;
}

std::optional<std::set<int>> inputsPickingRows(const ModelConfig& model,
                                               const std::string& parameter) {
  const std::multimap<std::string, Use> uses = usesOfParameters(model);
  const std::map<std::string, int> sources = inputsByLayer(model);
  std::set<int> inputs;
  for (auto [use, end] = uses.equal_range(parameter); use != end; ++use) {
    const std::string* layer = use->second.input;
    if (layer == nullptr || !sources.contains(*layer)) return std::nullopt;
    inputs.insert(sources.at(*layer));
  }
  return inputs;
}

bool isSampledOnce(const ModelConfig& model, const std::string& parameter) {
  const LayerOwners owners(model);
  const auto samples = [&](const LayerConfig& layer) {
    return (layer.type() == "nce" || layer.type() == "hsigmoid") &&
           owners.depthOf(layer.name()) == 0 &&
           std::ranges::count(layer.inputs(), parameter, &LayerInputConfig::input_parameter_name) >
               0;
  };
  return usesOfParameters(model).count(parameter) == 1 &&
         std::ranges::any_of(model.layers(), samples);
}

void allocateTables(const ModelConfig& model, const ParameterList& parameters, Device& device) {
  const std::multimap<std::string, Use> uses = usesOfParameters(model);
  for (const auto& parameter : parameters) {
    const ParameterConfig& config = parameter->config();
    if (!config.sparse_update() || config.is_sparse() || config.has_growth() || parameter->value())
      continue;
    const auto [first, end] = uses.equal_range(config.name());
    if (!std::all_of(first, end, [](const auto& use) { return use.second.allowsGaps; })) continue;
    const int64_t rows = parameter->shape().rows();
    inContext(fmt::format("parameter '{}'", config.name()),
              [&] { parameter->makeTable(device, rows, rows); });
  }
}

std::vector<NeededRows> NeuralNetwork::prefetch(const Arguments& inputs) const {
  const auto& names = config().input_layer_names();
  require(inputs.size() == names.size(), "the network is given {} inputs; expected {}",
          inputs.size(), names.size());
  for (const LayerConfig& layer : config().layers()) {
    const auto found = std::ranges::find(names, layer.name());
    if (found != names.end()) checkInput(layer, inputs[found - names.begin()]);
  }
  std::vector<NeededRows> needed;
  for (const auto& parameter : getParameters()) {
    if (parameter->config().sparse_update() || parameter->config().sparse_remote_update()) {
      needed.push_back(rowsNeeded(*parameter, config(), inputs));
    }
  }
  return needed;
}

}  // namespace paddle
