#include "trainer/statistics.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "gserver/machines/sub_models.h"
#include "math/table_rows.h"
#include "parameter/tensor_bytes.h"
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

/// Of `count` values: those of the tensor, if there is one, and zeros.
Summary summarize(const Tensor& tensor, double count) {
  const auto forEachValue = [&](const auto& visit) {
    const double zeros = count - (tensor ? tensor.size() : 0);
    if (zeros > 0) visit(0, zeros / count);
    if (!tensor) return;
    streamValues(tensor, [&](std::span<const float> piece) {
      for (const float value : piece) visit(value, 1 / count);
    });
  };
  Summary summary;
  forEachValue([&](double value, double share) {
    summary.mean += value * share;
    summary.meanAbsolute += std::abs(value) * share;
    summary.least = std::min(summary.least, value);
    summary.most = std::max(summary.most, value);
  });
  forEachValue([&](double value, double share) {
    summary.variance += std::pow(value - summary.mean, 2) * share;
  });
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
  const Summary value = summarize(parameter.value(), parameter.size());
  const Summary gradient = summarize(inspectGradient(parameter.gradient()).sums, parameter.size());
  LOG(INFO) << fmt::format("{} avg_abs_val={:g} max_val={:g} avg_abs_grad={:g} max_grad={:g}",
                           parameter.name(), value.meanAbsolute, value.mostAbsolute(),
                           gradient.meanAbsolute, gradient.mostAbsolute());
}

void logLayerStatistics(NeuralNetwork& network) {
  for (const std::string& layer : layersWithOutput(network.config())) {
    const Argument output = network.getLayerOutput(layer);
    if (!output.isDense() || output.rows() == 0) continue;
    const Summary summary = summarize(output.value, output.value.size());
    // PaddlePaddle's line has the variance under "std".
    LOG(INFO) << fmt::format("The output state of {}: mean={:g}, std={:g}, min={:g}, max={:g}",
                             layer, summary.mean, summary.variance, summary.least, summary.most);
  }
}

}  // namespace paddle
