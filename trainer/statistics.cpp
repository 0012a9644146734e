#include "trainer/statistics.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "gserver/machines/sub_models.h"
#include "proto/model_config.pb.h"

namespace paddle {
namespace {

struct Summary {
  double mean = 0;
  double meanAbsolute = 0;
  double variance = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  double mostAbsolute() const { return std::max(std::abs(least), std::abs(most)); }
};

Summary summarize(const Tensor& tensor) {
  const std::vector<float> values = tensor.toVector<float>();
  const auto count = static_cast<double>(values.size());
  Summary summary;
  for (const double value : values) {
    summary.mean += value / count;
    summary.meanAbsolute += std::abs(value) / count;
    summary.least = std::min(summary.least, value);
    summary.most = std::max(summary.most, value);
  }
  for (const double value : values) summary.variance += std::pow(value - summary.mean, 2) / count;
  return summary;
}

/// All but the data layers that nothing feeds, and the groups with their steps.
std::vector<std::string> layersWithOutput(const ModelConfig& model) {
  const LayerOwners owners(model);
  std::vector<std::string> names;
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() == kGroupLayerType || owners.depthOf(layer.name()) > 0) continue;
    if (layer.type() != "data" || owners.isGroupOutput(layer.name()) ||
        std::ranges::count(model.input_layer_names(), layer.name()) > 0) {
      names.push_back(layer.name());
    }
  }
  return names;
}

}  // namespace

void keepLayerOutputs(NeuralNetwork& network) {
  for (const std::string& layer : layersWithOutput(network.config()))
    network.keepLayerOutput(layer);
}

void logParameterStatistics(Parameter& parameter) {
  const Summary value = summarize(parameter.value());
  const Summary gradient = summarize(parameter.gradient().sum());
  LOG(INFO) << fmt::format("{} avg_abs_val={:g} max_val={:g} avg_abs_grad={:g} max_grad={:g}",
                           parameter.name(), value.meanAbsolute, value.mostAbsolute(),
                           gradient.meanAbsolute, gradient.mostAbsolute());
}

void logLayerStatistics(NeuralNetwork& network) {
  for (const std::string& layer : layersWithOutput(network.config())) {
    const Argument output = network.getLayerOutput(layer);
    if (!output.isDense() || output.rows() == 0) continue;
    const Summary summary = summarize(output.value);
    // PaddlePaddle's line has the variance under "std".
    LOG(INFO) << fmt::format("The output state of {}: mean={:g}, std={:g}, min={:g}, max={:g}",
                             layer, summary.mean, summary.variance, summary.least, summary.most);
  }
}

}  // namespace paddle
