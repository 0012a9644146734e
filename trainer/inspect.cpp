#include "trainer/inspect.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "gserver/machines/ports.h"
#include "gserver/machines/sub_models.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/config_file.h"
#include "trainer/flag_parser.h"
#include "trainer/inspect_plan.h"
#include "trainer/text_table.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

std::string grouped(uint64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string listOf(const auto& names) {
  return printable(fmt::format("{}", fmt::join(names.begin(), names.end(), ", ")));
}

/// Channels x height x width for an image, with the depth for a volume; else the width of a row.
std::string shapeOf(const LayerConfig& layer) {
  if (layer.type() == kGroupLayerType) return "";
  if (layer.holds_keys()) return "keys";
  const uint64_t pixels = layer.depth() * layer.height() * layer.width();
  if (pixels <= 1 || layer.size() % pixels != 0) return std::to_string(layer.size());
  return fmt::format("{} x {}{} x {}", layer.size() / pixels,
                     layer.depth() > 1 ? fmt::format("{} x ", layer.depth()) : "", layer.height(),
                     layer.width());
}

/// Counts each parameter at the first layer that names it, so that the column adds up.
class ParameterCounter {
 public:
  explicit ParameterCounter(const ModelConfig& model) {
    for (const ParameterConfig& parameter : model.parameters()) {
      uncounted_[parameter.name()] = parameter.size();
    }
    for (const SubModelConfig& part : model.sub_models()) {
      for (const MemoryConfig& memory : part.memories()) {
        bootBiases_[memory.link_name()] = memory.boot_bias_parameter_name();
      }
    }
  }

  std::string countIn(const LayerConfig& layer) {
    std::set<std::string> names = {layer.bias_parameter_name()};
    for (const LayerInputConfig& input : layer.inputs()) names.insert(input.input_parameter_name());
    if (bootBiases_.contains(layer.name())) names.insert(bootBiases_.at(layer.name()));
    names.erase("");
    if (names.empty()) return "";
    uint64_t count = 0;
    bool shares = false;
    for (const std::string& name : names) {
      const auto entry = uncounted_.extract(name);
      count += entry ? entry.mapped() : 0;
      shares |= !entry;
    }
    if (!shares) return count == 0 ? "grows" : grouped(count);
    return count == 0 ? "shared" : "shared + " + grouped(count);
  }

 private:
  std::map<std::string, uint64_t> uncounted_;
  std::map<std::string, std::string> bootBiases_;  // by agent
};

std::string totalsOf(const ModelConfig& model) {
  uint64_t trained = 0;
  uint64_t fixed = 0;
  for (const ParameterConfig& parameter : model.parameters()) {
    (parameter.is_static() ? fixed : trained) += parameter.size();
  }
  return fmt::format("Layers: {}\nParameters: {} ({} trained, {} static)\n", model.layers_size(),
                     grouped(trained + fixed), grouped(trained), grouped(fixed));
}

/// A network that is made of sub-networks has only their inputs and outputs.
std::string endsOf(const ModelConfig& model) {
  std::string text;
  for (const SubModelConfig& part : model.sub_models()) {
    if (part.output_layer_names().empty()) continue;
    const std::string owner = part.name() == kRootModel ? "" : " of " + printable(part.name());
    text += fmt::format("Inputs{0}: {1}\nOutputs{0}: {2}\n", owner,
                        listOf(part.input_layer_names()), listOf(part.output_layer_names()));
  }
  for (const LayerConfig& layer : model.layers()) {
    if (!layer.has_port()) continue;
    text +=
        fmt::format("Port of {}: {}\n", printable(layer.name()), printable(describePort(layer)));
  }
  return text;
}

std::string sourceOfMemory(const MemoryConfig& memory) {
  if (memory.layer_name() == memory.link_name() && memory.has_boot_layer_name()) {
    return "all of " + memory.boot_layer_name();
  }
  std::string boot = memory.has_boot_layer_name() ? memory.boot_layer_name() : "zeros";
  if (memory.has_boot_bias_parameter_name()) boot = "a bias";
  if (memory.has_boot_with_const_id()) boot = fmt::format("the id {}", memory.boot_with_const_id());
  return fmt::format("previous {}, at first {}", memory.layer_name(), boot);
}

/// What stands in place of inputs for the groups' layers and links, by name.
std::map<std::string, std::string> wiringOf(const ModelConfig& model) {
  std::map<std::string, std::string> wiring;
  for (const SubModelConfig& part : model.sub_models()) {
    if (part.reversed()) wiring[part.name()] = "(reversed)";
    if (part.has_generator()) {
      wiring[part.name()] =
          fmt::format("(generates up to {} steps, with a beam of {})",
                      part.generator().max_num_frames(), part.generator().beam_size());
    }
    for (const LinkConfig& link : part.in_links()) wiring[link.link_name()] = link.layer_name();
    for (const LinkConfig& link : part.out_links()) wiring[link.link_name()] = link.layer_name();
    for (const MemoryConfig& memory : part.memories())
      wiring[memory.link_name()] = sourceOfMemory(memory);
  }
  return wiring;
}

/// The layers of a step are indented under their group.
std::string describeNetwork(const ModelConfig& model) {
  const LayerOwners owners(model);
  const std::map<std::string, std::string> wiring = wiringOf(model);
  ParameterCounter counter(model);
  std::vector<TableRow> rows = {{"Layer", "Type", "Activation", "Shape", "Parameters", "Inputs"}};
  for (const LayerConfig& layer : model.layers()) {
    std::vector<std::string> inputs;
    for (const LayerInputConfig& input : layer.inputs()) inputs.push_back(input.input_layer_name());
    if (wiring.contains(layer.name())) inputs.push_back(wiring.at(layer.name()));
    const std::string indent(size_t{2} * owners.depthOf(layer.name()), ' ');
    rows.push_back({indent + layer.name(), layer.type(), layer.active_type(), shapeOf(layer),
                    counter.countIn(layer), listOf(inputs)});
  }
  return asTable(rows, {4}) + "\n" + endsOf(model) + totalsOf(model);
}

/// Only a stored model says how large they have become.
std::string describeGrowingTables(const std::vector<ParameterConfig>& parameters) {
  std::string text;
  for (const ParameterConfig& table : parameters) {
    if (!table.has_growth() || table.dims_size() != 2 || table.dims(1) == 0) continue;
    text += fmt::format("Growing table {}: {} keys, with rows of {}\n", printable(table.name()),
                        grouped(table.size() / table.dims(1)), table.dims(1));
  }
  return text;
}

std::string describeParameters(const StoredModel& model, const std::string& path) {
  std::vector<TableRow> rows = {{"Parameter", "Shape", "Values"}};
  uint64_t total = 0;
  for (const ParameterConfig& parameter : model.parameters()) {
    const auto& dims = parameter.dims();
    rows.push_back({parameter.name(), fmt::format("{}", fmt::join(dims.begin(), dims.end(), " x ")),
                    grouped(parameter.size())});
    total += parameter.size();
  }
  require(rows.size() > 1, "{} is {} with no parameter files", path, model.form());
  return fmt::format("{}\nParameters: {}\n", asTable(rows, {2}), grouped(total));
}

/// A plan can be made without the data, which may well be on another machine. A model's provider
/// is never run.
std::string inspectPlans(const std::string& path, const std::string& arguments, const Host& host) {
  const ConfigFile file(path, arguments, DataUse::None, host);
  file.warnIfIgnored(arguments);
  if (file.config().has_data_config() && !isStoredModel(path)) {
    try {
      return describePlans(ConfigFile(path, arguments, DataUse::Training, host).config(), true);
    } catch (const Error& error) {
      warnOnce(fmt::format("planning without the data: {}", error.what()));
    }
  }
  return inContext(path + ", on a made-up batch whose sequences have one step",
                   [&] { return describePlans(file.config(), false); });
}

}  // namespace

std::string inspect(std::span<const std::string> words, const Host& host) {
  std::vector<std::string> rest(words.begin(), words.end());
  const bool showsPlans = std::erase(rest, "--plan") > 0;
  const auto operands = parseOperands(rest, 1, 2, "inspect CONFIG_OR_MODEL [ARGUMENTS] [--plan]");
  const std::string& path = operands[0];
  if (showsPlans) return inspectPlans(path, operands[1], host);
  std::string growingTables;
  if (isStoredModel(path)) {
    const auto model = StoredModel::open(path);
    if (model->config() == nullptr) {
      require(operands[1].empty(), "{} is {}, which takes no config arguments", path,
              model->form());
      return describeParameters(*model, path);
    }
    growingTables = describeGrowingTables(model->parameters());
  }
  const ConfigFile file(path, operands[1], DataUse::None, host);
  file.warnIfIgnored(operands[1]);
  return describeNetwork(file.config().model_config()) + growingTables;
}

}  // namespace paddle
