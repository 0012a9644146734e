#include "convert/emit/layer_operators.h"

#include <fmt/format.h>

#include <algorithm>

#include "convert/emit/layer_members.h"
#include "convert/graph/builder.h"
#include "convert/graph/constants.h"
#include "utils/error.h"

namespace paddle::convert::eager_code {
namespace {

using Texts = std::vector<std::string>;

/// A name or a number, which needs no spaces around it.
bool isWord(const std::string& text) { return text.find_first_of("([ ") == std::string::npos; }

Code infix(const Code& a, std::string_view symbol, Binds binds, const Code& b) {
  const auto tighter = static_cast<Binds>(static_cast<int>(binds) + 1);
  const bool isPower = binds == Binds::Power;
  const std::string left = a.within(isPower || binds == Binds::Comparison ? tighter : binds);
  const std::string right = b.within(isPower ? Binds::Sign : tighter);
  const char* gap = isPower && isWord(left) && isWord(right) ? "" : " ";
  return {fmt::format("{0}{1}{2}{1}{3}", left, gap, symbol, right), binds,
          a.isNumber && b.isNumber};
}

Code function(std::string_view name, Texts arguments) {
  return {callOf(fmt::format("dg.{}", name), std::move(arguments))};
}

/// A node, as its rule sees it.
struct Site {
  bool has(size_t i) const { return i < operands.size() && !operands[i].text.empty(); }
  const std::string& text(size_t i) const { return operands[i].text; }
  /// `name=operand`, or nothing for a null one.
  std::string named(std::string_view name, size_t i) const {
    return has(i) ? option(name, text(i)) : "";
  }
  Code x() const { return asTensor(operands[0]); }
  int rank() const { return node.inputs[0]->rank(); }
  const ValueInfo& output() const { return *node.outputs[0]; }
  int64_t integer(std::string_view name) const { return node.attributes.integer(name); }
  std::string axis() const { return option("axis", std::to_string(integer("axis"))); }
  std::string axes() const { return listOf(node.attributes.integers("axes")); }
  std::string flag(std::string_view name, std::string_view attribute) const {
    return node.attributes.flag(attribute) ? option(name, "True") : "";
  }
  std::string number(std::string_view name, double usual) const {
    return floatOption(name, node.attributes.number(name), usual);
  }
  std::string choice(std::string_view name, std::string_view usual) const {
    return option(name, textLiteral(node.attributes.text(name)), textLiteral(usual));
  }
  Texts lengths(size_t first = 1) const {
    Texts all;
    for (size_t i = first; i < operands.size(); ++i) {
      all.push_back(has(i) ? asInteger(operands[i]).text : "None");
    }
    return all;
  }
  Code method(std::string_view name, Texts arguments) const {
    return {x().within(Binds::Atom) + callOf(fmt::format(".{}", name), std::move(arguments))};
  }
  Code indexed(const std::string& index) const {
    std::string before;
    for (int64_t i = 0; i < integer("axis"); ++i) before += ":, ";
    return {fmt::format("{}[{}{}]", x().within(Binds::Atom), before, index)};
  }
  /// Python computes with integers as we do, but its floats are doubles.
  bool isOnIntegers() const {
    return std::ranges::all_of(operands, &Code::isNumber) &&
           std::ranges::none_of(node.inputs,
                                [](const Value& input) { return input->type == DType::Float32; });
  }

  const Node& node;
  const std::vector<Code>& operands;
};

Code arithmetic(const Site& site, std::string_view symbol, Binds binds) {
  const Code& a = site.operands[0];
  const Code& b = site.operands[1];
  const bool needsTensor = a.isNumber && b.isNumber && (!site.isOnIntegers() || symbol == "**");
  return infix(needsTensor ? asTensor(a) : a, symbol, binds, b);
}

Code sameName(const Site& site) {
  Texts arguments;
  for (const Code& operand : site.operands) arguments.push_back(operand.text);
  const std::string& op = site.node.op;
  if (site.isOnIntegers() && (op == "abs" || op == "maximum" || op == "minimum")) {
    return {callOf(op.substr(0, 3), arguments), Binds::Atom, true};
  }
  return function(op, arguments);
}

Code negative(const Site& site) {
  const Code& x = site.operands[0];
  return {"-" + x.within(Binds::Atom), Binds::Sign, x.isNumber};
}

Code logicalNot(const Site& site) {
  const Code& x = site.operands[0];
  if (x.isNumber) return {"not " + x.within(Binds::Comparison), Binds::Logic, true};
  return {"~" + x.within(Binds::Atom), Binds::Sign};
}

Code where(const Site& site) {
  if (!site.isOnIntegers()) return sameName(site);
  const auto part = [&](int i) { return site.operands[i].within(Binds::Logic); };
  return {fmt::format("{} if {} else {}", part(1), part(0), part(2)), Binds::Choice, true};
}

Code cast(const Site& site) {
  const DType type = site.output().type;
  if (type == DType::Float32 || !site.isOnIntegers()) {
    return site.method("astype", {textLiteral(nameOfType(type))});
  }
  return {callOf(type == DType::Bool ? "bool" : "int", {site.text(0)}), Binds::Atom, true};
}

Code length(const Site& site) {
  return {fmt::format("{}.shape[{}]", site.x().within(Binds::Atom), site.integer("axis")),
          Binds::Atom, true};
}

Code expand(const Site& site) {
  const std::string shape = listOf(site.lengths());
  if (!site.operands[0].isNumber) return function("broadcast_to", {site.text(0), shape});
  const std::string dtype = dtypeOption(site.output().type);
  if (knownNumber(site.node.inputs[0]) == 0) return function("zeros", {shape, dtype});
  return function("full", {shape, site.text(0), dtype});
}

Code flatten(const Site& site) {
  if (site.integer("first") == 1 && site.output().rank() == 2) {
    return function("flatten", {site.x().text});
  }
  return function("merge_axes", {site.x().text, std::to_string(site.integer("first")),
                                 std::to_string(site.integer("last"))});
}

Code squeeze(const Site& site) {
  Lengths axes = site.node.attributes.integers("axes");
  if (axes.empty()) return site.operands[0];
  std::ranges::sort(axes);
  return function(site.node.op, {site.x().text, listOf(axes)});
}

Code join(const Site& site) {
  Texts parts;
  for (const Code& part : site.operands) parts.push_back(part.text);
  return function(site.node.op, {listOf(parts), site.axis()});
}

Code slice(const Site& site) {
  const auto bound = [&](size_t i) { return site.has(i) ? asInteger(site.operands[i]).text : ""; };
  const int64_t step = site.integer("step");
  Texts parts = {bound(1), bound(2)};
  if (step != 1) parts.push_back(std::to_string(step));
  const char* gap = std::ranges::all_of(parts, isWord) ? "" : " ";
  std::string index = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) {
    index += fmt::format("{}:{}{}", parts[i - 1].empty() ? "" : gap, parts[i].empty() ? "" : gap,
                         parts[i]);
  }
  return site.indexed(index);
}

Code pad(const Site& site) {
  const Attributes& given = site.node.attributes;
  const Lengths axes = given.integers("axes");
  if (axes.empty()) return site.operands[0];
  const int64_t first = std::ranges::min(axes);
  const Texts sides = site.lengths();
  Texts all(2 * (site.rank() - first), "0");
  for (size_t i = 0; i < sides.size(); ++i) all[2 * (axes[i / 2] - first) + i % 2] = sides[i];
  return function("pad",
                  {site.text(0), listOf(all), floatOption("pad_value", given.number("value"), 0),
                   site.choice("mode", "constant")});
}

Code reduction(const Site& site) {
  const Lengths axes = site.node.attributes.integers("axes", Lengths{});
  const bool isOverAll = axes.empty() || std::ssize(axes) == site.rank();
  const std::string over = axes.size() == 1 ? std::to_string(axes[0]) : listOf(axes);
  return site.method(site.node.op, {isOverAll ? "" : over, site.flag("keepdims", "keep")});
}

Code placeOfExtreme(const Site& site) {
  return site.method(site.node.op,
                     {std::to_string(site.integer("axis")), site.flag("keepdims", "keep")});
}

Code alongAxis(const Site& site) { return function(site.node.op, {site.text(0), site.axis()}); }

Code product(const Site& site) {
  const Code y = infix(site.operands[0], "@", Binds::Product, site.operands[1]);
  return site.has(2) ? infix(y, "+", Binds::Sum, site.operands[2]) : y;
}

/// Of a tensor and its ids.
Code picking(const Site& site) {
  return function(site.node.op == "cross_entropy" ? "softmax_cost" : "take_along_axis",
                  {site.x().text, site.text(1), site.axis()});
}

Code convolution(const Site& site) {
  const Attributes& given = site.node.attributes;
  Texts arguments = windowOptions(given);
  arguments.insert(arguments.begin(),
                   {site.text(0), site.text(1), site.has(2) ? site.text(2) : ""});
  arguments.push_back(option("groups", std::to_string(site.integer("groups")), "1"));
  arguments.push_back(
      option("output_padding", sizeOf(given.integers("output_padding", Lengths{0})), "0"));
  return function(site.node.op, arguments);
}

Code pool(const Site& site) {
  Texts arguments = windowOptions(site.node.attributes);
  const bool countsPads = site.node.op == "average_pool" && !arguments[1].empty();
  arguments.insert(arguments.begin(),
                   {site.text(0), sizeOf(site.node.attributes.integers("kernel"))});
  arguments.push_back(site.flag("ceil_mode", "ceil"));
  if (countsPads) arguments.push_back(site.flag("counts_padding", "counts_pads"));
  return function(site.node.op, arguments);
}

Code adaptivePool(const Site& site) {
  return function(site.node.op, {site.text(0), listOf(site.lengths())});
}

Code resize(const Site& site) {
  const Attributes& given = site.node.attributes;
  Texts scales;
  for (const double scale : given.numbers("scales", std::vector<double>{})) {
    scales.push_back(fmt::format("{}", scale));
  }
  const Texts size = site.lengths();
  const std::string mode = given.text("mode");
  return function(
      "interpolate",
      {site.text(0), std::ranges::count(size, "None") < std::ssize(size) ? listOf(size) : "",
       option("scales", listOf(scales), "[]"), site.choice("mode", ""),
       site.choice("coordinates", "half_pixel"),
       mode == "nearest" ? site.choice("rounding", "round_prefer_floor") : "",
       mode == "cubic" ? site.number("cubic_coefficient", -0.75) : ""});
}

/// A norm that no module holds.
Code norm(const Site& site) {
  Texts arguments;
  for (const Code& operand : site.operands) {
    arguments.push_back(operand.text.empty() ? "None" : operand.text);
  }
  while (arguments.back() == "None") arguments.pop_back();
  arguments.push_back(site.node.op == "layer_norm"
                          ? site.axis()
                          : site.flag("use_batch_statistics", "tests_on_batch"));
  arguments.push_back(site.number("epsilon", 1e-5));
  return function(site.node.op, arguments);
}

Code lrn(const Site& site) {
  return function("local_response_norm",
                  {site.text(0), std::to_string(site.integer("size")), site.number("alpha", 1e-4),
                   site.number("beta", 0.75), site.number("k", 1)});
}

Code recurrent(const Site& site) {
  return function("recurrent", {site.text(0), site.text(1), site.has(2) ? site.text(2) : "",
                                site.named("h", 3), site.named("c", 4), site.named("lengths", 5),
                                site.choice("cell", ""), site.flag("is_reverse", "reversed")});
}

using Rule = Code (*)(const Site&);

std::map<std::string, Rule> makeRules() {
  using S = const Site&;
  std::map<std::string, Rule> rules = {
      {"negative", negative},
      {"not", logicalNot},
      {"where", where},
      {"cast", cast},
      {"detach", [](S site) { return site.method("detach", {}); }},
      {"length", length},
      {"reshape", [](S site) { return site.method("reshape", {listOf(site.lengths())}); }},
      {"expand", expand},
      {"flatten", flatten},
      {"transpose", [](S site) { return site.method("transpose", {site.axes()}); }},
      {"slice", slice},
      {"gather", [](S site) { return site.indexed(site.text(1)); }},
      {"pad", pad},
      {"range", [](S site) { return function("arange", site.lengths(0)); }},
      {"top_k",
       [](S site) {
         return function("topk", {site.text(0), std::to_string(site.integer("k")), site.axis()});
       }},
      {"resize", resize},
      {"lrn", lrn},
      {"recurrent", recurrent},
  };
  const auto addAll = [&](Rule rule, std::initializer_list<const char*> ops) {
    for (const char* op : ops) rules[op] = rule;
  };
  addAll(sameName, {"abs",     "sign",       "square",     "floor", "ceil",       "round",
                    "sqrt",    "reciprocal", "exp",        "log",   "sin",        "cos",
                    "erf",     "relu",       "sigmoid",    "tanh",  "softplus",   "softsign",
                    "gelu",    "gelu_tanh",  "silu",       "mish",  "hard_swish", "truncate_divide",
                    "maximum", "minimum",    "leaky_relu", "elu",   "clip"});
  addAll(squeeze, {"squeeze", "unsqueeze"});
  addAll(join, {"concat", "stack"});
  addAll(reduction, {"sum", "mean", "max", "min"});
  addAll(placeOfExtreme, {"argmax", "argmin"});
  addAll(alongAxis, {"cumsum", "softmax", "log_softmax"});
  addAll(picking, {"gather_elements", "cross_entropy"});
  addAll(product, {"matmul", "linear"});
  addAll(convolution, {"conv", "conv_transpose"});
  addAll(pool, {"max_pool", "average_pool"});
  addAll(adaptivePool, {"adaptive_max_pool", "adaptive_average_pool"});
  addAll(norm, {"batch_norm", "layer_norm"});
  return rules;
}

}  // namespace

Code asTensor(const Code& code) {
  return code.isNumber ? function("to_variable", {code.text}) : code;
}

Code asInteger(const Code& code) {
  return code.isNumber ? code : Code{callOf("int", {code.text}), Binds::Atom, true};
}

Code expressionOf(const Node& node, const std::vector<Code>& operands) {
  using enum Binds;
  static const std::map<std::string, std::pair<const char*, Binds>> kInfixes = {
      {"add", {"+", Sum}},
      {"subtract", {"-", Sum}},
      {"multiply", {"*", Product}},
      {"divide", {"/", Product}},
      {"floor_divide", {"//", Product}},
      {"modulo", {"%", Product}},
      {"power", {"**", Power}},
      {"and", {"&", And}},
      {"or", {"|", Or}},
      {"less", {"<", Comparison}},
      {"less_equal", {"<=", Comparison}},
      {"greater", {">", Comparison}},
      {"greater_equal", {">=", Comparison}},
      {"equal", {"==", Comparison}},
      {"not_equal", {"!=", Comparison}}};
  static const std::map<std::string, Rule> kRules = makeRules();
  const Site site{node, operands};
  if (const auto found = kInfixes.find(node.op); found != kInfixes.end()) {
    return arithmetic(site, found->second.first, found->second.second);
  }
  const auto rule = kRules.find(node.op);
  require(rule != kRules.end(), "node '{}': '{}' has no eager form", node.name, node.op);
  return rule->second(site);
}

}  // namespace paddle::convert::eager_code
