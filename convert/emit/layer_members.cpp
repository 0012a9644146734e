#include "convert/emit/layer_members.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "convert/graph/constants.h"

namespace paddle::convert::eager_code {
namespace {

/// Constants that take more letters go with the weights.
constexpr size_t kLongestLiteral = 40;

bool isComputed(const Value& value) { return value && !value->weight && !value->isConstant(); }

/// Of null, which stands for ones or zeros, that they stay so.
std::string attributesOf(const Value& value) {
  if (!value || !value->weight || !value->weight->isTrained) return "dg.ParamAttr(trainable=False)";
  const double rate = value->weight->learningRate;
  return rate == 1 ? "" : fmt::format("dg.ParamAttr(learning_rate={})", floatLiteral(rate).text);
}

/// The pads in front, if those behind are the same.
std::optional<Lengths> evenPads(const Attributes& attributes) {
  if (attributes.has("same")) return {};
  const Lengths pads = attributes.integers("pads");
  Lengths befores(pads.begin(), pads.begin() + std::ssize(pads) / 2);
  if (!std::equal(befores.rbegin(), befores.rend(), pads.rbegin())) return {};
  return befores;
}

/// The state holds only floats.
bool isExactAsFloats(const Value& constant) {
  const auto isExact = [](double number) { return std::abs(number) <= 0x1p24; };
  return constant->type == DType::Float32 ||
         std::ranges::all_of(numbersOf(constant->data), isExact);
}

/// What a member must not hide.
std::set<std::string> namesOfLayer() {
  return {"add_parameter",
          "add_sublayer",
          "backward",
          "clear_gradients",
          "create_parameter",
          "create_variable",
          "eval",
          "forward",
          "full_name",
          "input_names",
          "load_dict",
          "loss_weights",
          "named_parameters",
          "named_sublayers",
          "output_names",
          "parameters",
          "register_forward_post_hook",
          "register_forward_pre_hook",
          "set_dict",
          "state_dict",
          "sublayers",
          "train",
          "training"};
}

}  // namespace

std::string sizeOf(const Lengths& sizes) {
  const bool isOne = std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
  return isOne ? std::to_string(sizes[0]) : listOf(sizes);
}

std::vector<std::string> windowOptions(const Attributes& attributes) {
  const std::optional<Lengths> even = evenPads(attributes);
  std::string padding = even ? sizeOf(*even) : listOf(attributes.integers("pads", Lengths{}));
  if (attributes.has("same")) padding = textLiteral("same_" + attributes.text("same"));
  return {option("stride", sizeOf(attributes.integers("strides")), "1"),
          option("padding", padding, "0"),
          option("dilation", sizeOf(attributes.integers("dilations")), "1")};
}

std::string wishOf(const Node& node) {
  // "block.conv1.weight" names its module better than an exporter's "/block/conv1/Conv".
  const Value weight = inputOf(node, node.op == "batch_norm" ? 3 : node.op == "gather" ? 0 : 1);
  if (weight && weight->weight) {
    const size_t dot = weight->name.rfind('.');
    if (dot != std::string::npos && dot > 0) return weight->name.substr(0, dot);
  }
  const size_t slash = node.name.rfind('/');
  const bool endsInOperator = node.name.starts_with('/') && slash > 0;
  return endsInOperator ? node.name.substr(0, slash) : node.name;
}

Members::Members(Values inputs) : inputs_(std::move(inputs)), names_(namesOfLayer()) {}

std::optional<Members::Module> Members::describe(const Node& node) const {
  const Attributes& given = node.attributes;
  if (node.op == "dropout") {
    return Module{
        callOf("dg.Dropout", {floatLiteral(given.number("rate")).text,
                              option("dropout_implementation", textLiteral("upscale_in_train"))})};
  }
  if (node.op == "gather") {
    const Value& table = node.inputs[0];
    const Value& ids = node.inputs[1];
    // Ids that the model computes may be negative, which an Embedding refuses.
    if (!table->weight || table->rank() != 2 || given.integer("axis") != 0 ||
        std::ranges::count(inputs_, ids) == 0) {
      return {};
    }
    return Module{
        callOf("dg.Embedding", {listOf(table->dims), option("param_attr", attributesOf(table))}),
        {{"weight", table->dims, table}}};
  }
  if (node.inputs.empty() || std::any_of(node.inputs.begin() + 1, node.inputs.end(), isComputed)) {
    return {};
  }
  if (node.op != "batch_norm") return describeWeighted(node);
  if (node.inputs[0]->rank() > 5 || static_cast<float>(given.number("epsilon")) == 0) return {};
  const Value& scale = node.inputs[1];
  const Value& shift = node.inputs[2];
  const Lengths& dims = node.inputs[3]->dims;
  return Module{
      callOf("dg.BatchNorm",
             {std::to_string(dims[0]), floatOption("momentum", given.number("momentum"), 0.9),
              floatOption("epsilon", given.number("epsilon"), 1e-5),
              option("param_attr", attributesOf(scale)), option("bias_attr", attributesOf(shift)),
              given.flag("frozen") ? "use_global_stats=True" : "",
              given.flag("tests_on_batch") ? "trainable_statistics=True" : ""}),
      {{"weight", dims, scale, 1},
       {"bias", dims, shift, 0},
       {"_mean", dims, node.inputs[3]},
       {"_variance", dims, node.inputs[4]}}};
}

/// A module with a weight and perhaps a bias.
std::optional<Members::Module> Members::describeWeighted(const Node& node) {
  const Attributes& given = node.attributes;
  const Value weight = inputOf(node, 1);
  const Value bias = inputOf(node, 2);
  if (!weight || productOf(weight->dims) == 0) return {};
  const bool isTransposed = node.op == "conv_transpose";
  std::string function;
  std::vector<std::string> arguments;
  const Lengths& dims = weight->dims;
  if (node.op == "linear" || (node.op == "matmul" && weight->weight && dims.size() == 2)) {
    function = "dg.Linear";
    arguments = {std::to_string(dims[0]), std::to_string(dims[1])};
  } else if ((node.op == "conv" || isTransposed) && dims.size() == 4 && evenPads(given) &&
             given.integers("output_padding", Lengths{0, 0}) == Lengths{0, 0}) {
    const int64_t groups = given.integer("groups");
    Lengths channels = {dims[1] * groups, dims[0]};
    if (isTransposed) std::swap(channels[0], channels[1]);
    function = isTransposed ? "dg.Conv2DTranspose" : "dg.Conv2D";
    arguments = windowOptions(given);
    arguments.insert(arguments.begin(), {std::to_string(channels[0]), std::to_string(channels[1]),
                                         sizeOf({dims[2], dims[3]})});
    arguments.push_back(option("groups", std::to_string(groups), "1"));
  } else if (node.op == "layer_norm" && dims.size() == 1 && bias &&
             static_cast<float>(given.number("epsilon")) > 0) {
    function = "dg.LayerNorm";
    arguments = {std::to_string(dims[0]), floatOption("epsilon", given.number("epsilon"), 1e-5)};
  } else {
    return {};
  }
  arguments.push_back(option("param_attr", attributesOf(weight)));
  arguments.push_back(option("bias_attr", bias ? attributesOf(bias) : "False"));
  std::vector<Entry> entries = {{"weight", dims, weight}};
  if (bias) entries.push_back({"bias", bias->dims, bias});
  return Module{callOf(function, arguments), entries};
}

std::optional<std::string> Members::moduleFor(const Node& node) {
  std::optional<Module> module = describe(node);
  if (!module) return {};
  Values values;
  for (const Entry& entry : module->entries) values.push_back(entry.value);
  std::string& path = modules_[{module->call, values}];
  if (!path.empty()) return path;

  const std::string name = names_.claim(node.op == "dropout" ? node.op : wishOf(node), node.op);
  path = "self." + name;
  lines_.add(path + " = " + module->call);
  for (Entry& entry : module->entries) {
    const std::string own = path + "." + entry.key;
    if (entry.value && entry.value->weight) {
      const auto [first, isNew] = paths_.emplace(entry.value, own);
      if (!isNew) lines_.add(own + " = " + first->second);
    }
    entry.key = name + "." + entry.key;
    state_.push_back(std::move(entry));
  }
  return path;
}

Code Members::stored(const Value& value) {
  const Lengths& dims = value->dims;
  const std::string dtype = dtypeOption(value->type);
  if (productOf(dims) == 0) return {callOf("dg.zeros", {listOf(dims), dtype})};
  if (value->isConstant() && dims.empty()) return literalOf(value->data, dims);

  const bool isFloat = value->type == DType::Float32;
  const auto known = paths_.find(value);
  if (known != paths_.end()) return {known->second};
  if (value->isConstant()) {
    const bool mustBeLiteral = !isExactAsFloats(value);
    if (mustBeLiteral || productOf(dims) <= int64_t{kLongestLiteral}) {
      const std::string literal = literalOf(value->data, dims).text;
      if (mustBeLiteral || literal.size() <= kLongestLiteral) {
        return {paths_[value] = callOf("dg.to_variable", {literal})};
      }
    }
  }
  const std::string name = names_.claim(value->name, value->weight ? "weight" : "constant");
  lines_.add(fmt::format("self.{} = {}", name,
                         callOf("self.create_parameter", {listOf(dims), attributesOf(value)})));
  state_.push_back({name, dims, value});
  const std::string cast = isFloat ? "" : callOf(".astype", {textLiteral(nameOfType(value->type))});
  return {paths_[value] = "self." + name + cast};
}

}  // namespace paddle::convert::eager_code
