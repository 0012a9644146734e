#include "trainer/text_config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <optional>

#include "gserver/machines/model_builder.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

namespace pb = google::protobuf;
using Tree = pb::TextFormat::ParseInfoTree;

constexpr int kDeepestNesting = 64;
constexpr int kNoLine = -1;  // protobuf counts lines from 0

pb::io::ArrayInputStream streamOf(std::string_view content) {
  if (content.starts_with(kByteOrderMark)) content.remove_prefix(kByteOrderMark.size());
  return {content.data(), static_cast<int>(content.size())};
}

struct FirstError : pb::io::ErrorCollector {
  void AddError(int errorLine, pb::io::ColumnNumber /*column*/, const std::string& text) override {
    if (!message.empty()) return;
    line = errorLine;
    message = text;
  }

  int line = kNoLine;
  std::string message;
};

/// The second token tells a field from a Python variable of the same name, such as `save_dir`.
bool beginsWithField(const std::string& content, const pb::Descriptor& type) {
  pb::io::ArrayInputStream stream = streamOf(content);
  FirstError ignored;
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  if (!tokens.Next() || !type.FindFieldByName(tokens.current().text)) return false;
  return tokens.Next() && (tokens.current().text == "{" || tokens.current().text == ":");
}

/// Protobuf has no hook for an unknown field, so its message is read back.
std::optional<std::string> describeUnknownField(const std::string& message) {
  std::array<char, 256> type{};
  std::array<char, 256> field{};
  if (std::sscanf(message.c_str(), R"(Message type "%255[^"]" has no field named "%255[^"])",
                  type.data(), field.data()) != 2) {
    return std::nullopt;
  }
  const auto& owner = *pb::DescriptorPool::generated_pool()->FindMessageTypeByName(type.data());
  if (&owner == TrainerConfig::descriptor() &&
      ModelConfig::descriptor()->FindFieldByName(field.data())) {
    return fmt::format("'{}' belongs inside model_config {{ ... }}", field.data());
  }
  if (&owner == ModelConfig::descriptor() &&
      TrainerConfig::descriptor()->FindFieldByName(field.data())) {
    return fmt::format("'{}' belongs beside model_config {{ ... }}, which holds the layers",
                       field.data());
  }
  std::vector<std::string> known(owner.field_count());
  for (int i = 0; i < owner.field_count(); ++i) known[i] = owner.field(i)->name();
  return unknownName(owner.name() + " field", field.data(), known);
}

int firstLineIn(const Tree& tree, const pb::Descriptor& type) {
  int first = kNoLine;
  for (int i = 0; i < type.field_count(); ++i) {
    const int line = tree.GetLocation(type.field(i), type.field(i)->is_repeated() ? 0 : -1).line;
    if (line != kNoLine && (first == kNoLine || line < first)) first = line;
  }
  return first;
}

/// A list such as `layers: [{...}, {...}]` has one location for all its entries, so an entry is
/// found by its own fields where it has any.
int lineOfEntry(const Tree& tree, const pb::FieldDescriptor& field, int index) {
  if (const Tree* nested = tree.GetTreeForNested(&field, index)) {
    if (const int line = firstLineIn(*nested, *field.message_type()); line != kNoLine) return line;
  }
  const int line = tree.GetLocation(&field, index).line;
  return line != kNoLine || index <= 0 ? line : tree.GetLocation(&field, 0).line;
}

}  // namespace

bool isTextConfig(const std::string& path, const std::string& content) {
  const std::string suffix = std::filesystem::path(path).extension();
  for (const char* textSuffix : {".pbtxt", ".prototxt", ".textproto", ".txtpb"}) {
    if (suffix == textSuffix) return true;
  }
  return suffix != ".py" && (beginsWithField(content, *TrainerConfig::descriptor()) ||
                             beginsWithField(content, *ModelConfig::descriptor()));
}

struct TextConfigParser::Locations {
  Tree tree;
  /// The file is a ModelConfig, with no TrainerConfig around it.
  bool isModelAlone = false;
};

TextConfigParser::TextConfigParser(std::string path)
    : path_(std::move(path)), locations_(std::make_unique<Locations>()) {}

TextConfigParser::~TextConfigParser() = default;

TrainerConfig TextConfigParser::parse(const std::string& content) {
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(&locations_->tree);
  parser.SetRecursionLimit(kDeepestNesting);
  pb::io::ArrayInputStream stream = streamOf(content);
  TrainerConfig config;
  pb::Message* message = &config;
  locations_->isModelAlone = beginsWithField(content, *ModelConfig::descriptor());
  if (locations_->isModelAlone) message = config.mutable_model_config();
  if (!parser.Parse(&stream, message)) {
    fail("{}: {}", placeAt(error.line),
         describeUnknownField(error.message).value_or(error.message));
  }
  return config;
}

std::string TextConfigParser::placeOf(const std::string& section) const {
  const auto* field = TrainerConfig::descriptor()->FindFieldByName(section);
  return placeAt(locations_->tree.GetLocation(field, -1).line);
}

std::string TextConfigParser::placeOf(const ModelEntry& entry) const {
  const Tree* model = &locations_->tree;
  if (!locations_->isModelAlone) {
    model =
        model->GetTreeForNested(TrainerConfig::descriptor()->FindFieldByName("model_config"), -1);
  }
  const auto* field = ModelConfig::descriptor()->FindFieldByName(entry.field);
  if (model == nullptr || field == nullptr) return placeOf("model_config");
  return placeAt(lineOfEntry(*model, *field, field->is_repeated() ? entry.index : -1));
}

std::string TextConfigParser::placeAt(int line) const {
  return line == kNoLine ? path_ : fmt::format("{}:{}", path_, line + 1);
}

}  // namespace paddle
