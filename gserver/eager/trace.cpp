#include "gserver/eager/trace.h"

#include <algorithm>

#include "gserver/eager/id_ranges.h"
#include "gserver/eager/prepared.h"
#include "gserver/eager/trace_draft.h"
#include "gserver/layers/definition.h"
#include "math/tensor_math.h"
#include "proto/trainer_config.pb.h"
#include "utils/logging.h"

namespace paddle::eager {
namespace {

using Event = Recording::Event;
using Kind = Recording::Kind;
using Place = TraceDraft::Place;

/// A batch of any size, of the rows of a data layer.
Lengths rowsOf(const LayerConfig& data) {
  const auto size = static_cast<int64_t>(data.size());
  if (data.height() == 0) return {kFreeLength, size};
  Lengths dims = {static_cast<int64_t>(data.height()), static_cast<int64_t>(data.width())};
  if (data.has_depth()) dims.insert(dims.begin(), static_cast<int64_t>(data.depth()));
  dims.insert(dims.begin(), {kFreeLength, size / productOf(dims)});
  return dims;
}

/// Writes the events of a run as layers.
class Tracer {
 public:
  Tracer(const TracedRun& run, const NamedVariables& example, const NamedVariables& names)
      : run_(run), draft_(names), ranges_(run) {
    for (const auto& [values, factor] : run.costTerms()) factors_[values.get()] += factor;
    for (size_t i = 0; i < example.size(); ++i) addData(example[i].first, *run.inputs()[i]);
    for (const Event* event : run.events()) add(*event);
    for (const auto& term : run.costTerms()) addCost(term.values);
    for (const VariablePtr& output : run.outputs()) addOutput(output);
  }

  Model finish() const { return draft_.finish(); }
  /// The layer of each of the run's outputs.
  const std::vector<std::string>& outputs() const { return outputs_; }

 private:
  void addData(const std::string& name, const Variable& input) {
    const Shape& shape = input.shape();
    LayerConfig layer;
    layer.set_name(name);
    layer.set_type("data");
    layer.set_size(input.type() == DType::Int64 ? ranges_.of(input) : shape.cols());
    if (input.type() != DType::Int64 && (shape.rank() == 4 || shape.rank() == 5)) {
      if (shape.rank() == 5) layer.set_depth(shape[2]);
      layer.set_height(shape[shape.rank() - 2]);
      layer.set_width(shape[shape.rank() - 1]);
    }
    places_[&input] = draft_.add(layer, false);
  }

  void add(const Event& event) {
    if (event.kind == Kind::Layers) return addLayers(event);
    if (event.kind == Kind::OnTensors) return addOnTensors(event);
    const Variable& result = *event.results.front();
    places_[&result] = event.kind == Kind::Alias ? operandOf(event, 0) : regrouped(event);
  }

  Place placeOf(const VariablePtr& variable) {
    if (const auto known = places_.find(variable.get()); known != places_.end())
      return known->second;
    return places_[variable.get()] = constant(variable);
  }

  /// What the eager run kept the gradient from, the model does too.
  Place operandOf(const Event& event, size_t operand) {
    const VariablePtr& variable = event.operands[operand];
    Place place = placeOf(variable);
    require(event.kind == Kind::Alias || !costs_.contains(place.layer),
            "the result of the cost '{}' is computed with; in a config it can only be summed, "
            "averaged, and scaled by a number",
            place.layer);
    if (!place.learns || !event.stopsGradient[operand]) return place;
    return apply("detach", place, run_.dimsOf(*variable));
  }

  Place apply(const std::string& function, const Place& place, const Lengths& dims) {
    return draft_.add(draft_.tensorLayer("elementwise", function, {{place, dims}}), false);
  }

  /// A weight, or a tensor that the function made without its inputs.
  Place constant(const VariablePtr& variable) {
    const Lengths dims = run_.dimsOf(*variable);
    Place place{.stored = variable, .learns = variable->wantsGradient()};
    if (productOf(dims) == kFreeLength) {
      place = repeatedForBatch(variable, dims);
    } else {
      require(areClose(variable->value(), run_.twinOf(*variable)->value()),
              "a constant, {}, is another for twice as many samples. It may be random, or come "
              "from values that were read; in place of dividing by the batch's size, use mean()",
              describeShapes({variable}));
    }
    if (variable->type() != DType::Int64) return place;
    const Tensor& ids = variable->value();
    require(areClose(ids, convertedTo(DType::Int64, convertedTo(DType::Float32, ids))),
            "a constant has integers that a parameter cannot hold; expected at most 2^24");
    return apply("to_ids", place, dims);
  }

  /// Such as a first state of zeros: one row is kept, and an input says how many are needed.
  Place repeatedForBatch(const VariablePtr& variable, const Lengths& dims) {
    const Tensor row =
        variable->value().rowRange(0, std::min<int64_t>(1, variable->shape().rows()));
    const Tensor& twice = run_.twinOf(*variable)->value();
    const auto input =
        std::ranges::find(run_.inputs(), variable->shape().rows(),
                          [](const VariablePtr& one) { return one->shape().rows(); });
    require(dims.front() == kFreeLength && input != run_.inputs().end() &&
                twice.rows() == 2 * variable->shape().rows() &&
                areClose(twice, packedCopy(broadcastView(row, twice.shape()))),
            "a constant, {}, depends on the size of the batch; expected the same row for each row "
            "of an input",
            describeShapes({variable}));
    LayerConfig first = draft_.tensorLayer(
        "slice", "", {{placeOf(*input), {kFreeLength, (*input)->shape().cols()}}});
    first.mutable_tensor()->add_axes(1);
    first.mutable_tensor()->add_starts(0);
    first.mutable_tensor()->add_ends(1);
    const Place column = apply("to_float", draft_.add(first, false), {kFreeLength, 1});
    return draft_.add(draft_.tensorLayer("elementwise", "broadcast",
                                         {{{.stored = variableOf(row)}, {row.size()}},
                                          {column, {kFreeLength, 1}}}),
                      false);
  }

  LayerConfig reshapeLayer(const Place& place, const Variable& variable, const Lengths& dims) {
    LayerConfig layer = draft_.tensorLayer("reshape", "", {{place, run_.dimsOf(variable)}});
    layer.mutable_tensor()->mutable_dims()->Add(dims.begin(), dims.end());
    if (variable.type() == DType::Int64) layer.set_size(ranges_.of(variable));
    return layer;
  }

  /// The variable as the rows of `dims`; for ids, with the range `range` if that is above 1.
  Place asRows(const Place& place, const Variable& variable, const Lengths& dims, int64_t range) {
    const bool holdsIds = variable.type() == DType::Int64;
    if (!place.stored && place.argument.empty()) {
      const ValueShape& shape = draft_.builder().shapeOf(place.layer);
      const bool hasImage =
          dims.size() < 4 || (shape.height == dims.rbegin()[1] && shape.width == dims.back());
      const bool hasWidth = shape.size == productOf(std::span(dims).subspan(1));
      if (holdsIds ? range <= 1 || shape.size == range : hasWidth && hasImage) return place;
    }
    LayerConfig layer = reshapeLayer(place, variable, dims);
    if (holdsIds && range > 1) layer.set_size(range);
    return draft_.add(layer, place.learns);
  }

  Place regrouped(const Event& event) {
    const Variable& result = *event.results.front();
    int64_t length = 0;
    for (const VariablePtr& batch : {event.results.front(), run_.twinOf(result)}) {
      const Ragged& sequences = batch->data.sequences;
      for (int64_t i = 0; sequences && i < sequences.count(); ++i) {
        if (length == 0) length = sequences.length(i);
        require(length > 0 && sequences.length(i) == length && !batch->data.subSequences,
                "with_lengths makes sequences; expected them all of one fixed length, or else "
                "sequences that come with an input");
      }
    }
    const Place place = operandOf(event, 0);
    LayerConfig layer =
        reshapeLayer(place, *event.operands.front(), {kFreeLength, result.shape().cols()});
    layer.mutable_tensor()->add_steps(length);
    return draft_.add(layer, place.learns);
  }

  void addOnTensors(const Event& event) {
    const LayerConfig& recorded = *event.prepared->outputLayers.front();
    const bool takesNumbers = recorded.type() == "tensor_elementwise";
    const auto isNumber = [&](size_t i) {
      return takesNumbers && run_.numberOf(event.operands[i]);
    };
    size_t begin = 0;
    size_t end = event.operands.size();
    while (isNumber(end - 1)) --end;
    while (end == event.operands.size() && isNumber(begin)) ++begin;

    std::vector<std::pair<Place, Lengths>> inputs;
    bool learns = false;
    for (size_t i = begin; i < end; ++i) {
      learns |=
          inputs.emplace_back(operandOf(event, i), run_.dimsOf(*event.operands[i])).first.learns;
    }
    LayerConfig layer = draft_.tensorLayer("", "", inputs);
    layer.set_name(recorded.name());
    layer.set_type(recorded.type());
    *layer.mutable_tensor() = recorded.tensor();
    for (size_t i = 0; i < event.operands.size(); ++i) {
      if (i < begin || i >= end)
        layer.mutable_tensor()->add_values(*run_.numberOf(event.operands[i]));
    }
    if (begin > 0) layer.set_reversed(true);
    const Variable& result = *event.results.front();
    if (result.type() == DType::Int64) layer.set_size(ranges_.of(result));
    const Plan& plan = *event.prepared->plan;
    const bool passesGradient = std::ranges::all_of(
        plan.steps, [](const Plan::Step& step) { return step.node.layer->hasGradient(); });
    places_[&result] = draft_.add(layer, learns && passesGradient);
  }

  std::string weightOf(const VariablePtr& given, const std::string& wish) {
    const VariablePtr weight = run_.sourceOf(given);
    require(!run_.dependsOnInputs(*weight), "a weight, {}, is computed from the inputs",
            describeShapes({weight}));
    const std::string& name = draft_.parameterFor(weight, wish);
    if (run_.makerOf(*weight) != nullptr) {
      warnOnce(
          fmt::format("trace: the weight '{}' is computed from others; the model holds its "
                      "present value as a parameter of its own",
                      name));
    }
    return name;
  }

  /// "fc1" for an operation whose first weight is "fc1.weight".
  std::string stemOf(const Event& event) const {
    if (event.operands.size() == inputCountOf(event)) return "";
    const std::string name = draft_.givenName(*run_.sourceOf(event.operands[inputCountOf(event)]));
    return name.find('.') == std::string::npos ? "" : name.substr(0, name.rfind('.'));
  }

  void addLayers(const Event& event) {
    const Prepared& operation = *event.prepared;
    require(operation.config.sub_models_size() == 1 && operation.growingTables.empty(),
            "it calls a model that has a recurrent group or a table that grows");
    const std::string stem = stemOf(event);
    std::map<std::string, Place> layers;
    std::map<std::string, std::string> parameters;
    bool learns = false;
    size_t operand = 0;
    for (const LayerConfig* data : operation.inputLayers) {
      const Variable& input = *event.operands[operand];
      const Lengths rows = input.type() == DType::Int64 ? Lengths{kFreeLength} : rowsOf(*data);
      learns |= (layers[data->name()] = asRows(operandOf(event, operand++), input, rows,
                                               static_cast<int64_t>(data->size())))
                    .learns;
    }
    for (const auto& weight : operation.weights) {
      learns |= event.operands[operand]->wantsGradient();
      parameters[weight->name()] = weightOf(event.operands[operand++], stem + weight->name());
    }
    for (const LayerConfig& recorded : operation.config.layers()) {
      if (recorded.type() == "data") continue;
      LayerConfig layer = recorded;
      for (LayerInputConfig& input : *layer.mutable_inputs()) {
        draft_.connect(input, layers.at(input.input_layer_name()));
        if (!input.has_input_parameter_name()) continue;
        input.set_input_parameter_name(parameters.at(input.input_parameter_name()));
      }
      if (layer.has_bias_parameter_name()) {
        layer.set_bias_parameter_name(parameters.at(layer.bias_parameter_name()));
      }
      layers[recorded.name()] = addRecorded(std::move(layer), event, stem, learns);
    }
    for (size_t i = 0; i < event.results.size(); ++i) {
      const std::string& layer = operation.outputLayers[i]->name();
      Place& place = places_[event.results[i].get()] = layers.at(layer);
      if (operation.outputs[i] != layer)
        place.argument = operation.outputs[i].substr(layer.size() + 1);
      place.learns = learns && event.results[i]->type() == DType::Float32;
    }
  }

  Place addRecorded(LayerConfig layer, const Event& event, const std::string& stem, bool learns) {
    const auto& outputs = event.prepared->outputLayers;
    const size_t output =
        std::ranges::find(outputs, layer.name(), &LayerConfig::name) - outputs.begin();
    const std::string own = layer.name().starts_with("__") ? layer.type() : layer.name();
    layer.set_name(stem.empty() ? own : output == 0 ? stem : stem + "." + own);
    if (!isCost(layer)) return draft_.add(std::move(layer), learns);

    const auto factor =
        output < outputs.size() ? factors_.find(event.results[output].get()) : factors_.end();
    if (factor != factors_.end() && factor->second != 1)
      layer.set_coeff(layer.coeff() * factor->second);
    Place cost = draft_.add(layer, learns);
    costs_.insert(cost.layer);
    draft_.builder().addOutput(cost.layer);
    if (layer.type() != "multi-class-cross-entropy") return cost;
    EvaluatorConfig errors;
    errors.set_type("classification_error");
    errors.set_name(draft_.newLayerName("classification_error"));
    for (int i = 0; i < 2; ++i) errors.add_input_layers(layer.inputs(i).input_layer_name());
    draft_.builder().addEvaluator(errors);
    return cost;
  }

  void addCost(const VariablePtr& values) {
    const Place place = placeOf(values);
    const auto factor = factors_.extract(values.get());
    if (costs_.contains(place.layer) || !factor) return;
    Lengths others = run_.dimsOf(*values);
    std::erase(others, kFreeLength);
    LayerConfig layer;
    layer.set_name("cost");
    layer.set_type("sum_cost");
    layer.set_coeff(factor.mapped());
    draft_.connect(*layer.add_inputs(),
                   asRows(place, *values, {kFreeLength, productOf(others)}, 1));
    draft_.builder().addOutput(draft_.add(layer, false).layer);
  }

  /// A step-less layer gives each output a name that commands can ask for.
  void addOutput(const VariablePtr& output) {
    const Place place = placeOf(output);
    if (costs_.contains(place.layer)) return outputs_.push_back(place.layer);
    LayerConfig layer = reshapeLayer(place, *output, run_.dimsOf(*output));
    layer.set_name("output");
    outputs_.push_back(draft_.add(layer, false).layer);
    if (run_.costTerms().empty()) draft_.builder().addOutput(outputs_.back());
  }

  const TracedRun& run_;
  TraceDraft draft_;
  IdRanges ranges_;
  std::unordered_map<const Variable*, Place> places_;
  std::unordered_map<const Variable*, double> factors_;  // of the terms of the loss
  std::set<std::string> costs_;
  std::vector<std::string> outputs_;
};

/// Runs the model on the larger batch, so that nothing wrong is ever saved.
void verify(const Model& model, const std::vector<std::string>& layers, const TracedRun& run) {
  std::vector<std::string> all = layers;
  const ModelConfig& config = model.config().model_config();
  all.insert(all.end(), config.output_layer_names().begin(), config.output_layer_names().end());
  const auto [operation, weights] = model.operation(all);
  const std::map<std::string, WeightPtr> byName(model.weights().begin(), model.weights().end());
  Variables operands;
  for (const Operation::Input& input : operation.inputs()) {
    const auto& names = config.input_layer_names();
    operands.push_back(
        run.twinOf(*run.inputs()[std::ranges::find(names, input.name) - names.begin()]));
  }
  for (const std::string& name : weights) operands.push_back(byName.at(name));
  const Variables results = operation.run(operands, false);
  for (size_t i = 0; i < layers.size(); ++i) {
    require(areClose(run.twinOf(*run.outputs()[i])->value(), results[i]->value()),
            "the model's '{}' differs from the result of the code, which may be random", layers[i]);
  }
}

}  // namespace

Model trace(const TracedFunction& function, const NamedVariables& example,
            const std::function<NamedVariables()>& names) {
  return inContext("cannot trace this", [&] {
    require(!example.empty(), "the example has no tensor");
    Variables inputs;
    for (const auto& [name, input] : example) inputs.push_back(input);
    const TracedRun run(function, inputs);
    const Tracer tracer(run, example, names());
    Model model = tracer.finish();
    verify(model, tracer.outputs(), run);
    return model;
  });
}

}  // namespace paddle::eager
