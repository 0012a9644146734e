// The operators that make tensors, or copy values to other places.

#include <algorithm>
#include <cmath>

#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

Term concatenation(Call& c) {
  Terms parts;
  for (const Object& item : c.memory.packedItems(c[0])) {
    const auto* slices = std::get_if<Slices>(&item);
    const Term part = c.memory.term(slices ? slices->tensor : item);
    if (slices) {
      const int axis = c.axis(1, part.rank() - 1, 0);
      parts.push_back(part.moved(slices->axis, axis).flattened(axis, axis + 1));
    } else if (part.value()->dims != Lengths{0} ||
               (parts.empty() && &item == &cellOf(c[0])->items.back())) {
      parts.push_back(part);  // an empty vector goes with any shape
    }
  }
  return combine("concat", parts, {{"axis", c.integer(1, 0)}});
}

Term repeated(const Term& x, int64_t axis, const Term& times, bool interleaves) {
  if (knownInteger(times.value()) == 1) return x;
  Terms lengths(x.rank() + 1, 1);
  const int64_t place = interleaves ? axis + 1 : axis;
  lengths[place] = times;
  return x.unsqueezed(place).expanded(lengths).flattened(axis, axis + 1);
}

Term tiled(Call& c) {
  const Terms times = c.terms(1);
  Term x = c.term(0);
  while (x.rank() < std::ssize(times)) x = x.unsqueezed(0);
  const int64_t first = x.rank() - std::ssize(times);
  for (int64_t i = 0; i < std::ssize(times); ++i) x = repeated(x, first + i, times[i], false);
  return x;
}

Term repeatInterleave(Call& c) {
  refuseUnless(c.has(1) && c.term(1).rank() == 0, "with a count for each element");
  const Term x = c.has(2) ? c.term(0) : c.term(0).reshaped({-1});
  c["output_size"];
  return repeated(x, c.axis(2, x.rank(), 0), c.term(1), true);
}

Term rolled(Call& c) {
  const Terms shifts = c.terms(1);
  const bool isFlat = c.integers(2).empty();
  const Lengths axes = c.perAxis(2, shifts.size(), 0);
  Term x = isFlat ? c.term(0).reshaped({-1}) : c.term(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Term cut = combine("modulo", {-shifts[i], x.length(axes[i])});
    if (knownInteger(cut.value()) == 0) continue;
    x = x.sliced(axes[i], cut, {})
            .apply("concat", {x.sliced(axes[i], {}, cut)}, {{"axis", axes[i]}});
  }
  return isFlat ? x.reshaped(c.term(0).lengths()) : x;
}

Term padded(Call& c, std::string_view mode, double value = 0) {
  const Terms amounts = c.terms(1);
  Lengths axes;
  for (int64_t i = 1; i <= std::ssize(amounts) / 2; ++i) axes.push_back(-i);
  if (mode == "replicate") mode = "edge";
  if (mode == "circular") mode = "wrap";
  return c.term(0).apply("pad", amounts,
                         {{"axes", axes}, {"mode", std::string(mode)}, {"value", value}});
}

Term pixelShuffle(Call& c) {
  const Term factor = c.term(1);
  const Term split = c.term(0).unflattened(
      -3, {combine("floor_divide", {c.term(0).length(-3), factor * factor}), factor, factor});
  return split.moved(-3, -1).swapped(-4, -3).flattened(-2, -1).flattened(-3, -2);
}

Term pixelUnshuffle(Call& c) {
  const Term factor = c.term(1);
  Term x = c.term(0);
  for (const int axis : {-1, -3})
    x = x.unflattened(axis, {combine("floor_divide", {x.length(axis), factor}), factor});
  return x.swapped(-4, -3).moved(-1, -3).flattened(-5, -3);
}

/// Neighbouring axes are indexed as one.
Object indexed(Call& c) {
  const Objects indices = c.items(1);
  const auto isGiven = [](const Object& index) { return !is<None>(index); };
  const int64_t first = std::ranges::find_if(indices, isGiven) - indices.begin();
  const int64_t count = std::ranges::count_if(indices, isGiven);
  require(count > 0, "it has no index");
  const Term x = c.term(0);
  Term ids = 0;
  for (int64_t axis = first; axis < first + count; ++axis) {
    refuseUnless(isGiven(indices[axis]), "with tensors for axes that are not neighbours");
    const Term index = c.memory.term(indices[axis]);
    refuseUnless(index.type() != DType::Bool,
                 "with a mask, which makes the shape depend on the data");
    const Term own = index.as(DType::Int64), length = x.length(axis);
    ids = count == 1 ? own : ids * length + where(own < 0, own + length, own);
  }
  return c.tensor(x.flattened(first, first + count - 1).gathered(first, ids), false);
}

Term putAtMask(Call& c) {
  const Objects indices = c.items(1);
  const Term x = c.term(0), value = c.term(2).as(x.type());
  const bool hasMask = !indices.empty() && isTensor(indices.back()) &&
                       std::all_of(indices.begin(), indices.end() - 1, is<None>) &&
                       c.memory.term(indices.back()).type() == DType::Bool;
  refuseUnless(hasMask && productOf(value.value()->dims) == 1,
               "other than with one mask and one number");
  const Term mask =
      c.memory.term(indices.back()).withRank(x.rank() - static_cast<int>(indices.size() - 1));
  return where(mask, c.flag(3) ? x + value.reshaped({}) : value.reshaped({}), x);
}

Term triangle(Call& c, const char* comparison) {
  const Term x = c.term(0);
  const Term isKept = combine(comparison, {x.places(-1) - x.places(-2), c.termOr(1, 0)});
  // The Builder does not compute with large filled tensors, but a mask has to be a constant to
  // decide things.
  const auto fill = c.memory.fills.find(x.value());
  const bool isFilled = fill != c.memory.fills.end() && x.rank() == 2;
  return where(isKept, isFilled ? fill->second : x, c.memory.term(false));
}

Term range(Call& c) {
  const bool hasStart = c.count() > 1;
  const Object start = hasStart ? c[0] : int64_t{0}, end = c[hasStart ? 1 : 0],
               step = c.has(2) ? c[2] : int64_t{1};
  const Terms ends = promoted({c.memory.term(start), c.memory.term(end), c.memory.term(step)});
  const DType type = c.type("dtype", ends[0].type());
  if (ends[0].type() != DType::Float32) return ends[0].apply("range", {ends[1], ends[2]}).as(type);
  const auto calculate = [&](const char* op, Objects operands) {
    return applyOperator(c.memory, op, {std::move(operands)});
  };
  const Object count =
      calculate("ceil", {calculate("div", {calculate("sub", {end, start}), step})});
  return (c.memory.term(count).as(DType::Int64).range() * ends[2] + ends[0]).as(type);
}

Term tensorOf(Memory& memory, const Object& object, int depth) {
  if (!cellOf(object)) return memory.term(object);
  require(depth < Shape::kMostAxes, "its lists are nested more than {} deep", Shape::kMostAxes);
  Terms parts;
  for (const Object& item : memory.items(object))
    parts.push_back(tensorOf(memory, item, depth + 1));
  memory.heap.spend(std::ssize(parts));
  return parts.empty() ? memory.term(0.0).expanded({0}) : combine("stack", parts, {{"axis", 0}});
}

/// zeros, new_zeros and zeros_like, for example. Without `fixed`, the last argument is the value.
void addFillers(Mappers& m, const std::string& name, std::optional<double> fixed) {
  const auto filled = [fixed](Call& c, const Terms& lengths, std::optional<DType> type) {
    const Term value = fixed ? c.memory.term(*fixed) : c.term(c.count() - 1);
    const Term number = value.as(c.type("dtype", type.value_or(value.type())));
    Term all = number.expanded(lengths);
    c.memory.fills[all.value()] = number;
    return all;
  };
  m[name] = [=](Call& c) { return filled(c, c.terms(0), {}); };
  m["new_" + name] = [=](Call& c) { return filled(c, c.terms(1), c.term(0).type()); };
  m[name + "_like"] = [=](Call& c) { return filled(c, c.term(0).lengths(), c.term(0).type()); };
}

void addMakers(Mappers& m) {
  addFillers(m, "zeros", 0);
  addFillers(m, "empty", 0);
  addFillers(m, "ones", 1);
  addFillers(m, "full", {});
  m["arange"] = range;
  m["linspace"] = [](Call& c) {
    const Term step = (c.term(1) - c.term(0)) / combine("maximum", {c.term(2) - 1, 1});
    return (c.term(2).range() * step + c.term(0)).as(c.type("dtype", DType::Float32));
  };
  m["eye"] = [](Call& c) {
    const Term columns = c.termOr(1, c.term(0)).range();
    return equal(c.term(0).range().withRank(2), columns).as(c.type("dtype", DType::Float32));
  };
  m["tensor"] = m["NumToTensor"] = m["as_tensor"] = [](Call& c) -> Object {
    const Term x = tensorOf(c.memory, c[0], 0);
    const Term typed = x.as(c.type({1, "dtype"}, x.type()));
    c.ignoreFrom(2);
    return isTensor(c[0]) ? c.memory.tensor(typed, false, c.view(0)->storage->origins)
                          : c.tensor(typed);
  };
  m["scalar_tensor"] = [](Call& c) { return c.term(0).as(c.type("dtype", DType::Float32)); };
  m["one_hot"] = [](Call& c) {
    refuseUnless(c.has(1) && c[1] != Object(int64_t{-1}), "without the number of classes");
    return equal(c.ids(0).unsqueezed(-1), c.term(1).range()).as(DType::Int64);
  };
}

}  // namespace

void addCopyingOperators(Operators& table) {
  Mappers& m = table.others;
  addMakers(m);
  m["cat"] = m["concat"] = m["concatenate"] = concatenation;
  m["stack"] = [](Call& c) {
    return c.memory.stacked(c.memory.packedItems(c[0]), c.integer(1, 0));
  };
  m["repeat"] = m["tile"] = tiled;
  m["repeat_interleave"] = repeatInterleave;
  m["roll"] = rolled;
  m["flip"] = [](Call& c) {
    Term x = c.term(0);
    for (const int64_t axis : c.integers(1)) x = x.sliced(axis, {}, {}, -1);
    return x;
  };
  m["pad"] = [](Call& c) { return padded(c, c.text(2, "constant"), c.number(3, 0)); };
  m["constant_pad_nd"] = [](Call& c) { return padded(c, "constant", c.number(2, 0)); };
  for (int axes = 1; axes <= 3; ++axes) {
    m[fmt::format("reflection_pad{}d", axes)] = [](Call& c) { return padded(c, "reflect"); };
    m[fmt::format("replication_pad{}d", axes)] = [](Call& c) { return padded(c, "edge"); };
  }
  m["pixel_shuffle"] = pixelShuffle;
  m["pixel_unshuffle"] = pixelUnshuffle;
  m["channel_shuffle"] = [](Call& c) {
    return c.term(0).unflattened(1, {c.term(1), -1}).swapped(1, 2).flattened(1, 2);
  };

  m["embedding"] = [](Call& c) {
    c.ignoreFrom(2);  // these change only gradients
    return c.weight(0).gathered(0, c.ids(1));
  };
  m["index"] = indexed;
  m["index_select"] = [](Call& c) {
    return c.term(0).gathered(c.integer(1), c.ids(2).reshaped({-1}));
  };
  m["gather"] = [](Call& c) {
    c["sparse_grad"];
    return c.term(0).apply("gather_elements", {c.ids(2)}, {{"axis", c.integer(1)}});
  };
  table.tensors["index_put"] = putAtMask;
  table.tensors["triu"] = [](Call& c) { return triangle(c, "greater_equal"); };
  table.tensors["tril"] = [](Call& c) { return triangle(c, "less_equal"); };
}

}  // namespace paddle::convert::script
