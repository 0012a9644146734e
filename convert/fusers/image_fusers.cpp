#include "convert/fusers/image_fusers.h"

#include <algorithm>

#include "convert/graph/builder.h"

namespace paddle::convert {
namespace {

using namespace patterns;

constexpr int kFirstSpatial = 2;

/// A tensor of three axes is more likely a batch of sequences.
bool isImage(const Value& x) {
  return x->type == DType::Float32 && (x->rank() == 4 || x->rank() == 5) && x->dims[1] > 0 &&
         std::ranges::count(x->dims, 0) == 0;
}

Lengths spatialDimsOf(const Value& x) { return {x->dims.begin() + kFirstSpatial, x->dims.end()}; }

Pattern lengthOf(const Pattern& x, int64_t axis) { return op("length", {x}, {{"axis", axis}}); }

Pattern reductionOf(const Pattern& x, const Attributes& attributes = {}) {
  return either({op("mean", {x}, attributes), op("max", {x}, attributes)});
}

Node adaptivePool(const Node& reduction, const Value& x, const Lengths& lengths) {
  return {reduction.op == "max" ? "adaptive_max_pool" : "adaptive_average_pool",
          withLengths(x, lengths)};
}

/// `decisive` is what one of the conditions must be to decide them all. The later ones may be
/// tested in a branch, as Python's `and` and `or` do.
Pattern joined(const Patterns& conditions, bool decisive) {
  const auto join = [&](const Pattern& a, const Pattern& b) {
    return decisive ? either({op("or", {a, b}), branch(a, 1.0, b)})
                    : either({op("and", {a, b}), branch(a, b, 0.0)});
  };
  if (conditions.size() == 1) return conditions[0];
  if (conditions.size() == 2) return join(conditions[0], conditions[1]);
  return either({join(join(conditions[0], conditions[1]), conditions[2]),
                 join(conditions[0], join(conditions[1], conditions[2]))});
}

}  // namespace

std::optional<Node> globalPool(Match& match) {
  static const Pattern x = anything(), kReduction = reductionOf(x);
  if (!match.fits(kReduction) || !isImage(match[x])) return {};
  const Node& root = match.root();
  const Lengths axes = root.attributes.integers("axes");  // they are sorted
  if (axes.front() != kFirstSpatial || std::ssize(axes) != match[x]->rank() - kFirstSpatial) {
    return {};
  }
  Node pool = adaptivePool(root, match[x], Lengths(axes.size(), 1));
  if (root.attributes.flag("keep")) return pool;
  return Node{"flatten", {match.add(pool.op, pool.inputs)}, {{"first", 1}}};
}

std::optional<Node> poolOfBins(Match& match) {
  constexpr int64_t kMostBins = 128;
  const Node& root = match.root();
  const int64_t count = std::ssize(root.inputs);
  if (root.op != "concat" || count > kMostBins || !isImage(match.result())) return {};
  const int64_t axis = root.attributes.integer("axis");
  const Pattern x = anything();
  Patterns slices, bins;
  for (int64_t i = 0; i < count; ++i) {
    slices.push_back(op("slice", {x}, {{"axis", axis}, {"step", 1}}));
    bins.push_back(reductionOf(slices.back(), {{"axes", Lengths{axis}}, {"keep", 1}}));
  }
  if (axis < kFirstSpatial || !match.fits(op("concat", bins))) return {};
  if (productOf(spatialDimsOf(match[x])) <= 0) return {};
  const int64_t length = match[x]->dims[axis];
  for (int64_t i = 0; i < count; ++i) {
    const Values& ends = match.nodeOf(slices[i]).inputs;
    if ((ends[1] ? knownInteger(ends[1]) : 0) != i * length / count ||
        (ends[2] ? knownInteger(ends[2]) : length) != ((i + 1) * length + count - 1) / count ||
        match.nodeOf(bins[i]).op != match.nodeOf(bins[0]).op) {
      return {};
    }
  }
  return adaptivePool(match.nodeOf(bins[0]), match[x], spatialDimsOf(match.result()));
}

std::optional<Node> poolOfAPool(Match& match) {
  static const Pattern x = anything();
  static const Pattern average = op("adaptive_average_pool", {x});
  static const Pattern maximum = op("adaptive_max_pool", {x});
  static const Pattern kPools =
      either({op("adaptive_average_pool", {average}), op("adaptive_max_pool", {maximum})});
  if (!match.fits(kPools)) return {};
  Node pool = match.root();
  const Lengths& between = pool.inputs[0]->dims;
  for (int axis = kFirstSpatial; axis < match[x]->rank(); ++axis) {
    const int64_t length = between[axis];
    if (length < 0 || (length != match[x]->dims[axis] && length != match.result()->dims[axis])) {
      return {};
    }
  }
  pool.inputs[0] = match[x];
  return pool;
}

std::optional<Node> resizeByScales(Match& match) {
  const Node& root = match.root();
  if (root.op != "resize") return {};
  const Pattern x = anything();
  Patterns inputs = {x}, factors;
  for (int axis = kFirstSpatial; axis < match.result()->rank(); ++axis) {
    const Pattern length = lengthOf(x, axis), factor = factors.emplace_back(anyNumber());
    const Pattern scaled = op("cast", {length}, {{"to", "float32"}}) * factor;
    inputs.push_back(
        either({length, length * factor, op("cast", {either({scaled, op("floor", {scaled})})})}));
  }
  if (!match.fits(op("resize", inputs))) return {};

  // Without scales the node takes the ratios of the lengths, which only a whole factor equals.
  constexpr double kLargest = 1024;
  std::vector<double> scales = root.attributes.numbers("scales", std::vector<double>{});
  const bool hasScales = !scales.empty();
  for (size_t i = 0; i < factors.size(); ++i) {
    const double factor = knownNumber(match[factors[i]]).value_or(1);
    if (!hasScales)
      scales.push_back(static_cast<double>(knownInteger(match[factors[i]]).value_or(1)));
    if (static_cast<float>(scales[i]) != factor || factor <= 0 || factor > kLargest) return {};
  }
  Node resize{"resize", Values(inputs.size()), root.attributes};
  resize.inputs[0] = match[x];
  resize.attributes.set("scales", scales);
  return resize;
}

std::optional<Node> guardedResize(Match& match) {
  const int rank = match.result()->rank();
  if (match.root().op != "if" || rank < 3 || rank > 5) return {};
  const Pattern x = anything(), other = anything();
  // Each block that needs a length of another image may ask for it again.
  for (const bool isLikeOther : {false, true}) {
    Patterns inputs = {x}, equal, unequal;
    for (int axis = kFirstSpatial; axis < rank; ++axis) {
      inputs.push_back(isLikeOther ? lengthOf(other, axis) : anything());
      const Pattern wanted = isLikeOther ? lengthOf(other, axis) : inputs.back();
      equal.push_back(op("equal", {lengthOf(x, axis), wanted}));
      unequal.push_back(
          either({op("not_equal", {lengthOf(x, axis), wanted}), op("not", {equal.back()})}));
    }
    const Pattern same = joined(equal, false), differs = joined(unequal, true);
    const Pattern resized = either({op("resize", inputs), op("adaptive_average_pool", inputs),
                                    op("adaptive_max_pool", inputs)});
    if (!match.fits(either({branch(either({differs, op("not", {same})}), resized, x),
                            branch(either({same, op("not", {differs})}), x, resized)}))) {
      continue;
    }
    Node node = match.nodeOf(resized);
    if (node.attributes.has("scales")) return {};
    for (int axis = kFirstSpatial; isLikeOther && axis < rank; ++axis) {
      node.inputs[axis - 1] = match.add("length", {match[other]}, {{"axis", axis}});
    }
    return node;
  }
  return {};
}

std::optional<Node> paddedWindows(Match& match) {
  static const Pattern x = anything();
  static const Pattern padded = op("pad", {x}, {{"mode", "constant"}, {"value", 0.0}});
  static const Pattern kWindows =
      either({op("conv", {padded}), op("average_pool", {padded}, {{"ceil", 0}})});
  if (!match.fits(kWindows) || !match.root().attributes.has("pads")) return {};
  Node node = match.root();
  const bool isPool = node.op == "average_pool";
  Lengths pads = node.attributes.integers("pads");
  if (isPool && !node.attributes.flag("counts_pads") && std::ranges::max(pads) > 0) return {};

  // A pad as wide as a window stays, since no kernel is tuned for windows of padding alone.
  constexpr int64_t kWidest = 1024;
  const Lengths dilations = node.attributes.integers("dilations");
  const Lengths kernel =
      isPool ? node.attributes.integers("kernel") : spatialDimsOf(node.inputs[1]);
  const Node& pad = match.nodeOf(padded);
  const Lengths axes = pad.attributes.integers("axes");
  for (size_t i = 0; i < 2 * axes.size(); ++i) {
    const std::optional<int64_t> amount = knownInteger(pad.inputs[1 + i]);
    const int64_t axis = axes[i / 2] - kFirstSpatial;
    if (amount == 0) continue;
    if (!amount || axis < 0 || match[x]->dims[axes[i / 2]] == 0) return {};
    int64_t& total = pads[axis + i % 2 * kernel.size()];
    total += *amount;
    if (total > std::min((kernel[axis] - 1) * dilations[axis], kWidest)) return {};
  }
  node.inputs[0] = match[x];
  node.attributes.set("pads", pads);
  if (isPool) node.attributes.set("counts_pads", 1);
  return node;
}

}  // namespace paddle::convert
