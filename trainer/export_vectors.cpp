#include "trainer/export_vectors.h"

#include <fmt/format.h>
#include <gflags/gflags.h>

#include <csignal>

#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/config_file.h"
#include "trainer/file_flags.h"
#include "trainer/flag_parser.h"
#include "trainer/flags.h"
#include "trainer/pass_folder.h"
#include "trainer/protected_files.h"
#include "trainer/word_vectors.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"

DEFINE_string(embedding, "", "The embedding's layer or parameter, if there are several");
DEFINE_string(dict_file, "", "The word of each id, one a line; else the fitted vocabulary");
DEFINE_bool(glove, false, "Leave out the first line, with the number of words and their size");

namespace paddle {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> vectorFlagNames() {
  return {"embedding", "dict_file", "glove", "config_args"};
}

/// The dictionary that the vectors were loaded by, if any.
std::string configuredDictionary(const TrainerConfig& config, const std::string& table) {
  for (const WordVectorsConfig& vectors : config.word_vectors()) {
    if (findEmbedding(config.model_config(), vectors.embedding()) == table)
      return vectors.dict_file();
  }
  return "";
}

Tensor loadTable(const ModelConfig& network, const std::string& name, const std::string& path) {
  const ParameterList table = {std::make_shared<Parameter>(
      *std::ranges::find(network.parameters(), name, &ParameterConfig::name))};
  allocateFlat(table, cpu(), /*withGradients=*/false);
  require(StoredModel::open(path)->load(table).empty(), "{} has no values for parameter '{}'", path,
          name);
  return table.front()->value();
}

void writeVectors(const fs::path& path, const std::vector<std::string>& words,
                  const Tensor& table) {
  File file = File::create(path);
  const auto write = [&](const std::string& line) { file.write(std::as_bytes(std::span(line))); };
  if (!FLAGS_glove) write(fmt::format("{} {}\n", words.size(), table.cols()));
  for (int64_t row = 0; row < std::ssize(words); ++row) {
    const std::vector<float> values = table.rowRange(row, row + 1).toVector<float>();
    write(fmt::format("{} {}\n", words[row], fmt::join(values, " ")));
  }
  file.close();
}

}  // namespace

void exportVectors(std::span<const std::string> words, const Host& host) {
  const size_t operandCount = std::min<size_t>(words.size(), 2);
  const auto operands =
      parseOperands(words.first(operandCount), 2, 2, "export_vectors MODEL OUT.txt [FLAGS]");
  parseFlags(words.subspan(operandCount), vectorFlagNames(), {});
  const Options options = readTrainFlags({});
  const std::string model = findModel(operands[0]);
  const std::string& output = operands[1];
  require(!output.ends_with(".gz"), "cannot write the vectors to {}; expected a plain text file",
          output);

  StoredModel::open(model);  // what is no model must not run as a config
  const ConfigFile file(fs::is_directory(model) ? savedConfigPath(model) : model,
                        options.argumentsForConfig(), DataUse::None, host);
  file.warnIfIgnored(options.configArguments);
  const TrainerConfig& config = file.config();
  protectModelSources(output, model, config);
  requireApart(output, FLAGS_dict_file, "the dictionary");
  const std::string name = findEmbedding(config.model_config(), FLAGS_embedding);
  const std::vector<std::string> vocabulary = wordsOfRows(
      config, name, FLAGS_dict_file.empty() ? configuredDictionary(config, name) : FLAGS_dict_file);
  const Tensor table = loadTable(config.model_config(), name, model);

  std::signal(SIGXFSZ, SIG_IGN);  // so that a file past the size limit is an error like any other
  writeAtomically(output,
                  [&](const fs::path& staging) { writeVectors(staging, vocabulary, table); });
}

std::string describeExportFlags() {
  return "\n  MODEL  A model file, a pass folder or a save folder\n\n" +
         describeFlags(vectorFlagNames());
}

}  // namespace paddle
