#include <fmt/format.h>

#include <sstream>

#include "gserver/layers/definition.h"
#include "gserver/layers/printing.h"
#include "math/dry_device.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr std::string_view kPlaceholder = "%s";

class Print final : public ForwardOnlyLayer {
 public:
  static void infer(Inference& layer) {
    std::vector<std::string> lines;
    for (int i = 0; i < layer.inputCount(); ++i) {
      layer.accepts[i] = {.sparse = true, .anyWidth = true};
      lines.push_back(fmt::format("layer={} {}", layer.inputName(i), kPlaceholder));
    }
    if (!layer.config.has_user_arg()) {
      layer.config.set_user_arg(fmt::to_string(fmt::join(lines, "\n")));
    }
    layer.output = {.kind = ValueShape::Kind::None};
  }

  bool actsAtEachStep() const override { return true; }

  explicit Print(const Inference& layer) {
    std::string_view rest = layer.config.user_arg();
    for (int i = 0; i < layer.inputCount(); ++i) {
      const size_t place = rest.find(kPlaceholder);
      if (place == std::string_view::npos) {
        warnOnce(fmt::format("layer '{}' (print): its format has no %s for input '{}'",
                             layer.config.name(), layer.inputName(i)));
        break;
      }
      textsBefore_.emplace_back(rest.substr(0, place));
      rest.remove_prefix(place + kPlaceholder.size());
    }
    ending_ = rest;
  }

  bool worksRowByRow() const override { return false; }

  void forward(Forward& call) const override {
    if (!call.operands.front().isEmpty() && &call.device() == &dryDevice()) return;
    std::stringstream text;
    for (size_t i = 0; i < textsBefore_.size(); ++i) {
      text << textsBefore_[i];
      for (const std::string& part : partsAsText(call.operands[i])) text << part;
    }
    text << ending_;
    for (std::string line; std::getline(text, line);) logText(line);
  }

 private:
  std::vector<std::string> textsBefore_;  // one for each input that is shown
  std::string ending_;
};

const bool kPrintRegistered = registerLayer({
    .name = "print",
    .help = "Logs its inputs, of any kind, at every batch, and has no output. Each `%s` of "
            "`user_arg` stands for the next input; the default is `layer=<name> %s` for each.",
    .mostInputs = kAnyNumber,
    .fields = {"user_arg"},
    .infer = Print::infer,
    .lower = lowerTo<Print>,
});

}  // namespace
}  // namespace paddle
