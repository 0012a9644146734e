#include "convert/onnx/survey.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cctype>

#include "convert/onnx/operation.h"
#include "convert/source.h"

namespace paddle::convert::onnx_reader {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;
constexpr size_t kLongestName = 1024;

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Imports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

bool isStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t opsetIn(const Imports& imports, int64_t fallback) {
  for (const auto& entry : imports) {
    if (!isStandard(entry.domain())) continue;
    require(entry.version() >= kOldestOpset && entry.version() <= kNewestOpset,
            "its opset is {}; expected {} to {}", entry.version(), kOldestOpset, kNewestOpset);
    return entry.version();
  }
  return fallback;
}

/// The field `attribute_proto` is newer than the schema that this is compiled with.
std::vector<onnx::AttributeProto> defaultsOf(const onnx::FunctionProto& function) {
  constexpr int kField = 11;
  google::protobuf::UnknownFieldSet fields;
  bool isValid = fields.ParseFromString(function.unknown_fields());
  std::vector<onnx::AttributeProto> defaults;
  for (int i = 0; isValid && i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() != kField) continue;
    isValid = field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED &&
              defaults.emplace_back().ParseFromString(field.length_delimited());
  }
  require(isValid, "the function '{}' is damaged", function.name());
  return defaults;
}

/// PyTorch names a node by the path of its module, in which a list's name comes again in its items.
std::string moduleOf(std::string_view path) {
  std::string module;
  std::string_view previous;
  for (size_t end = 0; (end = path.find('/')) != std::string_view::npos;) {
    const std::string_view part = path.substr(0, end);
    path.remove_prefix(end + 1);
    const bool repeats = part.starts_with(previous) && part.substr(previous.size(), 1) == ".";
    if (!repeats && !module.empty()) module += '.';
    module += repeats ? part.substr(previous.size()) : part;
    previous = part;
  }
  return module;
}

/// The first of a node's inputs that are settings.
int firstSetting(const onnx::NodeProto& node, bool givesSetting) {
  static const std::set<std::string> kSetByLater = {
      "Clip", "Expand", "Pad", "Pow", "Reshape", "Resize", "Slice", "Tile", "Upsample"};
  static const std::set<std::string> kArithmetic = {
      "Add",      "Cast", "Ceil",    "Concat", "Div",     "Floor", "Gather",
      "Identity", "Mul",  "Reshape", "Slice",  "Squeeze", "Sub",   "Unsqueeze"};
  const std::string& type = node.op_type();
  if (type == "Range" || type == "ConstantOfShape") return 0;
  if (givesSetting && kArithmetic.contains(type)) return 0;
  return kSetByLater.contains(type) ? 1 : node.input_size();
}

/// Finds the arithmetic that would wrap round in integers of 8 or 16 bits, which we hold in int64.
class NarrowIntegers {
 public:
  void addInputsOf(const onnx::GraphProto& graph) {
    for (const auto& input : graph.input()) {
      if (isNarrow(input.type().tensor_type().elem_type())) names_.insert(input.name());
    }
    for (const auto& tensor : graph.initializer()) {
      if (isNarrow(tensor.data_type())) names_.insert(tensor.name());
    }
  }

  /// It must see the nodes in their order.
  bool mayWrap(const onnx::NodeProto& node) {
    static const std::set<std::string> kWrapping = {"Abs", "Add", "CastLike", "Einsum",
                                                    "Mul", "Neg", "Sub"};
    static const std::set<std::string> kOfAnotherType = {
        "ArgMax", "ArgMin",      "Cast", "Equal", "Greater", "GreaterOrEqual",
        "Less",   "LessOrEqual", "Pow",  "Shape", "Size"};
    const std::string& type = node.op_type();
    const int first = type == "CastLike" || type == "Where" ? 1 : 0;
    const bool takes = first < node.input_size() && names_.contains(node.input(first));
    const bool makes = std::ranges::any_of(node.attribute(), [](const auto& attribute) {
      return isNarrow(attribute.name() == "to" ? attribute.i() : attribute.t().data_type());
    });
    if (makes || (takes && !kOfAnotherType.contains(type))) {
      const int count = type == "TopK" ? std::min(1, node.output_size()) : node.output_size();
      names_.insert(node.output().begin(), node.output().begin() + count);
    }
    return takes && kWrapping.contains(type);
  }

 private:
  static bool isNarrow(int64_t type) {
    return type >= onnx::TensorProto::UINT8 && type <= onnx::TensorProto::INT16;
  }

  std::set<std::string> names_;
};

}  // namespace

struct Survey::Walk {
  void visit(const onnx::GraphProto& graph) {
    narrow.addInputsOf(graph);
    visit(graph.node());
  }

  void visit(const Nodes& nodes) {
    for (const onnx::NodeProto& node : nodes) {
      if (const Function* function = survey.functionOf(node)) {
        if (called.insert(function).second) pending.push_back(function);
      } else if (!isStandard(node.domain())) {
        unsupported.add(node.domain() + "." + node.op_type(), sourceName(node));
      } else if (findMapper(node.op_type()) == nullptr) {
        unsupported.add(node.op_type(), sourceName(node));
      } else if (narrow.mayWrap(node)) {
        unsupported.add(node.op_type() + " of integers of 8 or 16 bits", sourceName(node));
      }
      const std::string module = moduleOf(sourceName(node));
      const size_t dot = module.rfind('.');
      if (dot != std::string::npos) survey.containers_.insert(module.substr(0, dot));
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) visit(attribute.g());
      }
    }
    for (const auto& node : std::views::reverse(nodes)) {
      const bool givesSetting = node.output_size() == 1 && survey.isSetting(node.output(0));
      for (int i = firstSetting(node, givesSetting); i < node.input_size(); ++i) {
        survey.settings_.insert(node.input(i));
      }
      noteRecurrentWeights(node);
    }
  }

  /// PyTorch's newer exporter puts large ones in ONNX's order of gates with nodes.
  void noteRecurrentWeights(const onnx::NodeProto& node) {
    static const std::set<std::string> kMoves = {"Concat", "Reshape", "Slice", "Transpose",
                                                 "Unsqueeze"};
    const std::string& type = node.op_type();
    const auto& inputs = node.input();
    if ((type == "LSTM" || type == "GRU" || type == "RNN") && inputs.size() >= 3) {
      survey.recurrentWeights_.insert(inputs.begin() + 1,
                                      inputs.begin() + std::min(inputs.size(), 4));
    } else if (kMoves.contains(type) && node.output_size() == 1 &&
               survey.isRecurrentWeight(node.output(0))) {
      survey.recurrentWeights_.insert(inputs.begin(), inputs.end());
    }
  }

  Survey& survey;
  Unsupported unsupported;
  NarrowIntegers narrow;
  std::set<const Function*> called;
  std::vector<const Function*> pending;
};

Survey::Survey(const onnx::ModelProto& model)
    : opset(opsetIn(model.opset_import(), 0)),
      storesWeightsInNodes(model.graph().initializer().empty()) {
  for (const onnx::FunctionProto& proto : model.functions()) {
    Function function{&proto, opsetIn(proto.opset_import(), opset), defaultsOf(proto)};
    require(functions_.emplace(std::pair(proto.domain(), proto.name()), std::move(function)).second,
            "the function '{}' is defined twice; overloads are not supported", proto.name());
  }
  Walk walk{*this};
  walk.visit(model.graph());
  while (!walk.pending.empty()) {
    const Function* function = walk.pending.back();
    walk.pending.pop_back();
    walk.visit(function->proto->node());
  }
  walk.unsupported.throwIfAny("import");
}

const Function* Survey::functionOf(const onnx::NodeProto& node) const {
  const auto found = functions_.find({node.domain(), node.op_type()});
  return found == functions_.end() ? nullptr : &found->second;
}

std::string Survey::readableName(const onnx::NodeProto& node) const {
  std::string name = sourceName(node);
  if (name.starts_with("node_")) return name.substr(5);
  if (!name.starts_with('/')) {
    std::ranges::replace(name, '/', '.');
    return name;
  }
  std::string module = moduleOf(name);
  if (!module.empty() && !containers_.contains(module)) return module;
  std::string own = name.substr(name.rfind('/') + 1);
  for (char& letter : own) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return module.empty() ? own : module + "." + own;
}

std::string sourceName(const onnx::NodeProto& node) {
  const auto output =
      std::ranges::find_if_not(node.output(), [](const auto& name) { return name.empty(); });
  const bool isNamed = !node.name().empty() || output == node.output().end();
  return (isNamed ? node.name() : *output).substr(0, kLongestName);
}

}  // namespace paddle::convert::onnx_reader
