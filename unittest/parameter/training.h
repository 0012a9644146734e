#pragma once

#include <google/protobuf/text_format.h>

#include "parameter/parameter_file.h"
#include "parameter/state_file.h"
#include "parameter/updater.h"
#include "proto/parameter_config.pb.h"
#include "proto/trainer_config.pb.h"
#include "unittest/support.h"

namespace paddle::test {

/// A later field replaces an earlier one.
template <class Config>
Config parsed(const std::string& text) {
  Config config;
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(text, &config)) << text;
  return config;
}

inline OptimizationConfig globalConfig(const std::string& text) {
  return parsed<OptimizationConfig>("learning_rate: 0.1 " + text);
}

inline ParameterConfig parameterConfig(const std::string& text) {
  return parsed<ParameterConfig>("name: 'w' size: 39 " + text);
}

inline ParameterList makeParameters(const std::vector<std::string>& texts, Device& device = cpu()) {
  ParameterList parameters;
  for (const std::string& text : texts) {
    parameters.push_back(std::make_shared<Parameter>(parameterConfig(text)));
    Parameter& added = *parameters.back();
    if (added.config().sparse_update())
      added.makeTable(device, added.shape().rows(), added.shape().rows());
  }
  allocateFlat(parameters, device, true);
  for (const auto& each : parameters) each->value().copyFrom(randomTensor(each->shape(), 0));
  return parameters;
}

/// An updater with its parameters, driven as the trainer drives it, on made-up gradients.
struct Training {
  static constexpr int kBatchesPerPass = 5;
  static constexpr int kBatchSize = 3;

  Training(const std::string& global, const std::vector<std::string>& own, Device& device = cpu(),
           const UpdaterOptions& options = {})
      : parameters(makeParameters(own, device)),
        updater(makeLocalUpdater(globalConfig(global), parameters, options)) {}

  /// Element 0 never has a gradient.
  static Tensor gradientOf(const Shape& shape, int batch) {
    Tensor gradient = randomTensor(shape, batch);
    gradient.host<float>()[0] = 0;
    return gradient;
  }

  void runBatch(int batch) {
    updater->startBatch(kBatchSize);
    for (const auto& each : parameters) {
      if (each->isStatic()) continue;
      addGradient(*each, batch);
      updater->update(*each);
      EXPECT_FALSE(each->gradient().hasContributions());
    }
    updater->finishBatch();
  }

  /// Batches count from 1, across passes.
  void run(int first, int last) {
    for (int batch = first; batch <= last; ++batch) {
      if (batch % kBatchesPerPass == 1) updater->startPass(batch / kBatchesPerPass);
      runBatch(batch);
      if (batch % kBatchesPerPass == 0) updater->finishPass();
    }
  }

  const Tensor& value() const { return parameters.front()->value(); }

  Tensor average() const {
    updater->useAverages();
    Tensor result = value().clone();
    updater->useRawValues();
    return result;
  }

  ParameterList parameters;
  std::unique_ptr<ParameterUpdater> updater;
  std::function<void(Parameter&, int batch)> addGradient = [](Parameter& each, int batch) {
    each.gradient().add(gradientOf(each.shape(), batch).to(each.value().device()));
  };
};

/// Saves as an interrupted run does, and loads into `resumed`.
inline void handOver(const Training& stopped, const Training& resumed) {
  const ScratchFolder folder;
  stopped.updater->useAverages();
  saveParameter(*stopped.parameters.front(), folder / "w");
  stopped.updater->useRawValues();
  StateWriter writer(folder / "state");
  stopped.updater->save(writer);
  writer.close();

  loadParameter(*resumed.parameters.front(), folder / "w");
  StateReader reader(folder / "state");
  resumed.updater->restore(reader);
}

}  // namespace paddle::test
