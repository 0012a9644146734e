#include "convert/lower/eager_operator.h"

#include <fmt/format.h>

#include <set>

#include "convert/graph/builder.h"
#include "convert/graph/rewrites.h"
#include "convert/lower/lower.h"
#include "gserver/eager/tensor_operations.h"

namespace paddle::convert {
namespace {

/// The first input, and any ids, have a free batch, so that a trace finds the same layers for all.
Graph graphOf(const std::string& op, const std::vector<EagerOperator::Input>& inputs,
              const Attributes::Map& given) {
  Builder builder;
  Values values;
  for (const EagerOperator::Input& input : inputs) {
    Value value;
    if (const auto* length = std::get_if<int64_t>(&input)) value = builder.integer(*length);
    if (const auto* tensor = std::get_if<EagerOperator::TensorInput>(&input)) {
      const auto& [example, holdsIds] = *tensor;
      Lengths dims = example;
      if (!dims.empty() && (values.empty() || holdsIds)) dims.front() = kFreeLength;
      value = builder.input(fmt::format("operand{}", values.size()),
                            holdsIds ? DType::Int64 : DType::Float32, dims, example);
    }
    values.push_back(std::move(value));
  }
  Attributes attributes;
  for (const auto& [name, value] : given) attributes.set(name, value);
  builder.setName(op);
  for (int index = 0; const Value& output : builder.addAll(op, values, attributes)) {
    builder.output(fmt::format("result{}", index++), output);
  }
  return builder.finish();
}

}  // namespace

EagerOperator::EagerOperator(const std::string& op, const std::vector<Input>& inputs,
                             const Attributes::Map& attributes) {
  const Graph graph = graphOf(op, inputs, attributes);
  const Graph exact = specialize(graph, graph.exampleDims);
  for (const Value& output : exact.body.outputs) outputDims_.push_back(output->dims);

  const LoweredModel lowered = lower(graph);
  ModelConfig layers;
  std::vector<eager::Operation::Input> operands;
  std::set<std::string> known;
  for (const LayerConfig& layer : lowered.config.layers()) {
    if (layer.type() == "data") {
      operands.push_back({layer.name()});
      continue;
    }
    (*layers.add_layers() = layer).clear_port();
    for (const LayerInputConfig& input : layer.inputs()) {
      const std::string& name = input.input_parameter_name();
      if (name.empty() || !known.insert(name).second) continue;
      constants_.push_back(eager::variableOf(lowered.values.at(name)));
    }
  }
  const auto& outputs = lowered.config.output_layer_names();
  operation_.emplace(layers, std::move(operands), std::vector(outputs.begin(), outputs.end()),
                     eager::Operation::Outputs::Rows);
}

eager::Variables EagerOperator::run(eager::Variables operands) const {
  operands.insert(operands.end(), constants_.begin(), constants_.end());
  eager::Variables results = operation_->run(operands, /*isTraining=*/false);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]->shape() != Shape(outputDims_[i])) {
      results[i] = eager::reshape(results[i], outputDims_[i]);
    }
  }
  return results;
}

}  // namespace paddle::convert
