#include "gserver/machines/placement.h"

#include <algorithm>
#include <unordered_map>

#include "gserver/machines/batch_sharing.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/neural_network.h"
#include "gserver/machines/sparse_tables.h"
#include "gserver/machines/sub_models.h"
#include "math/device.h"
#include "math/transfers.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Copies its operand to a device, and the gradient back. The memo is where it came from.
class Transfer final : public LayerWith<Device*> {
 public:
  explicit Transfer(Device& device) : device_(device) {}

  Reach reach() const override { return Reach::Row; }

  Device* forward(Forward& call) const override {
    const ExpectedWaits asPlaced;
    call.output = upload(call.operands.front(), device_);
    return &call.device();
  }

  void backward(Device* const& source, Backward& call) const override {
    const ExpectedWaits asPlaced;
    if (call.wants(0)) call.gradients[0]->add(call.outputGradient.to(*source));
  }

 private:
  Device& device_;
};

Device& deviceNumbered(int number, const NetworkOptions& options) {
  require(number >= -1, "its device is {}; expected a GPU's number, or -1 for the host", number);
  return number < 0 ? *options.device : options.placesLayers(number);
}

/// For each layer. A recurrent group runs on one device: the highest that any of its layers names.
std::vector<int> deviceNumbers(const ModelConfig& model) {
  const LayerOwners owners(model);
  const auto unitOf = [&](const LayerConfig& layer) -> const std::string& {
    for (const int part : owners.around(layer.name())) {
      if (isGroup(model.sub_models(part))) return model.sub_models(part).name();
    }
    return layer.name();
  };
  std::unordered_map<std::string, int> ofUnits;
  for (const LayerConfig& layer : model.layers()) {
    int& number = ofUnits.try_emplace(unitOf(layer), layer.device()).first->second;
    number = std::max(number, layer.device());
  }
  std::vector<int> numbers;
  for (const LayerConfig& layer : model.layers()) {
    numbers.push_back(ofUnits.at(unitOf(layer)));
    if (!layer.has_device() || layer.device() == numbers.back()) continue;
    warnOnce(fmt::format("group '{}' runs on device {} alone, though its layers name several",
                         unitOf(layer), numbers.back()));
  }
  return numbers;
}

std::vector<Device*> devicesOfLayers(const ModelConfig& model, const NetworkOptions& options) {
  std::vector<Device*> devices(model.layers_size(), options.device);
  if (!options.placesLayers) return devices;
  for (int i = 0; const int number : deviceNumbers(model)) {
    devices[i] = &inContext(describe(model.layers(i)),
                            [&]() -> Device& { return deviceNumbered(number, options); });
    ++i;
  }
  return devices;
}

/// The device of the first layer that uses each parameter.
std::unordered_map<std::string, Device*> devicesOfUsers(const ModelConfig& model,
                                                        const NetworkOptions& options) {
  std::unordered_map<std::string, Device*> found;
  const std::vector<Device*> devices = devicesOfLayers(model, options);
  for (int i = 0; i < model.layers_size(); ++i) {
    const LayerConfig& layer = model.layers(i);
    found.try_emplace(layer.bias_parameter_name(), devices[i]);
    for (const LayerInputConfig& input : layer.inputs()) {
      found.try_emplace(input.input_parameter_name(), devices[i]);
    }
  }
  return found;
}

void warnOfPlacesWithoutEffect(const ModelConfig& model, const NetworkOptions& options) {
  const auto namesGpu = [](const auto& part) { return part.device() >= 0; };
  const bool isPlaced = std::ranges::any_of(model.layers(), namesGpu) ||
                        std::ranges::any_of(model.parameters(), namesGpu);
  if (isPlaced && !options.placesLayers) {
    warnOnce(
        "`device` has no effect: all layers run on one device. --parallel_nn with --use_gpu "
        "places them");
  } else if (!isPlaced && options.placesLayers) {
    warnOnce("--parallel_nn runs every layer on the host: none has a `device`");
  }
}

void allocateOn(Device& device, const ModelConfig& model, const ParameterList& parameters,
                const NetworkOptions& options) {
  try {
    if (options.keepsStateBesideRows) allocateTables(model, parameters, device);
    allocateFlat(parameters, device, options.trainable);
  } catch (const Error& error) {
    if (!device.isGpu() ||
        std::string_view(error.what()).find("out of memory") == std::string::npos)
      throw;
    const Parameter& largest = **std::ranges::max_element(parameters, {}, &Parameter::size);
    fail(
        "{}\nThe largest parameter is '{}', of the shape {}; --parallel_nn can keep a table on the "
        "host",
        error.what(), largest.name(), largest.shape().toString());
  }
}

void requireOneDevice(const Graph& graph, const Graph::Node& node, const ModelConfig& model) {
  const Parameter* first = nullptr;
  for (const ValueId operand : node.operands) {
    const Parameter* parameter = graph.values[operand].parameter;
    if (parameter == nullptr) continue;
    if (first == nullptr) first = parameter;
    const Device& one = first->value().device();
    const Device& other = parameter->value().device();
    require(&one == &other,
            "{} needs its parameters on one device, but '{}' is on {} and '{}' on {}",
            describe(model.layers(node.sources.front())), first->name(), one.name(),
            parameter->name(), other.name());
  }
}

void addTransfers(Graph& graph, const ModelConfig& model, const NetworkOptions& options) {
  const std::vector<Device*> ofLayers = devicesOfLayers(model, options);
  std::vector<Device*> homes(graph.values.size(), &deviceOfInputs(options));
  std::map<std::pair<ValueId, Device*>, ValueId> copies;
  const auto bring = [&](ValueId& value, Device& device, const std::vector<int>& sources) {
    if (graph.values[value].parameter != nullptr || homes[value] == &device) return;
    const auto [copy, isNew] = copies.try_emplace({value, &device});
    if (isNew) {
      copy->second = graph.addNode(std::make_shared<Transfer>(device), {value}, sources);
      graph.values.back().isPlain = graph.values[value].isPlain;
    }
    value = copy->second;
  };
  for (Graph::Node& node : std::exchange(graph.nodes, {})) {
    Device* device = options.device;
    // The step that shares the batch is no layer's, and takes its operands from anywhere.
    if (!node.sources.empty()) {
      requireOneDevice(graph, node, model);
      device = deviceOfParameters(graph, node);
      if (device == nullptr) device = ofLayers[node.sources.front()];
      for (ValueId& operand : node.operands) bring(operand, *device, node.sources);
    }
    std::fill_n(homes.begin() + node.output, node.layer->outputCount(), device);
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

Argument upload(const Argument& argument, Device& device) {
  const SparseRows& sparse = argument.sparse;
  return {upload(argument.value, device),
          argument.sequences.to(device),
          argument.subSequences.to(device),
          {sparse.entries.to(device), upload(sparse.columns, device), upload(sparse.values, device),
           sparse.width},
          argument.texts};
}

Device& deviceOfInputs(const NetworkOptions& options) {
  return options.moreDevices.empty() ? *options.device : cpu();
}

void allocateParameters(const ModelConfig& model, const ParameterList& parameters,
                        const NetworkOptions& options) {
  require(!options.placesLayers || options.moreDevices.empty(),
          "the network is both to place its layers and to share its batches; expected one");
  warnOfPlacesWithoutEffect(model, options);
  if (!options.placesLayers) return allocateOn(*options.device, model, parameters, options);

  const auto ofUsers = devicesOfUsers(model, options);
  std::map<Device*, ParameterList> byDevice;
  for (const auto& parameter : parameters) {
    const ParameterConfig& config = parameter->config();
    const bool followsLayer = !config.has_device() && ofUsers.contains(config.name());
    inContext(fmt::format("parameter '{}'", config.name()), [&] {
      byDevice[followsLayer ? ofUsers.at(config.name()) : &deviceNumbered(config.device(), options)]
          .push_back(parameter);
    });
  }
  for (const auto& [device, own] : byDevice) allocateOn(*device, model, own, options);
}

Graph placeOnDevices(Graph graph, const ModelConfig& model, const NetworkOptions& options) {
  if (!options.placesLayers && options.moreDevices.empty()) return graph;
  if (!options.moreDevices.empty()) {
    std::vector<Device*> devices = options.moreDevices;
    devices.insert(devices.begin(), options.device);
    shareBatches(graph, devices);
  }
  addTransfers(graph, model, options);
  return graph;
}

Device* deviceOfParameters(const Graph& graph, const Graph::Node& node) {
  for (const ValueId operand : node.operands) {
    const Parameter* parameter = graph.values[operand].parameter;
    // A plan that is only looked at has no memory.
    if (parameter != nullptr && parameter->value()) return &parameter->value().device();
  }
  return nullptr;
}

}  // namespace paddle
