#include <algorithm>
#include <numeric>

#include "convert/graph/constants.h"
#include "convert/graph/operators.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

void requireNumbers(const Call& call) {
  require(call.type(0) != DType::Bool, "it is given bools; expected numbers");
}

void reductionRule(Call& call) {
  if (call.op == "mean") call.floats(0);
  if (call.op == "sum") requireNumbers(call);
  const Lengths& dims = call.dims(0);
  std::vector<int> axes = call.axes(dims.size(), Lengths{});
  if (axes.empty()) {
    axes.resize(dims.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::ranges::sort(axes);
  call.attributes.set("axes", Lengths(axes.begin(), axes.end()));
  for (const int axis : axes) {
    require(dims[axis] != 0 || call.op == "sum", "axis {} is empty", axis);
  }
  call.gives(call.type(0), reducedLengths(dims, axes, call.flag("keep")));
}

template <class T>
T combined(const std::string& op, T a, T b) {
  if (op == "max") return std::max(a, b);
  if (op == "min") return std::min(a, b);
  if constexpr (std::is_integral_v<T>) return static_cast<T>(uint64_t(a) + uint64_t(b));
  return a + b;
}

/// Each value becomes the reduction of those up to it along the axis.
template <class T>
void scan(const std::string& op, const AroundAxis& shape, std::vector<T>& values) {
  for (int64_t place = 0; place < std::ssize(values); ++place) {
    if (place / shape.inner % shape.length == 0) continue;
    values[place] = combined(op, values[place - shape.inner], values[place]);
  }
}

template <class T>
std::vector<T> reduced(const Call& call, std::vector<T> values) {
  Lengths dims = call.dims(0);
  if (call.op == "cumsum") {
    scan(call.op, AroundAxis(dims, call.attributes.integer("axis")), values);
    return values;
  }
  for (const int64_t axis : call.attributes.integers("axes")) {
    const AroundAxis shape(dims, axis);
    scan(call.op, shape, values);
    std::vector<T> lasts(shape.outer * shape.inner);
    for (int64_t i = 0; i < std::ssize(lasts) && shape.length > 0; ++i) {
      lasts[i] = values[((i / shape.inner + 1) * shape.length - 1) * shape.inner + i % shape.inner];
      if (call.op == "mean") lasts[i] /= static_cast<T>(shape.length);
    }
    values = std::move(lasts);
    dims[axis] = 1;
  }
  return values;
}

Tensor reducedValue(const Call& call, const Tensors& inputs) {
  const auto& [type, dims] = call.results.front();
  return type == DType::Float32
             ? tensorOfNumbers(reduced(call, numbersOf(inputs[0])), dims)
             : tensorOfIntegers(reduced(call, integersOf(inputs[0])), dims, type);
}

void placeOfExtremeRule(Call& call) {
  const Lengths& dims = call.dims(0);
  const int axis = call.axis(dims.size());
  require(dims[axis] != 0, "axis {} is empty", axis);
  call.gives(DType::Int64, reducedLengths(dims, {&axis, 1}, call.flag("keep")));
}

void topKRule(Call& call) {
  requireNumbers(call);
  Lengths dims = call.dims(0);
  int64_t& length = dims[call.axis(dims.size(), -1)];
  const int64_t k = call.integer("k", 1);
  require(length < 0 || k <= length, "k is {}; expected at most the length, {}", k, length);
  length = k;
  call.gives(call.type(0), dims);
  call.gives(DType::Int64, dims);
}

void cumsumRule(Call& call) {
  requireNumbers(call);
  call.axis(call.dims(0).size());
  call.gives(call.type(0), call.dims(0));
}

void softmaxRule(Call& call) {
  call.axis(call.floats(0).size(), -1);
  call.gives(DType::Float32, call.dims(0));
}

void matmulRule(Call& call) {
  const Lengths &a = call.floats(0), &b = call.floats(1);
  const MatmulShapes checked(withoutSymbols(a), withoutSymbols(b), false, false);
  const auto stackOf = [](const Lengths& factor) {
    return Lengths(factor.begin(), factor.end() - std::min<int64_t>(std::ssize(factor), 2));
  };
  Lengths dims = broadcastDims(stackOf(a), stackOf(b));
  if (a.size() > 1) dims.push_back(a.rbegin()[1]);
  if (b.size() > 1) dims.push_back(b.back());
  call.gives(DType::Float32, dims);
}

void crossEntropyRule(Call& call) {
  Lengths dims = call.floats(0);
  dims.erase(dims.begin() + call.axis(dims.size(), 1));
  call.dims(1);
  call.optional(1, dims, "labels", DType::Int64);
  call.gives(DType::Float32, dims);
}

}  // namespace

void addAxisOperators(Operators& table) {
  for (const char* name : {"sum", "mean", "max", "min"}) {
    table[name] = {1, 1, reductionRule, reducedValue};
  }
  table["argmax"] = table["argmin"] = {1, 1, placeOfExtremeRule};
  table["top_k"] = {1, 1, topKRule};
  table["cumsum"] = {1, 1, cumsumRule, reducedValue};
  table["softmax"] = table["log_softmax"] = {1, 1, softmaxRule};
  table["matmul"] = {2, 2, matmulRule};
  table["cross_entropy"] = {2, 2, crossEntropyRule};
}

}  // namespace paddle::convert
