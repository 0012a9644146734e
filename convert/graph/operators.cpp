#include "convert/graph/operators.h"

#include <algorithm>
#include <iterator>

#include "convert/graph/builder.h"
#include "convert/graph/constants.h"
#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle::convert {
namespace {

/// These keep the rules' arithmetic within int64.
constexpr int64_t kLongestAxis = int64_t{1} << 40;
constexpr int64_t kLargestStride = int64_t{1} << 20;

}  // namespace

int64_t Symbols::fresh() { return lengthOf({1, {std::ssize(terms_)}}); }

Symbols::Term Symbols::termOf(int64_t length) const {
  return length >= 0 ? Term{length, {}} : terms_[kFreeLength - 1 - length];
}

int64_t Symbols::lengthOf(const Term& term) {
  if (term.first == 0 || term.second.empty()) return term.first;
  const auto [place, isNew] = symbols_.try_emplace(term, kFreeLength - 1 - std::ssize(terms_));
  if (isNew) terms_.push_back(term);
  return place->second;
}

int64_t Symbols::product(std::span<const int64_t> lengths) {
  Term all{1, {}};
  for (const int64_t length : lengths) {
    if (length == kFreeLength) return kFreeLength;
    const auto [number, unknowns] = termOf(length);
    all.second.insert(all.second.end(), unknowns.begin(), unknowns.end());
    if (__builtin_mul_overflow(all.first, number, &all.first) ||
        all.second.size() > Shape::kMostAxes) {
      return kFreeLength;
    }
  }
  std::ranges::sort(all.second);
  return lengthOf(all);
}

int64_t Symbols::quotient(int64_t dividend, int64_t divisor) {
  if (dividend == kFreeLength || divisor == kFreeLength || divisor == 0) return kFreeLength;
  const Term above = termOf(dividend), below = termOf(divisor);
  if (above.first % below.first != 0 || !std::ranges::includes(above.second, below.second)) {
    return kFreeLength;
  }
  Term rest{above.first / below.first, {}};
  std::ranges::set_difference(above.second, below.second, std::back_inserter(rest.second));
  return lengthOf(rest);
}

Lengths withoutSymbols(Lengths dims) {
  for (int64_t& length : dims) length = std::max(length, kFreeLength);
  return dims;
}

int64_t agreed(int64_t found, int64_t expected, std::string_view what) {
  require(found == expected || found < 0 || expected < 0, "{} is {}; expected {}", what, found,
          expected);
  return found >= 0 || expected == kFreeLength ? found : expected;
}

Lengths broadcastDims(const Lengths& a, const Lengths& b) {
  Lengths dims = broadcastLengths({withoutSymbols(a), withoutSymbols(b)});
  for (size_t back = 0; back < dims.size(); ++back) {
    const int64_t ofA = back < a.size() ? a.rbegin()[back] : 1;
    const int64_t ofB = back < b.size() ? b.rbegin()[back] : 1;
    if (ofA == 1 || ofB == 1 || ofA == ofB) dims.rbegin()[back] = ofA == 1 ? ofB : ofA;
  }
  return dims;
}

const Lengths& Call::dims(size_t input) const {
  require(has(input), "input {} is missing", input);
  return operands[input].dims;
}

DType Call::type(size_t input) const {
  require(has(input), "input {} is missing", input);
  return inputs[input]->type;
}

const Lengths& Call::typed(size_t input, DType expected) const {
  require(type(input) == expected, "input {} holds {}; expected {}", input, nameOfType(type(input)),
          nameOfType(expected));
  return dims(input);
}

void Call::optional(size_t input, const Lengths& expected, std::string_view what,
                    DType type) const {
  if (!has(input)) return;
  const auto canAgree = [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; };
  require(std::ranges::equal(typed(input, type), expected, canAgree),
          "the shape of the {} is {}; expected {}", what, textOfLengths(inputs[input]->dims),
          textOfLengths(withoutSymbols(expected)));
}

std::optional<int64_t> Call::scalar(size_t input) const {
  require(typed(input, DType::Int64).empty(), "input {} has {} axes; expected none", input,
          dims(input).size());
  return knownInteger(inputs[input]);
}

int64_t Call::length(size_t input) const {
  const std::optional<int64_t> known = scalar(input);
  if (!known) return operands[input].symbol;
  require(*known >= 0 && *known <= kLongestAxis, "a length is {}; expected 0 to {}", *known,
          kLongestAxis);
  return *known;
}

int64_t Call::integer(const std::string& name, int64_t least, std::optional<int64_t> fallback) {
  const int64_t value = given.integer(name, fallback);
  require(value >= least && value <= kLongestAxis, "'{}' is {}; expected {} to {}", name, value,
          least, kLongestAxis);
  attributes.set(name, value);
  return value;
}

bool Call::flag(const std::string& name) {
  attributes.set(name, int64_t{given.flag(name)});
  return given.flag(name);
}

double Call::number(const std::string& name, std::optional<double> fallback) {
  const double value = given.number(name, fallback);
  attributes.set(name, value);
  return value;
}

std::string Call::choice(const std::string& name, const std::vector<std::string>& choices) {
  std::string value = given.text(name, choices.front());
  if (std::ranges::count(choices, value) == 0) throw Error(unknownName(name, value, choices));
  attributes.set(name, value);
  return value;
}

Lengths Call::integers(const std::string& name, size_t count, int64_t least,
                       std::optional<int64_t> fallback) {
  Lengths values = fallback && !given.has(name) ? Lengths(count, *fallback) : given.integers(name);
  const auto isInRange = [&](int64_t value) { return value >= least && value <= kLargestStride; };
  if (values.size() != count || !std::ranges::all_of(values, isInRange)) {
    fail("'{}' is {}; expected {} values, from {} to {}", name, textOfLengths(values), count, least,
         kLargestStride);
  }
  attributes.set(name, values);
  return values;
}

int Call::axis(size_t rank, std::optional<int64_t> fallback, const std::string& name) {
  const int axis = axisAmong(given.integer(name, fallback), static_cast<int64_t>(rank));
  attributes.set(name, int64_t{axis});
  return axis;
}

std::vector<int> Call::axes(size_t rank, std::optional<Lengths> fallback) {
  std::vector<int> axes;
  for (const int64_t value : given.integers("axes", std::move(fallback))) {
    const int axis = axisAmong(value, static_cast<int64_t>(rank));
    require(std::ranges::count(axes, axis) == 0, "axis {} is given twice", axis);
    axes.push_back(axis);
  }
  attributes.set("axes", Lengths(axes.begin(), axes.end()));
  return axes;
}

const Operator& operatorNamed(const std::string& name) {
  static const Operators kAll = [] {
    Operators table;
    addElementwiseOperators(table);
    addShapeOperators(table);
    addAxisOperators(table);
    addLayerOperators(table);
    return table;
  }();
  const auto found = kAll.find(name);
  require(found != kAll.end(), "there is no such operator");
  return found->second;
}

AroundAxis::AroundAxis(const Lengths& dims, int64_t axis)
    : outer(productOf(std::span(dims).first(axis))),
      length(dims[axis]),
      inner(productOf(std::span(dims).subspan(axis + 1))) {}

}  // namespace paddle::convert
