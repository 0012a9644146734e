#include "gserver/machines/key_feed.h"

#include <map>
#include <numeric>
#include <set>

#include "gserver/machines/layer_names.h"
#include "gserver/machines/sparse_tables.h"
#include "math/transfers.h"
#include "parameter/growing_table.h"
#include "parameter/parameter_file.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// For each layer of keys that is fed, and each stand-in for one in a recurrent group: its input.
std::map<std::string, int> keySources(const ModelConfig& model) {
  std::set<std::string> keyLayers;
  for (const LayerConfig& layer : model.layers()) {
    if (layer.holds_keys()) keyLayers.insert(layer.name());
  }
  std::map<std::string, int> sources = inputsByLayer(model);
  std::erase_if(sources, [&](const auto& source) {
    return !keyLayers.contains(model.input_layer_names(source.second));
  });
  return sources;
}

void refuseReports(const ModelConfig& model, const std::map<std::string, int>& sources) {
  const auto refuse = [&](const std::string& layer) {
    require(!sources.contains(layer),
            "layer '{}' holds keys, so it cannot be an output or the input of an evaluator", layer);
  };
  std::ranges::for_each(model.output_layer_names(), refuse);
  for (const EvaluatorConfig& evaluator : model.evaluators()) {
    std::ranges::for_each(evaluator.input_layers(), refuse);
  }
}

Admission admissionIn(PassType pass) {
  if (pass == PassType::Train) return Admission::ByCount;
  return pass == PassType::Test ? Admission::None : Admission::All;
}

}  // namespace

KeyFeed::KeyFeed(const ModelConfig& model, const ParameterList& parameters) {
  const std::map<std::string, int> sources = keySources(model);
  refuseReports(model, sources);
  for (int i = 0; i < model.input_layer_names_size(); ++i) {
    if (sources.contains(model.input_layer_names(i))) keyInputs_.push_back(i);
  }
  std::map<std::string, std::set<int>> inputsByTable;
  for (const auto& parameter : parameters) {
    if (parameter->growingTable() != nullptr) inputsByTable[parameter->name()] = {};
  }
  for (const LayerConfig& layer : model.layers()) {
    for (const LayerInputConfig& input : layer.inputs()) {
      const auto table = inputsByTable.find(input.input_parameter_name());
      if (table == inputsByTable.end()) continue;
      require(sources.contains(input.input_layer_name()),
              "{} reads keys from '{}'; expected an input of the network, or of a group around it",
              describe(layer), input.input_layer_name());
      table->second.insert(sources.at(input.input_layer_name()));
    }
  }
  for (const auto& parameter : parameters) {
    if (const auto table = inputsByTable.find(parameter->name()); table != inputsByTable.end()) {
      readers_.push_back({parameter.get(), {table->second.begin(), table->second.end()}});
    }
  }
}

void KeyFeed::feed(Arguments& inputs, PassType pass) const {
  if (keyInputs_.empty()) return;
  std::vector<KeySlot> slots(inputs.size());
  int64_t count = 0;
  for (const int i : keyInputs_) {
    const Tensor ids = inputs[i].value.to(cpu());
    slots[i] = {count, ids.isContiguous() ? ids : ids.clone(), inputs[i].texts};
    count += ids.size();
  }
  for (const Reader& reader : readers_) {
    std::vector<KeySlot> own(reader.inputs.size());
    std::ranges::transform(reader.inputs, own.begin(), [&](int i) { return slots[i]; });
    inContext(describeParameter(reader.table->name()),
              [&] { reader.table->growingTable()->startBatch(std::move(own), admissionIn(pass)); });
  }
  for (const int i : keyInputs_) {
    const Tensor positions = Tensor::empty(cpu(), {inputs[i].rows()}, DType::Int64);
    std::iota(positions.host<int64_t>().begin(), positions.host<int64_t>().end(),
              slots[i].firstPosition);
    inputs[i] = inputs[i].with(upload(positions, inputs[i].device()));
  }
}

}  // namespace paddle
