#include "trainer/flag_parser.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

struct Setting {
  std::string name;
  std::optional<std::string> value;
};

Setting split(const std::string& word) {
  const size_t start = word.find_first_not_of('-');
  require(start == 1 || start == 2, "unexpected word '{}'; flags are written as --name=value",
          word);
  const size_t equals = word.find('=');
  Setting setting{word.substr(start, equals - start)};
  std::replace(setting.name.begin(), setting.name.end(), '-', '_');
  if (equals != std::string::npos) setting.value = word.substr(equals + 1);
  return setting;
}

std::string typeOf(const std::string& name) {
  return gflags::GetCommandLineFlagInfoOrDie(name.c_str()).type;
}

const char* describeType(const std::string& type) {
  if (type == "bool") return "true or false";
  if (type == "double") return "a number";
  return type == "int32" ? "a whole number below 2^31" : "a whole number, 0 or more";
}

void assign(const std::string& name, const std::string& value) {
  if (gflags::SetCommandLineOption(name.c_str(), value.c_str()).empty()) {
    fail("--{} is '{}'; expected {}", name, value, describeType(typeOf(name)));
  }
}

[[noreturn]] void failOnUnknown(const std::string& name, std::span<const std::string> defined) {
  const std::vector<std::string> near = nearMatches(name, {defined.begin(), defined.end()});
  if (near.empty()) fail("unknown flag '--{}'; --help lists the flags", name);
  std::string offer = near.front();
  for (const std::string& other : std::span(near).subspan(1)) offer += "' or '--" + other;
  fail("unknown flag '--{}'; did you mean '--{}'?", name, offer);
}

}  // namespace

std::map<std::string, std::string> parseFlags(std::span<const std::string> words,
                                              std::span<const std::string> defined,
                                              const IgnoredFlags& ignored) {
  std::map<std::string, bool> isSwitch;
  for (const std::string& name : defined) isSwitch[name] = typeOf(name) == "bool";
  for (const auto& [name, flag] : ignored) isSwitch[name] = flag.isSwitch;

  std::map<std::string, std::string> given;
  for (auto word = words.begin(); word != words.end(); ++word) {
    auto [name, value] = split(*word);
    if (!value && name.starts_with("no") && isSwitch.contains(name.substr(2)) &&
        isSwitch[name.substr(2)]) {
      name.erase(0, 2);
      value = "false";
    }
    if (!isSwitch.contains(name)) failOnUnknown(name, defined);
    if (!value && isSwitch[name]) value = "true";
    if (!value) {
      require(++word != words.end(), "--{} needs a value", name);
      value = *word;
    }
    if (!ignored.contains(name)) assign(name, *value);
    given[name] = *value;
  }
  return given;
}

std::vector<std::string> parseOperands(std::span<const std::string> words, size_t least,
                                       size_t most, const std::string& usage) {
  for (const std::string& word : words) {
    require(!word.starts_with('-'), "unknown flag '{}'; expected: paddle {}", word, usage);
  }
  require(words.size() >= least && words.size() <= most, "expected: paddle {}", usage);
  std::vector<std::string> operands(words.begin(), words.end());
  operands.resize(most);
  return operands;
}

void requireOtherFile(const std::string& output, const std::string& input) {
  std::error_code absent;
  require(!std::filesystem::equivalent(output, input, absent),
          "{} is the config; expected another file for the output", output);
}

}  // namespace paddle
