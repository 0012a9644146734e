#include "convert/lower/draft.h"

#include <fmt/format.h>

#include "convert/lower/pieces.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/shorthands.h"
#include "math/tensor_math.h"

namespace paddle::convert {
namespace {

constexpr int kMostLayers = 100'000;
/// The size of a data layer whose ids no layer limits.
constexpr int64_t kAnyRange = kWidestRow - 1;

using Operator = std::function<Places(Draft&, const Node&)>;

Registry<Operator>& operators() {
  static Registry<Operator> all("operator");
  return all;
}

/// Commands and configs give a meaning to `@`, `:` and `,` in a name.
std::string plainName(std::string_view wish, std::string_view fallback) {
  constexpr size_t kLongestName = 200;
  wish.remove_prefix(std::min(wish.find_first_not_of('/'), wish.size()));
  std::string name(wish.empty() ? fallback : wish.substr(0, kLongestName));
  const auto isOdd = [](unsigned char c) {
    return std::isalnum(c) == 0 && std::string_view("./-").find(char(c)) == std::string_view::npos;
  };
  std::ranges::replace_if(name, isOdd, '_');
  return name;
}

void setPort(LayerConfig& layer, const std::string& name, const ValueInfo& value) {
  PortConfig& port = *layer.mutable_port();
  port.set_name(name);
  port.mutable_dims()->Add(value.dims.begin(), value.dims.end());
  if (value.type == DType::Int64) port.set_type(PortConfig::INT64);
  if (value.type == DType::Bool) port.set_type(PortConfig::BOOL);
}

/// Where a row begins: after the free axis or, with none, after the first.
int firstAxisOfRow(const Lengths& dims) {
  const auto free = std::ranges::find(dims, kFreeLength);
  return static_cast<int>(free != dims.end() ? free - dims.begin() + 1 : dims.empty() ? 0 : 1);
}

/// A parameter holds floats, which are exact for 24 bits.
Place idsInLayer(Draft& draft, const Place& ids) {
  constexpr int64_t kBase = int64_t{1} << 24;
  std::vector<int64_t> rest = ids.stored->data.toVector<int64_t>();
  std::vector<float> digits;
  digits.reserve(rest.size());
  for (int64_t& id : rest) {
    digits.push_back(static_cast<float>(id % kBase));
    id /= kBase;
  }
  Place low = apply(draft, "to_ids", {constantOf(Tensor::of(digits), ids.dims)});
  if (std::ranges::count(rest, 0) == std::ssize(rest)) return low;
  const Place high = idsInLayer(draft, constantOf(Tensor::of(rest), ids.dims));
  return apply(draft, "add", {apply(draft, "multiply", {high, numberLike(high, kBase)}), low});
}

}  // namespace

bool registerOperatorOfMany(const std::string& op, Operator lower) {
  return operators().add(op, std::move(lower));
}

bool registerOperator(const std::string& op, std::function<Place(Draft&, const Node&)> lower) {
  return operators().add(op, [lower = std::move(lower)](Draft& draft, const Node& node) {
    return Places{lower(draft, node)};
  });
}

std::string Draft::Names::claim(const std::string& wish) {
  std::string name = wish;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", wish, ++suffixes_[wish] + 1);
  return name;
}

Draft::Draft(const Graph& graph, const Values& weights)
    : graph_(graph), readerCounts_(readCountsOf(graph.body)) {
  require(!graph.body.inputs.empty(), "the model has no input; expected at least one");
  for (const Value& weight : weights) {
    if (productOf(weight->dims) > 0) declare(weight, weight->name);
  }
  for (const Value& input : graph.body.inputs) {
    inContext(fmt::format("input '{}'", input->name), [&] { addInput(input); });
  }
}

void Draft::addInput(const Value& input) {
  const Lengths& dims = input->dims;
  const std::span row = std::span(dims).subspan(firstAxisOfRow(dims));
  LayerConfig layer;
  layer.set_name(layerNames_.claim(plainName(input->name, "input")));
  layer.set_type("data");
  layer.set_size(input->type == DType::Int64 ? kAnyRange : productOf(row));
  if (input->type != DType::Int64 && (row.size() == 3 || row.size() == 4)) {
    if (row.size() == 4) layer.set_depth(row[1]);
    layer.set_height(row[row.size() - 2]);
    layer.set_width(row.back());
  }
  setPort(layer, input->name, *input);
  model_.config.add_input_layer_names(layer.name());
  Place place = addNamed(std::move(layer), dims);
  place.holdsIds = input->type == DType::Int64;
  ValueShape& shape = layers_.at(place.layer).shape;
  shape.kind = place.holdsIds ? ValueShape::Kind::Ids : ValueShape::Kind::Dense;
  shape.sequenceLevels = 0;
  define(input, std::move(place));
}

void Draft::lower(const Block& block) {
  const std::string outer = stem_;
  for (const Node& node : block.nodes) {
    inContext(fmt::format("node '{}' ({})", node.name, node.op), [&] { lower(node); });
  }
  stem_ = outer;
}

void Draft::lower(const Node& node) {
  stem_ = plainName(node.name, node.op);
  const int first = model_.config.layers_size();
  Places results = operators().get(node.op)(*this, node);
  const bool isPlain = results.size() == 1 && node.blocks.empty();
  if (isPlain && model_.config.layers_size() > first) nameAfterNode(results.front());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    results.at(i).isUnshared &= isPlain;
    define(node.outputs[i], std::move(results[i]));
  }
}

/// No layer reads the last one yet, so it can take another name.
void Draft::nameAfterNode(Place& result) {
  LayerConfig& last = *model_.config.mutable_layers()->rbegin();
  if (last.name() != result.layer) return;
  layerNames_.release(last.name());
  auto entry = layers_.extract(last.name());
  last.set_name(entry.key() = result.layer = layerNames_.claim(stem_));
  layers_.insert(std::move(entry));
}

Place Draft::operator[](const Value& value) const {
  if (!value) return {};
  if (const auto found = places_.find(value); found != places_.end()) return found->second;
  require(value->data || value->weight, "the value '{}' is read before it is made", value->name);
  return {.stored = value, .dims = value->dims, .holdsIds = value->type == DType::Int64};
}

void Draft::define(const Value& value, Place place) {
  place.dims = value->dims;
  place.isUnshared &= readerCounts_[value] == 1;
  places_[value] = std::move(place);
}

Place Draft::add(LayerConfig layer, Lengths dims) {
  const std::string& role = layer.name().empty() ? layer.type() : layer.name();
  layer.set_name(layerNames_.claim(stem_ + "." + plainName(role, "")));
  return addNamed(std::move(layer), std::move(dims));
}

Place Draft::addNamed(LayerConfig layer, Lengths dims) {
  require(model_.config.layers_size() < kMostLayers, "a model may have {} layers at most",
          kMostLayers);
  LayerConfig complete = layer;
  expandShorthands(complete, layerTypes().get(layer.type()), "");
  std::vector<ValueShape> inputs;
  for (const LayerInputConfig& input : complete.inputs()) {
    inputs.push_back(
        shapeOf({.layer = input.input_layer_name(), .argument = input.input_layer_argument()}));
  }
  Inference inferred = infer(complete, std::move(inputs));
  layers_[layer.name()] = {model_.config.layers_size(), inferred.output,
                           std::move(inferred.moreOutputs)};
  Place place{.layer = layer.name(),
              .dims = std::move(dims),
              .holdsIds = inferred.output.kind == ValueShape::Kind::Ids,
              .isUnshared = true};
  *model_.config.add_layers() = std::move(layer);
  return place;
}

void Draft::connect(LayerConfig& layer, const Place& place) {
  if (place.stored && place.holdsIds) return connect(layer, idsInLayer(*this, place));
  LayerInputConfig& input = *layer.add_inputs();
  input.set_input_layer_name(place.stored ? model_.config.layers(0).name() : place.layer);
  if (!place.argument.empty()) input.set_input_layer_argument(place.argument);
  if (place.stored) input.set_input_parameter_name(parameterOf(place));
  input.mutable_dims()->Add(place.dims.begin(), place.dims.end());
  if (place.dims.empty()) input.add_dims(1);
}

ParameterConfig& Draft::declare(const Value& stored, const std::string& wish) {
  parameters_[stored] = model_.config.parameters_size();
  ParameterConfig& parameter = *model_.config.add_parameters();
  parameter.set_name(parameterNames_.claim(wish));
  parameter.set_size(productOf(stored->dims));
  const WeightInfo info = stored->weight.value_or(WeightInfo{.isTrained = false});
  if (!info.isTrained) parameter.set_is_static(true);
  if (info.learningRate != 1) parameter.set_learning_rate(info.learningRate);
  if (stored->data) {
    model_.values[parameter.name()] = convertedTo(DType::Float32, stored->data);
  } else {
    parameter.set_initial_mean(info.initialMean);
    parameter.set_initial_std(info.initialStd);
  }
  return parameter;
}

ParameterConfig& Draft::declarationOf(const Value& stored) {
  if (const auto found = parameters_.find(stored); found != parameters_.end()) {
    return *model_.config.mutable_parameters(found->second);
  }
  require(productOf(stored->dims) > 0, "it reads a stored tensor of the shape {}; expected values",
          textOfLengths(stored->dims));
  std::string wish = stem_ + ".constant";
  std::ranges::replace(wish, '/', '_');  // it may become the name of a file
  return declare(stored, wish);
}

std::string Draft::parameterOf(const Place& place, const Lengths& dims) {
  if (!place.stored) return "";
  ParameterConfig& parameter = declarationOf(place.stored);
  if (parameter.dims().empty()) parameter.mutable_dims()->Add(dims.begin(), dims.end());
  return dims.empty() || std::ranges::equal(parameter.dims(), dims) ? parameter.name() : "";
}

std::string Draft::statisticOf(const Place& place) {
  if (!place.stored) return "";
  // Training moves it, so a constant that others may read will not do.
  const Place own = place.stored->weight ? place : constantOf(place.stored->data, place.dims);
  std::string name = parameterOf(own, {1, productOf(own.dims)});
  if (name.empty()) return name;
  declarationOf(own.stored).set_is_static(true);
  declarationOf(own.stored).set_is_shared(true);
  return name;
}

void Draft::settleRange(const Place& ids, int64_t range) {
  if (ids.stored || layerOf(ids).type() != "data") return;
  int64_t& size = layers_.at(ids.layer).shape.size;
  if (size == kAnyRange) layerOf(ids).set_size(size = range);
}

const ValueShape& Draft::shapeOf(const Place& place) const {
  const Entry& entry = layers_.at(place.layer);
  return place.argument.empty() ? entry.shape : entry.moreShapes.at(place.argument);
}

LayerConfig& Draft::layerOf(const Place& place) {
  return *model_.config.mutable_layers(layers_.at(place.layer).index);
}

void Draft::addOutput(const std::string& name, const Value& value) {
  stem_ = plainName(name, "output");
  Place place = (*this)[value];
  if (place.stored || !place.argument.empty() || layerOf(place).has_port()) {
    place = copied(*this, place);
    nameAfterNode(place);
  }
  setPort(layerOf(place), name, *value);
  // Reports sum the output layers, and `predict` finds a port wherever it is.
  if (graph_.losses.empty()) model_.config.add_output_layer_names(place.layer);

  const auto loss = graph_.losses.find(name);
  if (loss != graph_.losses.end()) addCost(place, loss->second);
}

/// A source's loss is that of the batch, and a cost that of a sample. So each sample gets the whole
/// loss, which reports then show.
void Draft::addCost(Place loss, double weight) {
  loss = asFloats(*this, loss);
  if (productOf(loss.dims) != 1) loss = reduced(*this, "sum", loss, {});
  const Place input = (*this)[graph_.body.inputs.front()];
  const int64_t samples = input.dims.empty() ? 1 : input.dims[firstAxisOfRow(input.dims) - 1];
  loss = expanded(*this, loss.as({}), {samples, 1}, samples == kFreeLength ? input : Place());
  LayerConfig cost = ordinaryLayer("sum_cost", {inRows(*this, loss, 1)});
  cost.set_name("cost");
  if (weight != 1) cost.set_coeff(weight);
  model_.config.add_output_layer_names(add(std::move(cost), {}).layer);
}

LoweredModel Draft::finish() {
  for (size_t i = 0; i < graph_.outputNames.size(); ++i) {
    const std::string& name = graph_.outputNames[i];
    inContext(fmt::format("output '{}'", name), [&] { addOutput(name, graph_.body.outputs[i]); });
  }
  return std::move(model_);
}

}  // namespace paddle::convert
