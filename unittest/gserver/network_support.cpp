#include "unittest/gserver/network_support.h"

#include <google/protobuf/text_format.h>

#include "utils/error.h"

namespace paddle::test {

namespace {

/// A width of 3 or less gives every row two columns, as a selection needs.
SparseRows randomSparse(int64_t rows, int64_t width, const Random& random, bool hasValues) {
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> columns;
  for (int64_t row = 0; row < rows; ++row) {
    const std::vector<int64_t> order = random.fork(row).permutation(width);
    const int64_t count = width > 3 ? int64_t(random.below(4, row)) : std::min<int64_t>(2, width);
    columns.insert(columns.end(), order.begin(), order.begin() + count);
    offsets.push_back(std::ssize(columns));
  }
  return {Ragged(offsets), Tensor::of(columns),
          hasValues ? randomTensor({offsets.back(), 1}, random.key()) : Tensor(), width};
}

Tensor asFloats(const Argument& output) {
  if (output.sparse) return toDense(output.sparse).to(cpu());
  if (output.isDense()) return output.value.to(cpu()).clone();
  const auto values = output.value ? output.value.toVector<int64_t>() : std::vector<int64_t>();
  return Tensor::of(std::vector<float>(values.begin(), values.end()));
}

}  // namespace

ModelConfig parseModel(const std::string& text) {
  ModelConfig model;
  require(google::protobuf::TextFormat::ParseFromString(text, &model), "cannot parse: {}", text);
  return model;
}

void scatterParameters(NeuralNetwork& network, uint64_t seed) {
  for (const auto& parameter : network.getParameters()) {
    const ParameterConfig& config = parameter->config();
    const auto centre = static_cast<float>(config.initial_mean() + (config.is_static() ? 1 : 0));
    const auto spread = static_cast<float>(config.initial_std() > 0 ? config.initial_std() : 0.3);
    parameter->value().copyFrom(randomTensor(parameter->shape(),
                                             Random(seed).fork(config.name()).key(),
                                             centre - spread, centre + spread));
  }
}

Arguments randomBatch(const ModelConfig& model, int64_t rows, uint64_t seed) {
  Arguments batch;
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() != "data") continue;
    const auto is = [&](const char* word) { return layer.name().find(word) != std::string::npos; };
    const Random random = Random(seed).fork(layer.name());
    const auto size = static_cast<int64_t>(layer.size());
    Argument& input = batch.emplace_back();
    if (is("label")) {
      std::vector<int64_t> labels(rows);
      for (int64_t row = 0; row < rows; ++row) labels[row] = int64_t(random.below(size, row));
      input = ids(labels);
    } else if (is("sparse") || is("binary")) {
      input.sparse = randomSparse(rows, size, random, is("sparse"));
    } else if (is("unit")) {
      input.value = randomTensor({rows, size}, random.key(), 0.2F, 0.8F);
    } else {
      input.value = randomTensor({rows, size}, random.key(), is("positive") ? 0.5F : -1);
    }
    if (is("sequence")) input.sequences = Ragged({0, 0, rows / 2, rows});
    if (is("nested")) {
      input.sequences = Ragged({0, 0, rows / 2, rows});
      input.subSequences =
          Ragged({0, rows / 6, rows / 2, rows / 2, rows}).withSampleStarts({0, 0, 3, 4});
    }
  }
  return batch;
}

Parameter& parameterNamed(const NeuralNetwork& network, const std::string& name) {
  for (const auto& parameter : network.getParameters()) {
    if (parameter->name() == name) return *parameter;
  }
  fail("no parameter {}", name);
}

Tensor gradientFor(const Tensor& output, int index) {
  return randomTensor(output.shape(), 100 + index);
}

std::map<std::string, Tensor> runOnce(NeuralNetwork& network, const Arguments& inputs,
                                      PassType pass) {
  std::map<std::string, Tensor> results;
  std::vector<Tensor> gradients;
  for (const Argument& output : network.forward(inputs, pass)) {
    const int index = static_cast<int>(gradients.size());
    results[network.config().output_layer_names(index)] = asFloats(output);
    gradients.push_back(output.isDense() ? gradientFor(output.value, index) : Tensor());
  }
  if (pass == PassType::Test) return results;
  network.setOutputGrad(gradients);
  network.backward();
  for (const auto& parameter : network.getParameters()) {
    const Tensor& result = parameter->isStatic() ? parameter->value() : parameter->gradient().sum();
    results[parameter->name()] = result.to(cpu()).clone();
    parameter->gradient().clear();
  }
  return results;
}

::testing::AssertionResult sameResults(const std::map<std::string, Tensor>& got,
                                       const std::map<std::string, Tensor>& want, float tolerance) {
  for (const auto& [name, wanted] : want) {
    if (auto result = allClose(got.at(name), wanted, tolerance); !result)
      return result << " in " << name;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace paddle::test
