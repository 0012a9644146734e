#include "gserver/machines/neural_network.h"

#include <algorithm>
#include <map>
#include <set>

#include "gserver/layers/definition.h"
#include "gserver/machines/frame.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/monitors.h"
#include "gserver/machines/non_finite.h"
#include "gserver/passes/passes.h"
#include "math/cpu/threads.h"

namespace paddle {
namespace {

void checkSparse(const SparseRows& sparse) {
  require(
      sparse.columns && sparse.columns.type() == DType::Int64 &&
          sparse.columns.shape() == Shape{sparse.entries.rows()} &&
          (!sparse.values || sparse.values.size() == sparse.columns.size()),
      "its sparse rows have {} entries; expected a column for each, and a value for each or none",
      sparse.entries.rows());
  inContext("its sparse columns", [&] { checkIds(sparse.columns, 0, sparse.width - 1); });
}

void checkInput(const LayerConfig& layer, const Argument& input) {
  require(input.isDense() || input.holdsIds() || input.sparse,
          "it is given neither floats nor ids");
  if (input.sparse) checkSparse(input.sparse);
  const int64_t width = input.holdsIds() ? 1 : static_cast<int64_t>(layer.size());
  require(input.width() == width, "it is given rows of {} {}; expected {}", input.width(),
          input.holdsIds() ? "ids" : "values", width);
  require(input.sequences || !input.subSequences, "it is given sub-sequences but no sequences");
  for (const Ragged& level : {input.sequences, input.subSequences}) {
    if (level && level.rows() != input.rows()) {
      fail("it is given {} rows, but its sequences cover {}", input.rows(), level.rows());
    }
  }
}

std::vector<InputKind> kindsOf(const Arguments& inputs) {
  std::vector<InputKind> kinds;
  for (const Argument& input : inputs) {
    using enum ValueShape::Kind;
    const ValueShape::Kind ofValues = input.sparse ? Sparse : Dense;
    kinds.push_back({input.holdsIds() ? Ids : ofValues, input.sequenceLevels()});
  }
  return kinds;
}

}  // namespace

struct NeuralNetwork::State {
  /// What it takes to run the last forward again.
  struct Batch {
    Arguments inputs;
    PassType pass;
    Random random;
    bool awaitsBackward;
    std::vector<Tensor> outputGradients;
  };

  ModelConfig config;
  NetworkOptions options;
  ParameterList parameters;
  std::map<std::string, const LayerConfig*> layers;
  std::set<std::string> keptLayers;
  std::map<std::vector<InputKind>, std::shared_ptr<const Plan>> plans;
  Profile profile;
  Monitors monitors{config};
  uint64_t trainingStep = 0;
  std::optional<Batch> batch;
  std::optional<Frame> frame;

  Graph graphFor(const Arguments& inputs) const {
    return buildGraph(config, parameters, kindsOf(inputs), keptLayers);
  }

  void runBatch() {
    frame.reset();  // first, so that the new frame can have its memory
    std::shared_ptr<const Plan>& plan = plans[kindsOf(batch->inputs)];
    if (!plan) {
      Graph graph = graphFor(batch->inputs);
      if (options.optimize) optimize(graph, *options.device);
      plan = std::make_shared<Plan>(std::move(graph), config, profile);
    }
    const FlushDenormals flush;
    frame.emplace(plan, batch->inputs, batch->pass, batch->random);
  }

  void expectBatch(std::string_view caller) const {
    require(frame.has_value(), "{} needs a forward pass before it", caller);
  }

  void expectPendingBackward(std::string_view caller) const {
    require(options.trainable, "{} needs a trainable network", caller);
    require(frame && batch->awaitsBackward,
            "{} needs a forward pass that is no test and has had no backward yet", caller);
  }
};

NeuralNetwork::NeuralNetwork(const ModelConfig& config, NetworkOptions options)
    : state_(new State{.config = completeModel(config), .options = std::move(options)}) {
  State& state = *state_;
  for (const LayerConfig& layer : state.config.layers()) state.layers[layer.name()] = &layer;
  for (const std::string& name : state.config.output_layer_names()) keepLayerOutput(name);
  for (const EvaluatorConfig& evaluator : state.config.evaluators()) {
    for (const std::string& name : evaluator.input_layers()) keepLayerOutput(name);
  }
  for (const std::string& name : state.monitors.inputNames()) keepLayerOutput(name);
  for (const ParameterConfig& parameter : state.config.parameters()) {
    state.parameters.push_back(std::make_shared<Parameter>(parameter));
    if (state.options.initParameter) state.options.initParameter(*state.parameters.back());
  }
  allocateFlat(state.parameters, *state.options.device, state.options.trainable);
}

NeuralNetwork::~NeuralNetwork() = default;

const ModelConfig& NeuralNetwork::config() const { return state_->config; }

const ParameterList& NeuralNetwork::getParameters() const { return state_->parameters; }

void NeuralNetwork::randParameters() {
  for (const auto& parameter : state_->parameters) {
    parameter->randomize(Random(state_->options.seed).fork("parameters"));
  }
}

bool NeuralNetwork::hasCost() const {
  return std::ranges::any_of(config().layers(), [](const LayerConfig& layer) {
    return layerTypes().get(layer.type()).role == LayerType::Role::Cost;
  });
}

Arguments NeuralNetwork::forward(const Arguments& inputs, PassType pass) {
  State& state = *state_;
  const auto& names = state.config.input_layer_names();
  require(inputs.size() == names.size(), "the network is given {} inputs; expected {}",
          inputs.size(), names.size());
  State::Batch batch{.pass = pass,
                     .random = Random(state.options.seed).fork("batches").fork(state.trainingStep),
                     .awaitsBackward = pass != PassType::Test};
  for (int i = 0; i < names.size(); ++i) {
    const LayerConfig& layer = *state.layers.at(names[i]);
    inContext(describe(layer), [&] { checkInput(layer, inputs[i]); });
    batch.inputs.push_back(inputs[i].to(*state.options.device));
  }
  state.batch = std::move(batch);
  state.runBatch();
  if (pass == PassType::Train) {
    state.frame->commitStatistics();
    ++state.trainingStep;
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
      state.frame->addGradient(state.config.output_layer_names(i),
                               gradient.to(*state.options.device));
    }
  }
  state.frame->backward(update, state.options.logErrorClipping);
}

Argument NeuralNetwork::getLayerOutput(const std::string& layer) {
  state_->expectBatch("getLayerOutput");
  if (!state_->frame->keeps(layer)) {
    keepLayerOutput(layer);
    state_->runBatch();
  }
  return state_->frame->output(layer);
}

void NeuralNetwork::keepLayerOutput(const std::string& layer) {
  const auto found = state_->layers.find(layer);
  if (found == state_->layers.end()) failOnUnknownLayer(layer, config());
  if (found->second->inputs().empty() &&
      std::ranges::count(config().input_layer_names(), layer) == 0) {
    failOnUnfedLayer(layer);
  }
  if (state_->keptLayers.insert(layer).second) state_->plans.clear();
}

std::unique_ptr<Evaluator> NeuralNetwork::makeEvaluator() const {
  return makeCombinedEvaluator(config());
}

void NeuralNetwork::eval(Evaluator& evaluator) {
  evaluator.eval([this](const std::string& layer) { return getLayerOutput(layer); });
}

void NeuralNetwork::onPassEnd() {
  state_->monitors.finishPass(state_->options.predictFile);
  state_->frame.reset();
  state_->batch.reset();
}

std::optional<std::string> NeuralNetwork::findNonFinite() {
  state_->expectBatch("findNonFinite");
  const State::Batch& batch = *state_->batch;
  return describeNonFinite(config(), state_->graphFor(batch.inputs), batch.inputs, batch.pass,
                           batch.random);
}

uint64_t NeuralNetwork::trainingStep() const { return state_->trainingStep; }

void NeuralNetwork::setTrainingStep(uint64_t step) { state_->trainingStep = step; }

std::vector<LayerTimers> NeuralNetwork::timers() const {
  return {state_->profile.entries().begin(), state_->profile.entries().end()};
}

}  // namespace paddle
