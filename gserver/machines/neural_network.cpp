#include "gserver/machines/neural_network.h"

#include <algorithm>
#include <map>
#include <set>

#include "gserver/layers/definition.h"
#include "gserver/layers/fixed_weights.h"
#include "gserver/machines/frame.h"
#include "gserver/machines/input_checks.h"
#include "gserver/machines/key_feed.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/monitors.h"
#include "gserver/machines/non_finite.h"
#include "gserver/machines/placement.h"
#include "gserver/machines/sub_models.h"
#include "gserver/passes/passes.h"
#include "math/cpu/threads.h"
#include "math/device.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

/// The model's own lists become those of all its sub-networks.
ModelConfig withAllEnds(ModelConfig model) {
  for (int i = 1; i < model.sub_models_size(); ++i) {
    model.mutable_input_layer_names()->MergeFrom(model.sub_models(i).input_layer_names());
    model.mutable_output_layer_names()->MergeFrom(model.sub_models(i).output_layer_names());
  }
  return model;
}

/// Adds the product or rows that wait to the gradient's memory, where a caller may look for them.
void bringUpToDate(Gradient& gradient) {
  gradient.settle();
  if (!gradient.rowContributions().empty()) gradient.sum();
}

/// Lets the rows wait on, but not with the batch's tensors, which the caller may fill anew.
void detachRows(Gradient& gradient) {
  std::vector<RowContribution> rows = gradient.rowContributions();
  gradient.clear();
  for (RowContribution& each : rows) {
    for (Tensor* input : {&each.ids, &each.pattern.columns, &each.pattern.values}) {
      if (*input && !input->isSoleOwner()) *input = input->clone();
    }
    gradient.addRows(std::move(each));
  }
}

}  // namespace

struct NeuralNetwork::State {
  /// What it takes to run the last forward again.
  struct Batch {
    Arguments inputs;  ///< the caller's, then those of the connections
    std::vector<GraphInput> kinds;
    PassType pass;
    Random random;
    bool awaitsBackward;
    std::optional<Carry> carry;
    std::vector<Tensor> outputGradients;
    std::vector<std::pair<std::string, Tensor>> agentGradients;  ///< from other networks, by layer
  };

  struct Connection {
    const LayerConfig* agent;
    NeuralNetwork* source;
    std::string layer;
  };

  ModelConfig config;
  NetworkOptions options;
  ParameterList parameters;
  std::set<const Parameter*> withCallersGradient;
  KeyFeed keys;
  std::map<std::string, const LayerConfig*> layers;
  std::set<std::string> keptLayers;
  std::vector<Connection> connections;
  std::map<std::pair<PlanPurpose, std::vector<GraphInput>>, std::shared_ptr<const Plan>> plans;
  Profile profile;
  Monitors monitors{config};
  uint64_t trainingStep = 0;
  uint64_t testStep = 0;  // since the last training batch or the end of a pass
  std::optional<CarriedState> carried;
  std::optional<Batch> batch;
  std::optional<Frame> frame;

  const LayerConfig& layer(const std::string& name) const {
    const auto found = layers.find(name);
    if (found == layers.end()) failOnUnknownLayer(name, config);
    return *found->second;
  }

  bool isFed(const LayerConfig& source) const {
    return std::ranges::count(config.input_layer_names(), source.name()) > 0 ||
           std::ranges::count(connections, &source, &Connection::agent) > 0;
  }

  void addInput(Batch& next, const LayerConfig& fed, const Argument& input, bool isTrained) const {
    checkInput(fed, input);
    next.inputs.push_back(upload(input, deviceOfInputs(options)));
    next.kinds.push_back({&fed.name(), kindOf(input), input.sequenceLevels(), isTrained});
  }

  Graph graphOfBatch() const {
    return placeOnDevices(buildGraph(config, parameters, batch->kinds, keptLayers), config,
                          options);
  }

  void runBatch() {
    frame.reset();  // first, so that the new frame can have its memory
    const bool onlyPredicts = batch->pass == PassType::Test && !batch->carry;
    const PlanPurpose purpose = onlyPredicts ? PlanPurpose::Inference : PlanPurpose::Any;
    std::shared_ptr<const Plan>& plan = plans[{purpose, batch->kinds}];
    if (!plan) {
      Graph graph = graphOfBatch();
      if (options.optimize) optimize(graph, *options.device, purpose);
      plan = std::make_shared<Plan>(std::move(graph), config, profile);
    }
    const FlushDenormals flush;
    Forward call{.pass = batch->pass,
                 .random = batch->random,
                 .carry = batch->carry ? &*batch->carry : nullptr};
    if (onlyPredicts && options.optimize && options.fixedWeights) {
      call.products = options.fixedWeights.get();
    }
    try {
      options.device->replay([&] { frame.emplace(plan, batch->inputs, call); });
    } catch (const TracedError&) {
      // The config as written can name the very layer, and the step of one taken out of its loop.
      if (options.optimize) {
        const Frame asWritten(std::make_shared<Plan>(graphOfBatch(), config, profile),
                              batch->inputs, call);
      }
      throw;
    }
  }

  bool awaitsBackward() const { return options.trainable && frame && batch->awaitsBackward; }

  void expectBatch(std::string_view caller) const {
    require(frame.has_value(), "{} needs a forward pass before it", caller);
  }

  void expectPendingBackward(std::string_view caller) const {
    require(options.trainable, "{} needs a trainable network", caller);
    require(awaitsBackward(), "{} needs a forward pass that is no test and has had no backward yet",
            caller);
  }
};

NeuralNetwork::NeuralNetwork(const ModelConfig& config, NetworkOptions options)
    : state_(
          new State{.config = withAllEnds(completeModel(config)), .options = std::move(options)}) {
  State& state = *state_;
  for (const LayerConfig& layer : state.config.layers()) state.layers[layer.name()] = &layer;
  for (const std::string& name : watchedLayers(state.config)) keepLayerOutput(name);
  for (const ParameterConfig& parameter : state.config.parameters()) {
    Parameter& added = *state.parameters.emplace_back(std::make_shared<Parameter>(parameter));
    if (state.options.initParameter) state.options.initParameter(added);
    if (added.gradient().hasMemory()) state.withCallersGradient.insert(&added);
  }
  allocateParameters(state.config, state.parameters, state.options);
  for (const auto& parameter : state.parameters) {
    if (state.options.fixedWeights && parameter->table() == nullptr) {
      state.options.fixedWeights->add(parameter->value());
    }
  }
  state.profile.waitsAfterEachStep = state.options.waitsAfterEachStep;
  state.keys = KeyFeed(state.config, state.parameters);
}

NeuralNetwork::~NeuralNetwork() = default;

const ModelConfig& NeuralNetwork::config() const { return state_->config; }

const ParameterList& NeuralNetwork::getParameters() const { return state_->parameters; }

void NeuralNetwork::randParameters() {
  for (const auto& parameter : state_->parameters) {
    parameter->randomize(Random(state_->options.seed).fork("parameters"));
  }
}

bool NeuralNetwork::hasCost() const { return std::ranges::any_of(config().layers(), isCost); }

Arguments NeuralNetwork::forward(const Arguments& inputs, PassType pass) {
  State& state = *state_;
  const auto& names = state.config.input_layer_names();
  require(inputs.size() == names.size(), "the network is given {} inputs; expected {}",
          inputs.size(), names.size());
  State::Batch batch{.pass = pass,
                     .random = Random(state.options.seed).fork("batches").fork(state.trainingStep),
                     .awaitsBackward = pass != PassType::Test};
  if (pass == PassType::Test) batch.random = batch.random.fork(state.testStep++);
  for (int i = 0; i < names.size(); ++i) {
    state.addInput(batch, state.layer(names[i]), inputs[i], false);
  }
  for (const auto& [agent, source, layer] : state.connections) {
    const Argument input = source->getLayerOutput(layer);
    state.addInput(batch, *agent, input, input.isDense() && source->state_->awaitsBackward());
  }
  if (state.carried) batch.carry = {.before = *state.carried};
  state.frame.reset();
  state.keys.feed(batch.inputs, pass);
  state.batch = std::move(batch);
  state.runBatch();
  if (state.carried) state.carried = state.batch->carry->after;
  if (pass == PassType::Train) {
    state.frame->commitStatistics();
    ++state.trainingStep;
    state.testStep = 0;
  }

  state.monitors.observe(pass,
                         [&](const std::string& layer) { return state.frame->output(layer); });

  Arguments outputs;
  for (const std::string& name : state.config.output_layer_names()) {
    outputs.push_back(state.frame->output(name));
  }
  return outputs;
}

void NeuralNetwork::setOutputGrad(const std::vector<Tensor>& gradients) {
  State& state = *state_;
  state.expectPendingBackward("setOutputGrad");
  const auto& names = state.config.output_layer_names();
  require(gradients.size() == names.size(), "setOutputGrad is given {} gradients; expected {}",
          gradients.size(), names.size());
  for (int i = 0; i < names.size(); ++i) {
    const Tensor& output = state.frame->output(names[i]).value;
    const Tensor& gradient = gradients[i];
    require(!gradient || (gradient.type() == DType::Float32 && gradient.rows() == output.rows() &&
                          gradient.cols() == output.cols()),
            "the gradient for '{}' has the shape {}; expected floats of the shape {}", names[i],
            gradient.shape().toString(), output.shape().toString());
  }
  state.batch->outputGradients = gradients;
}

void NeuralNetwork::backward(const UpdateCallback& update) {
  State& state = *state_;
  state.expectPendingBackward("backward");
  state.batch->awaitsBackward = false;
  const FlushDenormals flush;
  for (int i = 0; i < std::ssize(state.batch->outputGradients); ++i) {
    if (const Tensor& gradient = state.batch->outputGradients[i]) {
      state.frame->addGradient(state.config.output_layer_names(i), gradient);
    }
  }
  for (const auto& [layer, gradient] : state.batch->agentGradients) {
    state.frame->addGradient(layer, gradient);
  }
  const UpdateCallback finish = [&](Parameter& parameter) {
    if (state.withCallersGradient.contains(&parameter)) bringUpToDate(parameter.gradient());
    if (update) update(parameter);
  };
  state.options.device->replay(
      [&] { state.frame->backward({.logClipping = state.options.logErrorClipping}, finish); });
  for (const auto& parameter : state.parameters) {
    Gradient& gradient = parameter->gradient();
    gradient.hasMemory() ? bringUpToDate(gradient) : detachRows(gradient);
  }

  size_t input = state.config.input_layer_names_size();
  for (const auto& [agent, source, layer] : state.connections) {
    if (const Tensor gradient = state.frame->takeInputGradient(input++)) {
      source->state_->expectPendingBackward("the gradient of agent '" + agent->name() + "'");
      source->state_->batch->agentGradients.emplace_back(layer, gradient);
    }
  }
}

void NeuralNetwork::resetState() { setState({}); }

CarriedState NeuralNetwork::getState() const { return state_->carried.value_or(CarriedState()); }

void NeuralNetwork::setState(CarriedState state) { state_->carried = std::move(state); }

void NeuralNetwork::connect(const std::string& agent, NeuralNetwork& source,
                            const std::string& layer) {
  const LayerConfig& own = state_->layer(agent);
  const LayerConfig& shown = source.state_->layer(layer);
  require(own.type() == "agent", "{} cannot be connected; expected an agent layer", describe(own));
  require(!state_->isFed(own), "{} is already fed", describe(own));
  require(&source != this, "{} cannot be connected to its own network", describe(own));
  require(own.size() == shown.size(), "{} has size {}, but {} has size {}", describe(own),
          own.size(), describe(shown), shown.size());
  source.keepLayerOutput(layer);
  state_->connections.push_back({&own, &source, layer});
  state_->frame.reset();
}

Argument NeuralNetwork::getLayerOutput(const std::string& layer) {
  State& state = *state_;
  state.expectBatch("getLayerOutput");
  const std::string owner =
      state.layers.contains(layer) ? layer : layer.substr(0, layer.rfind(':'));
  if (!state.frame->keeps(owner)) {
    keepLayerOutput(owner);
    state.runBatch();
  }
  return state.frame->output(state.frame->keeps(layer) ? layer : owner);
}

void NeuralNetwork::keepLayerOutput(const std::string& layer) {
  const LayerConfig& kept = state_->layer(layer);
  // An agent may yet be connected.
  const bool isUnfed =
      kept.type() == "data" && !state_->isFed(kept) && !LayerOwners(config()).isGroupOutput(layer);
  if (isUnfed || kept.type() == "recurrent_layer_group") failOnUnfedLayer(kept);
  if (state_->keptLayers.insert(layer).second) state_->plans.clear();
}

std::unique_ptr<Evaluator> NeuralNetwork::makeEvaluator() const {
  return makeCombinedEvaluator(config());
}

void NeuralNetwork::eval(Evaluator& evaluator) {
  evaluator.eval([this](const std::string& layer) { return getLayerOutput(layer); });
}

void NeuralNetwork::onPassEnd() {
  state_->testStep = 0;
  state_->monitors.finishPass(state_->options.predictFile);
  state_->frame.reset();
  state_->batch.reset();
}

std::optional<std::string> NeuralNetwork::findNonFinite() {
  state_->expectBatch("findNonFinite");
  const State::Batch& batch = *state_->batch;
  return describeNonFinite(config(), state_->graphOfBatch(), batch.inputs, batch.pass,
                           batch.random);
}

uint64_t NeuralNetwork::trainingStep() const { return state_->trainingStep; }

void NeuralNetwork::setTrainingStep(uint64_t step) { state_->trainingStep = step; }

std::vector<LayerTimers> NeuralNetwork::timers() const {
  return {state_->profile.entries().begin(), state_->profile.entries().end()};
}

}  // namespace paddle
