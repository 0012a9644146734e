#include "gserver/layers/cost/sampled_cost.h"

#include <algorithm>

#include "gserver/layers/weights_first.h"
#include "parameter/row_window.h"

namespace paddle {
namespace {

using E = const Expr&;

int countFeatures(const Inference& layer) {
  return static_cast<int>(
      std::ranges::count_if(layer.weights, [](const auto& table) { return table.has_value(); }));
}

Tensor asColumn(const Tensor& values) { return values.reshaped({values.size(), 1}); }

/// Each row's weight, repeated for each of its questions.
Operand spreadWeight(const Operand& weight, const Tensor& rows) {
  if (!weight.tensor) return weight;
  const Tensor repeated = Tensor::empty(rows.device(), {rows.size(), 1});
  gatherRows(weight.tensor, rows, repeated);
  return repeated;
}

}  // namespace

void Questions::ask(int64_t unit, bool answer, float prior) {
  rows.push_back(std::ssize(offsets) - 1);
  units.push_back(unit);
  answers.push_back(answer ? 1 : 0);
  priors.push_back(prior);
}

int64_t SampledCost::inferClasses(Inference& layer, int label, int64_t fewest) {
  if (!layer.config.has_num_classes()) layer.config.set_num_classes(layer.inputs[label].size);
  const int64_t classes = layer.config.num_classes();
  require(classes >= fewest, "num_classes is {}; expected {} or more", classes, fewest);
  return classes;
}

void SampledCost::inferTables(Inference& layer, int label, int64_t units) {
  inferCost(layer, label + 1);
  for (int i = 0; i < label; ++i) {
    layer.weights[i] = ParameterSpec::matrix(units, layer.dense(i).size);
  }
  layer.bias = ParameterSpec::matrix(1, units, {{0, 0}});
}

ValueId SampledCost::add(std::shared_ptr<SampledCost> step, const Inference& layer,
                         Lowering& graph) {
  std::vector<ValueId> operands(layer.inputCount());
  for (int i = 0; i < layer.inputCount(); ++i) operands[i] = graph.input(i);
  for (int i = 0; i < step->featureCount_; ++i) {
    operands.push_back(graph.weight(i));
    const RowWindow* window = windowOf(graph.parameter(i));
    step->fetched_.push_back(window != nullptr && window->fetch ? &graph.parameter(i) : nullptr);
  }
  if (const auto bias = graph.bias()) operands.push_back(*bias);
  return graph.add(std::make_shared<WeightsFirst>(std::move(step), layer.inputCount()),
                   std::move(operands));
}

SampledCost::SampledCost(const Inference& layer, const Term& cost, const Term& slope)
    : Cost(layer, countFeatures(layer) + 1),
      featureCount_(countFeatures(layer)),
      firstTable_(layer.inputCount()),
      classes_(layer.config.num_classes()),
      cost_(Formula::of(
          [&](E z, E answer, E prior, E weight) { return weight * cost(z, answer, prior); })),
      slope_(Formula::of([&](E z, E answer, E prior, E weight, E coeff) {
        return coeff * weight * slope(z, answer, prior);
      })) {
  if (layer.config.has_bias_parameter_name()) bias_ = firstTable_ + featureCount_;
}

void SampledCost::addTable(int feature, const Questions& asked, Forward& call,
                           SampledMemo& memo) const {
  Tensor table = call[firstTable_ + feature];
  Tensor units = memo.units;
  if (const Parameter* remote = fetched_[feature]) {
    const RowWindow& window = *windowOf(*remote);
    window.fetch(units);
    table = remote->value();
    units = window.rowsOf(units);
  }
  memo.features.push_back(call[feature]);
  memo.tables.push_back(table);
  memo.patterns.push_back({Ragged(asked.offsets).to(call.device()), units, {}, table.rows()});
}

Tensor SampledCost::scoresOf(const SampledMemo& memo, const Forward& call) const {
  Tensor scores = sampledProduct(memo.patterns[0], memo.features[0], memo.tables[0]);
  for (int i = 1; i < featureCount_; ++i) {
    copy(sampledProduct(memo.patterns[i], memo.features[i], memo.tables[i]), addTo(scores));
  }
  if (bias_) gatherRows(asColumn(call[*bias_]), memo.units, addTo(scores));
  return scores;
}

SampledMemo SampledCost::forward(Forward& call) const {
  Device& device = call.device();
  const Questions asked = questionsFor(call.operands[featureCount_], call.random);
  const Tensor rows = Tensor::of(asked.rows).to(device);
  SampledMemo memo{Tensor::of(asked.units).to(device)};
  for (int i = 0; i < featureCount_; ++i) addTable(i, asked, call, memo);
  memo.operands = {scoresOf(memo, call), Tensor::of(asked.answers).to(device),
                   Tensor::of(asked.priors).to(device), spreadWeight(weightOf(call), rows),
                   coeff()};

  const Tensor terms = Tensor::empty(device, {rows.size(), 1});
  map(cost_, memo.operands, {terms});
  const Tensor& costs = call.newOutput(1);
  fill(costs, 0);
  scatterAddRows(terms, rows, costs);
  return memo;
}

void SampledCost::backward(const SampledMemo& memo, Backward& call) const {
  const Tensor slope = Tensor::empty(memo.units.device(), {memo.units.size(), 1});
  map(slope_, memo.operands, {slope});
  for (int i = 0; i < featureCount_; ++i) {
    const SparseRows slopes = memo.patterns[i].with(slope);
    if (call.wants(i)) multiplySparse(slopes, memo.tables[i], call.gradient(i));
    if (call.wants(firstTable_ + i)) {
      addTransposedProduct(slopes, memo.features[i], call.gradients[firstTable_ + i]->sum());
    }
  }
  if (bias_ && call.wants(*bias_)) {
    scatterAddRows(slope, memo.units, asColumn(call.gradients[*bias_]->sum()));
  }
}

}  // namespace paddle
