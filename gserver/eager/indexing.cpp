// NumPy's indexing, as a slice and then a gather.

#include <limits>

#include "gserver/eager/tensor_operations.h"
#include "math/row_moves.h"
#include "utils/error.h"

namespace paddle::eager {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();
constexpr AxisSlice kWholeAxis{0, 0, kToTheEnd, 1};

template <class Entry>
int64_t countOf(const std::vector<Index>& entries) {
  return std::ranges::count_if(entries,
                               [](const Index& one) { return std::holds_alternative<Entry>(one); });
}

VariablePtr numberOf(int64_t value) {
  return variableOf(Tensor::of(std::vector{value}).reshaped({}));
}

/// Leaves one entry for each axis, and those for new ones.
void fillInOtherAxes(std::vector<Index>& entries, int rank) {
  require(countOf<OtherAxes>(entries) <= 1, "an index has more than one '...'");
  const int64_t named =
      std::ssize(entries) - countOf<OtherAxes>(entries) - countOf<NewAxis>(entries);
  require(named <= rank, "the index is for {} axes; the tensor has {}", named, rank);
  auto place = std::ranges::find_if(
      entries, [](const Index& one) { return std::holds_alternative<OtherAxes>(one); });
  if (place != entries.end()) place = entries.erase(place);
  entries.insert(place, rank - named, kWholeAxis);
}

struct Pick {
  int axis;  ///< after slicing
  VariablePtr ids;
};

/// Several picks are one along their axes together, which go to the front unless they are adjacent.
VariablePtr applyPicks(VariablePtr x, const std::vector<Pick>& picks) {
  int first = picks.front().axis;
  if (picks.size() == 1) return gather(x, picks.front().ids, first);

  VariablePtr places = numberOf(0);
  std::vector<int> order;
  int64_t together = 1;
  for (const auto& [axis, ids] : picks) {
    const int64_t length = x->shape()[axis];
    // This checks the ids, and counts the negative ones from the end.
    const VariablePtr own = gather(variableOf(rowNumbersOn(cpu(), 0, length)), ids, 0);
    places = elementwise("add", {elementwise("multiply", {places, numberOf(length)}), own});
    order.push_back(axis);
    together *= length;
  }
  if (picks.back().axis - first >= std::ssize(picks)) {
    for (int axis = 0; axis < x->shape().rank(); ++axis) {
      if (std::ranges::count(order, axis) == 0) order.push_back(axis);
    }
    x = transpose(x, order);
    first = 0;
  }
  Lengths lengths = lengthsOf(x->shape());
  lengths.erase(lengths.begin() + first + 1, lengths.begin() + first + std::ssize(picks));
  lengths[first] = together;
  return gather(reshape(x, lengths), places, first);
}

}  // namespace

VariablePtr index(const VariablePtr& x, std::vector<Index> entries) {
  std::vector<AxisSlice> slices;
  std::vector<Pick> picks;
  Lengths lengths;
  try {
    fillInOtherAxes(entries, x->shape().rank());
    const bool hasIds = countOf<VariablePtr>(entries) > 0;
    for (int axis = 0; const Index& entry : entries) {
      if (std::holds_alternative<NewAxis>(entry)) {
        lengths.push_back(1);
        continue;
      }
      const int64_t length = x->shape()[axis];
      if (const auto* range = std::get_if<AxisSlice>(&entry)) {
        require(range->step != 0, "the step of a slice is 0");
        if (*range != kWholeAxis) slices.push_back({axis, range->start, range->end, range->step});
        lengths.push_back(range->placesIn(length).count);
      } else if (const auto* place = std::get_if<int64_t>(&entry); place != nullptr && !hasIds) {
        require(*place >= -length && *place < length, "the index {} is outside axis {}", *place,
                axis);
        slices.push_back({axis, *place, *place == -1 ? kToTheEnd : *place + 1, 1});
      } else {
        picks.push_back({static_cast<int>(lengths.size()),
                         place != nullptr ? numberOf(*place) : std::get<VariablePtr>(entry)});
        lengths.push_back(length);
      }
      ++axis;
    }
  } catch (const Error& error) {
    fail("indexing of {}: {}", describeShapes({x}), error.what());
  }
  if (picks.empty()) return slice(x, slices, lengths);
  const bool isWhole = slices.empty() && std::ssize(lengths) == x->shape().rank();
  return applyPicks(isWhole ? x : slice(x, slices, lengths), picks);
}

}  // namespace paddle::eager
