#pragma once

#include <map>
#include <string>

#include "gserver/machines/neural_network.h"
#include "proto/model_config.pb.h"
#include "unittest/support.h"

namespace paddle::test {

ModelConfig parseModel(const std::string& text);

/// Every parameter gets values far from its defaults, so that no term hides behind a 0 or a 1.
void scatterParameters(NeuralNetwork& network, uint64_t seed);

/// A batch for any model. A data layer's name decides what it holds: ids if it contains "label";
/// up to three distinct columns a row for "sparse", or without values for "binary"; values from 0.5
/// to 1 for "positive" and from 0.2 to 0.8 for "unit"; else from -1 to 1. With "sequence" the rows
/// make three sequences, the first of them empty; with "nested" the second has three sub-sequences,
/// the last of them empty, and the third one.
Arguments randomBatch(const ModelConfig& model, int64_t rows, uint64_t seed);

Parameter& parameterNamed(const NeuralNetwork& network, const std::string& name);

inline Argument dense(int64_t rows, const std::vector<float>& values) {
  return {Tensor::of(values).reshaped({rows, std::ssize(values) / rows})};
}

inline Argument ids(const std::vector<int64_t>& values) { return {Tensor::of(values)}; }

/// One forward and backward pass with a seeded gradient for each output. Returns the outputs as
/// dense floats, and each parameter's gradient or, if it is static, its value; by name and on the
/// CPU.
std::map<std::string, Tensor> runOnce(NeuralNetwork& network, const Arguments& inputs,
                                      PassType pass);

/// The gradient that `runOnce` gives an output.
Tensor gradientFor(const Tensor& output, int index);

::testing::AssertionResult sameResults(const std::map<std::string, Tensor>& got,
                                       const std::map<std::string, Tensor>& want, float tolerance);

}  // namespace paddle::test
