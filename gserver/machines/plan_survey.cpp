#include "gserver/machines/plan_survey.h"

#include <boost/core/demangle.hpp>
#include <numeric>

#include "gserver/machines/frame.h"
#include "gserver/machines/input_checks.h"
#include "gserver/machines/key_feed.h"
#include "gserver/machines/monitors.h"
#include "gserver/machines/neural_network.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/post_ops.h"
#include "math/dry_device.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// "paddle::MatrixProduct" gives "matrix product".
std::string classInWords(const Layer& layer) {
  std::string name = boost::core::demangle(typeid(layer).name());
  name = name.substr(0, name.find('<'));
  std::string words;
  for (const unsigned char letter : name.substr(name.rfind(':') + 1)) {
    if (std::isupper(letter) != 0 && !words.empty()) words += ' ';
    words += static_cast<char>(std::tolower(letter));
  }
  return words;
}

std::string workOf(const Layer& layer) {
  if (const auto* step = dynamic_cast<const Elementwise*>(&layer)) return step->rule().name;
  if (const auto* step = dynamic_cast<const WithPostOps*>(&layer)) {
    return (step->isConvolution() ? "conv: " : "matrix product: ") + step->postOps().names();
  }
  if (const auto* step = dynamic_cast<const BatchNorm*>(&layer)) {
    const std::string_view tail = step->tail().name;  // it grew from "identity"
    const size_t added = tail.find(' ');
    return added == tail.npos ? "batch norm" : fmt::format("batch norm:{}", tail.substr(added));
  }
  return classInWords(layer);
}

void listSteps(const Plan& plan, int depth, std::vector<PlanSurvey::Step>& steps) {
  for (const Plan::Step& step : plan.steps) {
    steps.push_back({depth, step.timers->name, workOf(*step.node.layer), step.layouts.out.block});
    for (const auto& block : step.blocks) listSteps(*block, depth + 1, steps);
  }
}

/// Stands in for a layer of a finished plan, and notes what its forward call does to the memory.
class Metered final : public Layer {
 public:
  Metered(LayerPtr layer, PlanSurvey::Step& figures, int64_t bytesBefore)
      : layer_(std::move(layer)), figures_(figures), bytesBefore_(bytesBefore) {}

  bool worksRowByRow() const override { return layer_->worksRowByRow(); }
  int outputCount() const override { return layer_->outputCount(); }

  std::any runForward(Forward& call) const override {
    std::any memo = layer_->runForward(call);
    const Tensor& output = call.output.value;
    figures_.output = output.shape();
    figures_.isInPlace = output && std::ranges::any_of(call.operands, [&](const Argument& input) {
                           return input.value.address() == output.address();
                         });
    figures_.bytesInUse = dryDevice().arena().usedBytes() - bytesBefore_;
    return memo;
  }

  void runBackward(const std::any& memo, Backward& call) const override {
    layer_->runBackward(memo, call);
  }

 private:
  LayerPtr layer_;
  PlanSurvey::Step& figures_;
  int64_t bytesBefore_;
};

void meter(Plan& plan, std::vector<PlanSurvey::Step>& figures) {
  auto step = plan.steps.begin();
  for (PlanSurvey::Step& each : figures) {
    if (each.depth > 0) continue;
    LayerPtr& layer = step++->node.layer;
    layer = std::make_shared<Metered>(layer, each, dryDevice().arena().usedBytes());
  }
}

Graph graphOf(const NeuralNetwork& network, const std::vector<GraphInput>& kinds) {
  const std::vector<std::string> kept = watchedLayers(network.config());
  return buildGraph(network.config(), network.getParameters(), kinds, {kept.begin(), kept.end()});
}

/// Tries the kinds in turn, while the inputs that come later may still be anything.
void chooseKind(const NeuralNetwork& network, std::vector<GraphInput>& kinds, GraphInput& input) {
  for (const int levels : {0, 1, 2}) {
    for (const auto kind : {ValueShape::Kind::Dense, ValueShape::Kind::Ids}) {
      input = {input.layer, kind, levels, false};
      try {
        graphOf(network, kinds);
        return;
      } catch (const Error&) {
        if (levels == 2 && kind == ValueShape::Kind::Ids) throw;
      }
    }
  }
}

}  // namespace

PlanSurvey surveyPlan(const ModelConfig& model, const Arguments& inputs, PassType pass,
                      bool optimizes) {
  const bool trains = pass != PassType::Test;
  Arena& arena = dryDevice().arena();
  const int64_t bytesOfOthers = arena.usedBytes();
  const NeuralNetwork network(model, {.device = &dryDevice(), .trainable = trains});
  PlanSurvey survey{.parameterBytes = arena.usedBytes() - bytesOfOthers};

  std::vector<GraphInput> kinds;
  for (const Argument& input : inputs) {
    const std::string& name = network.config().input_layer_names(static_cast<int>(kinds.size()));
    kinds.push_back({&name, kindOf(input), input.sequenceLevels(), false});
  }
  Graph graph = graphOf(network, kinds);
  if (optimizes) optimize(graph, dryDevice(), trains ? PlanPurpose::Any : PlanPurpose::Inference);
  Profile profile;
  const auto plan = std::make_shared<Plan>(std::move(graph), network.config(), profile);
  listSteps(*plan, 0, survey.steps);
  meter(*plan, survey.steps);

  arena.trim();
  const int64_t reservedBefore = arena.reservedBytes();
  Arguments batch = inputs;
  KeyFeed(network.config(), network.getParameters()).feed(batch, PassType::Test);
  for (Argument& input : batch) input = input.to(dryDevice());
  Frame frame(plan, batch, {.pass = pass});
  if (trains) frame.backward({});
  survey.batchBytes = arena.reservedBytes() - reservedBefore;
  return survey;
}

Arguments simplestBatch(const ModelConfig& model, int64_t samples) {
  const NeuralNetwork network(model, {.device = &dryDevice(), .trainable = false});
  const ModelConfig& config = network.config();
  std::vector<GraphInput> kinds;
  for (const std::string& name : config.input_layer_names()) {
    kinds.push_back({&name, ValueShape::Kind::Unknown, ValueShape::kUnknownLevels, false});
  }
  std::vector<int64_t> offsets(samples + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  Arguments batch;
  for (GraphInput& input : kinds) {
    chooseKind(network, kinds, input);
    const LayerConfig& layer =
        *std::ranges::find(config.layers(), *input.layer, &LayerConfig::name);
    Argument& zeros = batch.emplace_back();
    zeros.value = input.kind == ValueShape::Kind::Ids
                      ? Tensor::of(std::vector<int64_t>(samples))
                      : Tensor::zeros(dryDevice(), {samples, static_cast<int64_t>(layer.size())});
    if (input.sequenceLevels > 0) zeros.sequences = Ragged(offsets);
    if (input.sequenceLevels > 1) zeros.subSequences = Ragged(offsets);
  }
  return batch;
}

}  // namespace paddle
