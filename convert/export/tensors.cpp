// The layers on tensors, which traced and imported models are written in.

#include <algorithm>
#include <numeric>

#include "convert/export/operands.h"
#include "gserver/layers/tensor/tensor_form.h"

namespace paddle::convert::exporting {
namespace {

using Kind = ValueShape::Kind;

/// Sequences that all have `length` steps.
StepsPtr evenSteps(Site& site, const Name& x, int64_t length) {
  const int64_t width = site.layer.output.kind == Kind::Ids ? 1 : site.size();
  const Name padded = site.graph.reshape(x, {kFreeLength, length, width});
  const Name sequences = site.graph.slice(site.add("Shape", {padded}), 0, 0, 1);
  const Name lengths = site.add("Expand", {site.graph.integer(length), sequences});
  Steps steps = stepsOf(site.graph, padded, lengths, site.config.name());
  steps.hasPadding = false;
  return std::make_shared<Steps>(std::move(steps));
}

Array reshape(Site& site) {
  const TensorConfig& config = site.config.tensor();
  const Operands x(site);
  Lengths dims(config.dims().begin(), config.dims().end());
  if (const int64_t count = productOf(x.dims[0]); count != kFreeLength) {
    dims = fittedTo(count, dims);
  }
  if (!config.steps().empty()) x.refusePadding();
  // Straight from the shape that the input has.
  const Name name = x.fed.empty() ? site.weight(0, dims) : site.read(0, dims);
  if (!config.steps().empty() && config.steps(0) > 0) {
    site.steps = evenSteps(site, name, config.steps(0));
  }
  Array output = x.result(name, dims, false);
  if (!x.fed.empty()) site.share = site.inputs[0].share;
  return output;
}

Array transpose(Site& site) {
  const Operands x(site);
  const std::vector<int> axes = x.axes();
  return x.result(site.add("Transpose", x.names, {{"perm", Lengths(axes.begin(), axes.end())}}),
                  transposedLengths(x.dims[0], axes));
}

Array slice(Site& site) {
  const TensorConfig& config = site.config.tensor();
  const Operands x(site);
  std::vector<AxisSlice> slices;
  Name name = x.names[0];
  bool keepsFreeAxis = true;
  for (const int axis : x.axes()) {
    const int i = static_cast<int>(slices.size());
    const AxisSlice& part = slices.emplace_back(AxisSlice{
        axis, config.starts(i), config.ends(i), config.steps().empty() ? 1 : config.steps(i)});
    name = site.graph.slice(name, axis, part.start, part.end, part.step);
    keepsFreeAxis = keepsFreeAxis && x.dims[0][axis] != kFreeLength;
  }
  return x.result(name, slicedLengths(x.dims[0], slices), keepsFreeAxis);
}

Array concat(Site& site) {
  const Operands x(site);
  const Lengths dims = concatenatedLengths(x.dims, x.axis());
  return x.result(site.add("Concat", x.names, {{"axis", x.axis()}}), dims,
                  dims[x.axis()] != kFreeLength);
}

Array gather(Site& site) {
  const Operands x(site);
  x.refusePadding(x.axis() == 0 ? 0 : 1);
  return x.result(site.add("Gather", x.names, {{"axis", x.axis()}}),
                  gatheredLengths(x.dims[0], x.dims[1], x.axis()));
}

Array gatherElements(Site& site) {
  const Operands x(site);
  return x.result(site.add("GatherElements", x.names, {{"axis", x.axis()}}), x.dims[1]);
}

Array expand(Site& site) {
  const Operands x(site);
  const Lengths wanted(site.config.tensor().dims().begin(), site.config.tensor().dims().end());
  Name shape = site.graph.integers(wanted);
  if (std::ranges::count(wanted, kFreeLength) > 0) {
    const int64_t axis = std::ranges::find(x.dims.back(), kFreeLength) - x.dims.back().begin();
    const Name length = site.graph.slice(site.add("Shape", {x.names.back()}), 0, axis, axis + 1);
    shape = site.add("Where", {site.add("Less", {shape, site.graph.integer(0)}), length, shape});
  }
  return x.result(site.add("Expand", {x.names[0], shape}), broadcastLengths({x.dims[0], wanted}));
}

Array softmax(Site& site) {
  const Operands x(site);
  const char* op = site.config.tensor().function() == "log_softmax" ? "LogSoftmax" : "Softmax";
  return x.result(site.add(op, x.names, {{"axis", x.axis()}}), x.dims[0]);
}

Array cumsum(Site& site) {
  const Operands x(site);
  return x.result(site.add("CumSum", {x.names[0], site.graph.integer(x.axis())}), x.dims[0]);
}

Array topK(Site& site) {
  const Operands x(site);
  Lengths dims = x.dims[0];
  const Name count = site.graph.integers({dims[x.axis()] = site.config.tensor().dims(0)});
  return x.result(site.graph.addMany(2, "TopK", {x.names[0], count}, {{"axis", x.axis()}})[1],
                  dims);
}

Array reduce(Site& site) {
  static const std::map<std::string, std::string> kOperators = {
      {"sum", "ReduceSum"}, {"mean", "ReduceMean"}, {"max", "ReduceMax"},
      {"min", "ReduceMin"}, {"argmax", "ArgMax"},   {"argmin", "ArgMin"},
  };
  const TensorConfig& config = site.config.tensor();
  const auto op = kOperators.find(config.function());
  if (op == kOperators.end()) throw Refusal(fmt::format("the reduction '{}'", config.function()));
  const Operands x(site);
  const std::vector<int> axes = x.axes();
  Lengths listed(axes.begin(), axes.end());
  Names operands = x.names;
  Settings settings = {{"keepdims", int64_t{config.keep_dims()}}};
  if (config.function().starts_with("arg")) {
    settings.emplace_back("axis", x.axis());
  } else if (!axes.empty() && config.function() == "sum") {
    operands.push_back(site.graph.integers(listed));
  } else if (!axes.empty()) {
    settings.emplace_back("axes", std::move(listed));
  }
  return x.result(site.add(op->second, operands, settings),
                  reducedLengths(x.dims[0], axes, config.keep_dims()));
}

Array matmul(Site& site) {
  const Operands x(site);
  if (x.dims[1].size() < std::max<size_t>(3, x.dims[0].size())) x.refusePadding(1);
  const MatmulShapes shapes(x.dims[0], x.dims[1], site.config.tensor().transpose_x(),
                            site.config.tensor().transpose_y());
  const auto factor = [&](int i, bool isTransposed) {
    if (!isTransposed || x.dims[i].size() < 2) return x.names[i];
    Lengths order(x.dims[i].size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.rbegin()[0], order.rbegin()[1]);
    return site.add("Transpose", {x.names[i]}, {{"perm", order}});
  };
  return x.result(
      site.add("MatMul", {factor(0, shapes.transposesLeft), factor(1, shapes.transposesRight)}),
      shapes.output);
}

}  // namespace

Operands::Operands(Site& site) : site(site) {
  const TensorForm form(site.layer);
  dims = form.inputDims();
  for (int i = 0; i < site.inputCount(); ++i) {
    const TensorForm::Input& input = form.inputs()[i];
    names.push_back(input.isWeight ? site.weight(i, dims[i]) : site.read(i, dims[i]));
    if (!input.isWeight) fed.push_back(i);
    if (!input.isRowByRow()) refusePadding(i);
  }
  holdIds = form.inputs().front().shape.kind == Kind::Ids;
}

std::vector<int> Operands::axes() const {
  std::vector<int> all;
  for (const int axis : site.config.tensor().axes()) {
    all.push_back(axisAmong(axis, std::ssize(dims.front())));
  }
  return all;
}

void Operands::refusePadding(int input) const {
  if (std::ranges::count(fed, input) > 0 && site.inputs[input].isPadded()) {
    throw Refusal("a layer on tensors that reads across sequences of different lengths");
  }
}

void Operands::refusePadding() const {
  for (const int input : fed) refusePadding(input);
}

Array Operands::result(Name name, Lengths output, bool keepsFreeAxis) const {
  const bool givesSteps = site.layer.output.sequenceLevels > 0;
  if (!givesSteps) refusePadding();
  std::set<int64_t> perSample;
  for (const int i : fed) {
    const Output& input = site.inputs[i];
    if (givesSteps && !site.steps) site.steps = input.steps;
    if (productOf(dims[i]) != kFreeLength) continue;
    if (!input.isPadded()) refusePadding();
    const int64_t fixed = fixedCount(dims[i]);
    if (fixed > 0) perSample.insert(input.share % fixed == 0 ? input.share / fixed : 0);
  }
  if (keepsFreeAxis && perSample.size() == 1 && std::ranges::count(output, kFreeLength) == 1) {
    site.share = *perSample.begin() * fixedCount(output);
  }
  return {std::move(name), std::move(output)};
}

Mappers tensorMappers() {
  Mappers all = {
      {"tensor_reshape", {reshape}}, {"tensor_transpose", {transpose}},
      {"tensor_slice", {slice}},     {"tensor_concat", {concat}},
      {"tensor_gather", {gather}},   {"tensor_gather_elements", {gatherElements}},
      {"tensor_expand", {expand}},   {"tensor_softmax", {softmax}},
      {"tensor_cumsum", {cumsum}},   {"tensor_top_k", {topK}},
      {"tensor_reduce", {reduce}},   {"tensor_matmul", {matmul}},
  };
  for (auto& [type, mapper] : all) mapper.reads = Reads::Anything;
  return all;
}

}  // namespace paddle::convert::exporting
