#include <algorithm>

#include "convert/graph/constants.h"
#include "convert/graph/operators.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

constexpr int64_t kFar = int64_t{1} << 40;

const Lengths& dimsOfResult(const Call& call) { return call.results.front().dims; }

void lengthRule(Call& call) {
  call.axis(call.dims(0).size());
  call.gives(DType::Int64, {});
}

void reshapeRule(Call& call) {
  Lengths dims, others;
  std::optional<size_t> open;
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (call.scalar(i) == -1) {
      require(!open, "two lengths are -1; expected at most one");
      open = dims.size();
      dims.push_back(kFreeLength);
    } else {
      dims.push_back(others.emplace_back(call.length(i)));
    }
  }
  const int64_t count = call.symbols.product(call.dims(0));
  if (count >= 0 && productOf(withoutSymbols(others)) >= 0) {
    dims = fittedTo(count, withoutSymbols(dims));
  } else if (open) {
    dims[*open] = call.symbols.quotient(count, call.symbols.product(others));
  }
  call.gives(call.type(0), dims);
}

void flattenRule(Call& call) {
  Lengths dims = call.dims(0);
  const int first = call.axis(dims.size(), 0, "first"), last = call.axis(dims.size(), -1, "last");
  require(first <= last, "the first axis, {}, is after the last, {}", first, last);
  dims[first] = call.symbols.product(std::span(dims).subspan(first, last - first + 1));
  dims.erase(dims.begin() + first + 1, dims.begin() + last + 1);
  call.gives(call.type(0), dims);
}

std::vector<int> sortedAxes(Call& call, size_t rank) {
  std::vector<int> axes = call.axes(rank);
  std::ranges::sort(axes);
  call.attributes.set("axes", Lengths(axes.begin(), axes.end()));
  return axes;
}

void squeezeRule(Call& call) {
  const Lengths& dims = call.dims(0);
  const std::vector<int> axes = sortedAxes(call, dims.size());
  for (const int axis : axes) agreed(dims[axis], 1, "the length to remove");
  call.gives(call.type(0), axes.empty() ? dims : reducedLengths(dims, axes, false));
}

void unsqueezeRule(Call& call) {
  Lengths dims = call.dims(0);
  const size_t rank = dims.size() + call.given.integers("axes").size();
  require(rank <= Shape::kMostAxes, "it gives {} axes; the limit is {}", rank, Shape::kMostAxes);
  for (const int axis : sortedAxes(call, rank)) dims.insert(dims.begin() + axis, 1);
  call.gives(call.type(0), dims);
}

Tensor reshapedValue(const Call& call, const Tensors& inputs) {
  return inputs[0].reshaped(Shape(dimsOfResult(call)));
}

void expandRule(Call& call) {
  Lengths wanted;
  for (size_t i = 1; i < call.inputs.size(); ++i) wanted.push_back(call.length(i));
  call.gives(call.type(0), broadcastDims(call.dims(0), wanted));
}

Tensor expandedValue(const Call& call, const Tensors& inputs) {
  return broadcastTo(inputs[0], dimsOfResult(call));
}

void transposeRule(Call& call) {
  call.gives(call.type(0), transposedLengths(call.dims(0), call.axes(call.dims(0).size())));
}

Tensor transposedValue(const Call& call, const Tensors& inputs) {
  const Lengths axes = call.attributes.integers("axes");
  return packedCopy(StridedView(inputs[0]).permuted({axes.begin(), axes.end()}));
}

void joinRule(Call& call) {
  const bool stacks = call.op == "stack";
  Lengths dims = call.dims(0);
  const int axis = call.axis(dims.size() + (stacks ? 1 : 0), 0);
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    const Lengths& part = call.typed(i, call.type(0));
    require(part.size() == dims.size(), "input {} has {} axes; expected {}", i, part.size(),
            dims.size());
    for (int at = 0; at < std::ssize(dims); ++at) {
      if (stacks || at != axis) {
        dims[at] = agreed(part[at], dims[at], "the length of a part");
      } else {
        dims[at] = dims[at] < 0 || part[at] < 0 ? kFreeLength : dims[at] + part[at];
      }
    }
  }
  if (stacks) dims.insert(dims.begin() + axis, std::ssize(call.inputs));
  call.gives(call.type(0), dims);
}

Tensor joinedValue(const Call& call, const Tensors& inputs) {
  Tensor result = Tensor::empty(cpu(), Shape(dimsOfResult(call)), inputs[0].type());
  const int64_t rows = AroundAxis(dimsOfResult(call), call.attributes.integer("axis")).outer;
  auto* next = static_cast<std::byte*>(result.address());
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& part : inputs) {
      const int64_t bytes = part.size() / rows * bytesOf(part.type());
      next = std::copy_n(static_cast<const std::byte*>(part.address()) + row * bytes, bytes, next);
    }
  }
  return result;
}

/// Nothing if an end is not a constant.
std::optional<AxisSlice> sliceOf(const Call& call) {
  const int64_t step = call.attributes.integer("step");
  const int64_t beyond = step > 0 ? 2 * kFar : -2 * kFar;
  const std::optional<int64_t> start = call.has(1) ? call.scalar(1) : -beyond;
  const std::optional<int64_t> end = call.has(2) ? call.scalar(2) : beyond;
  if (!start || !end) return {};
  return AxisSlice{static_cast<int>(call.attributes.integer("axis")), *start, *end, step};
}

void sliceRule(Call& call) {
  Lengths dims = call.dims(0);
  int64_t& length = dims[call.axis(dims.size())];
  const int64_t step = call.integer("step", -kFar, 1);
  require(step != 0, "the step is 0");
  if (step > 0 && call.has(1) && call.scalar(1) == 0) call.inputs[1] = nullptr;
  if (step > 0 && call.has(2) && call.scalar(2) >= kFar) call.inputs[2] = nullptr;
  const bool endsAtEnd = !call.has(2) || (step > 0 && call.operands[2].symbol == length);
  const bool takesAll = !call.has(1) && endsAtEnd && std::abs(step) == 1;
  const std::optional<AxisSlice> slice = sliceOf(call);
  if (!takesAll) length = slice && length >= 0 ? slice->placesIn(length).count : kFreeLength;
  call.gives(call.type(0), dims);
}

Tensor slicedValue(const Call& call, const Tensors& inputs) {
  const AxisSlice slice = *sliceOf(call);
  return packedCopy(slicedView(inputs[0], {&slice, 1}));
}

/// Counted from 0.
Lengths placesOf(const Tensor& ids, int64_t length) {
  Lengths places = integersOf(ids);
  for (int64_t& id : places) {
    require(id >= -length && id < length, "an id is {}; expected {} to {}", id, -length,
            length - 1);
    if (id < 0) id += length;
  }
  return places;
}

int gatheredAxis(Call& call) {
  const int axis = call.axis(call.dims(0).size(), 0);
  call.typed(1, DType::Int64);
  const int64_t length = call.dims(0)[axis];
  if (call.inputs[1]->isConstant() && length >= 0) placesOf(call.inputs[1]->data, length);
  return axis;
}

void gatherRule(Call& call) {
  call.gives(call.type(0), gatheredLengths(call.dims(0), call.dims(1), gatheredAxis(call)));
}

Tensor gatheredValue(const Call& call, const Tensors& inputs) {
  const AroundAxis source(call.dims(0), call.attributes.integer("axis"));
  const Lengths ids = placesOf(inputs[1], source.length);
  Lengths places;
  for (int64_t row = 0; row < source.outer; ++row) {
    for (const int64_t id : ids) places.push_back(row * source.length + id);
  }
  return takenFrom(inputs[0], places, dimsOfResult(call), source.inner);
}

void gatherElementsRule(Call& call) {
  const int axis = gatheredAxis(call);
  const Lengths &source = call.dims(0), &ids = call.dims(1);
  require(ids.size() == source.size(), "the ids have {} axes; expected {}", ids.size(),
          source.size());
  for (int at = 0; at < std::ssize(ids); ++at) {
    require(at == axis || source[at] < 0 || ids[at] <= source[at],
            "axis {} of the ids has the length {}; expected at most {}", at, ids[at], source[at]);
  }
  call.gives(call.type(0), ids);
}

Tensor gatheredElements(const Call& call, const Tensors& inputs) {
  const Lengths &source = call.dims(0), &dims = call.dims(1);
  const int64_t axis = call.attributes.integer("axis");
  Lengths places = placesOf(inputs[1], source[axis]);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    int64_t place = 0, stride = 1, rest = i;
    for (int64_t at = std::ssize(dims) - 1; at >= 0; rest /= dims[at], stride *= source[at--]) {
      place += stride * (at == axis ? places[i] : rest % dims[at]);
    }
    places[i] = place;
  }
  return takenFrom(inputs[0], places, dims);
}

void padRule(Call& call) {
  Lengths dims = call.dims(0);
  const std::vector<int> axes = call.axes(dims.size());
  const std::string mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  call.number("value", 0);
  require(call.inputs.size() == 1 + 2 * axes.size(), "it has {} amounts; expected {}",
          call.inputs.size() - 1, 2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::optional<int64_t> before = call.scalar(1 + 2 * i), after = call.scalar(2 + 2 * i);
    int64_t& length = dims[axes[i]];
    if (before == 0 && after == 0) continue;
    int64_t most = mode == "constant" || length != 0 ? kFar : 0;
    if (length > 0 && mode == "reflect") most = length - 1;
    for (const int64_t amount : {before.value_or(0), after.value_or(0)}) {
      require(amount >= -kFar && amount <= most, "axis {} is padded by {}; expected at most {}",
              axes[i], amount, most);
    }
    const bool isKnown = before && after && length >= 0;
    require(!isKnown || length + std::min<int64_t>(*before, 0) + std::min<int64_t>(*after, 0) >= 0,
            "it cuts more from axis {} than its length, {}", axes[i], length);
    length = isKnown ? length + *before + *after : kFreeLength;
  }
  call.gives(call.type(0), dims);
}

void rangeRule(Call& call) {
  const std::optional<int64_t> start = call.scalar(0), end = call.scalar(1), step = call.scalar(2);
  require(step != 0, "the step is 0");
  int64_t length = start == 0 && step == 1 ? call.operands[1].symbol : kFreeLength;
  if (start && end && step) {
    const __int128 count = (__int128{*end} - *start + *step + (*step > 0 ? -1 : 1)) / *step;
    length = static_cast<int64_t>(std::clamp<__int128>(count, 0, 2 * kFar));
  }
  call.gives(DType::Int64, {length});
}

Tensor rangeValue(const Call& call, const Tensors& /*inputs*/) {
  Lengths values(dimsOfResult(call).front(), *call.scalar(0));
  const int64_t step = *call.scalar(2);
  for (size_t i = 1; i < values.size(); ++i) values[i] = values[i - 1] + step;
  return tensorOfIntegers(values, dimsOfResult(call));
}

}  // namespace

void addShapeOperators(Operators& table) {
  using enum Operator::Kind;
  constexpr size_t kAny = Operator::kAny;
  table["length"] = {1, 1, lengthRule};
  table["reshape"] = {1, kAny, reshapeRule, reshapedValue, Moves};
  table["expand"] = {1, kAny, expandRule, expandedValue, Moves};
  table["flatten"] = {1, 1, flattenRule, reshapedValue, Moves};
  table["squeeze"] = {1, 1, squeezeRule, reshapedValue, Moves};
  table["unsqueeze"] = {1, 1, unsqueezeRule, reshapedValue, Moves};
  table["transpose"] = {1, 1, transposeRule, transposedValue, Moves};
  table["concat"] = table["stack"] = {1, kAny, joinRule, joinedValue, Joins};
  table["slice"] = {1, 3, sliceRule, slicedValue, Moves};
  table["gather"] = {2, 2, gatherRule, gatheredValue, Moves};
  table["gather_elements"] = {2, 2, gatherElementsRule, gatheredElements, Moves};
  table["pad"] = {1, kAny, padRule};
  table["range"] = {3, 3, rangeRule, rangeValue};
}

}  // namespace paddle::convert
