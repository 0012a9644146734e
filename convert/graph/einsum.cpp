#include "convert/graph/einsum.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "utils/error.h"

namespace paddle::convert {
namespace {

/// An operand, with a letter for each axis. Those of an ellipsis are digits, which count
/// from its end.
struct Labelled {
  bool has(char label) const { return labels.find(label) != std::string::npos; }

  Value value;
  std::string labels;
};

std::string withoutEllipsis(std::string labels, int64_t axes) {
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  require(std::ranges::all_of(labels, [](uint8_t label) { return std::isalpha(label) != 0; }),
          "the equation has '{}'; expected letters and one ellipsis", labels);
  for (int64_t axis = 0; dots != std::string::npos && axis < axes; ++axis) {
    labels.insert(dots, 1, static_cast<char>('0' + axis));
  }
  require(!takesDiagonal(labels), "'{}' has a letter twice; diagonals are not supported", labels);
  return labels;
}

/// With these axes in this order; it is summed over the others, and has length 1 in new ones.
Value arranged(Builder& builder, const Labelled& term, const std::string& labels) {
  Lengths summed;
  std::string left;
  for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
    if (labels.find(term.labels[axis]) == std::string::npos) {
      summed.push_back(axis);
    } else {
      left += term.labels[axis];
    }
  }
  Lengths order;
  Lengths added;
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    const bool isNew = !term.has(labels[axis]);
    (isNew ? added : order).push_back(isNew ? axis : static_cast<int>(left.find(labels[axis])));
  }
  const Value x =
      summed.empty() ? term.value : builder.add("sum", {term.value}, {{"axes", summed}});
  return builder.add("unsqueeze", {builder.add("transpose", {x}, {{"axes", order}})},
                     {{"axes", added}});
}

/// The product of two terms, summed over the labels that are not `needed`.
Labelled contracted(Builder& builder, const Labelled& a, const Labelled& b,
                    const std::string& needed) {
  std::string stack, rows, inner, columns;
  const auto isNeeded = [&](char label) { return needed.find(label) != std::string::npos; };
  for (const char label : a.labels) {
    if (b.has(label)) (isNeeded(label) ? stack : inner) += label;
    if (!b.has(label) && isNeeded(label)) rows += label;
  }
  for (const char label : b.labels) {
    if (!a.has(label) && isNeeded(label)) columns += label;
  }
  // A space stands for an axis of length 1, where a matrix would have no rows or columns.
  const auto matrices = [&](const Labelled& term, std::string first, std::string second) {
    if (first.empty()) first = " ";
    if (second.empty()) second = " ";
    const int64_t middle = std::ssize(stack) + std::ssize(first);
    const Value x = arranged(builder, term, stack + first + second);
    return builder.add("flatten", {builder.add("flatten", {x}, {{"first", middle}})},
                       {{"first", std::ssize(stack)}, {"last", middle - 1}});
  };
  Value result = builder.add("matmul", {matrices(a, rows, inner), matrices(b, inner, columns)});
  if (rows.size() != 1 || columns.size() != 1) {
    Values lengths = builder.lengths(result);
    lengths.resize(stack.size());
    for (const char label : rows + columns) {
      const Labelled& owner = a.has(label) ? a : b;
      lengths.push_back(builder.length(owner.value, static_cast<int>(owner.labels.find(label))));
    }
    lengths.insert(lengths.begin(), result);
    result = builder.add("reshape", lengths);
  }
  return {result, stack + rows + columns};
}

}  // namespace

bool takesDiagonal(std::string_view equation) {
  std::set<char> seen;
  for (const char label : equation) {
    if (label == ',' || label == '>') seen.clear();
    if (std::isalpha(static_cast<uint8_t>(label)) != 0 && !seen.insert(label).second) return true;
  }
  return false;
}

Value einsum(Builder& builder, std::string equation, const Values& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  std::vector<Labelled> terms;
  std::string all;
  int64_t ellipsis = 0;
  for (const Value& x : operands) {
    const size_t comma = rest.find(',');
    const int64_t unnamed = x->rank() + 3 - static_cast<int64_t>(std::min(comma, rest.size()));
    const Labelled& term = terms.emplace_back(x, withoutEllipsis(rest.substr(0, comma), unnamed));
    require(comma != std::string::npos && std::ssize(term.labels) == x->rank(),
            "the equation '{}' does not fit an input of {}", equation, textOfLengths(x->dims));
    if (term.has('0')) ellipsis = std::max(ellipsis, unnamed);
    all += term.labels;
    rest.erase(0, comma + 1);
  }
  require(rest.empty(), "the equation '{}' has more terms than there are inputs", equation);

  std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  output = withoutEllipsis(output, ellipsis);
  require(output.find_first_not_of(all) == std::string::npos,
          "the result of '{}' has a letter that no input has", equation);

  Labelled result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contracted(builder, result, terms[i], needed);
  }
  return arranged(builder, result, output);
}

}  // namespace paddle::convert
