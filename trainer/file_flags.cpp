#include "trainer/file_flags.h"

#include <gflags/gflags.h>

#include <filesystem>
#include <sstream>

#include "proto/data_config.pb.h"
#include "trainer/flag_parser.h"
#include "utils/error.h"

DEFINE_string(input, "", "Files, patterns or folders, between commas; - is standard input");
DEFINE_string(output, "-", "The file to write; - is standard output");
DEFINE_string(input_format, "", "csv, tsv, jsonl, libsvm, vw, conll, text, images or array");
DEFINE_string(encoding, "", "Such as latin-1, where the text is not UTF-8");
DEFINE_string(delimiter, "", "What separates the cells");
DEFINE_bool(header, true, "Whether a row names the columns");
DEFINE_string(names, "", "a,b,c: the columns of a file that has no header");
DEFINE_int32(skip_lines, 0, "The lines above the header");
DEFINE_string(decimal, "", "The decimal mark: . or ,");

namespace paddle {
namespace fs = std::filesystem;
namespace {

/// Whether the flag's value is the next word.
bool awaitsValue(const std::string& flag) {
  const std::string name = flag.substr(flag.starts_with("--") ? 2 : 1);
  gflags::CommandLineFlagInfo info;
  return gflags::GetCommandLineFlagInfo(name.c_str(), &info) && info.type != "bool";
}

void addInputs(const std::string& text, std::vector<std::string>& inputs) {
  std::error_code absent;
  const bool isPattern = text.find('{') != std::string::npos;  // such as {a,b}.csv
  if (isPattern || fs::exists(text, absent)) return inputs.push_back(text);
  for (std::string& name : splitAtCommas(text)) inputs.push_back(std::move(name));
}

}  // namespace

FileFlags::FileFlags(std::span<const std::string> words, std::vector<std::string> more) {
  for (std::string& name : formatFlagNames()) more.push_back(std::move(name));
  more.emplace_back("input");
  while (!words.empty()) {
    const std::string& word = words.front();
    const bool isFlag = word.starts_with('-') && word != "-";
    const size_t count = isFlag && awaitsValue(word) && words.size() > 1 ? 2 : 1;
    if (!isFlag) {
      addInputs(word, inputs);
    } else {
      for (const auto& [name, value] : parseFlags(words.first(count), more, {})) {
        if (name == "input") addInputs(value, inputs);
        given[name] = value;
      }
    }
    words = words.subspan(count);
  }
}

void FileFlags::applyTo(FormatConfig& format) const {
  if (given.contains("input_format") && FLAGS_input_format != format.type()) {
    format.Clear();  // the rest described files of another format
    format.set_type(FLAGS_input_format);
  }
  if (given.contains("encoding")) format.set_encoding(FLAGS_encoding);
  if (given.contains("delimiter")) format.set_delimiter(FLAGS_delimiter);
  if (given.contains("skip_lines")) format.set_skip_lines(FLAGS_skip_lines);
  if (given.contains("decimal")) format.set_decimal(FLAGS_decimal);
  if (given.contains("header")) format.set_header(FLAGS_header);
  if (given.contains("names") || (given.contains("header") && FLAGS_header)) format.clear_column();
  for (const std::string& name : splitAtCommas(FLAGS_names)) format.add_column(name);
}

std::vector<std::string> formatFlagNames() {
  return {"input_format", "encoding", "delimiter", "header", "names", "skip_lines", "decimal"};
}

std::vector<std::string> splitAtCommas(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

void requireApart(const std::string& output, const std::string& other, const char* role) {
  const fs::path target = output == "-" ? "/dev/stdout" : output;
  std::error_code absent;
  require(!fs::is_regular_file(target, absent) || !fs::equivalent(target, other, absent),
          "{} is {}; expected another file for the output", target.string(), role);
}

}  // namespace paddle
