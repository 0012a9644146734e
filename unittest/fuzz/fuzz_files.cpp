// A libFuzzer target for each reader of users' files. PADDLE_FUZZ_TARGET names the reader by the
// extension of its files. Any outcome but an Error is a fault.

#include <archive.h>
#include <archive_entry.h>
#include <glog/logging.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>
#include <xxhash.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "convert/fusers/fusers.h"
#include "convert/graph/rewrites.h"
#include "convert/graph/stored_graph.h"
#include "convert/lower/lower.h"
#include "convert/source.h"
#include "gserver/dataproviders/columns/fitting.h"
#include "gserver/dataproviders/columns/record_encoder.h"
#include "gserver/dataproviders/formats/cell_values.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/plan_survey.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/text_config.h"
#include "utils/error.h"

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

std::string written(const std::string& extension, std::string_view bytes) {
  std::string name = "input." + extension;
  std::ofstream(name) << bytes;
  return name;
}

/// Removes one part of an input that has several, and the mark after it.
std::string takePart(std::string_view& rest, std::string_view mark = "\n=====") {
  std::string part(rest.substr(0, rest.find(mark)));
  rest.remove_prefix(std::min(part.size() + mark.size(), rest.size()));
  return part;
}

void readRecords(const std::string& file) {
  RecordReader reader(findInputFiles(std::vector{file}), {});
  while (const std::unique_ptr<Chunk> chunk = reader.next()) {
    const RecordBlock block = chunk->parse();
    for (const Cell& cell : block.cells) {
      tryNumber(cell.text, block.dialect);
      mayBeRefused([&] { toTime(cell.text, block.dialect); });
    }
  }
}

RecordEncoder encoderOf(const DataConfig& data) {
  std::vector<std::string> layers;
  for (const FittedSlot& fitted : data.fitted().slot()) layers.push_back(fitted.slot().name());
  return {data, layers};
}

/// The parts are a DataConfig and its file. The config may be fitted already, as a model's is.
void readColumns(std::string_view input) {
  DataConfig given;
  google::protobuf::TextFormat::ParseFromString(takePart(input), &given);
  // Its other fields, and the cells of an image slot, name files.
  const auto isImage = [](const SlotConfig& slot) { return slot.type() == "image"; };
  if (std::ranges::any_of(given.slot(), isImage)) return;
  if (std::ranges::any_of(given.fitted().slot(), isImage, &FittedSlot::slot)) return;
  DataConfig data;
  *data.mutable_slot() = given.slot();
  *data.mutable_format() = given.format();
  const std::string file = written("columns", input);
  data.add_file_names(file);
  *data.mutable_fitted() = given.fitted();
  if (!given.has_fitted()) fitColumns(data, {.maxBadRows = 3});

  const RecordEncoder encoder = encoderOf(data);
  RecordReader reader(findInputFiles(std::vector{file}), data.format());
  reader.select(encoder.columns());
  while (const std::unique_ptr<Chunk> chunk = reader.next()) encoder.encode(chunk->parse());
}

void readTextConfig(std::string_view input) {
  const ModelConfig model =
      completeModel(TextConfigParser("input.pbtxt").parse(std::string(input)).model_config());
  const auto isLarge = [](const auto& part) { return part.size() > 100'000; };
  if (std::ranges::any_of(model.layers(), isLarge)) return;
  if (std::ranges::any_of(model.parameters(), isLarge)) return;
  surveyPlan(model, simplestBatch(model, 2), PassType::Test, /*optimizes=*/true);
}

/// With the checksums of parameter/state_file.cpp, or no changed file would get past them.
std::string sealed(std::string file) {
  constexpr size_t kHeader = 16;
  constexpr size_t kHash = sizeof(XXH64_hash_t);
  if (!file.starts_with("PADMODEL") || file.size() < kHeader + kHash) return file;
  const auto paddedLengthAt = [&](size_t at) {
    uint32_t length = 0;
    std::memcpy(&length, &file[at], sizeof length);
    return (size_t{length} + 7) / 8 * 8;
  };
  const auto seal = [&](size_t begin, size_t end) {
    const XXH64_hash_t hash = XXH3_64bits(&file[begin], end - begin);
    std::memcpy(&file[end], &hash, kHash);
  };
  for (size_t begin = kHeader, end = 0; begin + kHeader <= file.size(); begin = end + kHash) {
    end = begin + kHeader + paddedLengthAt(begin + 4) + paddedLengthAt(begin + 8);
    if (end + kHash <= file.size()) seal(begin, end);
  }
  seal(0, file.size() - kHash);
  return file;
}

void readStoredModel(std::string_view input) {
  const auto model = StoredModel::open(written("paddle", sealed(std::string(input))));
  model->parameters();
  const TrainerConfig* config = model->config();
  if (config == nullptr) return;
  const ModelConfig network = completeModel(config->model_config());
  ParameterList parameters;
  for (const ParameterConfig& parameter : network.parameters()) {
    // A config may rightly ask for gigabytes.
    if (parameter.size() > input.size() || parameter.has_growth()) continue;
    parameters.push_back(std::make_shared<Parameter>(parameter));
  }
  allocateFlat(parameters, cpu(), /*withGradients=*/false);
  model->load(parameters);
  if (config->data_config().has_fitted()) encoderOf(config->data_config());
  if (config->has_imported_graph()) convert::lower(convert::loadGraph(config->imported_graph()));
}

void convertModel(const convert::Graph& graph) {
  completeModel(convert::lower(convert::foldWeights(convert::fuse(graph))).config);
}

/// Each part is a member: its name on one line, and then its content.
std::string zipped(std::string_view parts) {
  std::string name = "input.pt";
  archive* zip = archive_write_new();
  archive_write_set_format_zip(zip);
  archive_write_zip_set_compression_store(zip);
  CHECK_EQ(archive_write_open_filename(zip, name.c_str()), ARCHIVE_OK);
  while (!parts.empty()) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, takePart(parts, "\n").c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    const std::string content = takePart(parts);
    archive_write_header(zip, entry);
    archive_write_data(zip, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(zip);
  return name;
}

/// The first part has a line of lengths for each input. The others are the archive's members.
void readTorchScript(std::string_view input) {
  convert::Source source;
  std::istringstream shapes(takePart(input));
  for (std::string line; std::getline(shapes, line);) {
    Lengths& shape = source.inputShapes.emplace_back();
    std::istringstream lengths(line);
    for (unsigned length = 0; shape.size() < 5 && lengths >> length;) {
      shape.push_back(std::clamp(length, 1U, 16U));
    }
    source.inputTypes.push_back(line.ends_with('i') ? DType::Int64 : DType::Float32);
  }
  source.model = zipped(input);
  convertModel(convert::readTorchScript(source));
}

void read(const std::string& target, std::string_view input) {
  if (target == "columns") return readColumns(input);
  if (target == "pbtxt") return readTextConfig(input);
  if (target == "paddle") return readStoredModel(input);
  if (target == "pt") return readTorchScript(input);
  const std::string file = written(target, input);
  if (target == "prototxt") return convertModel(convert::readCaffe({file}));
  if (target == "caffemodel") return convertModel(convert::readCaffe({"weights.prototxt", file}));
  if (target == "onnx") return convertModel(convert::readOnnx({file}));
  readRecords(file);
}

}  // namespace
}  // namespace paddle

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t count) {
  static const char* const target = CHECK_NOTNULL(std::getenv("PADDLE_FUZZ_TARGET"));
  const google::protobuf::LogSilencer silence;
  FLAGS_minloglevel = google::FATAL;
  paddle::mayBeRefused([&] { paddle::read(target, {bytes, count}); });
  return 0;
}
