#include "trainer/protected_files.h"

#include "gserver/dataproviders/file_list.h"
#include "gserver/dataproviders/formats/records.h"
#include "proto/trainer_config.pb.h"
#include "trainer/file_flags.h"
#include "utils/error.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

/// A model is often used where the files that it was trained on are gone.
template <typename Find>
auto whatIsLeft(const Find& find) -> decltype(find()) {
  try {
    return find();
  } catch (const Error&) {
    return {};
  }
}

void protectMatches(const std::string& output, const std::string& name, const char* role) {
  for (const InputFile& file : whatIsLeft([&] { return findInputFiles({&name, 1}); })) {
    if (!file.isStream) requireApart(output, file.path, role);
  }
}

void protectData(const std::string& output, const DataConfig& data, const char* role) {
  requireApart(output, data.files(), role);
  for (const std::string& name : data.file_names()) protectMatches(output, name, role);
  if (std::error_code absent; fs::is_regular_file(data.files(), absent)) {
    for (const std::string& name : whatIsLeft([&] { return readFileList(data); })) {
      protectMatches(output, name, role);
    }
  }
  for (const ArrayConfig& array : data.array()) requireApart(output, array.file(), role);
  for (const std::string& name : data.validation().file_names()) {
    protectMatches(output, name, "the model's validation data");
  }
  for (const DataConfig& part : data.sub_data_configs()) protectData(output, part, role);
}

}  // namespace

void protectModelSources(const std::string& output, const fs::path& model,
                         const TrainerConfig& config) {
  requireApart(output, model, "the model");
  requireApart(output, model / fs::path(output).filename(), "a part of the model");
  // An empty file has nothing to lose, and the one that a shell's > makes may match a pattern.
  std::error_code absent;
  if (fs::file_size(output == "-" ? "/dev/stdout" : output, absent) == 0 || absent) return;

  protectData(output, config.data_config(), "the model's training data");
  protectData(output, config.validation_data_config(), "the model's validation data");
  protectData(output, config.test_data_config(), "the model's test data");
  for (const WordVectorsConfig& vectors : config.word_vectors()) {
    requireApart(output, vectors.file(), "the word vectors that the config loads");
    requireApart(output, vectors.dict_file(), "the dictionary that the config loads");
  }
  for (const std::string& name : config.config_files()) requireApart(output, name, "the config");
  requireApart(output, config.init_model_path(), "the model that training started from");
}

}  // namespace paddle
