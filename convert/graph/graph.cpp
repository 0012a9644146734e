#include "convert/graph/graph.h"

#include <fmt/format.h>

#include <unordered_set>

#include "convert/graph/constants.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

template <class T>
T attributeIn(const Attributes::Map& entries, std::string_view name, std::optional<T> fallback,
              std::string_view expected) {
  const auto found = entries.find(name);
  if (found == entries.end()) {
    require(fallback.has_value(), "the attribute '{}' is missing", name);
    return *std::move(fallback);
  }
  const T* value = std::get_if<T>(&found->second);
  require(value != nullptr, "the attribute '{}' is of another type; expected {}", name, expected);
  return *value;
}

template <class T>
const T* ifHeld(const Attributes::Map& entries, std::string_view name) {
  const auto found = entries.find(name);
  return found == entries.end() ? nullptr : std::get_if<T>(&found->second);
}

void collectWeights(const Block& block, std::unordered_set<Value>& seen, Values& weights) {
  const auto collect = [&](const Values& values) {
    for (const Value& value : values) {
      if (value && value->weight && seen.insert(value).second) weights.push_back(value);
    }
  };
  for (const Node& node : block.nodes) {
    collect(node.inputs);
    for (const Block& inner : node.blocks) collectWeights(inner, seen, weights);
  }
  collect(block.outputs);
}

void countReads(const Block& block, std::unordered_map<Value, int>& counts) {
  for (const Node& node : block.nodes) {
    for (const Value& input : node.inputs) ++counts[input];
    for (const Block& inner : node.blocks) countReads(inner, counts);
  }
  for (const Value& output : block.outputs) ++counts[output];
}

class Printer {
 public:
  std::string print(const Graph& graph) {
    for (const Value& input : graph.body.inputs) names_[input] = input->name;
    print(graph.body, "");
    return text_;
  }

 private:
  void print(const Block& block, const std::string& indent) {
    if (!block.inputs.empty()) text_ += fmt::format("{}take {}\n", indent, declared(block.inputs));
    for (const Node& node : block.nodes) {
      std::vector<std::string> arguments = used(node.inputs);
      for (const auto& [name, value] : node.attributes.entries()) {
        arguments.push_back(name + "=" + std::visit([](auto& held) { return shown(held); }, value));
      }
      text_ += fmt::format("{}{} = {}({})\n", indent, declared(node.outputs), node.op,
                           fmt::join(arguments, ", "));
      for (const Block& inner : node.blocks) print(inner, indent + "  ");
    }
    text_ += fmt::format("{}give {}\n", indent, fmt::join(used(block.outputs), ", "));
  }

  template <class T>
  static std::string shown(const T& value) {
    return fmt::format("{}", value);
  }
  template <class T>
  static std::string shown(const std::vector<T>& values) {
    return fmt::format("[{}]", fmt::join(values, ", "));
  }

  std::string declared(const Values& values) {
    std::vector<std::string> texts;
    for (const Value& value : values) {
      if (!names_.contains(value)) names_[value] = fmt::format("%{}", made_++);
      texts.push_back(names_[value] + ": " + describe(*value));
    }
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  std::vector<std::string> used(const Values& values) {
    std::vector<std::string> texts;
    for (const Value& value : values) texts.push_back(used(value));
    return texts;
  }

  std::string used(const Value& value) {
    if (!value) return "_";
    if (value->weight) return "$" + value->name;
    if (!value->isConstant()) return names_[value];
    if (value->rank() > 1 || value->data.size() > Shape::kMostAxes) return describe(*value);
    const auto listed = [&](const auto& all) {
      return value->rank() == 0 ? shown(all.front()) : shown(all);
    };
    return value->type == DType::Float32 ? listed(value->data.toVector<float>())
                                         : listed(integersOf(value->data));
  }

  std::unordered_map<Value, std::string> names_;
  int64_t made_ = 0;
  std::string text_;
};

}  // namespace

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return attributeIn(entries_, name, fallback, "an integer");
}

double Attributes::number(std::string_view name, std::optional<double> fallback) const {
  if (const auto* whole = ifHeld<int64_t>(entries_, name)) return static_cast<double>(*whole);
  return attributeIn(entries_, name, fallback, "a number");
}

std::string Attributes::text(std::string_view name, std::optional<std::string> fallback) const {
  return attributeIn(entries_, name, std::move(fallback), "text");
}

Lengths Attributes::integers(std::string_view name, std::optional<Lengths> fallback) const {
  return attributeIn(entries_, name, std::move(fallback), "a list of integers");
}

std::vector<double> Attributes::numbers(std::string_view name,
                                        std::optional<std::vector<double>> fallback) const {
  if (const auto* whole = ifHeld<Lengths>(entries_, name)) return {whole->begin(), whole->end()};
  return attributeIn(entries_, name, std::move(fallback), "a list of numbers");
}

Value inputOf(const Node& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : nullptr;
}

std::unordered_map<Value, int> readCountsOf(const Block& block) {
  std::unordered_map<Value, int> counts;
  countReads(block, counts);
  return counts;
}

Lengths axesBetween(int64_t first, int64_t end) {
  Lengths axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Values weightsOf(const Graph& graph) {
  std::unordered_set<Value> seen;
  Values weights;
  collectWeights(graph.body, seen, weights);
  return weights;
}

std::string textOf(const Graph& graph) { return Printer().print(graph); }

}  // namespace paddle::convert
