#include "trainer/diagram.h"

#include <map>

#include "gserver/machines/sub_models.h"
#include "proto/trainer_config.pb.h"
#include "trainer/config_file.h"
#include "trainer/flag_parser.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

/// For a quoted label, in which Graphviz reads backslash codes and HTML's entities.
std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
    if (letter == '&') result += "amp;";
  }
  return result;
}

std::string labelOf(const LayerConfig& layer) {
  std::string label =
      fmt::format("{}\\n{}, size {}", escaped(layer.name()), escaped(layer.type()), layer.size());
  if (!layer.active_type().empty()) label += ", " + escaped(layer.active_type());
  if (!layer.bias_parameter_name().empty()) {
    label += "\\nbias " + escaped(layer.bias_parameter_name());
  }
  return label;
}

/// Nodes are numbered, so that users' names appear only in labels.
class Diagram {
 public:
  explicit Diagram(const ModelConfig& model) {
    for (const SubModelConfig& part : model.sub_models()) {
      if (isGroup(part)) groups_[part.name()] = &part;
    }
  }

  /// A group is drawn as a cluster, in place of its layer.
  void addLayer(const LayerConfig& layer) {
    if (groups_.contains(layer.name())) return;
    const size_t number = numbers_.size();
    numbers_[layer.name()] = number;
    text_ += fmt::format("  n{} [label=\"{}\"];\n", number, labelOf(layer));
  }

  void addCluster(const SubModelConfig& part) {
    text_ += fmt::format(
        "  subgraph cluster_{} {{\n    label=\"{}{}{}\"; labeljust=l; style=dashed;\n   ",
        clusters_++, escaped(part.name()), part.reversed() ? ", reversed" : "",
        part.has_generator() ? ", generating" : "");
    std::vector<const SubModelConfig*> inner;
    for (const std::string& layer : part.layer_names()) {
      if (groups_.contains(layer)) {
        inner.push_back(groups_.at(layer));
      } else {
        text_ += " " + node(layer) + ";";
      }
    }
    text_ += "\n";
    for (const SubModelConfig* group : inner) addCluster(*group);
    text_ += "  }\n";
  }

  void addInputs(const LayerConfig& layer) {
    for (const LayerInputConfig& input : layer.inputs()) {
      const std::string& parameter = input.input_parameter_name();
      addEdge(input.input_layer_name(), layer.name(),
              parameter.empty() ? "" : fmt::format(" [label=\" {}\"]", escaped(parameter)));
    }
  }

  void addLinks(const SubModelConfig& part) {
    for (const LinkConfig& link : part.in_links()) addEdge(link.layer_name(), link.link_name());
    for (const LinkConfig& link : part.out_links()) addEdge(link.layer_name(), link.link_name());
    for (const MemoryConfig& memory : part.memories()) {
      if (memory.layer_name() != memory.link_name()) {
        addEdge(memory.layer_name(), memory.link_name(), " [style=dashed, constraint=false]");
      }
      if (!memory.boot_layer_name().empty()) addEdge(memory.boot_layer_name(), memory.link_name());
    }
  }

  std::string finish() const {
    return fmt::format(
        "digraph network {{\n"
        "  fontname=Helvetica;\n"
        "  node [shape=box, fontname=Helvetica];\n"
        "  edge [fontname=Helvetica, fontsize=11];\n"
        "{}}}\n",
        text_);
  }

 private:
  std::string node(const std::string& layer) const {
    const auto found = numbers_.find(layer);
    require(found != numbers_.end(), "the network refers to layer '{}', which it lacks", layer);
    return fmt::format("n{}", found->second);
  }

  void addEdge(const std::string& from, const std::string& to, const std::string& look = "") {
    text_ += fmt::format("  {} -> {}{};\n", node(from), node(to), look);
  }

  std::map<std::string, size_t> numbers_;
  std::map<std::string, const SubModelConfig*> groups_;
  int clusters_ = 0;
  std::string text_;
};

}  // namespace

std::string diagramOf(const ModelConfig& model) {
  Diagram diagram(model);
  for (const LayerConfig& layer : model.layers()) diagram.addLayer(layer);
  for (const SubModelConfig& part : model.sub_models()) {
    if (!isGroup(part) && !part.layer_names().empty()) diagram.addCluster(part);
  }
  for (const LayerConfig& layer : model.layers()) diagram.addInputs(layer);
  for (const SubModelConfig& part : model.sub_models()) diagram.addLinks(part);
  return diagram.finish();
}

void makeDiagram(std::span<const std::string> words, const Host& host) {
  const auto operands = parseOperands(words, 2, 3, "make_diagram CONFIG OUT.dot [ARGUMENTS]");
  requireOtherFile(operands[1], operands[0]);
  const ConfigFile file(operands[0], operands[2], DataUse::None, host);
  file.warnIfIgnored(operands[2]);
  const std::string text = diagramOf(file.config().model_config());
  writeAtomically(operands[1], [&](const auto& staging) { writeFile(staging, text); });
}

}  // namespace paddle
