#include "gserver/eager/tensor_operations.h"

#include <numeric>

#include "gserver/eager/operation.h"
#include "gserver/eager/recording.h"
#include "gserver/eager/runtime.h"
#include "gserver/layers/tensor/functions.h"
#include "math/tensor_math.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle::eager {
namespace {

using Gives = TensorFunction::Gives;

/// A layer on tensors without protobuf, so that finding its Operation again is quick.
struct TensorCall {
  std::string_view type;
  std::string function;
  std::vector<int> axes;
  std::vector<AxisSlice> slices;
  bool keepsAxes = false, transposesX = false, transposesY = false;
  std::vector<Lengths> dims;

  auto operator<=>(const TensorCall&) const = default;
};

std::shared_ptr<const Operation> makeOperation(const TensorCall& call) {
  ModelConfig model;
  LayerConfig& layer = *model.add_layers();
  layer.set_type(std::string(call.type));
  layer.set_name(call.function.empty() ? layer.type().substr(layer.type().find('_') + 1)
                                       : call.function);
  TensorConfig& tensor = *layer.mutable_tensor();
  if (!call.function.empty()) tensor.set_function(call.function);
  tensor.mutable_axes()->Add(call.axes.begin(), call.axes.end());
  for (const auto& [axis, start, end, step] : call.slices) {
    tensor.add_axes(axis);
    tensor.add_starts(start);
    tensor.add_ends(end);
    tensor.add_steps(step);
  }
  if (call.keepsAxes) tensor.set_keep_dims(true);
  if (call.transposesX) tensor.set_transpose_x(true);
  if (call.transposesY) tensor.set_transpose_y(true);

  std::vector<Operation::Input> inputs;
  for (const Lengths& dims : call.dims) {
    LayerInputConfig& input = *layer.add_inputs();
    input.mutable_dims()->Add(dims.begin(), dims.end());
    inputs.push_back({fmt::format("operand {}", inputs.size())});
    input.set_input_layer_name(inputs.back().name);
  }
  return std::make_shared<Operation>(model, std::move(inputs), std::vector<std::string>(),
                                     Operation::Outputs::Rows);
}

/// The first axis is free, so that one plan serves all batches; but not at a length that
/// broadcasts, or that the values cannot tell.
Lengths dimsOf(const Variable& variable) {
  Lengths dims = lengthsOf(variable.shape());
  if (dims.empty()) return {1};
  if (dims.front() > 1 && variable.shape().size() > 0) dims.front() = kFreeLength;
  return dims;
}

VariablePtr run(TensorCall call, const Variables& operands, const Lengths& result,
                const Variable* leader) {
  constexpr size_t kMostKnown = 2048;
  static auto& known = *new std::map<TensorCall, std::shared_ptr<const Operation>>;
  call.dims.reserve(operands.size());
  for (const VariablePtr& operand : operands) call.dims.push_back(dimsOf(*operand));
  auto found = known.find(call);
  if (found == known.end()) {
    if (known.size() >= kMostKnown) known.clear();
    found = known.emplace(call, makeOperation(call)).first;
  }
  const std::shared_ptr<const Operation> operation = found->second;  // another thread may clear
  return operation->runTo(shapeOfTensor(result), operands, leader);
}

template <class Action>
VariablePtr named(std::string_view function, const Variables& operands, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    const std::string_view problem = error.what();
    fail("{} of {}: {}", function, describeShapes(operands),
         problem.substr(0, problem.find("\nLayer stack trace")));
  }
}

std::vector<Lengths> lengthsOfEach(const Variables& variables) {
  std::vector<Lengths> all;
  all.reserve(variables.size());
  for (const VariablePtr& variable : variables) all.push_back(lengthsOf(variable->shape()));
  return all;
}

/// The first operand whose sequences divide the result's first axis.
const Variable* leaderAmong(const Variables& operands, const Lengths& result) {
  const auto found = std::ranges::find_if(operands, [&](const VariablePtr& operand) {
    return operand->data.sequences && operand->shape().rank() == std::ssize(result) &&
           operand->shape().rows() == result.front();
  });
  return found == operands.end() ? nullptr : found->get();
}

VariablePtr aliasOf(const VariablePtr& x, Argument same) {
  auto alias = std::make_shared<Variable>(std::move(same));
  if (Recording* recording = Recording::current()) {
    recording->add(Recording::Kind::Alias, {x}, {alias});
  }
  return alias;
}

/// Layers know truths only as the floats 1 and 0.
VariablePtr withType(DType type, const VariablePtr& x) {
  return x->type() == type ? x : aliasOf(x, x->data.with(convertedTo(type, x->value())));
}

/// For a result that is made of the values of `source`.
VariablePtr typedAs(const Variable& source, const VariablePtr& result) {
  return source.type() == DType::Bool ? withType(DType::Bool, result) : result;
}

VariablePtr applyLayer(const std::string& function, const Variables& operands) {
  const Lengths result = broadcastLengths(lengthsOfEach(operands));
  return run({.type = "tensor_elementwise", .function = function}, operands, result,
             leaderAmong(operands, result));
}

/// Floats if any is, else ids if any is.
DType commonType(std::span<const VariablePtr> operands) {
  DType common = DType::Bool;
  for (const VariablePtr& operand : operands) common = std::min(common, operand->type());
  return common;
}

VariablePtr viewAs(const VariablePtr& x, const Shape& shape, Recording::Kind kind,
                   const Variable* leader) {
  static const Operation kSame = [] {
    ModelConfig model;
    model.add_layers()->set_type("tensor_reshape");
    model.mutable_layers(0)->mutable_tensor()->add_dims(kFreeLength);
    model.mutable_layers(0)->add_inputs()->add_dims(kFreeLength);
    return Operation(model, {{.name = "x", .rowAxes = 0}}, {}, Operation::Outputs::Rows);
  }();
  const VariablePtr view = kSame.runTo(shape, {x}, leader);
  if (Recording* recording = Recording::current()) recording->relabel(*view, kind);
  return typedAs(*x, view);
}

Lengths offsetsOf(const Lengths& lengths, int64_t total, std::string_view unit) {
  Lengths offsets = {0};
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= total, "a sequence has the length {}; expected 0 to {}",
            length, total);
    offsets.push_back(offsets.back() + length);
  }
  require(offsets.back() == total, "the lengths add up to {}; expected the {} {}", offsets.back(),
          total, unit);
  return offsets;
}

}  // namespace

VariablePtr elementwise(const std::string& function, Variables operands) {
  return named(function, operands, [&] {
    const TensorFunction& known = tensorFunctions().get(function);
    require(std::ssize(operands) == known.arity, "expected {} operands", known.arity);
    const bool hasCondition = function == "where";
    const DType common = commonType(std::span(operands).subspan(hasCondition ? 1 : 0));
    const bool staysTruths =
        common == DType::Bool &&
        (hasCondition || function == "maximum" || function == "minimum" || function == "broadcast");
    const bool onIds =
        known.onIds && (common == DType::Int64 || (common == DType::Bool && !staysTruths));
    Variables typed = operands;
    if (hasCondition && onIds) typed.front() = cast(typed.front(), DType::Bool);
    for (VariablePtr& operand : typed)
      operand = cast(operand, onIds ? DType::Int64 : DType::Float32);
    const VariablePtr result = applyLayer(function, typed);
    return staysTruths || known.gives == Gives::Truths ? withType(DType::Bool, result) : result;
  });
}

VariablePtr cast(const VariablePtr& x, DType type) {
  if (x->type() == type) return x;
  if (type == DType::Int64) return applyLayer("to_ids", {x});
  if (x->type() == DType::Bool) return withType(type, x);
  if (type == DType::Float32) return applyLayer("to_float", {x});
  return elementwise("not_equal", {x, variableOf(Tensor::zeros(cpu(), {}))});
}

VariablePtr detach(const VariablePtr& x) { return aliasOf(x, x->data); }

VariablePtr withLengths(const VariablePtr& x, const std::vector<Lengths>& levels) {
  return named("with_lengths", {x}, [&] {
    require(levels.size() <= 2, "there are {} levels; the limit is 2", levels.size());
    require(levels.empty() || x->shape().rank() > 0, "the tensor has no axis to divide");
    Variable grouped({x->value()});
    if (!levels.empty()) {
      grouped.data.sequences = Ragged(offsetsOf(levels.back(), x->shape().rows(), "rows"));
    }
    if (levels.size() == 2) {
      Lengths starts = offsetsOf(levels.front(), std::ssize(levels.back()), "sub-sequences");
      grouped.data.subSequences = grouped.data.sequences.withSampleStarts(starts);
      for (int64_t& start : starts) start = grouped.data.subSequences.offsets()[start];
      grouped.data.sequences = Ragged(starts);
    }
    return viewAs(x, x->shape(), Recording::Kind::Regroup, &grouped);
  });
}

VariablePtr reshape(const VariablePtr& x, const Lengths& lengths) {
  return named("reshape", {x}, [&] {
    const Shape shape(fittedTo(x->shape().size(), lengths));
    const bool keepsRows = shape.rank() > 0 && shape.rows() == x->shape().rows();
    return viewAs(x, shape, Recording::Kind::Alias, keepsRows ? x.get() : nullptr);
  });
}

VariablePtr transpose(const VariablePtr& x, const std::vector<int>& axes) {
  return named("transpose", {x}, [&] {
    const Lengths result = transposedLengths(lengthsOf(x->shape()), axes);
    if (result.size() < 2) return x;
    const bool keepsRows = axisAmong(axes.front(), std::ssize(axes)) == 0;
    return typedAs(*x, run({.type = "tensor_transpose", .axes = axes}, {x}, result,
                           keepsRows ? x.get() : nullptr));
  });
}

VariablePtr slice(const VariablePtr& x, const std::vector<AxisSlice>& slices,
                  const Lengths& lengths) {
  if (slices.empty()) return reshape(x, lengths);
  const bool keepsRows = std::ranges::count(slices, 0, &AxisSlice::axis) == 0 && !lengths.empty() &&
                         lengths.front() == x->shape().rows();
  if (Recording::current() != nullptr || (isTaping() && x->wantsGradient())) {
    return typedAs(*x, run({.type = "tensor_slice", .slices = slices}, {x}, lengths,
                           keepsRows ? x.get() : nullptr));
  }
  // Cutting batches out of a data set would otherwise make a plan for each.
  const Tensor part = packedCopy(slicedView(x->value(), slices)).reshaped(Shape(lengths));
  return std::make_shared<Variable>(keepsRows ? x->data.with(part) : Argument{part});
}

VariablePtr gather(const VariablePtr& x, const VariablePtr& ids, int axis) {
  return named("indexing", {x, ids}, [&] {
    require(ids->type() == DType::Int64, "expected integers as an index");
    const Lengths result = gatheredLengths(lengthsOf(x->shape()), lengthsOf(ids->shape()), axis);
    return typedAs(*x, run({.type = "tensor_gather", .axes = {axis}}, {x, ids}, result,
                           axis == 0 ? ids.get() : x.get()));
  });
}

VariablePtr concat(Variables parts, int axis) {
  require(!parts.empty(), "concat is given no tensors");
  return named("concat", parts, [&] {
    const Lengths result = concatenatedLengths(lengthsOfEach(parts), axis);
    axis = axisAmong(axis, std::ssize(result));
    const DType type = commonType(parts);
    for (VariablePtr& part : parts) part = cast(part, type);
    return typedAs(*parts.front(), run({.type = "tensor_concat", .axes = {axis}}, parts, result,
                                       axis == 0 ? nullptr : leaderAmong(parts, result)));
  });
}

VariablePtr reduce(const std::string& function, VariablePtr x, std::vector<int> axes,
                   bool keepsAxes) {
  return named(function, {x}, [&] {
    const Lengths result = reducedLengths(lengthsOf(x->shape()), axes, keepsAxes);
    const bool findsPlaces = function.starts_with("arg");
    if (findsPlaces && axes.empty()) {
      x = reshape(x, {x->shape().size()});
      axes = {0};
    }
    for (int& axis : axes) axis = axisAmong(axis, x->shape().rank());
    if (function == "mean") x = cast(x, DType::Float32);
    if (function == "sum" && x->type() == DType::Bool) x = cast(x, DType::Int64);
    const bool keepsRows = !axes.empty() && std::ranges::count(axes, 0) == 0;
    const VariablePtr reduced =
        run({.type = "tensor_reduce", .function = function, .axes = axes, .keepsAxes = keepsAxes},
            {x}, result, keepsRows ? x.get() : nullptr);
    return findsPlaces ? reduced : typedAs(*x, reduced);
  });
}

VariablePtr matmul(VariablePtr x, VariablePtr y, bool transposesX, bool transposesY) {
  return named("matmul", {x, y}, [&] {
    const Lengths left = lengthsOf(x->shape());
    const MatmulShapes shapes(left, lengthsOf(y->shape()), transposesX, transposesY);
    x = cast(x, DType::Float32);
    y = cast(y, DType::Float32);
    const bool keepsRows = shapes.keepsFirstAxisOf(left) && shapes.output.front() == left.front();
    return run({.type = "tensor_matmul", .transposesX = transposesX, .transposesY = transposesY},
               {x, y}, shapes.output, keepsRows ? x.get() : nullptr);
  });
}

VariablePtr softmax(const VariablePtr& x, int axis) {
  static const Operation kOfLastAxis = [] {
    ModelConfig model;
    LayerConfig& layer = *model.add_layers();
    layer.set_name("softmax");
    layer.set_type("addto");
    layer.set_active_type("softmax");
    return Operation(model, {{.name = "x", .rowAxes = 1}}, {}, Operation::Outputs::SameShape);
  }();
  return named("softmax", {x}, [&] {
    std::vector<int> axes(x->shape().rank());
    std::iota(axes.begin(), axes.end(), 0);
    int& chosen = axes[axisAmong(axis, std::ssize(axes))];
    const bool isLast = &chosen == &axes.back();
    std::swap(chosen, axes.back());
    const auto swapped = [&](const VariablePtr& y) { return isLast ? y : transpose(y, axes); };
    return swapped(kOfLastAxis.run({swapped(cast(x, DType::Float32))}, false).front());
  });
}

}  // namespace paddle::eager
