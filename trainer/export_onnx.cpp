#include "trainer/export_onnx.h"

#include <fmt/format.h>
#include <gflags/gflags.h>

#include <algorithm>

#include "convert/export/export.h"
#include "convert/graph/stored_graph.h"
#include "gserver/dataproviders/columns/columns.h"
#include "gserver/dataproviders/columns/record_encoder.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/prune_model.h"
#include "trainer/flags.h"
#include "trainer/pass_folder.h"
#include "trainer/predict/heads.h"
#include "trainer/predict/model_use.h"
#include "trainer/protected_files.h"
#include "trainer/text_table.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/suggest.h"

DEFINE_string(input_kinds, "", "Export: a=dense,b=ids_sequence,c=sparse: what inputs hold");
DECLARE_string(model);
DECLARE_string(layers);

namespace paddle {
namespace {
namespace fs = std::filesystem;

using convert::InputKind;
using predict::Head;
using Kind = ValueShape::Kind;
using Kinds = std::map<std::string, InputKind>;
using Names = std::vector<std::string>;

InputKind kindNamed(const std::string& name) {
  Names known;
  for (const auto& [word, kind] :
       {std::pair{"dense", Kind::Dense}, {"ids", Kind::Ids}, {"sparse", Kind::Sparse}}) {
    if (name == known.emplace_back(word)) return {kind, 0};
    if (name == known.emplace_back(std::string(word) + "_sequence")) return {kind, 1};
  }
  throw Error(unknownName("kind", name, known));
}

void addKindsOfFlag(const ModelConfig& network, Kinds& kinds) {
  const Names inputs(network.input_layer_names().begin(), network.input_layer_names().end());
  for (const std::string& entry : splitAtCommas(FLAGS_input_kinds)) {
    const size_t equals = entry.rfind('=');
    require(equals != std::string::npos, "it has '{}'; expected LAYER=KIND", entry);
    const std::string name = entry.substr(0, equals);
    if (std::ranges::count(inputs, name) == 0) throw Error(unknownName("input", name, inputs));
    require(!findLayer(network, name).has_port(),
            "input '{}' has a port, which already says what it holds", name);
    kinds[name] = kindNamed(entry.substr(equals + 1));
  }
}

/// What the data config knows about the inputs, and what `predict` does to them first.
Kinds kindsOfData(const DataConfig& data, const ModelConfig& network, Names& leftOutside) {
  const Names inputs(network.input_layer_names().begin(), network.input_layer_names().end());
  for (const ArrayConfig& array : data.array()) {
    if (std::ranges::count(inputs, array.layer()) > 0 && (array.mean() != 0 || array.std() != 1)) {
      leftOutside.push_back(fmt::format("the scaling of input '{}': feed (x - {}) / {}",
                                        array.layer(), array.mean(), array.std()));
    }
  }
  Kinds kinds;
  if (!usesColumns(data)) return kinds;
  for (const SlotType& slot : RecordEncoder(data, inputs).slotTypes()) {
    const Kind plain = slot.kind == RowKind::Dense ? Kind::Dense : Kind::Ids;
    kinds[slot.name] = {slot.isSparse() ? Kind::Sparse : plain, slot.sequenceLevels};
  }
  leftOutside.push_back(
      fmt::format("the encoding of columns as '{}', with its vocabularies and statistics",
                  fmt::join(inputs, "', '")));
  return kinds;
}

/// What `predict` does to a layer's output.
void noteDecoding(const Head& head, Names& leftOutside) {
  const auto note = [&](const std::string& what) {
    leftOutside.push_back(fmt::format("{}, for output '{}'", what, head.layer));
  };
  if (head.threshold) note(fmt::format("the threshold {}", *head.threshold));
  if (head.kind == Head::Kind::Spelling) note("the decoding of CTC's frames");
  if (head.kind == Head::Kind::NextToken) note("the search that generates text");
  if (head.answer == nullptr) return;
  if (!head.names.empty()) note("the names of the classes or tokens");
  const SlotConfig& slot = head.answer->slot();
  if (head.kind == Head::Kind::Target &&
      (slot.log() || (slot.has_scale() && slot.scale() != "none"))) {
    note("the way back to the target's units");
  }
}

/// `predict` makes a converted model's layers again for other shapes.
void noteFixedShapes(const TrainerConfig& config, const ModelConfig& network, Names& leftOutside) {
  if (!config.has_imported_graph()) return;
  const convert::Graph graph = convert::loadGraph(config.imported_graph());
  for (const convert::Value& input : graph.body.inputs) {
    const auto isNarrower = [&](const LayerConfig& layer) {
      return layer.type() == "data" && portName(layer) == input->name &&
             std::ranges::count(layer.port().dims(), kFreeLength) <
                 std::ranges::count(input->dims, kFreeLength);
    };
    if (std::ranges::any_of(network.layers(), isNarrower)) {
      leftOutside.push_back(fmt::format("other shapes of input '{}'", input->name));
    }
  }
}

/// As for `predict`, a port's name stands for its layer.
Names layersOfFlag(const ModelConfig& model) {
  Names names = splitAtCommas(FLAGS_layers);
  for (std::string& name : names) name = layerOfOutput(model, name);
  return names;
}

/// A model file does not know the config that it was trained from, so that needs this guard.
void requireNewOrOnnx(const fs::path& output) {
  constexpr std::byte kFirstTag{8};  // of `ir_version`
  if (output.extension() == ".onnx" || !fs::is_regular_file(output)) return;
  std::byte first = kFirstTag;
  File::open(output).read({&first, 1});
  require(first == kFirstTag,
          "{} exists and is no ONNX model; expected another file for the output", output.string());
}

}  // namespace

std::vector<std::string> onnxExportFlags() {
  return {"layers", "input_kinds", "config", "config_args"};
}

void exportModelToOnnx(const Host& host) {
  const fs::path path = findModel(FLAGS_model);
  const Options options = readTrainFlags({});
  const TrainerConfig config = predict::configOfModel(path, options, host);
  for (const std::string& output :
       {FLAGS_output, convert::externalDataPath(FLAGS_output).string()}) {
    requireApart(output, options.config, "the config");
    protectModelSources(output, path, config);
  }
  requireNewOrOnnx(FLAGS_output);

  ModelConfig model = config.model_config();
  const Names wanted = layersOfFlag(model);
  const std::vector<Head> heads =
      wanted.empty() ? predict::findHeads(config, model) : predict::headsOfLayers(wanted, model);
  require(!heads.empty(),
          "no cost of {} compares a prediction with an answer; expected --layers=NAME, of those "
          "that paddle inspect lists",
          path.string());
  Names outputs;
  Names leftOutside;
  for (const Head& head : heads) {
    if (std::ranges::count(outputs, head.layer) == 0) outputs.push_back(head.layer);
    noteDecoding(head, leftOutside);
  }

  const NeuralNetwork network = inContext(path.string(), [&] {
    return NeuralNetwork(pruneModel(model, outputs), {.trainable = false});
  });
  predict::loadValues(path, network);
  convert::ExportOptions settings{kindsOfData(config.data_config(), network.config(), leftOutside)};
  inContext("--input_kinds", [&] { addKindsOfFlag(network.config(), settings.inputs); });
  inContext(path.string(), [&] { noteFixedShapes(config, network.config(), leftOutside); });
  for (const std::string& what : leftOutside) {
    settings.description += fmt::format("Not in the file: {}\n", printable(what));
  }

  const Names lines = inContext(path.string(), [&] {
    return convert::exportOnnx(network.config(), network.getParameters(), settings, FLAGS_output);
  });
  for (const std::string& line : lines) fmt::print("{}\n", printable(line));
  fmt::print("{}", settings.description);
}

}  // namespace paddle
