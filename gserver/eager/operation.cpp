#include "gserver/eager/operation.h"

#include <mutex>

#include "gserver/eager/prepared.h"
#include "gserver/eager/recording.h"
#include "gserver/eager/runtime.h"
#include "gserver/eager/tape.h"
#include "gserver/layers/tensor/shapes.h"
#include "gserver/machines/input_checks.h"
#include "gserver/machines/model_builder.h"
#include "math/tensor_math.h"
#include "utils/error.h"

namespace paddle::eager {
namespace {

/// Past this the plans are made anew, so that ever new widths take no more memory.
constexpr size_t kMostPlans = 256;

int leadingAxes(const Variable& variable, const Operation::Input& input) {
  const int rank = variable.shape().rank();
  if (variable.type() == DType::Int64) return rank;
  if (input.rowAxes == Operation::Input::kAllButFirst) return std::min(rank, 1);
  require(rank >= input.rowAxes, "input '{}' has {} axes; expected at least {}", input.name, rank,
          input.rowAxes);
  return rank - input.rowAxes;
}

LayerConfig dataLayerFor(const Variable& variable, const Operation::Input& input) {
  const Lengths lengths = lengthsOf(variable.shape());
  const std::span row = std::span(lengths).subspan(leadingAxes(variable, input));
  LayerConfig layer;
  layer.set_name(input.name);
  layer.set_type("data");
  layer.set_size(variable.type() == DType::Int64 ? input.idRange
                                                 : std::max<int64_t>(1, productOf(row)));
  if (row.size() < 2 || row.size() > 4 || productOf(row) == 0) return layer;
  if (row.size() == 4) layer.set_depth(row[1]);
  layer.set_height(row.size() == 4 ? row[2] : row[1]);
  layer.set_width(row.size() == 2 ? 1 : row.back());
  return layer;
}

/// The axes of one row of a layer's output. `likeInput` is how many those of its input were.
Lengths rowLengths(const LayerConfig& layer, int64_t cols, int likeInput) {
  const auto depth = static_cast<int64_t>(std::max<uint64_t>(1, layer.depth()));
  const auto height = static_cast<int64_t>(layer.height());
  const auto width = static_cast<int64_t>(layer.width());
  const int64_t pixels = depth * height * width;
  if (pixels == 0 || cols % pixels != 0) return {cols};
  if (depth > 1 || likeInput == 4) return {cols / pixels, depth, height, width};
  if (likeInput == 2 && width == 1) return {cols / pixels, height};
  return {cols / pixels, height, width};
}

/// Not `make_shared`, whose memory would stay for as long as the tape's weak pointer does.
VariablePtr resultFrom(Argument data) { return std::make_unique<Variable>(std::move(data)); }

Tensor weightAs(const Parameter& needed, const Variable& weight) {
  const auto& dims = needed.config().dims();
  const Shape& shape = weight.shape();
  const bool comparesAxes = dims.size() == 2 && shape.rank() == 2 && needed.pattern() == nullptr &&
                            dims[0] > 1 && dims[1] > 1;
  if (weight.type() != DType::Float32 || shape.size() != needed.size() ||
      (comparesAxes && shape != needed.shape())) {
    fail("a weight is {} {}; such inputs need float32 {}", nameOf(weight.type()), shape.toString(),
         dims.empty() ? fmt::format("of {} values", needed.size())
                      : fmt::format("[{}]", fmt::join(dims, ", ")));
  }
  return weight.value().reshaped(needed.shape());
}

}  // namespace

struct Operation::Call {
  const Variables& operands;
  bool isTraining;
  bool passesSequences;

  std::shared_ptr<Prepared> prepared;
  Arguments inputs;
  std::vector<Shape> inputShapes;
  int64_t values = 0;
  bool isTaped = false;
  std::optional<Frame> frame;
  Arguments outputs;

  bool wants(size_t operand) const { return isTaping() && operands[operand]->wantsGradient(); }

  void forward() {
    // A trace leaves the statistics alone, and must come out the same each time.
    const bool trains = isTraining && Recording::current() == nullptr;
    const Forward call{.pass = trains ? PassType::Train : PassType::Test,
                       .expectsBackward = isTaped,
                       .random = nextRandom(),
                       .isTimed = false};
    compute(values, [&] {
      static std::mutex ofGrowingTables;  // which remember one batch's keys
      std::unique_lock lock(ofGrowingTables, std::defer_lock);
      if (!prepared->growingTables.empty()) lock.lock();
      prepared->keys.feed(inputs, PassType::Test);
      outputs = frame.emplace(prepared->plan, std::move(inputs), call).takeOutputs();
    });
    for (auto& [parameter, value] : frame->takeStatistics()) replaceStatistic(*parameter, value);
  }

  void replaceStatistic(const Parameter& parameter, const Tensor& value) const {
    const ParameterList& weights = prepared->weights;
    const auto place = std::ranges::find(weights, &parameter, &std::shared_ptr<Parameter>::get);
    Variable& weight = *operands.end()[place - weights.end()];
    weight.data.value = value.reshaped(weight.shape());
  }

  void finish(const Variables& results, Recording::Kind kind) {
    if (Recording* recording = Recording::current())
      recording->add(kind, operands, results, prepared);
    if (!isTaped) return;
    const Plan& plan = *prepared->plan;
    const auto entry = std::make_shared<TapeEntry>(prepared, std::move(*frame), values);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (plan.needsGradient[plan.inputs[i]]) entry->addInput(i, operands[i], inputShapes[i]);
    }
    for (size_t i = operands.size(); const auto& table : prepared->growingTables) {
      entry->addInput(i++, nullptr, table->shape());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (plan.needsGradient[plan.outputs[i]] && outputs[i].isDense()) {
        entry->addOutput(i, results[i], outputs[i].value.shape());
      }
    }
  }
};

Operation::Operation(const ModelConfig& layers, std::vector<Input> inputs,
                     std::vector<std::string> outputs, Outputs form)
    : config_(std::make_shared<const ModelConfig>(layers)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      form_(form) {
  require(!inputs_.empty() && layers.layers_size() > 0,
          "an operation has {} inputs and {} layers; expected at least one of each", inputs_.size(),
          layers.layers_size());
}

Operation::Operation(const ModelConfig& model, ParameterList parameters,
                     std::vector<std::string> outputs)
    : config_(std::make_shared<const ModelConfig>(model)),
      parameters_(std::move(parameters)),
      outputs_(std::move(outputs)),
      form_(Outputs::Rows) {
  for (const std::string& name : model.input_layer_names()) inputs_.push_back({name});
}

Variables Operation::run(const Variables& operands, bool isTraining) const {
  Call call{.operands = operands, .isTraining = isTraining, .passesSequences = true};
  try {
    start(call);
    call.forward();
    Variables results(call.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = resultOf(call, i);
    call.finish(results, Recording::Kind::Layers);
    return results;
  } catch (const Error& error) {
    failOn(operands, error.what());
  }
}

VariablePtr Operation::runTo(const Shape& shape, const Variables& operands,
                             const Variable* leader) const {
  Call call{.operands = operands, .isTraining = false, .passesSequences = false};
  start(call);
  call.forward();
  const Tensor value = reshapedWhole(call.outputs.front().value, shape);
  VariablePtr result = resultFrom(leader == nullptr ? Argument{value} : leader->data.with(value));
  call.finish({result}, Recording::Kind::OnTensors);
  return result;
}

/// Finds the plan, and views the operands as it reads them.
void Operation::start(Call& call) const {
  const Variables& operands = call.operands;
  require(operands.size() >= inputs_.size(), "it is given {} tensors; expected {} inputs first",
          operands.size(), inputs_.size());
  std::vector<int64_t> key;
  key.reserve(4 * operands.size());
  call.inputs.reserve(operands.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Variable& input = *operands[i];
    const int leading = leadingAxes(input, inputs_[i]);
    const Tensor rows = input.value().reshaped(rowsOf(input, i));
    const bool hasSequences = call.passesSequences && rows.rows() == input.shape().rows();
    Argument& seen =
        call.inputs.emplace_back(hasSequences ? input.data.with(rows) : Argument{rows});
    if (rows.type() == DType::Bool) seen.value = convertedTo(DType::Float32, rows);
    require(!call.passesSequences || rows.cols() > 0, "input '{}' has rows of no values",
            inputs_[i].name);
    key.insert(key.end(), {seen.holdsIds(), seen.sequenceLevels(), input.shape().rank() - leading});
    for (int axis = leading; axis < input.shape().rank(); ++axis)
      key.push_back(input.shape()[axis]);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    call.isTaped |= key.emplace_back(call.wants(i)) != 0;
    call.values += operands[i]->shape().size();
  }

  if (const auto known = plans_.find(key); known != plans_.end()) {
    call.prepared = known->second;
  } else {
    if (plans_.size() >= kMostPlans) plans_.clear();
    call.prepared = plans_.emplace(std::move(key), prepare(call)).first->second;
  }
  for (size_t i = 0; parameters_ && i < inputs_.size(); ++i) {
    checkInput(*call.prepared->inputLayers[i], call.inputs[i]);
  }
  for (const auto& needed : call.prepared->weights) {
    call.inputs.push_back({weightAs(*needed, *operands[call.inputs.size()])});
  }
  if (!call.isTaped) return;
  call.inputShapes.reserve(operands.size());
  for (Argument& input : call.inputs) {
    call.inputShapes.push_back(input.value.shape());
    // Backward and the optimizer trust the ids that forward checked, and an array can be refilled.
    if (input.holdsIds()) input.value = input.value.clone();
  }
}

Shape Operation::rowsOf(const Variable& variable, size_t input) const {
  const Shape& shape = variable.shape();
  if (variable.type() == DType::Int64) return {shape.size()};
  const int leading = leadingAxes(variable, inputs_[input]);
  int64_t rows = 1;
  int64_t cols = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) (axis < leading ? rows : cols) *= shape[axis];
  return {rows, cols};
}

ModelConfig Operation::configFor(const Variables& inputs) const {
  if (parameters_) return *config_;
  require(inputs.size() >= inputs_.size(), "it is given {} inputs; expected {}", inputs.size(),
          inputs_.size());
  ModelBuilder builder;
  for (size_t i = 0; i < inputs_.size(); ++i)
    builder.addLayer(dataLayerFor(*inputs[i], inputs_[i]));
  for (const LayerConfig& layer : config_->layers()) builder.addLayer(layer);
  return builder.finish();
}

std::shared_ptr<Prepared> Operation::prepare(const Call& call) const {
  ModelConfig model = configFor(call.operands);
  ParameterList parameters = parameters_.value_or(ParameterList());
  for (int i = 0; !parameters_ && i < model.parameters_size(); ++i) {
    require(!model.parameters(i).is_sparse(), "its weights cannot be is_sparse");
    parameters.push_back(placeholderFor(model.parameters(i)));
  }
  std::vector<Prepared::Operand> operands(call.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (i < inputs_.size()) operands[i] = {kindOf(call.inputs[i]), call.inputs[i].sequenceLevels()};
    operands[i].wantsGradient = call.wants(i);
  }
  std::vector<std::string> outputs = outputs_;
  if (outputs.empty()) outputs.push_back(model.layers().rbegin()->name());
  return std::make_shared<Prepared>(std::move(model), parameters, std::move(outputs), operands);
}

VariablePtr Operation::resultOf(const Call& call, size_t output) const {
  Argument result = call.outputs[output];
  require(!result.isEmpty(), "'{}' has no output", call.prepared->outputs[output]);
  if (result.sparse) result = result.with(toDense(result.sparse));

  Lengths lengths = {result.rows()};
  int rowAxes = 0;
  if (form_ != Outputs::Rows) {
    const Variable& first = *call.operands.front();
    const int leading = leadingAxes(first, inputs_.front());
    rowAxes = first.shape().rank() - leading;
    if (result.rows() == rowsOf(first, 0).rows()) {
      lengths = lengthsOf(first.shape());
      if (leading == 0) result = {result.value};
      if (leading > 0 && result.rows() != first.shape().rows())
        result = first.data.with(result.value);
      if (form_ == Outputs::SameShape && result.value.size() == first.shape().size()) {
        return resultFrom(result.with(reshapedWhole(result.value, first.shape())));
      }
      lengths.resize(leading);
    }
  }
  if (result.isDense() || result.width() != 1) {
    const Lengths row = rowLengths(*call.prepared->outputLayers[output], result.width(), rowAxes);
    lengths.insert(lengths.end(), row.begin(), row.end());
  }
  return resultFrom(result.with(reshapedWhole(result.value, Shape(lengths))));
}

void Operation::failOn(const Variables& operands, std::string_view problem) const {
  std::vector<std::string_view> types;
  for (const LayerConfig& layer : config_->layers()) types.push_back(layer.type());
  if (parameters_) types = {"the model"};
  const size_t shown = parameters_ ? std::min(inputs_.size(), operands.size()) : operands.size();
  fail("{} on {}: {}", fmt::join(types, " + "),
       describeShapes(Variables(operands.begin(), operands.begin() + shown)), problem);
}

}  // namespace paddle::eager
