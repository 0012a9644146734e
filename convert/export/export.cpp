// The inputs and outputs of an exported model.

#include "convert/export/export.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "convert/export/input_kinds.h"
#include "convert/export/translation.h"
#include "convert/graph/constants.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/sub_models.h"

namespace paddle::convert {
namespace exporting {
namespace {

using Kind = ValueShape::Kind;

const std::string kBatch = "batch";

DType typeOfPort(const PortConfig& port) {
  if (port.type() == PortConfig::INT64) return DType::Int64;
  return port.type() == PortConfig::BOOL ? DType::Bool : DType::Float32;
}

/// The axes of one row: none for an id, and three or four for an image or a volume.
Lengths rowOf(const ValueShape& shape) {
  if (shape.kind == Kind::Ids) return {};
  Lengths row = {shape.channels, shape.height, shape.width};
  if (shape.depth > 0) row.insert(row.begin() + 1, shape.depth);
  return shape.kind == Kind::Dense && productOf(row) == shape.size ? row : Lengths{shape.size};
}

/// `steps` and `free` name the lengths that stand for kSteps and kFreeLength.
std::vector<Terminal::Axis> axesOf(const Lengths& dims, const std::string& sequences,
                                   const std::string& steps, const std::string& free) {
  std::vector<Terminal::Axis> axes;
  for (const int64_t length : dims) {
    if (length >= 0) {
      axes.emplace_back(length);
    } else {
      axes.emplace_back(length == kSequences ? sequences : length == kSteps ? steps : free);
    }
  }
  return axes;
}

std::string describe(const char* role, const Terminal& terminal) {
  std::vector<std::string> axes;
  axes.reserve(terminal.axes->size());
  for (const Terminal::Axis& axis : *terminal.axes) {
    axes.push_back(std::visit([](const auto& length) { return fmt::format("{}", length); }, axis));
  }
  return fmt::format("{:<7} {}: {} [{}]", role, terminal.name, nameOfType(terminal.type),
                     fmt::join(axes, ", "));
}

class Exporter {
 public:
  Exporter(const ModelConfig& network, const ParameterList& parameters)
      : network_(network), translation_(network, parameters, graph_) {}

  const OnnxGraph& run(const std::map<std::string, InputKind>& known) {
    const LayerOwners owners(network_);
    std::vector<const LayerConfig*> inputs;
    for (const LayerConfig& layer : network_.layers()) {
      if (layer.type() == "data" && !owners.isGroupOutput(layer.name())) inputs.push_back(&layer);
    }
    // These come first, so that nothing else takes their names.
    Names names;
    names.reserve(inputs.size() + network_.output_layer_names_size());
    for (const LayerConfig* input : inputs) names.push_back(graph_.newName(portName(*input)));
    for (const std::string& output : network_.output_layer_names()) {
      names.push_back(graph_.newName(portName(translation_.layer(output))));
    }

    const std::map<std::string, InputKind> kinds = inputKindsOf(network_, known);
    auto name = names.begin();
    for (const LayerConfig* input : inputs) addInput(*input, *name++, kinds.at(input->name()));
    translation_.run();
    for (const std::string& output : network_.output_layer_names()) {
      addOutput(translation_.layer(output), *name++);
    }
    graph_.finish();
    return graph_;
  }

 private:
  void addInput(const LayerConfig& layer, const Name& name, InputKind kind) {
    if (layer.holds_keys()) return translation_.refuse(layer, "keys for a table that grows");
    if (kind.sequenceLevels > 1) return translation_.refuse(layer, "nested sequences");
    graph_.setScope(layer.name());
    Output input{.shape = infer(layer, {}).output};
    input.shape.kind = kind.kind;
    input.shape.sequenceLevels = kind.sequenceLevels;
    input.share = input.width();

    const bool isSparse = kind.kind == Kind::Sparse;
    Lengths dims = kind.sequenceLevels > 0 ? Lengths{kSequences, kSteps} : Lengths{kFreeLength};
    std::ranges::copy(isSparse ? Lengths{} : rowOf(input.shape), std::back_inserter(dims));
    DType type = isSparse ? DType::Int64 : input.type();
    if (layer.has_port()) {
      dims.assign(layer.port().dims().begin(), layer.port().dims().end());
      type = typeOfPort(layer.port());
      input.share = std::ranges::count(dims, kFreeLength) > 0 ? fixedCount(dims) : 0;
    }
    std::vector<Terminal::Axis> axes = axesOf(dims, kBatch, name + "_steps", kBatch);
    if (isSparse) axes.emplace_back(name + "_entries");
    graph_.addInput({name, type, axes});
    input.array = {type == DType::Bool ? graph_.cast(name, DType::Float32) : name, dims};

    if (isSparse) {
      input.entryValues = graph_.newName(name + "_values");
      graph_.addInput({input.entryValues, DType::Float32, axes});
    }
    if (kind.sequenceLevels > 0) {
      const Name lengths = graph_.newName(name + "_lengths");
      graph_.addInput({lengths, DType::Int64, {{kBatch}}});
      Steps steps = stepsOf(graph_, name, lengths, name);
      steps.isFed = true;
      input.steps = std::make_shared<Steps>(std::move(steps));
    }
    translation_.define(layer.name(), std::move(input));
  }

  void addOutput(const LayerConfig& layer, const Name& name) {
    graph_.setScope(layer.name());
    const Output& output = translation_.outputOf(layer.name());
    const StepsPtr steps = output.isPadded() ? output.steps : nullptr;
    const Array array = denseArray(graph_, output);
    Lengths dims = rowDims(steps, rowOf(output.shape));
    if (layer.has_port() && !steps) {
      dims.assign(layer.port().dims().begin(), layer.port().dims().end());
    } else if (layer.type() == "maxid" && !steps && layer.beam_size() > 1) {
      dims = array.dims;
    }
    Name value = reshaped(graph_, array, dims, steps);
    if (steps) {
      Lengths maskDims = rowDims(steps, Lengths(dims.size() - 2, 1));
      const Name mask = reshaped(graph_, {steps->mask, {kSequences, kSteps, 1}}, maskDims, steps);
      const Name zero = output.holdsIds() ? graph_.integer(0) : graph_.number(0);
      value = graph_.add("Where", {mask, value, zero});
    }
    const DType type = layer.has_port() ? typeOfPort(layer.port()) : output.type();
    if (type != output.type()) value = graph_.cast(value, type);

    // A runtime may rely on lengths of one name being equal.
    const std::string rows = output.share == fixedCount(dims) ? kBatch : name + "_rows";
    const std::string stepsName = steps ? steps->source + "_steps" : "";
    graph_.addOutput(value, {name, type, axesOf(dims, rows, stepsName, rows)});
    if (!steps || steps->isFed) return;
    graph_.addOutput(steps->lengths, {graph_.newName(name + "_lengths"), DType::Int64, {{rows}}});
  }

  const ModelConfig& network_;
  OnnxGraph graph_;
  Translation translation_;
};

}  // namespace
}  // namespace exporting

std::vector<std::string> exportOnnx(const ModelConfig& network, const ParameterList& parameters,
                                    const ExportOptions& options,
                                    const std::filesystem::path& path) {
  using namespace exporting;
  Exporter exporter(network, parameters);
  const OnnxGraph& graph = exporter.run(options.inputs);
  const bool hasDataFile = writeOnnx(graph, {path, options.description, options.mostInnerBytes});
  std::vector<std::string> lines;
  lines.reserve(graph.main().inputs.size() + graph.main().outputs.size());
  for (const Terminal& input : graph.main().inputs) lines.push_back(describe("Input", input));
  for (const Terminal& output : graph.main().outputs) lines.push_back(describe("Output", output));
  if (hasDataFile) lines.push_back("The weights are in " + externalDataPath(path).string());
  return lines;
}

}  // namespace paddle::convert
