#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gserver/argument.h"
#include "gserver/evaluators/evaluator.h"
#include "gserver/layers/carried_state.h"
#include "gserver/layers/pass_type.h"
#include "gserver/machines/profile.h"
#include "parameter/parameter.h"

namespace paddle {

class FixedWeights;
class ModelConfig;

struct NetworkOptions {
  Device* device = &cpu();
  /// False runs the config as written, with no plan pass: the oracle for the passes.
  bool optimize = true;
  /// False makes a network that only predicts, with no memory for gradients.
  bool trainable = true;
  uint64_t seed = 1;
  /// Logs each layer whose output gradient is clipped.
  bool logErrorClipping = false;
  /// Where validation layers write the rows of each pass; empty for nowhere.
  std::string predictFile;

  /// Called for each parameter before any has memory. It may call `setValueStorage` and
  /// `setGradientStorage`; the network allocates what it leaves unset.
  std::function<void(Parameter&)> initParameter;

  /// Keeps each row of a `sparse_update` parameter beside its optimizer state, which is faster. Its
  /// `value()` then has gaps between the rows, and moves when an updater is made.
  bool keepsStateBesideRows = false;

  /// With these, `device` and they each get a share of every batch's samples.
  std::vector<Device*> moreDevices;
  /// If set, it gives the device for each layer and parameter whose config numbers one. `device`
  /// then has the rest.
  std::function<Device&(int number)> placesLayers;
  /// Keeps the host from running ahead of a GPU, so that errors and timers belong to their layers.
  bool waitsAfterEachStep = false;
  /// For a network that only predicts: where its tests keep packed copies of the weights. Clear it
  /// whenever those change.
  std::shared_ptr<FixedWeights> fixedWeights;
};

/// The rows of one parameter that a batch will read.
struct NeededRows {
  Parameter* parameter;
  /// The data does not tell which: a layer computes the ids, or uses the whole parameter.
  bool needsAll = false;
  std::vector<int64_t> rows;  ///< otherwise; ascending, and each once
};

/// Runs a ModelConfig, short or complete. One thread uses it at a time. With sub-models, its inputs
/// and outputs are theirs, one after another; one that is given no rows computes nothing. To change
/// what a network does, derive from it and see network_types.h.
class NeuralNetwork {
 public:
  using UpdateCallback = std::function<void(Parameter&)>;

  /// The parameters start as zeros: load or randomise them.
  explicit NeuralNetwork(const ModelConfig& config, NetworkOptions options = {});
  virtual ~NeuralNetwork();

  /// The completed config.
  const ModelConfig& config() const;
  /// In the config's order.
  const ParameterList& getParameters() const;
  void randParameters();
  /// Whether any layer starts a gradient.
  bool hasCost() const;

  /// What `forward` would need, for these inputs, of each parameter that has `sparse_update` or
  /// `sparse_remote_update`. It runs no layer.
  std::vector<NeededRows> prefetch(const Arguments& inputs) const;

  /// Takes one argument, on any device, for each input name, and gives one for each output name.
  /// A training pass also commits the moving statistics of batch normalisation.
  virtual Arguments forward(const Arguments& inputs, PassType pass);

  /// Before `backward`: gradients for the outputs, in their order. An empty tensor gives none.
  void setOutputGrad(const std::vector<Tensor>& gradients);

  /// Once after a forward that was no test: adds to the parameters' gradients, and calls `update`
  /// once for each parameter that is not static, as soon as its last use is done.
  virtual void backward(const UpdateCallback& update = {});

  /// From now on recurrent layers and context projections go on from where the batch before ended.
  /// The next batch starts afresh.
  void resetState();
  /// What the last batch left for the next. Setting it also turns the carrying on.
  CarriedState getState() const;
  void setState(CarriedState state);

  /// Makes the agent layer `agent` show a layer of `source`, which must outlive this network. For
  /// each batch, run the source forward first and backward last: the agent's gradient goes to it.
  void connect(const std::string& agent, NeuralNetwork& source, const std::string& layer);

  /// Any layer's output in the last forward. The plan keeps only outputs and evaluators' inputs, so
  /// the first request for another layer runs that forward again, with the present parameters.
  /// "name:argument" is the further output of that name, or the layer's own if it has none such.
  /// A layer inside a group gives all its steps, each with the samples still going, longest first.
  Argument getLayerOutput(const std::string& layer);
  /// Makes every later forward keep this layer's output.
  void keepLayerOutput(const std::string& layer);

  std::unique_ptr<Evaluator> makeEvaluator() const;
  /// Feeds the last forward to the evaluator.
  void eval(Evaluator& evaluator);

  /// Logs what layers have counted since the pass, or test, began, and lets go of the last batch.
  virtual void onPassEnd();

  /// Runs the last forward again, one layer at a time, and describes the first input, parameter or
  /// layer that holds a NaN or an infinity.
  std::optional<std::string> findNonFinite();

  /// Dropout draws from the seed and this number, which each training forward advances.
  uint64_t trainingStep() const;
  void setTrainingStep(uint64_t step);

  /// In the order of execution. A layer may be several steps, and a timer counts each.
  std::vector<LayerTimers> timers() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace paddle
