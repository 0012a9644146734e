#include "convert/export/site.h"

#include <algorithm>

#include "math/row_moves.h"
#include "math/strided.h"
#include "parameter/weight_pattern.h"

namespace paddle::convert::exporting {
namespace {

bool isPadded(const Lengths& dims) { return !dims.empty() && dims.front() == kSequences; }

}  // namespace

Steps stepsOf(OnnxGraph& graph, const Name& padded, const Name& lengths, std::string source) {
  Steps steps{.lengths = lengths, .source = std::move(source)};
  const Name zero = graph.integer(0);
  const Name one = graph.integer(1);
  steps.shape = graph.slice(graph.add("Shape", {padded}), 0, 0, 2);
  steps.count = graph.add("Gather", {steps.shape, one});
  steps.positions = graph.add("Range", {zero, steps.count, one});
  const Name numbers = graph.add("Range", {zero, graph.add("Gather", {steps.shape, zero}), one});
  steps.firstRows = graph.add("Mul", {numbers, steps.count});
  steps.mask =
      graph.add("Less", {graph.unsqueeze(steps.positions, {1}), graph.unsqueeze(lengths, {1, 2})});
  return steps;
}

Name zeroRows(OnnxGraph& graph, const Steps& steps, int64_t size) {
  const Name shape = graph.add(
      "Concat", {graph.slice(steps.shape, 0, 0, 1), graph.integers({size})}, {{"axis", 0}});
  return graph.add("ConstantOfShape", {shape});
}

int64_t fixedCount(Lengths dims) {
  std::erase_if(dims, [](int64_t length) { return length < 0; });
  return productOf(dims);
}

Lengths rowDims(const StepsPtr& steps, const Lengths& row) {
  Lengths dims = steps ? Lengths{kSequences, kSteps} : Lengths{kFreeLength};
  dims.insert(dims.end(), row.begin(), row.end());
  return dims;
}

Name reshaped(OnnxGraph& graph, const Array& array, const Lengths& dims, const StepsPtr& steps) {
  if (array.dims == dims) return array.name;
  if (!isPadded(dims)) return graph.reshape(array.name, dims);
  const Name row = graph.integers({dims.begin() + 2, dims.end()});
  return graph.add("Reshape",
                   {array.name, graph.add("Concat", {steps->shape, row}, {{"axis", 0}})});
}

Array denseArray(OnnxGraph& graph, const Output& output) {
  if (output.entryValues.empty()) return output.array;
  const Name rows = graph.slice(graph.add("Shape", {output.entryValues}), 0, 0, -1);
  const Name shape =
      graph.add("Concat", {rows, graph.integers({output.shape.size})}, {{"axis", 0}});
  return {graph.add("ScatterElements",
                    {graph.add("ConstantOfShape", {shape}), output.array.name, output.entryValues},
                    {{"axis", -1}, {"reduction", "add"}}),
          rowDims(output.steps, {output.shape.size})};
}

Tensor valuesOf(const Parameter& parameter) {
  const WeightPattern* pattern = parameter.pattern();
  if (pattern == nullptr) return parameter.value();
  Tensor entries = parameter.value().reshaped({parameter.size(), 1});
  if (pattern->isCompacted()) entries = takeRows(entries, pattern->places());
  Tensor lines = toDense(pattern->lines().with(entries));
  if (!pattern->isByColumns()) return lines;
  return permuted(lines, lengthsOf(lines.shape()), {1, 0});
}

Tensor permuted(const Tensor& values, const Lengths& dims, const std::vector<int>& axes) {
  const Tensor packed = values.isContiguous() ? values : values.clone();
  return packedCopy(StridedView(packed, Shape(dims)).permuted(axes));
}

Site::Site(const Inference& layer, std::vector<Output> inputs, const Parameters& parameters,
           OnnxGraph& graph)
    : layer(layer),
      config(layer.config),
      inputs(std::move(inputs)),
      graph(graph),
      parameters_(parameters) {}

Name Site::read(int input, const Lengths& dims) {
  return reshaped(graph, asItIs(input), dims, inputs[input].steps ? inputs[input].steps : steps);
}

Name Site::rows(int input) {
  return read(input, rowDims(steps, inputs[input].holdsIds() ? Lengths{} : Lengths{sizeOf(input)}));
}

Name Site::padded(int input) {
  require(inputs[input].steps != nullptr, "input '{}' is no sequence; expected one",
          layer.inputName(input));
  return read(input, {kSequences, kSteps, sizeOf(input)});
}

Tensor Site::weightValues(int input) const {
  return valuesOf(*parameters_.at(config.inputs(input).input_parameter_name()));
}

Name Site::weight(int input, const Lengths& dims) {
  return graph.constant(weightValues(input), dims, config.inputs(input).input_parameter_name());
}

Tensor Site::biasValues() const {
  if (!config.has_bias_parameter_name()) return {};
  return valuesOf(*parameters_.at(config.bias_parameter_name()));
}

Name Site::takeBias(const Lengths& dims) {
  wasBiasTaken_ = true;
  const Tensor values = biasValues();
  return values ? graph.constant(values, dims, config.bias_parameter_name()) : "";
}

Array Site::byChannel(const std::string& op, Array x, const Tensor& values,
                      const std::string& name) {
  const int64_t channels = values.size();
  if (channels == 1) return {add(op, {x.name, graph.constant(values, {1}, name)}), x.dims};
  // The values broadcast as they are if the first axes of a row count the channels.
  Lengths dims(std::ranges::find_if(x.dims, [](int64_t length) { return length >= 0; }),
               x.dims.end());
  const bool isRow = productOf(dims) == size();
  int64_t counted = 1;
  for (int64_t& length : dims) {
    if (counted >= channels) length = 1;
    counted *= length;
  }
  if (!isRow || counted != channels) {
    const bool isForEach = channels == size();
    dims = isForEach ? Lengths{channels} : Lengths{channels, 1};
    const Lengths rows = rowDims(steps, isForEach ? dims : Lengths{channels, size() / channels});
    x = {reshaped(graph, x, rows, steps), rows};
  }
  return {add(op, {x.name, graph.constant(values, dims, name)}), x.dims};
}

const Mapper* findMapper(const std::string& type) {
  static const Mappers kAll = [] {
    Mappers all;
    for (const auto family :
         {denseMappers, termMappers, imageMappers, sequenceMappers, recurrentMappers, tensorMappers,
          functionMappers, resamplingMappers, controlMappers}) {
      all.merge(family());
    }
    return all;
  }();
  const auto found = kAll.find(type);
  return found == kAll.end() ? nullptr : &found->second;
}

}  // namespace paddle::convert::exporting
