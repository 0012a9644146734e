// A libFuzzer target for each reader of users' files. PADDLE_FUZZ_FILE names the file that an input
// is written to, and its extension picks the reader. Any outcome but an Error is a fault.

#include <glog/logging.h>
#include <google/protobuf/stubs/logging.h>

#include <fstream>
#include <map>

#include "convert/fusers/fusers.h"
#include "convert/graph/rewrites.h"
#include "convert/graph/stored_graph.h"
#include "convert/lower/lower.h"
#include "convert/source.h"
#include "gserver/dataproviders/formats/cell_values.h"
#include "gserver/machines/model_builder.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/text_config.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

namespace fs = std::filesystem;

template <class Action>
void mayBeRefused(const Action& action) {
  try {
    action();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the right answer to bad input
  }
}

void readRecords(const fs::path& file) {
  RecordReader reader(findInputFiles(std::vector{file.string()}), {});
  while (const std::unique_ptr<Chunk> chunk = reader.next()) {
    const RecordBlock block = chunk->parse();
    for (const Cell& cell : block.cells) {
      tryNumber(cell.text, block.dialect);
      mayBeRefused([&] { toTime(cell.text, block.dialect); });
    }
  }
}

void readTextConfig(const fs::path& file) {
  completeModel(TextConfigParser(file).parse(readFile(file, kLargestConfigBytes)).model_config());
}

void readStoredModel(const fs::path& file) {
  const auto model = StoredModel::open(file);
  ParameterList parameters;
  for (const ParameterConfig& config : model->parameters()) {
    // A real command allocates by the completed config, which has limits of its own.
    if (config.size() > fs::file_size(file) || config.has_growth()) continue;
    parameters.push_back(std::make_shared<Parameter>(config));
  }
  allocateFlat(parameters, cpu(), /*withGradients=*/false);
  model->load(parameters);
  if (model->config() == nullptr) return;
  completeModel(model->config()->model_config());
  if (model->config()->has_imported_graph()) {
    convert::lower(convert::loadGraph(model->config()->imported_graph()));
  }
}

void convertModel(const convert::Graph& graph) {
  completeModel(convert::lower(convert::foldWeights(convert::fuse(graph))).config);
}

void read(const fs::path& file) {
  static const std::map<fs::path, void (*)(const fs::path&)> kReaders = {
      {".pbtxt", readTextConfig},
      {".paddle", readStoredModel},
      {".prototxt", [](const fs::path& net) { convertModel(convert::readCaffe({net})); }},
      {".caffemodel",
       [](const fs::path& weights) {
         convertModel(convert::readCaffe({"weights.prototxt", weights}));
       }},
      {".onnx", [](const fs::path& model) { convertModel(convert::readOnnx({model})); }},
      {".pt", [](const fs::path& model) {
         convertModel(convert::readTorchScript({.model = model, .inputShapes = {{3, 4}}}));
       }}};
  const auto found = kReaders.find(file.extension());
  found == kReaders.end() ? readRecords(file) : found->second(file);
}

}  // namespace
}  // namespace paddle

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t count) {
  static const char* const file = CHECK_NOTNULL(std::getenv("PADDLE_FUZZ_FILE"));
  const google::protobuf::LogSilencer silence;
  FLAGS_minloglevel = google::FATAL;
  std::ofstream(file).write(bytes, static_cast<std::streamsize>(count));
  paddle::mayBeRefused([] { paddle::read(file); });
  return 0;
}
