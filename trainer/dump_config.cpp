#include "trainer/dump_config.h"

#include <google/protobuf/text_format.h>

#include <set>

#include "proto/trainer_config.pb.h"
#include "trainer/config_file.h"
#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

std::string asText(const google::protobuf::Message& message) {
  std::string text;
  google::protobuf::TextFormat::PrintToString(message, &text);
  return text;
}

}  // namespace

std::string dumpConfig(std::span<const std::string> words, const Host& host) {
  std::set<std::string> flags;
  std::vector<std::string> operands;
  for (const std::string& word : words) {
    if (word == "--whole" || word == "--binary") {
      flags.insert(word);
    } else if (word.starts_with('-')) {
      throw Error(unknownName("flag", word, {"--whole", "--binary"}));
    } else {
      operands.push_back(word);
    }
  }
  require(!operands.empty() && operands.size() <= 2 && flags.size() <= 1,
          "expected: paddle dump_config CONFIG [ARGUMENTS] [--whole | --binary]");
  const std::string arguments = operands.size() == 2 ? operands[1] : "";

  const ConfigFile file(operands[0], arguments, DataUse::None, host);
  file.warnIfIgnored(arguments);
  if (flags.contains("--whole")) {
    TrainerConfig whole = file.config();
    whole.clear_imported_graph();
    return asText(whole);
  }
  const ModelConfig& model = file.config().model_config();
  return flags.contains("--binary") ? model.SerializeAsString() : asText(model);
}

}  // namespace paddle
