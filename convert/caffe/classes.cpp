// The layers that read scores of classes.

#include <cmath>

#include "convert/caffe/mappers.h"
#include "utils/error.h"

namespace paddle::convert::caffe {
namespace {

Value floatsOf(const Call& call, const Value& x) {
  return call.add("cast", {x}, {{"to", std::string("float32")}});
}

/// Over the axes from `first` on, of which there may be none.
Value reduced(const Call& call, const char* op, const Value& x, int first = 0) {
  if (first == x->rank()) return x;
  return call.add(op, {x}, {{"axes", axesBetween(first, x->rank())}});
}

/// The second bottom, in the shape that the scores have without their axis of classes.
struct Labels {
  Labels(const Call& call, int axis, const auto& options) : call(call) {
    Lengths positions = call.declared[0];
    positions.erase(positions.begin() + axis);
    require(productOf(call.declared[1]) == productOf(positions),
            "its labels are {}; expected one for each of {}", textOfLengths(call.declared[1]),
            textOfLengths(positions));
    ids = call.add("cast", {call.bottoms[1]}, {{"to", std::string("int64")}});
    if (call.declared[1] != positions) {
      Values lengths = call.builder.lengths(call.x());
      lengths.erase(lengths.begin() + axis);
      ids = call.reshaped(ids, lengths);
    }
    if (!options.has_ignore_label()) return;
    counts = call.add("not_equal", {ids, call.builder.integer(options.ignore_label())});
    ids = call.add("where", {counts, ids, call.builder.integer(0)});
  }

  Value masked(const Value& x) const {
    return counts ? call.add("where", {counts, x, call.builder.number(0)}) : x;
  }

  /// Over the positions that are not ignored; 0 if there are none.
  Value meanOf(const Value& x) const {
    if (!counts) return reduced(call, "mean", x);
    const Value count = call.with("maximum", reduced(call, "sum", floatsOf(call, counts)), 1);
    return call.add("divide", {reduced(call, "sum", masked(x)), count});
  }

  const Call& call;
  Value ids;     ///< 0 where ignored
  Value counts;  ///< false where ignored; null if no label is
};

int64_t checkedTopK(int64_t k, int64_t classes) {
  require(k >= 1 && k <= classes, "top_k is {}; expected 1 to {}", k, classes);
  return k;
}

}  // namespace

Values argMax(const Call& call) {
  const ArgMaxParameter& p = call.spec().argmax_param();
  Builder& builder = call.builder;
  const Lengths& dims = call.declared[0];
  const int64_t axis = call.axis(p.has_axis() ? p.axis() : 0) + (p.has_axis() ? 0 : 1);
  const int64_t k =
      checkedTopK(p.top_k(), p.has_axis() ? dims[axis] : productOf(std::span(dims).subspan(1)));
  const Value x = p.has_axis() || dims.size() == 2
                      ? call.x()
                      : call.reshaped(call.x(), {builder.length(call.x(), 0), builder.integer(-1)});

  // Among equals Caffe takes the last first.
  const Value reversed =
      call.add("slice", {x, nullptr, nullptr}, {{"axis", axis}, {"step", int64_t{-1}}});
  const Attributes kept = {{"axis", axis}, {"keep", int64_t{1}}};
  const Values best =
      k > 1 ? builder.addAll("top_k", {reversed}, {{"axis", axis}, {"k", k}})
            : Values{call.add("max", {x}, {{"axes", Lengths{axis}}, {"keep", int64_t{1}}}),
                     call.add("argmax", {reversed}, kept)};
  const Value last = call.add("subtract", {builder.length(x, axis), builder.integer(1)});
  const Value indices = floatsOf(call, call.add("subtract", {last, best[1]}));
  if (p.has_axis()) return {p.out_max_val() ? best[0] : indices};

  const Value rows =
      p.out_max_val() ? call.add("concat", {indices, best[0]}, {{"axis", axis}}) : indices;
  Lengths shape = {-1, p.out_max_val() ? 2 : 1, k};
  shape.resize(std::max(shape.size(), dims.size()), 1);
  return {call.reshaped(rows, builder.integers(shape))};
}

Values softmaxWithLoss(const Call& call) {
  const LossParameter& p = call.spec().loss_param();
  const int axis = call.axis(call.spec().softmax_param().axis());
  const Attributes along = {{"axis", int64_t{axis}}};
  const Labels labels(call, axis, p);

  // The probability has a floor, which Caffe's gradient ignores.
  const Value exact = call.add("cross_entropy", {call.x(), labels.ids}, along);
  const Value fixed = call.add("detach", {exact});
  const Value capped = call.with("minimum", fixed, -std::log(std::numeric_limits<float>::min()));
  const Value each = call.add("add", {capped, call.add("subtract", {exact, fixed})});

  auto mode = p.normalization();
  if (!p.has_normalization() && p.has_normalize() && !p.normalize()) {
    mode = LossParameter::BATCH_SIZE;
  }
  Values tops;
  if (mode == LossParameter::VALID) {
    tops = {labels.meanOf(each)};
  } else {
    const int firstSummed = mode == LossParameter::FULL   ? each->rank()
                            : mode == LossParameter::NONE ? 0
                                                          : axis;
    tops = {reduced(call, "mean", reduced(call, "sum", labels.masked(each), firstSummed))};
  }
  if (call.spec().top_size() == 2) tops.push_back(call.add("softmax", {call.x()}, along));
  return tops;
}

Values accuracy(const Call& call) {
  const AccuracyParameter& p = call.spec().accuracy_param();
  const int axis = call.axis(p.axis());
  const int64_t k = checkedTopK(p.top_k(), call.declared[0][axis]);
  const Labels labels(call, axis, p);
  const Attributes along = {{"axes", Lengths{axis}}};
  const Value own =
      call.add("gather_elements", {call.x(), call.add("unsqueeze", {labels.ids}, along)},
               {{"axis", int64_t{axis}}});
  const Value place =
      call.add("sum", {floatsOf(call, call.add("greater_equal", {call.x(), own}))}, along);
  return {labels.meanOf(floatsOf(call, call.with("less_equal", place, static_cast<double>(k))))};
}

}  // namespace paddle::convert::caffe
