#include "convert/caffe/mappers.h"

#include "utils/error.h"

namespace paddle::convert::caffe {
namespace {

Attributes along(int64_t axis) { return {{"axis", axis}}; }

Value flattened(const Call& call, int64_t first, int64_t last) {
  if (first == last) return call.x();
  return call.add("flatten", {call.x()}, {{"first", first}, {"last", last}});
}

/// An operand that covers the first bottom's axes from `axis` on, as broadcasting wants it.
Value alignedAt(const Call& call, int axis, const Value& operand) {
  if (operand->rank() == 0) return operand;
  const Lengths axes = axesBetween(operand->rank(), call.x()->rank() - axis);
  return axes.empty() ? operand : call.add("unsqueeze", {operand}, {{"axes", axes}});
}

int64_t channelsOf(const Call& call) { return call.declared[0][call.axis(1)]; }

Values innerProduct(const Call& call) {
  const InnerProductParameter& p = call.spec().inner_product_param();
  const int axis = call.axis(p.axis());
  const int64_t inputs = productOf(std::span(call.declared[0]).subspan(axis));
  const int64_t outputs = p.num_output();
  require(outputs > 0, "num_output is 0; expected 1 or more");
  const Lengths dims = p.transpose() ? Lengths{inputs, outputs} : Lengths{outputs, inputs};
  std::vector<Blob> blobs = {{"weight", dims, weightFillerOf(p)}};
  if (p.bias_term()) blobs.push_back({"bias", {outputs}, p.bias_filler()});
  const Values weights = call.weights.of(call.layer, blobs);
  const Value matrix =
      p.transpose() ? weights[0] : call.add("transpose", {weights[0]}, {{"axes", Lengths{1, 0}}});
  return {call.add("linear", {flattened(call, axis, call.x()->rank() - 1), matrix,
                              p.bias_term() ? weights[1] : nullptr})};
}

Value normalized(const Call& call, const Value& factor, const Value& shift) {
  const LayerParameter& spec = call.spec();
  const BatchNormParameter& p = spec.batch_norm_param();
  const Values statistics = call.weights.statisticsOf(call.layer, channelsOf(call));
  Attributes attributes = {{"epsilon", double{p.eps()}}};
  // Caffe's sums start empty, so new statistics settle at once. Ours would take thousands of
  // batches.
  if (p.has_moving_average_fraction() || statistics[0]->data) {
    attributes.set("momentum", double{p.moving_average_fraction()});
  }
  if (p.has_use_global_stats() || spec.has_phase()) {
    const bool usesStored = p.has_use_global_stats() ? p.use_global_stats() : spec.phase() == TEST;
    attributes.set(usesStored ? "frozen" : "tests_on_batch", int64_t{1});
  }
  return call.add("batch_norm", {call.x(), factor, shift, statistics[0], statistics[1]},
                  attributes);
}

/// Of a Scale or a Bias: the first axis that its operand covers, and that operand's shape.
std::pair<int, Lengths> coverOf(const Call& call, int64_t givenAxis, int64_t count) {
  const Lengths& x = call.declared[0];
  const bool isStored = call.bottoms.size() == 1;
  if (!isStored) count = std::ssize(call.declared[1]);
  if (count == 0) return {0, {}};
  const int axis = call.axis(givenAxis);
  if (count == -1) count = std::ssize(x) - axis;
  require(count > 0 && axis + count <= std::ssize(x), "{} axes from axis {} on do not fit in {}",
          count, axis, textOfLengths(x));
  const Lengths dims(x.begin() + axis, x.begin() + axis + count);
  require(isStored || call.declared[1] == dims, "its second bottom is {}; expected {}",
          textOfLengths(call.declared.back()), textOfLengths(dims));
  return {axis, dims};
}

Values scale(const Call& call) {
  const ScaleParameter& p = call.spec().scale_param();
  const auto [axis, dims] = coverOf(call, p.axis(), p.num_axes());
  const bool isStored = call.bottoms.size() == 1;
  std::vector<Blob> blobs;
  if (isStored) blobs.push_back({"weight", dims, p.has_filler() ? p.filler() : constantFiller(1)});
  if (p.bias_term()) blobs.push_back({"bias", dims, p.bias_filler()});
  const Values weights = call.weights.of(call.layer, blobs);
  const Value factor = isStored ? weights[0] : call.bottoms[1];
  const Value shift = p.bias_term() ? weights.back() : nullptr;
  if (call.norm != nullptr && isStored && axis == 1 && dims.size() == 1) {
    call.builder.setName(call.norm->spec().name());
    return {normalized(*call.norm, factor, shift)};
  }
  const Value scaled = call.add("multiply", {call.x(), alignedAt(call, axis, factor)});
  return {shift ? call.add("add", {scaled, alignedAt(call, axis, shift)}) : scaled};
}

Values bias(const Call& call) {
  const BiasParameter& p = call.spec().bias_param();
  const auto [axis, dims] = coverOf(call, p.axis(), p.num_axes());
  const Value shift = call.bottoms.size() == 2
                          ? call.bottoms[1]
                          : call.weights.of(call.layer, {{"bias", dims, p.filler()}})[0];
  return {call.add("add", {call.x(), alignedAt(call, axis, shift)})};
}

Values relu(const Call& call) {
  const float slope = call.spec().relu_param().negative_slope();
  return {slope == 0 ? call.add("relu", {call.x()}) : call.with("leaky_relu", call.x(), slope)};
}

Values prelu(const Call& call) {
  const PReLUParameter& p = call.spec().prelu_param();
  const int64_t channels = channelsOf(call);
  const Blob slopes = {"slope", p.channel_shared() ? Lengths{} : Lengths{channels},
                       p.has_filler() ? p.filler() : constantFiller(0.25F)};
  const Value slope = call.weights.of(call.layer, {slopes})[0];
  return {call.add("leaky_relu", {call.x(), alignedAt(call, 1, slope)})};
}

Values power(const Call& call) {
  const PowerParameter& p = call.spec().power_param();
  Value y = call.x();
  if (p.scale() != 1) y = call.with("multiply", y, p.scale());
  if (p.shift() != 0) y = call.with("add", y, p.shift());
  return {p.power() == 1 ? y : call.with("power", y, p.power())};
}

Values dropout(const Call& call) {
  const double rate = call.spec().dropout_param().dropout_ratio();
  require(rate >= 0 && rate < 1, "dropout_ratio is {}; expected 0 or more, and below 1", rate);
  if (rate == 0 || (call.spec().has_phase() && call.spec().phase() == TEST)) return {call.x()};
  return {call.add("dropout", {call.x()}, {{"rate", rate}})};
}

Values eltwise(const Call& call) {
  const EltwiseParameter& p = call.spec().eltwise_param();
  const bool isSum = p.operation() == EltwiseParameter::SUM;
  const bool isMax = p.operation() == EltwiseParameter::MAX;
  require(p.coeff().empty() || p.coeff_size() == call.bottoms.size(),
          "it has {} coeff; expected none, or one for each of its {} bottoms", p.coeff_size(),
          call.bottoms.size());
  require(p.coeff().empty() || isSum || isMax, "PROD takes no coeff");
  Value y;
  for (int i = 0; i < call.bottoms.size(); ++i) {
    require(call.declared[i] == call.declared[0], "its bottoms are {} and {}; expected one shape",
            textOfLengths(call.declared[0]), textOfLengths(call.declared[i]));
    Value term = call.bottoms[i];
    if (isSum && !p.coeff().empty() && p.coeff(i) != 1) {
      term = call.with("multiply", term, p.coeff(i));
    }
    y = y ? call.add(isSum ? "add" : isMax ? "maximum" : "multiply", {y, term}) : term;
  }
  return {y};
}

Values concat(const Call& call) {
  const ConcatParameter& p = call.spec().concat_param();
  require(!p.has_axis() || !p.has_concat_dim(), "it has both axis and concat_dim; expected one");
  const int axis = call.axis(p.has_concat_dim() ? int64_t{p.concat_dim()} : p.axis());
  return {call.bottoms.size() == 1 ? call.x() : call.add("concat", call.bottoms, along(axis))};
}

Values slice(const Call& call) {
  const SliceParameter& p = call.spec().slice_param();
  Builder& builder = call.builder;
  require(!p.has_axis() || !p.has_slice_dim(), "it has both axis and slice_dim; expected one");
  const int axis = call.axis(p.has_slice_dim() ? int64_t{p.slice_dim()} : p.axis());
  const int64_t length = call.declared[0][axis];
  const int parts = call.spec().top_size();
  Values cuts = {nullptr};
  if (p.slice_point().empty()) {
    require(length % parts == 0, "a length of {} has no {} equal parts", length, parts);
    const Value each =
        call.add("floor_divide", {builder.length(call.x(), axis), builder.integer(parts)});
    for (int i = 1; i < parts; ++i) {
      cuts.push_back(i == 1 ? each : call.add("multiply", {each, builder.integer(i)}));
    }
  } else {
    require(p.slice_point_size() == parts - 1, "it has {} slice_point; expected {} for {} tops",
            p.slice_point_size(), parts - 1, parts);
    int64_t before = 0;
    for (const int64_t point : p.slice_point()) {
      require(before < point && point < length, "a slice_point is {}; expected {} to {}", point,
              before + 1, length - 1);
      cuts.push_back(builder.integer(point));
      before = point;
    }
  }
  cuts.emplace_back();
  Values tops;
  tops.reserve(parts);
  for (int i = 0; i < parts; ++i) {
    tops.push_back(call.add("slice", {call.x(), cuts[i], cuts[i + 1]}, along(axis)));
  }
  return tops;
}

Values flatten(const Call& call) {
  const FlattenParameter& p = call.spec().flatten_param();
  const int first = call.axis(p.axis());
  const int last = call.axis(p.end_axis());
  require(first <= last, "end_axis is {}; expected axis {} or a later one", p.end_axis(), first);
  return {flattened(call, first, last)};
}

Values reshape(const Call& call) {
  const ReshapeParameter& p = call.spec().reshape_param();
  const Values old = call.builder.lengths(call.x());
  const int64_t rank = std::ssize(old);
  const int64_t first = axisAmong(p.axis(), rank + 1);
  const int64_t end = p.num_axes() == -1 ? rank : first + p.num_axes();
  require(first <= end && end <= rank, "num_axes is {}; expected -1 to {}", p.num_axes(),
          rank - first);
  Values lengths(old.begin(), old.begin() + first);
  for (const int64_t dim : p.shape().dim()) {
    require(dim >= -1, "a dim is {}; expected -1 or more", dim);
    require(dim != 0 || lengths.size() < rank, "a dim of 0 copies axis {}, which {} lacks",
            lengths.size(), textOfLengths(call.declared[0]));
    lengths.push_back(dim == 0 ? old[lengths.size()] : call.builder.integer(dim));
  }
  lengths.insert(lengths.end(), old.begin() + end, old.end());
  return {call.reshaped(call.x(), lengths)};
}

Values crop(const Call& call) {
  const CropParameter& p = call.spec().crop_param();
  const Lengths& whole = call.declared[0];
  const Lengths& part = call.declared[1];
  require(whole.size() == part.size(), "its bottoms are {} and {}; expected as many axes in both",
          textOfLengths(whole), textOfLengths(part));
  const int first = call.axis(p.axis());
  const int count = call.x()->rank() - first;
  require(p.offset_size() <= 1 || p.offset_size() == count, "it has {} offset; expected 0, 1 or {}",
          p.offset_size(), count);
  Value y = call.x();
  for (int axis = first; axis < first + count; ++axis) {
    const int64_t offset =
        p.offset().empty() ? 0 : p.offset(p.offset_size() == 1 ? 0 : axis - first);
    require(offset + part[axis] <= whole[axis], "{} from {} on do not fit in axis {} of {}",
            part[axis], offset, axis, textOfLengths(whole));
    const Value start = call.builder.integer(offset);
    Value end = call.builder.length(call.bottoms[1], axis);
    if (offset > 0) end = call.add("add", {end, start});
    y = call.add("slice", {y, start, end}, along(axis));
  }
  return {y};
}

Values batchNorm(const Call& call) { return {normalized(call, nullptr, nullptr)}; }
Values absVal(const Call& call) { return {call.add("abs", call.bottoms)}; }
Values sigmoid(const Call& call) { return {call.add("sigmoid", call.bottoms)}; }
Values tanH(const Call& call) { return {call.add("tanh", call.bottoms)}; }
Values elu(const Call& call) {
  return {call.with("elu", call.x(), call.spec().elu_param().alpha())};
}
Values softmax(const Call& call) {
  return {call.add("softmax", call.bottoms, along(call.axis(call.spec().softmax_param().axis())))};
}
Values copies(const Call& call) {
  Values tops(call.spec().top_size(), call.x());
  return tops;
}

}  // namespace

const std::map<std::string, Mapper>& mappers() {
  constexpr Mapper::Count kNone = {0, 0};
  constexpr Mapper::Count kTwo = {2, 2};
  constexpr Mapper::Count kSome = {1, Mapper::kMany};
  static const std::map<std::string, Mapper> kMappers = {
      {"AbsVal", {absVal}},
      {"Accuracy", {accuracy, kTwo}},
      {"ArgMax", {argMax}},
      {"BatchNorm", {batchNorm}},
      {"Bias", {bias, {1, 2}}},
      {"Concat", {concat, kSome}},
      {"Convolution", {convolution, kSome, kSome}},
      {"Crop", {crop, kTwo}},
      {"Data", {nullptr, kNone, {1, 2}}},
      {"Deconvolution", {convolution, kSome, kSome}},
      {"Dropout", {dropout}},
      {"ELU", {elu}},
      {"Eltwise", {eltwise, {2, Mapper::kMany}}},
      {"Flatten", {flatten}},
      {"InnerProduct", {innerProduct}},
      {"Input", {nullptr, kNone, kSome}},
      {"LRN", {lrn}},
      {"PReLU", {prelu}},
      {"Pooling", {pooling}},
      {"Power", {power}},
      {"ReLU", {relu}},
      {"Reshape", {reshape}},
      {"Scale", {scale, {1, 2}}},
      {"Sigmoid", {sigmoid}},
      {"Silence", {copies, kSome, kNone}},
      {"Slice", {slice, {}, kSome}},
      {"Softmax", {softmax}},
      {"SoftmaxWithLoss", {softmaxWithLoss, kTwo, {0, 2}}},
      {"Split", {copies, {}, kSome}},
      {"TanH", {tanH}},
  };
  return kMappers;
}

}  // namespace paddle::convert::caffe
