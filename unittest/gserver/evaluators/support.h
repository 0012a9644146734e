#pragma once

#include "gserver/evaluators/evaluator.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {

/// An evaluator named "e" on `inputs` layers, which are named "0", "1" and so on.
inline std::unique_ptr<Evaluator> evaluatorOf(const std::string& type, size_t inputs,
                                              const std::string& options = "") {
  EvaluatorConfig config = parseModel("evaluators {" + options + "}").evaluators(0);
  config.set_name("e");
  config.set_type(type);
  for (size_t i = 0; i < inputs; ++i) config.add_input_layers(std::to_string(i));
  return makeEvaluator(config);
}

inline void feed(Evaluator& evaluator, const Arguments& batch, Device& device = isolatedDevice()) {
  evaluator.eval([&](const std::string& layer) { return batch[std::stoi(layer)].to(device); });
}

inline std::unique_ptr<Evaluator> evaluated(const std::string& type, const Arguments& batch,
                                            const std::string& options = "") {
  auto evaluator = evaluatorOf(type, batch.size(), options);
  feed(*evaluator, batch);
  return evaluator;
}

inline Argument column(const std::vector<float>& values) {
  return {Tensor::of(values).reshaped({std::ssize(values), 1})};
}

inline Argument inSequences(Argument rows, const std::vector<int64_t>& offsets) {
  rows.sequences = Ragged(offsets);
  return rows;
}

}  // namespace paddle::test
