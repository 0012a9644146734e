#include "trainer/init/init.h"

#include <fmt/format.h>
#include <gflags/gflags.h>

#include "proto/data_config.pb.h"
#include "trainer/file_flags.h"
#include "trainer/flags.h"
#include "trainer/init/config_text.h"
#include "trainer/quoting.h"
#include "trainer/text_config.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"
#include "utils/suggest.h"

DEFINE_string(target, "", "The column to predict; else the one named label");
DEFINE_string(task, "", "classification, regression or labels; else the target's values tell");
DEFINE_bool(force, false, "Replace the output if it exists");

namespace paddle {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> ownFlags() { return {"target", "output", "task", "force"}; }

void checkOutput(const std::vector<InputFile>& files) {
  require(!FLAGS_output.empty(), "--output is empty; expected a file such as config.py");
  for (const InputFile& file : files) {
    require(!file.isStream, "{} cannot be read again for training; expected a file", file.name);
    requireApart(FLAGS_output, file.path, "an input");
  }
  std::error_code absent;
  require(
      FLAGS_output == "-" || FLAGS_force || !fs::exists(fs::symlink_status(FLAGS_output, absent)),
      "{} exists; --force replaces it", FLAGS_output);
}

std::vector<init::Setting> settingsOf(const FormatConfig& format) {
  std::vector<init::Setting> settings;
  const auto add = [&](const char* name, bool isGiven, std::string value) {
    if (isGiven) settings.emplace_back(name, std::move(value));
  };
  std::vector<std::string> names;
  for (const std::string& name : format.column()) names.push_back(inQuotes(name));
  add("type", format.has_type(), inQuotes(format.type()));
  add("encoding", format.has_encoding(), inQuotes(format.encoding()));
  add("delimiter", format.has_delimiter(), inQuotes(format.delimiter()));
  add("header", format.has_header(), format.header() ? "true" : "false");
  add("column", !names.empty(), fmt::format("[{}]", fmt::join(names, ", ")));
  add("skip_lines", format.has_skip_lines(), std::to_string(format.skip_lines()));
  add("decimal", format.has_decimal(), inQuotes(format.decimal()));
  return settings;
}

size_t findTarget(const std::vector<std::string>& columns) {
  const auto found = findColumn(columns, FLAGS_target.empty() ? "label" : FLAGS_target);
  if (found) return *found;
  require(!FLAGS_target.empty(), "--target is missing; expected the column to predict, one of: {}",
          fmt::join(columns, ", "));
  fail("--target: {}", unknownName("column", FLAGS_target, columns));
}

/// A few bad rows are the config's to skip. More are a sign that the file was misread.
init::Survey survey(RecordReader& reader) {
  const std::string& format = reader.dialect().format;
  require(format != "conll" && format != "images",
          "the data is {}, for which configs/{} is a config to start from",
          format == "conll" ? "tagged sentences" : "pictures",
          format == "conll" ? "chunker" : "image_folder");
  init::Survey found = init::surveyRecords(reader);
  if (std::ssize(found.badRows) * 10 > found.rows) {
    const BadRow& first = found.badRows.front();
    fail("{} of the sampled rows cannot be read. The first is in {}, line {}: {}",
         found.badRows.size(), first.file, first.line, first.problem);
  }
  require(found.rows > 0, "the data has no rows");
  BadRows badRows(std::ssize(found.badRows));
  for (const BadRow& row : found.badRows) badRows.add(row);
  badRows.warn();
  return found;
}

std::string summary(const init::Recipe& recipe) {
  size_t read = 0;
  for (const init::SlotRecipe& slot : recipe.inputs) read += slot.columns.size();
  return fmt::format(
      "Wrote {}, which predicts {} from {} column(s) and leaves out {}.\n"
      "Train it with `paddle train`, as its first lines show.\n",
      FLAGS_output, inQuotes(recipe.answer.columns[0]), read, recipe.leftOut.size());
}

}  // namespace

std::string runInit(std::span<const std::string> words) {
  const FileFlags flags(words, ownFlags());
  require(!flags.inputs.empty(), "expected: paddle init DATA --target=COLUMN --output=CONFIG");
  const std::vector<std::string> tasks = {"classification", "regression", "labels"};
  if (!FLAGS_task.empty() && std::ranges::count(tasks, FLAGS_task) == 0) {
    fail("--task: {}", unknownName("value", FLAGS_task, tasks));
  }
  const std::vector<InputFile> files = findInputFiles(flags.inputs);
  checkOutput(files);
  FormatConfig format;
  flags.applyTo(format);
  RecordReader reader(files, format);
  const size_t target = findTarget(reader.columns());

  const init::Recipe recipe = init::chooseRecipe(survey(reader), target, FLAGS_task);
  if (recipe.mostBadRows > 0) {
    warnOnce(fmt::format("some rows lack the target or cannot be read; the config skips up to {}",
                         recipe.mostBadRows));
  }
  if (recipe.validationShare == 0) warnOnce("the rows are too few to keep any for validation");
  const init::Sources sources{flags.inputs, settingsOf(format)};
  std::string config = isTextConfig(FLAGS_output, "") ? init::asTextConfig(recipe, sources)
                                                      : init::asPython(recipe, sources);
  if (FLAGS_output == "-") return config;
  writeAtomically(FLAGS_output, [&](const fs::path& staging) { writeFile(staging, config); });
  return summary(recipe);
}

std::string describeInitFlags() {
  return fmt::format(
      "The config is Python, or in text format if the output ends in .pbtxt.\n\n{}\n"
      "For what the file does not tell:\n{}",
      describeFlags(ownFlags()), describeFlags(formatFlagNames()));
}

}  // namespace paddle
