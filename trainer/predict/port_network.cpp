#include "trainer/predict/port_network.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "gserver/layers/tensor/shapes.h"
#include "gserver/machines/graph.h"
#include "gserver/machines/input_checks.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/prune_model.h"
#include "utils/error.h"

namespace paddle::predict {
namespace {

Lengths dimsOf(const PortConfig& port) { return {port.dims().begin(), port.dims().end()}; }

bool startsFree(const LayerConfig& layer) {
  return !layer.has_port() || (layer.port().dims_size() > 0 && layer.port().dims(0) == kFreeLength);
}

bool takesIds(const LayerConfig& input, const Shape& shape) {
  if (input.has_port()) return input.port().type() == PortConfig::INT64;
  return shape.cols() == 1 && input.size() != 1;
}

bool fits(const LayerConfig& input, const Shape& shape) {
  if (!input.has_port()) return takesIds(input, shape) || shape.cols() == int64_t(input.size());
  return std::ranges::equal(input.port().dims(), lengthsOf(shape), [](int64_t port, int64_t found) {
    return port == kFreeLength || port == found;
  });
}

Tensor idsOf(const NumberType& type, const std::byte* values, int64_t count) {
  constexpr double kLargestExact = 0x1p53;
  Tensor ids = Tensor::empty(cpu(), {count}, DType::Int64);
  for (int64_t index = 0; int64_t & id : ids.host<int64_t>()) {
    const double value = type.valueAt(values, index);
    require(type.isIntegral() || (value == std::floor(value) && std::abs(value) <= kLargestExact),
            "it holds {}; expected whole numbers", value);
    id = type.isIntegral() ? type.integerAt(values, index) : static_cast<int64_t>(value);
    ++index;
  }
  return ids;
}

Tensor rowsOf(const LayerConfig& input, const StoredArray& array, int64_t begin, int64_t end,
              Scaling scaling) {
  const int64_t count = (end - begin) * array.shape().cols();
  if (takesIds(input, array.shape())) return idsOf(array.type(), array.row(begin), count);
  const auto width = static_cast<int64_t>(input.size());
  require(width > 0 && count % width == 0, "its {} values do not make rows of {}", count, width);
  if (array.type().isFloat32() && scaling == Scaling() && input.port().type() != PortConfig::BOOL) {
    return Tensor::borrow(const_cast<std::byte*>(array.row(begin)), {count / width, width});
  }
  Tensor rows = Tensor::empty(cpu(), {count / width, width});
  array.type().toFloats(array.row(begin), rows.host<float>(), scaling);
  if (input.port().type() == PortConfig::BOOL) {
    for (float& value : rows.host<float>()) value = value != 0 ? 1 : 0;
  }
  return rows;
}

/// An array with room for `count` values of the layer, which gave `like`.
Tensor arrayFor(const LayerConfig& layer, const Tensor& like, int64_t count) {
  if (layer.has_port()) {
    constexpr std::array kTypes = {DType::Float32, DType::Int64, DType::Bool};
    return Tensor::empty(cpu(), Shape(fittedTo(count, dimsOf(layer.port()))),
                         kTypes.at(layer.port().type()));
  }
  if (like.type() == DType::Int64) return Tensor::empty(cpu(), {count}, DType::Int64);
  Lengths dims = {kFreeLength, like.cols()};
  const Lengths sides = {int64_t(layer.depth()), int64_t(layer.height()), int64_t(layer.width())};
  if (const int64_t pixels = productOf(sides); pixels > 0 && like.cols() % pixels == 0) {
    dims.back() /= pixels;
    dims.insert(dims.end(), sides.begin() + (layer.depth() > 1 ? 0 : 1), sides.end());
  }
  return Tensor::empty(cpu(), Shape(fittedTo(count, dims)));
}

template <class From>
void store(const Tensor& part, const Tensor& array, int64_t offset) {
  const std::vector<From> values = part.toVector<From>();
  const auto copyTo = [&]<class To>(std::span<To> all) {
    std::ranges::transform(values, all.begin() + offset,
                           [](From value) { return static_cast<To>(value); });
  };
  if (array.type() == DType::Float32) copyTo(array.host<float>());
  if (array.type() == DType::Int64) copyTo(array.host<int64_t>());
  if (array.type() == DType::Bool) copyTo(array.host<bool>());
}

/// Its step sees the batch in training only.
bool normalisesByStatistics(const LayerConfig& layer) {
  return layer.type().ends_with("batch_norm") &&
         (!layer.has_use_global_stats() || layer.use_global_stats());
}

}  // namespace

PortNetwork::PortNetwork(const ModelUse& use, ModelConfig model,
                         const std::vector<std::string>& outputs, const Load& load)
    : use_(use) {
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() == "data") inputs_.push_back(layer);
  }
  for (const std::string& name : outputs)
    results_.push_back({name, findLayer(model, layerOfOutput(model, name))});
  for (const std::string& name :
       outputs.empty() ? outputPorts(model) : std::vector<std::string>()) {
    const LayerConfig& layer = findLayer(model, name);
    results_.push_back({portName(layer), layer});
  }
  std::set<std::string> names;
  std::set<std::string> layers;
  for (auto& [name, layer] : results_) {
    require(names.insert(name).second, "the output '{}' is asked for twice", name);
    layer.set_name(exposeLayer(model, layer.name()));
    layers.insert(layer.name());
  }
  network_ = load(pruneModel(model, {layers.begin(), layers.end()}));
}

bool PortNetwork::reads(const LayerConfig& input) const {
  return std::ranges::count(network_->config().input_layer_names(), input.name()) > 0;
}

const LayerConfig& PortNetwork::inputNamed(const std::string& layer) const {
  return *std::ranges::find(inputs_, layer, &LayerConfig::name);
}

const LayerConfig* PortNetwork::findMisfit(const StoredArrays& arrays) const {
  for (const LayerConfig& input : inputs_) {
    const auto found = arrays.find(portName(input));
    if (found != arrays.end() && !fits(input, found->second.shape())) return &input;
  }
  return nullptr;
}

bool PortNetwork::haveOneBatchSize(const StoredArrays& arrays) const {
  std::set<int64_t> sizes;
  for (const LayerConfig& input : inputs_) {
    const auto found = arrays.find(portName(input));
    for (int axis = 0; found != arrays.end() && axis < input.port().dims_size(); ++axis) {
      if (input.port().dims(axis) == kFreeLength) sizes.insert(found->second.shape()[axis]);
    }
  }
  return sizes.size() <= 1;
}

int64_t PortNetwork::batchSize() const {
  constexpr int64_t kMostSamples = 256;
  constexpr uint64_t kMostValuesInLayer = 1 << 26;
  uint64_t widest = 1;
  for (const LayerConfig& layer : network_->config().layers()) {
    if (layer.type() != "data") widest = std::max(widest, layer.size());
  }
  return use_.batchSize(std::clamp<int64_t>(int64_t(kMostValuesInLayer / widest), 1, kMostSamples));
}

/// The samples from `begin` to `end`, or to their own end.
Arguments PortNetwork::batchOf(const StoredArrays& arrays, int64_t begin, int64_t end) const {
  const auto& trained = use_.config().data_config().array();
  Arguments batch;
  for (const std::string& name : network_->config().input_layer_names()) {
    const LayerConfig& input = inputNamed(name);
    const StoredArray& array = arrays.at(portName(input));
    Scaling scaling;
    if (const auto known = std::ranges::find(trained, name, &ArrayConfig::layer);
        known != trained.end()) {
      scaling = {known->mean(), 1 / known->std()};
    }
    inContext(fmt::format("input '{}'", portName(input)), [&] {
      batch.push_back({rowsOf(input, array, begin, std::min(end, array.shape().rows()), scaling)});
    });
  }
  return batch;
}

/// Whether each place on the first axis gives its results alone. Every step must say so.
bool PortNetwork::samplesAreApart(const StoredArrays& arrays) {
  const ModelConfig& model = network_->config();
  std::set<int64_t> samples;
  for (const std::string& name : model.input_layer_names()) {
    const LayerConfig& input = inputNamed(name);
    const Shape& shape = arrays.at(portName(input)).shape();
    const bool hasWholeRows = takesIds(input, shape) || shape.cols() % input.size() == 0;
    if (!startsFree(input) || !hasWholeRows) return false;
    samples.insert(shape.rows());
  }
  if (samples.size() != 1 || !std::ranges::all_of(results_, startsFree, &Result::layer)) {
    return false;
  }
  std::vector<GraphInput> kinds;
  std::vector<bool> holdIds;
  for (const Argument& input : batchOf(arrays, 0, 1)) {
    kinds.push_back({&model.input_layer_names(int(kinds.size())), kindOf(input), 0, false});
    holdIds.push_back(input.holdsIds());
  }
  if (const auto known = stepsAreApart_.find(holdIds); known != stepsAreApart_.end()) {
    return known->second;
  }
  const Graph steps = buildGraph(model, network_->getParameters(), kinds, {});
  const auto isApart = [&](const Graph::Node& step) {
    return step.layer->reach() != Reach::Batch ||
           (!step.sources.empty() && normalisesByStatistics(model.layers(step.sources.front())));
  };
  return stepsAreApart_[holdIds] = std::ranges::all_of(steps.nodes, isApart);
}

std::vector<NamedArray> PortNetwork::run(const StoredArrays& arrays) {
  int64_t samples = 1;
  for (const std::string& name : network_->config().input_layer_names()) {
    samples = std::max(samples, arrays.at(portName(inputNamed(name))).shape().rows());
  }
  const int64_t step = samples > batchSize() && samplesAreApart(arrays) ? batchSize() : samples;

  std::vector<NamedArray> outputs(results_.size());
  for (int64_t begin = 0; begin < samples; begin += step) {
    const int64_t count = std::min(step, samples - begin);
    network_->forward(batchOf(arrays, begin, begin + count), PassType::Test);
    for (size_t i = 0; i < results_.size(); ++i) {
      const Result& result = results_[i];
      inContext(fmt::format("output '{}'", result.name), [&] {
        const Tensor part = network_->getLayerOutput(result.layer.name()).value;
        require(bool(part), "it gives neither dense rows nor ids");
        if (begin == 0) {
          outputs[i] = {result.name, arrayFor(result.layer, part, part.size() * samples / count)};
        }
        require(part.size() * samples == outputs[i].values.size() * count,
                "its batches differ in shape; expected a --batch_size of all {} samples", samples);
        const auto put = part.type() == DType::Int64 ? store<int64_t> : store<float>;
        put(part, outputs[i].values, part.size() * begin / count);
      });
    }
  }
  return outputs;
}

}  // namespace paddle::predict
