#include "trainer/convert_command.h"

#include <fmt/format.h>
#include <gflags/gflags.h>

#include <algorithm>
#include <charconv>
#include <csignal>

#include "convert/emit/emit.h"
#include "convert/export/export.h"
#include "convert/fusers/fusers.h"
#include "convert/graph/rewrites.h"
#include "convert/graph/stored_graph.h"
#include "convert/lower/lower.h"
#include "convert/parameters.h"
#include "convert/source.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/prune_model.h"
#include "parameter/stored_model.h"
#include "trainer/export_onnx.h"
#include "trainer/flag_parser.h"
#include "trainer/flags.h"
#include "trainer/pass_folder.h"
#include "trainer/predict/model_use.h"
#include "trainer/text_table.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"
#include "utils/suggest.h"

DEFINE_string(from, "", "caffe, onnx or torchscript; else the model's extension tells");
DEFINE_string(weights, "", "Caffe: the .caffemodel; without it the weights start from fillers");
DEFINE_string(phase, "test", "Caffe: test, or train for the net with its losses");
DEFINE_string(input_shapes, "", "1x3x8x8,1x20:int64: each input's shape, for TorchScript its type");
DEFINE_string(emit, "", "config or layer: write a folder with Python and its weights");
DEFINE_string(to, "", "onnx: export; else the output's extension tells");
DECLARE_string(model);

namespace paddle {
namespace {
namespace fs = std::filesystem;

using Names = std::vector<std::string>;
using GivenFlags = std::map<std::string, std::string>;

struct Reader {
  std::string name;
  Names extensions;
  Names flags;  // besides --from and --input_shapes
  convert::Graph (*read)(const convert::Source&);
};

std::vector<Reader> readers() {
  return {
      {"caffe", {".prototxt"}, {"weights", "phase"}, convert::readCaffe},
      {"onnx", {".onnx"}, {}, convert::readOnnx},
      {"torchscript", {".pt", ".pth", ".ts", ".torchscript"}, {}, convert::readTorchScript},
  };
}

struct Emitter {
  std::string name;
  void (*emit)(const convert::Graph&, const ParameterList&, const fs::path&);
};

std::vector<Emitter> emitters() {
  return {
      {"config", convert::emitConfig},
      {"layer", convert::emitLayer},
  };
}

template <class Entry>
Entry named(const char* flag, const std::string& name, const std::vector<Entry>& all) {
  Names known;
  for (const Entry& entry : all) {
    if (entry.name == name) return entry;
    known.push_back(entry.name);
  }
  fail("--{}: {}", flag, unknownName("value", name, known));
}

/// Those that only some models have a use for.
Names modelFlags() {
  Names all = {"from", "weights", "phase", "input_shapes"};
  std::ranges::move(onnxExportFlags(), std::back_inserter(all));
  return all;
}

/// Refuses the flags that the chosen work does not read.
void allowOnly(const Names& read, const GivenFlags& given, const std::string& work) {
  for (const std::string& flag : modelFlags()) {
    require(!given.contains(flag) || std::ranges::count(read, flag) > 0,
            "--{} has no effect when {}", flag, work);
  }
}

std::string extensionOf(const fs::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = char(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

std::optional<Reader> readerByExtension() {
  for (const Reader& reader : readers()) {
    if (std::ranges::count(reader.extensions, extensionOf(FLAGS_model)) > 0) return reader;
  }
  return {};
}

/// None for a model of our own.
std::optional<Reader> chooseReader() {
  require(fs::exists(FLAGS_model), "--model: {} does not exist", FLAGS_model);
  require(extensionOf(FLAGS_model) != ".caffemodel",
          "--model is {}; expected the net's .prototxt there, and this file as --weights",
          FLAGS_model);
  if (!FLAGS_from.empty()) return named("from", FLAGS_from, readers());
  std::optional<Reader> reader = readerByExtension();
  require(reader || isStoredModel(FLAGS_model),
          "cannot tell what {} is; expected --from=caffe, onnx or torchscript", FLAGS_model);
  return reader;
}

bool isExport() {
  require(FLAGS_to.empty() || FLAGS_to == "onnx", "--to is '{}'; expected onnx", FLAGS_to);
  return !FLAGS_to.empty() || (FLAGS_emit.empty() && extensionOf(FLAGS_output) == ".onnx");
}

/// Such as "1x3x8x8". No text is the shape of a single number.
Lengths parseShape(const std::string& text) {
  Lengths shape;
  for (size_t begin = 0; !text.empty() && begin <= text.size();) {
    const size_t end = std::min(text.find('x', begin), text.size());
    int64_t length = 0;
    const char* rest = std::from_chars(text.data() + begin, text.data() + end, length).ptr;
    require(rest == text.data() + end && length > 0,
            "it has '{}'; expected lengths of 1 or more, as in 1x3x224x224", text);
    shape.push_back(length);
    begin = end + 1;
  }
  shapeOfTensor(shape);
  return shape;
}

DType typeNamed(const std::string& name) {
  if (name == "float32") return DType::Float32;
  if (name == "int64") return DType::Int64;
  if (name == "bool") return DType::Bool;
  throw Error(unknownName("type", name, {"float32", "int64", "bool"}));
}

convert::Source sourceOfFlags(const Reader& reader) {
  require(FLAGS_phase == "test" || FLAGS_phase == "train",
          "--phase is '{}'; expected test or train", FLAGS_phase);
  convert::Source source{
      .model = FLAGS_model, .weights = FLAGS_weights, .isForTraining = FLAGS_phase == "train"};
  if (FLAGS_input_shapes.empty()) return source;
  inContext("--input_shapes", [&] {
    for (const std::string& input : splitAtCommas(FLAGS_input_shapes + ",")) {
      const size_t colon = input.find(':');
      const bool hasType = colon != std::string::npos;
      require(!hasType || reader.name == "torchscript",
              "it has '{}'; expected no type, since only TorchScript leaves that open", input);
      source.inputShapes.push_back(parseShape(input.substr(0, colon)));
      source.inputTypes.push_back(hasType ? typeNamed(input.substr(colon + 1)) : DType::Float32);
    }
  });
  return source;
}

convert::Graph readSource(const Reader& reader) {
  const convert::Source source = sourceOfFlags(reader);
  try {
    return reader.read(source);
  } catch (const Error& error) {
    const std::optional<Reader> likely = readerByExtension();
    if (likely && likely->name != reader.name) {
      fail("{}\nThe file's name suggests --from={}", error.what(), likely->name);
    }
    if (source.inputShapes.size() > 2 && FLAGS_input_shapes.find('x') == std::string::npos) {
      fail("{}\nIn --input_shapes, commas part the inputs; one shape is written as 1x3x224x224",
           error.what());
    }
    throw;
  }
}

struct ConvertedModel {
  convert::Graph graph;
  TrainerConfig config;
  ParameterList parameters;
};

ConvertedModel importModel(const Reader& reader) {
  ConvertedModel model{readSource(reader)};
  const auto isStored = [](const convert::Value& weight) { return bool(weight->data); };
  if (FLAGS_weights.empty() && !std::ranges::all_of(convert::weightsOf(model.graph), isStored)) {
    warnOnce("no --weights are given, so the model is untrained");
  }
  inContext(FLAGS_model, [&] {
    model.graph = convert::foldWeights(convert::fuse(model.graph));
    const convert::LoweredModel lowered = convert::lower(model.graph);
    *model.config.mutable_model_config() = completeModel(lowered.config);
    model.config.set_imported_graph(convert::storeGraph(model.graph));
    model.parameters = convert::parametersWith(model.config.model_config(), lowered.values);
  });
  return model;
}

ConvertedModel loadModel(const Host& host) {
  const fs::path path = findModel(FLAGS_model);
  ConvertedModel model{.config = predict::configOfModel(path, readTrainFlags({}), host)};
  require(model.config.has_imported_graph(),
          "{} holds no imported graph; expected a converted model with its layers unchanged. For "
          "any other, paddle dump_config writes a text config",
          path.string());
  model.graph =
      inContext(path.string(), [&] { return convert::loadGraph(model.config.imported_graph()); });
  model.parameters = convert::parametersWith(model.config.model_config(), {});
  predict::loadValues(path, model.parameters);
  return model;
}

std::string summaryOf(const ConvertedModel& model) {
  const ModelConfig& network = model.config.model_config();
  const auto portOf = [&](const std::string& name) {
    return printable(describePort(findLayer(network, name)));
  };
  std::string text;
  for (const LayerConfig& layer : network.layers()) {
    if (layer.type() == "data") text += fmt::format("Input   {}\n", portOf(layer.name()));
  }
  for (const std::string& name : outputPorts(network)) {
    text += fmt::format("Output  {}\n", portOf(name));
  }
  int64_t count = 0;
  for (const convert::Value& weight : convert::weightsOf(model.graph)) {
    count += productOf(weight->dims);
  }
  return text + fmt::format("Layers: {}\nWeights: {}\n", fmt::group_digits(network.layers_size()),
                            fmt::group_digits(count));
}

std::string writeModelFile(const Reader& reader) {
  requireApart(FLAGS_output, FLAGS_model, "the model");
  require(extensionOf(FLAGS_output) != ".py",
          "--output is {}; expected a .paddle file, or --emit and a folder", FLAGS_output);
  // It could be a file that the source keeps its weights in.
  require(!fs::is_regular_file(FLAGS_output) || fs::is_empty(FLAGS_output) ||
              isStoredModel(FLAGS_output),
          "{} exists and is no model file; expected another file for the output", FLAGS_output);
  const ConvertedModel model = importModel(reader);
  saveModelFile(FLAGS_output, model.config, model.parameters);
  return summaryOf(model) + fmt::format("Wrote {}\n", FLAGS_output);
}

std::string writeOnnx(const Reader& reader) {
  requireApart(FLAGS_output, FLAGS_model, "the model");
  requireApart(FLAGS_output, FLAGS_weights, "the model's weights");
  const ConvertedModel model = importModel(reader);
  const ModelConfig& network = model.config.model_config();
  inContext(FLAGS_model, [&] {
    convert::exportOnnx(pruneModel(network, outputPorts(network)), model.parameters, {},
                        FLAGS_output);
  });
  return summaryOf(model) + fmt::format("Wrote {}\n", FLAGS_output);
}

std::string writePython(const Emitter& emitter, const std::optional<Reader>& reader,
                        const Host& host) {
  const fs::path folder = (fs::weakly_canonical(fs::absolute(FLAGS_output)) / "").parent_path();
  require(!fs::exists(folder) ||
              (fs::is_directory(folder) && fs::is_empty(folder) && !fs::equivalent(folder, ".")),
          "{} exists; expected a new folder for the output", FLAGS_output);
  const ConvertedModel model = reader ? importModel(*reader) : loadModel(host);
  StagedFolder staged(folder);
  inContext(FLAGS_model, [&] { emitter.emit(model.graph, model.parameters, staged.path()); });
  staged.commit();
  Names files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    files.push_back(FLAGS_output / file.filename());
  }
  std::ranges::sort(files);
  return summaryOf(model) + fmt::format("Wrote {}\n", fmt::join(files, " and "));
}

}  // namespace

std::string runConvert(std::span<const std::string> words, const Host& host) {
  Names flags = modelFlags();
  flags.insert(flags.end(), {"model", "output", "emit", "to", "minloglevel"});
  const GivenFlags given = parseFlags(words, flags, {});
  require(!FLAGS_model.empty(), "--model is missing; expected the file to convert");
  require(FLAGS_output != "-" && !FLAGS_output.empty(), "--output is missing; expected the {}",
          FLAGS_emit.empty() ? "file to write" : "folder to write");
  std::signal(SIGXFSZ, SIG_IGN);  // so that a file past the size limit is an error like any other

  const std::optional<Reader> reader = chooseReader();
  const bool exports = isExport();
  require(!exports || FLAGS_emit.empty(), "both --to and --emit are given; expected one");
  if (reader) {
    Names read = reader->flags;
    read.insert(read.end(), {"from", "input_shapes"});
    allowOnly(read, given, "importing from " + reader->name);
  } else {
    allowOnly(exports ? onnxExportFlags() : Names(), given, "the model is Paddlewheel's own");
  }

  if (!FLAGS_emit.empty()) return writePython(named("emit", FLAGS_emit, emitters()), reader, host);
  if (reader) return exports ? writeOnnx(*reader) : writeModelFile(*reader);
  require(exports, "{} is a Paddlewheel model already; expected --to or --emit", FLAGS_model);
  exportModelToOnnx(host);
  return fmt::format("Wrote {}\n", FLAGS_output);
}

std::string describeConvertFlags() {
  return fmt::format("\n  --{:<37} {}\n  --{:<37} {}\n{}",  //
                     "model=", "A .prototxt, .onnx or .pt file, or a model of Paddlewheel's",
                     "output=", "The file to write; for --emit, a new folder",
                     describeFlags({"emit", "to"}) + describeFlags(modelFlags()));
}

}  // namespace paddle
