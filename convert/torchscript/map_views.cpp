// The operators whose results share memory with their first argument.

#include <algorithm>

#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

Term unchanged(const Term& /*base*/, const Term& content) { return content; }

/// A view of the same values in the same order.
const View* regrouped(Call& c, View::Read read) {
  return c.memory.view(
      c.view(0), std::move(read),
      [](const Term& base, const Term& content) { return content.reshaped(base.lengths()); }, true);
}

/// PyTorch makes a view where the strides allow one, and a copy elsewhere.
const View* regroupedOrCopied(Call& c, View::Read read) {
  const View* x = c.view(0);
  if (x->isPacked) return regrouped(c, std::move(read));
  return c.memory.tensor(read(c.term(0)), false, x->storage->origins);
}

View::Read reshaping(Terms lengths) {
  return [lengths = std::move(lengths)](const Term& x) { return x.reshaped(lengths); };
}

Object flatten(Call& c) {
  if (c.term(0).rank() == 0) {
    c.ignoreFrom(1);
    return regrouped(c, reshaping({1}));
  }
  const int64_t first = c.integer(1, 0), last = c.integer(2, -1);
  return regroupedOrCopied(c, [=](const Term& x) { return x.flattened(first, last); });
}

View::Read squeezing(Call& c) {
  const Term x = c.term(0);
  Lengths axes = c.has(1) && x.rank() > 0 ? c.integers(1) : axesBetween(0, x.rank());
  std::erase_if(axes, [&](int64_t axis) {
    require(x.knownLength(axis) != kFreeLength || !c.memory.hasBatchOfOne,
            "the rank of its result depends on the batch");
    return x.knownLength(axis) != 1;
  });
  return [=](const Term& base) { return base.apply("squeeze", {}, {{"axes", axes}}); };
}

View::Read unsqueezing(Call& c) {
  return [axis = c.integer(1)](const Term& x) { return x.unsqueezed(axis); };
}

/// Views are made from their base's shape, so that may change only while there are none.
Object regroupedInPlace(Call& c, const View::Read& read) {
  const Storage& storage = *c.view(0)->storage;
  const bool isAlone = storage.origins.size() == 1 && storage.sharers.size() == 1;
  refuseUnless(isAlone && !storage.hasViews, "on a tensor that shares its memory");
  const Object content = c.memory.heap.number(read(c.term(0)).value());
  c.memory.change(storage.cell) = {content};
  return c[0];
}

Object permuted(Call& c, Lengths axes) {
  const int rank = c.term(0).rank();
  require(std::ssize(axes) == rank, "it is given {} axes; expected {}", axes.size(), rank);
  Lengths inverse(rank);
  for (int place = 0; place < rank; ++place) {
    axes[place] = axisAmong(axes[place], rank);
    inverse[axes[place]] = place;
  }
  return c.memory.view(
      c.view(0), [=](const Term& x) { return x.transposed(axes); },
      [=](const Term&, const Term& content) { return content.transposed(inverse); },
      std::ranges::is_sorted(axes));
}

Object swapped(Call& c, int64_t a, int64_t b) {
  const int rank = c.term(0).rank();
  Lengths axes = axesBetween(0, rank);
  if (rank > 1) std::swap(axes[axisAmong(a, rank)], axes[axisAmong(b, rank)]);
  return permuted(c, axes);
}

Object moveAxes(Call& c) {
  const int rank = c.term(0).rank();
  const Lengths from = c.integers(1), to = c.perAxis(2, from.size());
  Lengths axes(rank, -1), others = axesBetween(0, rank);
  for (size_t i = 0; i < from.size(); ++i) {
    std::erase(others, axes[axisAmong(to[i], rank)] = axisAmong(from[i], rank));
  }
  for (const int64_t other : others) {
    if (const auto gap = std::ranges::find(axes, -1); gap != axes.end()) *gap = other;
  }
  return permuted(c, axes);
}

const View* sliced(Call& c, int axis, const Term& start, const Term& end, int64_t step = 1) {
  require(step > 0, "the step is {}; expected 1 or more", step);
  const auto write = [=](const Term& x, const Term& content) {
    const Term before = x.sliced(axis, {}, start.exists() ? start : 0);
    const Term first = before.length(axis), count = content.length(axis);
    if (content.knownLength(axis) == 0) return x;
    if (step == 1) {
      Terms parts = {before, content, x.sliced(axis, first + count, {})};
      if (!end.exists()) parts.pop_back();
      std::erase_if(parts, [&](const Term& part) { return part.knownLength(axis) == 0; });
      return combine("concat", parts, {{"axis", axis}});
    }
    const Term offsets = x.length(axis).range() - first;
    const Term ids = combine("clip", {combine("floor_divide", {offsets, step}), 0, count - 1});
    return where(equal(ids * step, offsets).withRank(x.rank() - axis), content.gathered(axis, ids),
                 x);
  };
  return c.memory.view(
      c.view(0), [=](const Term& x) { return x.sliced(axis, start, end, step); }, write,
      step == 1 && (axis == 0 || (!start.exists() && !end.exists())));
}

Object slice(Call& c) {
  constexpr int64_t kTracedEnd = std::numeric_limits<int64_t>::max();
  const Term start = c[2] == Object(int64_t{0}) ? Term() : c.termOr(2, {});
  const Term end = c[3] == Object(kTracedEnd) ? Term() : c.termOr(3, {});
  return sliced(c, c.axis(1, c.term(0).rank(), 0), start, end, c.integer(4, 1));
}

Object narrow(Call& c) {
  const int axis = c.axis(1, c.term(0).rank());
  const Term start = where(c.term(2) < 0, c.term(2) + c.term(0).length(axis), c.term(2));
  return sliced(c, axis, start, start + c.term(3));
}

Object pieces(Call& c, int axis, const Terms& sizes) {
  Objects all;
  Term start = c.memory.term(int64_t{0});
  for (const Term& size : sizes) {
    all.emplace_back(sliced(c, axis, start, start + size));
    start = start + size;
  }
  return c.memory.heap.list(std::move(all));
}

/// Argument 1 is the length of a piece, or else their number.
Object equalPieces(Call& c, bool isCounted) {
  const int axis = c.axis(2, c.term(0).rank(), 0);
  const int64_t length = integerOf(c.memory, c.memory.number(c.term(0).length(axis))),
                given = c.integer(1);
  require(given > 0, "it is given {}; expected 1 or more", given);
  const int64_t other = (std::max<int64_t>(length, 1) - 1) / given + 1;
  const int64_t size = isCounted ? other : given,
                count = (std::max<int64_t>(length, 1) - 1) / size + 1;
  c.memory.heap.spend(8 * count);
  return pieces(c, axis, Terms(count, c.memory.term(size)));
}

const View* expanded(Call& c, Terms lengths) {
  for (Term& length : lengths) {
    if (knownInteger(length.value()) == -1) length = 1;
  }
  return c.memory.view(
      c.view(0), [=](const Term& x) { return x.expanded(lengths); }, nullptr, false);
}

Object contiguous(Call& c) {
  const View* x = c.view(0);
  const bool packs = c.integer("memory_format", 0) == 0;
  return x->isPacked && packs ? x : c.memory.tensor(c.term(0), packs, x->storage->origins);
}

}  // namespace

void addViewOperators(Operators& table) {
  Mappers& m = table.others;
  m["view"] = [](Call& c) -> Object {
    refuseUnless(is<List>(c[1]), "as another type");
    return regrouped(c, reshaping(c.terms(1)));
  };
  m["view_as"] = [](Call& c) -> Object { return regrouped(c, reshaping(c.term(1).lengths())); };
  m["reshape"] = [](Call& c) -> Object { return regroupedOrCopied(c, reshaping(c.terms(1))); };
  m["reshape_as"] = [](Call& c) -> Object {
    return regroupedOrCopied(c, reshaping(c.term(1).lengths()));
  };
  m["flatten"] = flatten;
  m["unflatten"] = [](Call& c) -> Object {
    return regrouped(c, [axis = c.integer(1), parts = c.terms(2)](const Term& x) {
      return x.unflattened(axis, parts);
    });
  };
  m["squeeze"] = [](Call& c) -> Object { return regrouped(c, squeezing(c)); };
  m["squeeze_"] = [](Call& c) { return regroupedInPlace(c, squeezing(c)); };
  m["unsqueeze"] = [](Call& c) -> Object { return regrouped(c, unsqueezing(c)); };
  m["unsqueeze_"] = [](Call& c) { return regroupedInPlace(c, unsqueezing(c)); };
  m["contiguous"] = contiguous;
  m["detach"] = m["data"] = [](Call& c) -> Object {
    return c.memory.view(
        c.view(0), [](const Term& x) { return x.apply("detach"); }, unchanged, true);
  };
  m["alias"] = m["lift_fresh"] = m["resolve_conj"] =
      m["resolve_neg"] = [](Call& c) { return c[0]; };

  m["permute"] = [](Call& c) { return permuted(c, c.integers(1)); };
  m["transpose"] = m["swapaxes"] =
      m["swapdims"] = [](Call& c) { return swapped(c, c.integer(1), c.integer(2)); };
  m["t"] = m["mT"] = [](Call& c) { return swapped(c, -2, -1); };
  m["numpy_T"] = [](Call& c) {
    const Lengths axes = axesBetween(0, c.term(0).rank());
    return permuted(c, Lengths(axes.rbegin(), axes.rend()));
  };
  m["movedim"] = m["moveaxis"] = moveAxes;

  m["select"] = [](Call& c) -> Object {
    return c.memory.select(c.view(0), c.axis(1, c.term(0).rank()), c.term(2));
  };
  m["slice"] = slice;
  m["narrow"] = narrow;
  m["chunk"] = m["unsafe_chunk"] = [](Call& c) { return equalPieces(c, true); };
  m["split"] = m["unsafe_split"] = m["split_with_sizes"] = [](Call& c) {
    return is<List>(c[1]) ? pieces(c, c.axis(2, c.term(0).rank(), 0), c.terms(1))
                          : equalPieces(c, false);
  };
  m["unbind"] = [](Call& c) {
    return c.memory.heap.list({Slices{c.view(0), c.axis(1, c.term(0).rank(), 0)}});
  };
  m["expand"] = m["broadcast_to"] = [](Call& c) -> Object {
    c["implicit"];
    return expanded(c, c.terms(1));
  };
  m["expand_as"] = [](Call& c) -> Object { return expanded(c, c.term(1).lengths()); };
}

}  // namespace paddle::convert::script
