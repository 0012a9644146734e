#include "gserver/eager/traced_run.h"

#include <cmath>
#include <ranges>

#include "gserver/eager/prepared.h"
#include "gserver/eager/runtime.h"
#include "gserver/layers/selection.h"
#include "math/tensor_math.h"
#include "utils/error.h"

namespace paddle::eager {
namespace {

using Kind = Recording::Kind;

/// Tells a trace what would be trained, whatever the caller's own mode.
class AlwaysTaping {
 public:
  AlwaysTaping() : before_(setTaping(true)) {}
  AlwaysTaping(const AlwaysTaping&) = delete;
  ~AlwaysTaping() { setTaping(before_); }

 private:
  bool before_;
};

Variables repeated(const Variables& example, int times) {
  Variables all;
  for (const VariablePtr& input : example) {
    require(input->shape().rank() > 0 && input->shape().size() > 0,
            "an example has the shape {}; expected a batch, along its first axis",
            input->shape().toString());
    const Tensor& value = input->value();
    Argument batch = input->data;
    if (times > 1) {
      const Shape each = value.shape().withRows(value.rows() * times);
      const Tensor flat = value.reshaped({value.size()});
      const Tensor ids = Tensor::empty(cpu(), {value.rows()}, DType::Int64);
      batch = stackSamples(Arguments(times, input->data.with(ids)))
                  .with(packedCopy(broadcastView(flat, {times, flat.size()})).reshaped(each));
    }
    all.push_back(std::make_shared<Variable>(batch));
  }
  return all;
}

const TensorConfig& optionsOf(const Recording::Event& event) {
  return event.prepared->outputLayers.front()->tensor();
}

std::string typeOf(const Recording::Event& event) {
  return event.prepared ? event.prepared->outputLayers.front()->type() : "detach";
}

/// What must not depend on the batch.
std::string essenceOf(const Recording::Event& event) {
  std::string text = fmt::format("{} {} ", static_cast<int>(event.kind), event.operands.size());
  if (event.kind == Kind::Layers) text += event.prepared->config.SerializeAsString();
  if (event.kind == Kind::OnTensors) text += typeOf(event) + optionsOf(event).SerializeAsString();
  return text;
}

}  // namespace

TracedRun::TracedRun(const TracedFunction& function, const Variables& example)
    : once_(record(function, repeated(example, 1))),
      twice_(record(function, repeated(example, 2))) {
  require(!once_.results.empty(), "it returns no tensor");
  require(
      once_.events.size() == twice_.events.size() && once_.results.size() == twice_.results.size(),
      "it takes {} steps for the example and {} for twice as many samples; expected no loop "
      "over the batch, and no choice by it",
      once_.events.size(), twice_.events.size());
  pair(once_.inputs, twice_.inputs);
  for (const VariablePtr& input : once_.inputs) fromInputs_.insert(input.get());
  for (size_t i = 0; i < once_.events.size(); ++i) {
    const Event& event = once_.events[i];
    require(essenceOf(event) == essenceOf(twice_.events[i]),
            "the settings of a {} on {} depend on the size of the batch", typeOf(event),
            describeShapes(event.operands));
    pair(event.operands, twice_.events[i].operands);
    pair(event.results, twice_.events[i].results);
    const bool isFromInputs = std::ranges::any_of(
        event.operands, [&](const VariablePtr& operand) { return dependsOnInputs(*operand); });
    for (const VariablePtr& result : event.results) {
      makers_[result.get()] = &event;
      if (isFromInputs) fromInputs_.insert(result.get());
    }
  }
  for (const VariablePtr& result : once_.results) {
    require(dependsOnInputs(*result), "a result, {}, is not computed from the inputs by tensors",
            describeShapes({result}));
    const Lengths dims = dimsOf(*result);
    if (!dims.empty() && dims.front() == kFreeLength) {
      outputs_.push_back(result);
      continue;
    }
    require(productOf(dims) == 1,
            "a result is {}; expected the batch along its first axis, or one number as a loss",
            textOfLengths(dims));
    addCostTerms(result);
  }
  findNeeded();
}

TracedRun::Run TracedRun::record(const TracedFunction& function, Variables inputs) {
  const AlwaysTaping taping;
  Recording recording(inputs);
  Variables results = function(inputs);
  return {std::move(inputs), std::move(results), recording.takeEvents()};
}

void TracedRun::pair(const Variables& own, const Variables& twins) {
  for (size_t i = 0; i < own.size(); ++i) twins_.emplace(own[i].get(), twins[i]);
}

Lengths TracedRun::dimsOf(const Variable& variable) const {
  Lengths dims = lengthsOf(variable.shape());
  const Shape& twice = twinOf(variable)->shape();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (twice[axis] != dims[axis]) dims[axis] = kFreeLength;
  }
  require(twice.rank() == std::ssize(dims) && std::ranges::count(dims, kFreeLength) <= 1,
          "a tensor is {}, and {} for twice as many samples; expected the batch along one axis",
          variable.shape().toString(), twice.toString());
  return dims;
}

const TracedRun::Event* TracedRun::makerOf(const Variable& variable) const {
  const auto found = makers_.find(&variable);
  return found == makers_.end() ? nullptr : found->second;
}

VariablePtr TracedRun::sourceOf(VariablePtr variable) const {
  for (const Event* maker = makerOf(*variable); maker != nullptr && maker->kind == Kind::Alias;
       maker = makerOf(*variable)) {
    variable = maker->operands.front();
  }
  return variable;
}

std::optional<double> TracedRun::numberOf(const VariablePtr& variable) const {
  const bool isConstant = makerOf(*variable) == nullptr && !dependsOnInputs(*variable) &&
                          variable->stopsGradient &&
                          dynamic_cast<const Weight*>(variable.get()) == nullptr;
  if (!isConstant || variable->shape().size() != 1 ||
      !areClose(variable->value(), twinOf(*variable)->value())) {
    return std::nullopt;
  }
  if (variable->type() == DType::Int64) return variable->value().toVector<int64_t>().front();
  return convertedTo(DType::Float32, variable->value()).toVector<float>().front();
}

void TracedRun::addCostTerms(const VariablePtr& loss) {
  constexpr int kMostSteps = 10'000;
  const bool trains = std::ranges::any_of(once_.results, &Variable::wantsGradient);
  std::vector<CostTerm> waiting = {{loss, 1}};
  for (int step = 0; !waiting.empty(); ++step) {
    require(step < kMostSteps, "the loss has more than {} terms", kMostSteps);
    const bool isDetached = trains && waiting.back().values->stopsGradient;
    const CostTerm term{sourceOf(waiting.back().values), isDetached ? 0 : waiting.back().factor};
    waiting.pop_back();
    if (const std::vector<CostTerm> parts = partsOf(term); !parts.empty()) {
      waiting.insert(waiting.end(), parts.rbegin(), parts.rend());
      continue;
    }
    require(dependsOnInputs(*term.values) && productOf(dimsOf(*term.values)) == kFreeLength,
            "a part of the loss is no sum or mean over the samples. For a penalty on weights, "
            "give them a decay_rate");
    costTerms_.push_back(term);
  }
}

/// Empty unless the sum of its values is a weighted sum of those of others.
std::vector<TracedRun::CostTerm> TracedRun::partsOf(const CostTerm& term) const {
  const Event* maker = makerOf(*term.values);
  if (maker == nullptr || maker->kind != Kind::OnTensors) return {};
  const std::string& function = optionsOf(*maker).function();
  const VariablePtr& first = maker->operands.front();
  const VariablePtr& last = maker->operands.back();
  if (function == "sum") return {{first, term.factor}};
  if (function == "negative") return {{first, -term.factor}};
  if (function == "mean") {
    // The trainer sums over the batch, so the mean over that axis is left to its learning rate.
    const Lengths dims = dimsOf(*first);
    const auto free = std::ranges::find(dims, kFreeLength);
    const bool losesBatch = free != dims.end() && productOf(dimsOf(*term.values)) != kFreeLength;
    const int64_t batch = losesBatch ? first->shape()[static_cast<int>(free - dims.begin())] : 1;
    const auto share = double(batch * term.values->shape().size()) / double(first->shape().size());
    return {{first, term.factor * share}};
  }
  if (function == "multiply" && numberOf(first)) return {{last, term.factor * *numberOf(first)}};
  if (const auto number = numberOf(last)) {
    if (function == "multiply") return {{first, term.factor * *number}};
    if (function == "divide") return {{first, term.factor / *number}};
  }
  const bool isPlainSum = function == "add" && dimsOf(*first) == dimsOf(*last) &&
                          makerOf(*first) != nullptr && makerOf(*last) != nullptr;
  return isPlainSum ? std::vector<CostTerm>{{first, term.factor}, {last, term.factor}}
                    : std::vector<CostTerm>();
}

void TracedRun::findNeeded() {
  std::unordered_set<const Event*> wanted;
  for (const VariablePtr& output : outputs_) wanted.insert(makerOf(*output));
  for (const CostTerm& term : costTerms_) wanted.insert(makerOf(*term.values));
  for (const Event& event : std::views::reverse(once_.events)) {
    if (!wanted.contains(&event)) continue;
    needed_.push_back(&event);
    for (size_t i = 0; i < inputCountOf(event); ++i) wanted.insert(makerOf(*event.operands[i]));
  }
  std::ranges::reverse(needed_);
}

bool areClose(const Tensor& a, const Tensor& b) {
  constexpr float kTolerance = 1e-3F;
  if (a.size() != b.size()) return false;
  if (a.type() == DType::Int64 || b.type() == DType::Int64) {
    return a.type() == b.type() && a.toVector<int64_t>() == b.toVector<int64_t>();
  }
  const std::vector<float> first = convertedTo(DType::Float32, a).toVector<float>();
  float scale = 0;
  for (const float x : first) scale = std::isfinite(x) ? std::max(scale, std::abs(x)) : scale;
  return std::ranges::equal(
      first, convertedTo(DType::Float32, b).toVector<float>(), [&](float x, float y) {
        return x == y || std::abs(x - y) <= kTolerance * scale || (std::isnan(x) && std::isnan(y));
      });
}

size_t inputCountOf(const Recording::Event& event) {
  return event.kind == Kind::Layers ? event.prepared->inputLayers.size() : event.operands.size();
}

}  // namespace paddle::eager
