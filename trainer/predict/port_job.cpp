#include "trainer/predict/port_job.h"

#include <fmt/format.h>
#include <gflags/gflags.h>

#include <algorithm>

#include "convert/graph/rewrites.h"
#include "convert/graph/stored_graph.h"
#include "convert/lower/lower.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/network_types.h"
#include "gserver/machines/ports.h"
#include "trainer/predict/heads.h"
#include "trainer/predict/predict_job.h"
#include "utils/error.h"
#include "utils/logging.h"
#include "utils/suggest.h"

DECLARE_string(layers);

namespace paddle::predict {
namespace {

constexpr size_t kMostOtherShapes = 8;

/// For each input of the graph, the shape of its array.
std::vector<Lengths> shapesFor(const convert::Graph& graph, const StoredArrays& arrays) {
  std::vector<Lengths> shapes = graph.exampleDims;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const auto found = arrays.find(graph.body.inputs[i]->name);
    if (found != arrays.end()) shapes[i] = lengthsOf(found->second.shape());
  }
  return shapes;
}

/// None stands for the output ports.
std::vector<std::string> wantedLayers(const TrainerConfig& config) {
  std::vector<std::string> names = splitAtCommas(FLAGS_layers);
  if (!names.empty() || !outputPorts(config.model_config()).empty()) return names;
  ModelConfig model = config.model_config();
  for (const Head& head : findHeads(config, model)) names.push_back(head.layer);
  require(!names.empty(), "the model forms no prediction; expected --layers");
  return names;
}

std::string shapesOf(const StoredArrays& arrays) {
  std::vector<std::string> all;
  for (const auto& [name, array] : arrays) all.push_back(name + " " + array.shape().toString());
  return fmt::to_string(fmt::join(all, ", "));
}

std::string portsOf(const std::vector<LayerConfig>& layers) {
  std::vector<std::string> all;
  for (const LayerConfig& layer : layers) {
    if (layer.has_port()) all.push_back(describePort(layer));
  }
  return fmt::to_string(fmt::join(all, ", "));
}

/// Rows are written as floats.
void requireExactAsFloats(const std::string& name, const Tensor& array) {
  constexpr int64_t kLargestExact = int64_t{1} << 24;
  if (array.type() != DType::Int64) return;
  for (const int64_t id : array.host<int64_t>()) {
    require(id >= -kLargestExact && id <= kLargestExact,
            "the output '{}' holds {}, which rows of text would round; expected an .npz file as "
            "the output",
            name, id);
  }
}

template <class T>
void writeRow(const Tensor& array, int64_t row, ResultWriter& writer) {
  const std::span<T> values = array.host<T>().subspan(row * array.cols(), array.cols());
  writer.numbers(std::vector<float>(values.begin(), values.end()));
}

}  // namespace

bool PortJob::suits(const ModelUse& use) {
  return !use.readsColumns() && !outputPorts(use.config().model_config()).empty();
}

PortJob::PortJob(const ModelUse& use)
    : use_(use),
      layers_(wantedLayers(use.config())),
      stored_(use, use.config().model_config(), layers_,
              [&](const ModelConfig& part) { return use.load(part); }) {
  for (const std::string& flag : PredictJob::flagNames()) {
    if (flag == "layers" || !use.isGiven(flag)) continue;
    warnOnce(fmt::format("--{} is ignored: the model's results are arrays", flag));
  }
  if (!use.config().has_imported_graph()) return;

  // Other shapes may take branches that these layers lack, and the file may be gone by then.
  for (const auto& parameter : stored_.network().getParameters()) {
    weights_[parameter->name()] = parameter->value();
  }
  ParameterList others;
  for (const ParameterConfig& config : use.config().model_config().parameters()) {
    if (!weights_.contains(config.name())) others.push_back(std::make_shared<Parameter>(config));
  }
  if (others.empty()) return;
  allocateFlat(others, cpu(), /*withGradients=*/false);
  loadValues(use.path(), others);
  for (const auto& parameter : others) weights_[parameter->name()] = parameter->value();
}

PortJob::~PortJob() = default;

StoredArrays PortJob::byPort(StoredArrays arrays) const {
  std::vector<std::string> known;
  std::vector<std::string> needed;
  for (const LayerConfig& input : stored_.inputs()) {
    known.push_back(portName(input));
    // An input that no layer reads may still decide a shape.
    const bool isNeeded = stored_.reads(input) || (input.has_port() && layers_.empty());
    if (isNeeded) needed.push_back(known.back());
  }
  const auto isKnown = [&](const std::string& name) { return std::ranges::count(known, name) > 0; };
  if (arrays.size() == 1 && needed.size() == 1 && !isKnown(arrays.begin()->first)) {
    return {{needed.front(), arrays.begin()->second}};
  }
  for (const std::string& name : needed) {
    if (arrays.contains(name)) continue;
    std::vector<std::string> found;
    for (const auto& [other, array] : arrays) {
      found.push_back(other.empty() ? "one without a name" : "'" + other + "'");
    }
    fail(
        "there is no array for input '{}'{}{}; expected an .npz file, or NAME=FILE, with each of "
        "'{}'",
        name, found.empty() ? "" : ", only ", fmt::join(found, ", "), fmt::join(needed, "', '"));
  }
  std::erase_if(arrays, [&](const auto& entry) {
    if (isKnown(entry.first)) return false;
    warnOnce("an array is ignored: " + unknownName("input", entry.first, known));
    return true;
  });
  return arrays;
}

PortNetwork& PortJob::networkFor(const StoredArrays& arrays) {
  if (!use_.config().has_imported_graph()) {
    const LayerConfig* input = stored_.findMisfit(arrays);
    if (input == nullptr) return stored_;
    fail(
        "input '{}' has the shape {}; expected {}. Other shapes need the layers of a converted "
        "model, unchanged",
        portName(*input), arrays.at(portName(*input)).shape().toString(),
        input->has_port() ? describePort(*input) : fmt::format("rows of {}", input->size()));
  }
  const auto fits = [&](const PortNetwork& network) {
    return network.findMisfit(arrays) == nullptr && network.haveOneBatchSize(arrays);
  };
  if (fits(stored_)) return stored_;
  const auto known = std::ranges::find_if(forOtherShapes_, fits);
  if (known != forOtherShapes_.end()) return *known;
  if (forOtherShapes_.size() == kMostOtherShapes) forOtherShapes_.pop_back();
  try {
    return forOtherShapes_.emplace_front(lowerAgain(arrays));
  } catch (const Error& error) {
    fail("the model cannot take {}: {}\nIt was converted for {}", shapesOf(arrays), error.what(),
         portsOf(stored_.inputs()));
  }
}

PortNetwork PortJob::lowerAgain(const StoredArrays& arrays) {
  if (!graph_) {
    graph_ = std::make_unique<convert::Graph>(inContext(
        use_.path().string(), [&] { return convert::loadGraph(use_.config().imported_graph()); }));
  }
  convert::Graph graph = *graph_;
  graph.exampleDims = shapesFor(graph, arrays);
  const bool mayNeedBatches = std::ranges::any_of(graph.exampleDims, [&](const Lengths& dims) {
    return !dims.empty() && dims.front() > stored_.batchSize();
  });
  // Layers for any batch are made from other shapes than these, so they would not check them.
  if (mayNeedBatches) convert::specialize(graph, graph.exampleDims);
  convert::LoweredModel lowered =
      mayNeedBatches ? convert::lower(graph) : convert::lowerFor(graph, graph.exampleDims);
  lowered.config = completeModel(lowered.config);
  for (const convert::Value& weight : convert::weightsOf(graph)) {
    if (weights_.contains(weight->name)) lowered.values[weight->name] = weights_.at(weight->name);
  }

  const auto valuesOf = [&](const Parameter& parameter) -> const Tensor& {
    const Tensor& values = lowered.values[parameter.name()];
    require(values && values.size() == parameter.size(),
            "{} has not the {} values that these shapes need of parameter '{}'",
            use_.path().string(), parameter.size(), parameter.name());
    return values;
  };
  const auto load = [&](const ModelConfig& part) {
    NetworkOptions options = use_.networkOptions();
    options.initParameter =
        [&, shared = options.placesLayers ? nullptr : options.device](Parameter& parameter) {
          if (&valuesOf(parameter).device() == shared)
            parameter.setValueStorage(valuesOf(parameter));
        };
    std::unique_ptr<NeuralNetwork> network = makeNetwork(part, options);
    for (const auto& parameter : network->getParameters()) {
      const Tensor& values = valuesOf(*parameter);
      if (parameter->value().address() != values.address()) parameter->value().copyFrom(values);
    }
    return network;
  };
  return {use_, lowered.config, layers_, load};
}

std::vector<NamedArray> PortJob::run(StoredArrays given) {
  const StoredArrays arrays = byPort(std::move(given));
  return networkFor(arrays).run(arrays);
}

void writeRows(const std::vector<NamedArray>& arrays, const MakeWriter& makeWriter) {
  const NamedArray& first = arrays.front();
  std::vector<Field> fields;
  for (const auto& [name, values] : arrays) {
    require(values.rows() == first.values.rows(),
            "the outputs '{}' {} and '{}' {} have no rows in common; expected an .npz file as the "
            "output, or --layers",
            first.name, first.values.shape().toString(), name, values.shape().toString());
    requireExactAsFloats(name, values);
    const bool isNumber = values.cols() == 1;
    fields.push_back({name, isNumber ? Field::Kind::Number : Field::Kind::Vector, values.cols()});
  }
  const std::unique_ptr<ResultWriter> writer = makeWriter(std::move(fields));
  for (int64_t row = 0; row < first.values.rows(); ++row) {
    for (const auto& [name, values] : arrays) {
      if (values.type() == DType::Float32) writeRow<float>(values, row, *writer);
      if (values.type() == DType::Int64) writeRow<int64_t>(values, row, *writer);
      if (values.type() == DType::Bool) writeRow<bool>(values, row, *writer);
    }
    writer->endRow();
  }
  writer->finish();
}

}  // namespace paddle::predict
