#include "convert/caffe/prototxt.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <utility>

#include "utils/error.h"

namespace paddle::convert::caffe {
namespace {

namespace pb = google::protobuf;
using Tokenizer = pb::io::Tokenizer;

constexpr int kDeepestNesting = 32;

struct FirstError : pb::io::ErrorCollector {
  void AddError(int fromZero, pb::io::ColumnNumber /*column*/, const std::string& text) override {
    if (!message.empty()) return;
    line = fromZero + 1;
    message = text;
  }

  int line = 0;
  std::string message;
};

/// Protobuf's parser stops at the first name that it does not know. This notes them all, and leaves
/// it the other tokens, on their own lines.
class Sieve {
 public:
  Sieve(std::string_view text, Prototxt& notes)
      : stream_(text.data(), static_cast<int>(text.size())),
        tokens_(&stream_, &error_),
        notes_(notes) {
    tokens_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokens_.set_allow_f_after_float(true);
  }

  std::string knownText() && {
    advance();
    while (!isAt(Tokenizer::TYPE_END)) readField(NetParameter::descriptor(), 0);
    return std::move(kept_);
  }

 private:
  const std::string& token() { return tokens_.current().text; }
  int line() { return tokens_.current().line + 1; }
  bool isAt(Tokenizer::TokenType type) { return tokens_.current().type == type; }

  void advance() {
    tokens_.Next();
    require(error_.message.empty(), "line {}: {}", error_.line, error_.message);
  }

  void take() {
    for (; keptLine_ < line(); ++keptLine_) kept_ += '\n';
    kept_ += token() + ' ';
    advance();
  }

  bool takes(std::string_view symbol) {
    if (token() != symbol) return false;
    take();
    return true;
  }

  void expect(bool isThere, std::string_view what) {
    if (isThere) return;
    if (isAt(Tokenizer::TYPE_END)) fail("line {}: the text ends; expected {}", line(), what);
    fail("line {}: found {}; expected {}", line(), token(), what);
  }

  void noteUnknown(std::string what, const pb::Descriptor& owner) {
    notes_.unknowns.push_back(
        {std::move(what), line(), layer_, &owner == NetStateRule::descriptor()});
  }

  /// `owner` is null inside an unknown field.
  void readField(const pb::Descriptor* owner, int depth) {
    expect(isAt(Tokenizer::TYPE_IDENTIFIER), "the name of a field");
    const pb::FieldDescriptor* field = owner != nullptr ? owner->FindFieldByName(token()) : nullptr;
    const std::pair start(kept_.size(), keptLine_);
    if (owner != nullptr && field == nullptr) {
      noteUnknown(fmt::format("the field '{}' of {}", token(), owner->name()), *owner);
    }
    if (depth == 0 && token() == "input" && !std::exchange(hasInput_, true)) {
      notes_.inputLine = line();
    }
    take();
    takes(":");
    bool isKnown = field != nullptr;
    if (!takes("[")) {
      isKnown &= readValue(field, depth);
    } else if (!takes("]")) {
      do {
        isKnown &= readValue(field, depth);
      } while (takes(","));
      expect(takes("]"), "a comma or ]");
    }
    if (!takes(",")) takes(";");
    if (isKnown) return;
    kept_.resize(start.first);
    keptLine_ = start.second;
  }

  /// False for a name that the field's enum lacks.
  bool readValue(const pb::FieldDescriptor* field, int depth) {
    if (token() == "{" || token() == "<") {
      readMessage(field != nullptr ? field->message_type() : nullptr, depth + 1);
      return true;
    }
    takes("-");
    expect(!isAt(Tokenizer::TYPE_END) && !isAt(Tokenizer::TYPE_SYMBOL), "a value");
    const bool isUnknown = field != nullptr && field->enum_type() != nullptr &&
                           isAt(Tokenizer::TYPE_IDENTIFIER) &&
                           field->enum_type()->FindValueByName(token()) == nullptr;
    if (isUnknown) {
      noteUnknown(fmt::format("'{}: {}'", field->name(), token()), *field->containing_type());
    }
    const bool isText = isAt(Tokenizer::TYPE_STRING);
    do {
      take();
    } while (isText && isAt(Tokenizer::TYPE_STRING));
    return !isUnknown;
  }

  void readMessage(const pb::Descriptor* type, int depth) {
    const int first = line();
    require(depth <= kDeepestNesting, "line {}: its braces nest deeper than the limit of {}", first,
            kDeepestNesting);
    const bool isLayer =
        type == LayerParameter::descriptor() || type == V1LayerParameter::descriptor();
    if (isLayer) {
      layer_ = static_cast<int>(notes_.layerLines.size());
      notes_.layerLines.push_back(first);
    }
    const std::string_view closer = token() == "{" ? "}" : ">";
    take();
    while (!takes(closer)) {
      require(!isAt(Tokenizer::TYPE_END), "line {}: the text ends; expected the {} of line {}",
              line(), closer, first);
      readField(type, depth);
    }
    if (isLayer) layer_ = -1;
  }

  pb::io::ArrayInputStream stream_;
  FirstError error_;
  Tokenizer tokens_;
  Prototxt& notes_;
  std::string kept_;
  int keptLine_ = 1;
  int layer_ = -1;
  bool hasInput_ = false;
};

std::string nameOfLastLayer(const NetParameter& net) {
  if (!net.layer().empty()) return net.layer().rbegin()->name();
  return net.layers().empty() ? "" : net.layers().rbegin()->name();
}

}  // namespace

Prototxt parsePrototxt(std::string text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  // Else the first comment in a file from a classic Mac would hide the rest.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  require(text.find('\0') == std::string::npos,
          "it is binary or UTF-16; expected the text of a prototxt");
  Prototxt prototxt;
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(Sieve(text, prototxt).knownText(), &prototxt.net)) {
    const std::string last = nameOfLastLayer(prototxt.net);
    fail("line {}{}: {}", error.line,
         last.empty() ? "" : fmt::format(", in or after layer '{}'", last), error.message);
  }
  return prototxt;
}

}  // namespace paddle::convert::caffe
