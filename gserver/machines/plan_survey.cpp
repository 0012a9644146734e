#include "gserver/machines/plan_survey.h"

#include <array>
#include <boost/core/demangle.hpp>
#include <cstdlib>
#include <numeric>

#include "gserver/layers/tensor/shapes.h"
#include "gserver/machines/frame.h"
#include "gserver/machines/input_checks.h"
#include "gserver/machines/key_feed.h"
#include "gserver/machines/layer_names.h"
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

constexpr std::array kKinds = {ValueShape::Kind::Dense, ValueShape::Kind::Ids,
                               ValueShape::Kind::Sparse};
constexpr int kForms = 3 * kKinds.size();  // each kind in rows, sequences and nested sequences

const LayerConfig& layerOfInput(const GraphInput& input, const ModelConfig& model) {
  return findLayer(model, *input.layer);
}

/// Gives each input in turn the simplest form that the model takes while the later ones may still
/// be anything. Where none is left, it goes back to the input before.
std::vector<GraphInput> simplestKinds(const NeuralNetwork& network) {
  constexpr int kMostDeadEnds = 100;
  std::vector<GraphInput> kinds;
  for (const std::string& name : network.config().input_layer_names()) {
    kinds.push_back({&name, ValueShape::Kind::Unknown, ValueShape::kUnknownLevels, false});
  }
  const std::vector<GraphInput> unknown = kinds;
  std::vector<int> tried(kinds.size());
  int deadEnds = 0;
  for (size_t input = 0; input < kinds.size();) {
    if (tried[input] == kForms) {
      if (deadEnds == 0) graphOf(network, unknown);  // for an error that no data could avoid
      require(input > 0 && ++deadEnds < kMostDeadEnds,
              "no kind of data was found that suits the input '{}'", *kinds[input].layer);
      kinds[input] = unknown[input];
      tried[input--] = 0;
      continue;
    }
    const auto [levels, kind] = std::div(tried[input]++, int{kKinds.size()});
    kinds[input] = {kinds[input].layer, kKinds[kind], levels, false};
    const PortConfig& port = layerOfInput(kinds[input], network.config()).port();
    if (port.type() == PortConfig::INT64 && kKinds[kind] != ValueShape::Kind::Ids) continue;
    try {
      graphOf(network, kinds);
      ++input;
    } catch (const Error&) {
      continue;
    }
  }
  return kinds;
}

/// A port may have several ids or rows for each sample, or fix the size of the batch.
int64_t rowsOfInput(const LayerConfig& layer, bool holdsIds, int64_t samples) {
  if (!layer.has_port()) return samples;
  Lengths dims(layer.port().dims().begin(), layer.port().dims().end());
  std::ranges::replace(dims, kFreeLength, samples);
  return productOf(dims) / (holdsIds ? 1 : static_cast<int64_t>(layer.size()));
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
  constexpr int64_t kMostSamples = 1 << 24;
  require(samples <= kMostSamples, "batch_size is {}; the limit is {}", samples, kMostSamples);
  const NeuralNetwork network(model, {.device = &dryDevice(), .trainable = false});
  const ModelConfig& config = network.config();
  Arguments batch;
  for (const GraphInput& input : simplestKinds(network)) {
    const LayerConfig& layer = layerOfInput(input, config);
    const int64_t rows = rowsOfInput(layer, input.kind == ValueShape::Kind::Ids, samples);
    require(rows <= kMostSamples, "input '{}' has {} rows; the limit is {}", layer.name(), rows,
            kMostSamples);
    std::vector<int64_t> offsets(rows + 1);
    std::iota(offsets.begin(), offsets.end(), 0);
    Argument& zeros = batch.emplace_back();
    const auto width = static_cast<int64_t>(layer.size());
    const Tensor ids = Tensor::of(std::vector<int64_t>(rows));
    if (input.kind == ValueShape::Kind::Sparse) {
      zeros.sparse = {.entries = Ragged(offsets), .columns = ids, .width = width};
    } else {
      zeros.value =
          input.kind == ValueShape::Kind::Ids ? ids : Tensor::zeros(dryDevice(), {rows, width});
    }
    if (input.sequenceLevels > 0) zeros.sequences = Ragged(offsets);
    if (input.sequenceLevels > 1) zeros.subSequences = Ragged(offsets);
  }
  return batch;
}

}  // namespace paddle
