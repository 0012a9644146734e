#pragma once

#include <functional>
#include <map>

#include "gserver/dataproviders/named_arrays.h"
#include "trainer/predict/model_use.h"

namespace paddle::predict {

/// The part of a completed model that gives some outputs, run on whole arrays. A layer without a
/// port has rows, or images, under its own name.
class PortNetwork {
 public:
  using Load = std::function<std::unique_ptr<NeuralNetwork>(const ModelConfig& part)>;

  /// `outputs` name layers or ports; with none, they are the output ports. `use` outlives this.
  PortNetwork(const ModelUse& use, ModelConfig model, const std::vector<std::string>& outputs,
              const Load& load);

  const NeuralNetwork& network() const { return *network_; }
  /// The model's data layers, also those that these outputs do not need.
  const std::vector<LayerConfig>& inputs() const { return inputs_; }
  bool reads(const LayerConfig& input) const;

  /// The first input whose array has not the shape of its port, or null.
  const LayerConfig* findMisfit(const StoredArrays& arrays) const;
  /// Whether the arrays have one length on all the free axes of their ports.
  bool haveOneBatchSize(const StoredArrays& arrays) const;
  /// The samples that run at a time, if they may run apart.
  int64_t batchSize() const;

  /// The arrays, by port name, fit.
  std::vector<NamedArray> run(const StoredArrays& arrays);

 private:
  struct Result {
    std::string name;
    LayerConfig layer;
  };

  const LayerConfig& inputNamed(const std::string& layer) const;
  Arguments batchOf(const StoredArrays& arrays, int64_t begin, int64_t end) const;
  bool samplesAreApart(const StoredArrays& arrays);

  const ModelUse& use_;
  std::vector<LayerConfig> inputs_;
  std::vector<Result> results_;
  std::unique_ptr<NeuralNetwork> network_;
  /// By which of the inputs hold ids, which is all that the steps depend on.
  std::map<std::vector<bool>, bool> stepsAreApart_;
};

}  // namespace paddle::predict
