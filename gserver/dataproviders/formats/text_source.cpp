// Tells a text file's format, and cuts the file into chunks.

#include <map>

#include "gserver/dataproviders/formats/table_head.h"
#include "gserver/dataproviders/formats/text_format.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::formats {
namespace {

/// The head, from which the format is told, is longer where lines are long.
constexpr size_t kHeadBytes = 256 << 10;
constexpr size_t kLeastHeadLines = 50;
constexpr size_t kMostHeadBytes = 4 << 20;

const std::map<std::string, OpenFormat*> kOpeners = {
    {"csv", openTable},        {"tsv", openTable},       {"jsonl", openJsonLines},
    {"libsvm", openLibsvm},    {"vw", openVowpalWabbit}, {"conll", openConll},
    {"text", openLabelledText}};

const std::map<std::string, const char*> kExtensions = {
    {".csv", "csv"},      {".psv", "csv"},         {".tsv", "tsv"},    {".tab", "tsv"},
    {".jsonl", "jsonl"},  {".ndjson", "jsonl"},    {".json", "jsonl"}, {".libsvm", "libsvm"},
    {".svm", "libsvm"},   {".svmlight", "libsvm"}, {".vw", "vw"},      {".conll", "conll"},
    {".conllu", "conll"}, {".iob", "conll"},       {".bio", "conll"}};

bool beginsWithHeaderOf(std::string_view head, std::span<const std::string> columns) {
  const char delimiter = findDelimiter(head);
  std::pmr::monotonic_buffer_resource memory;
  const auto rows = firstRows(head, 1, {delimiter == 0 ? ',' : delimiter}, memory, 1);
  if (rows.empty()) return false;
  const std::vector<std::string> names(rows[0].cells.begin(), rows[0].cells.end());
  return std::ranges::all_of(
      columns, [&](const std::string& column) { return findColumn(names, column).has_value(); });
}

/// Empty if the training files are no guide. Lines of words can look like anything, so only a sure
/// sign makes them something else than they were in training.
std::string formatAfter(const Training& training, std::string_view head) {
  if (training.inputs.empty()) return "";
  if (trimmed(head).starts_with("{\"")) return "jsonl";
  if (training.width > 0 || beginsWithHeaderOf(head, training.inputs)) return "csv";
  const std::string& type = training.type;
  if (type == "libsvm" && !looksLikeLibsvm(head) && looksLikeVowpalWabbit(head)) return "vw";
  if (type == "vw" && looksLikeLibsvm(head)) return "libsvm";
  return type == "text" || type == "conll" || type == "libsvm" || type == "vw" ? type : "";
}

std::string formatOf(const std::string& name, std::string_view head, const Settings& settings) {
  if (!settings.type.empty()) return settings.type;
  if (const auto known = kExtensions.find(extensionOf(name)); known != kExtensions.end()) {
    return known->second;
  }
  if (settings.delimiter != 0 || settings.header == true) return "csv";
  if (std::string type = formatAfter(settings.training, head); !type.empty()) return type;
  const std::string_view start = trimmed(head);
  if (start.starts_with('{') || start.starts_with("[{") || start.starts_with("[\n")) return "jsonl";
  if (looksLikeLibsvm(head)) return "libsvm";
  if (looksLikeVowpalWabbit(head)) return "vw";
  if (looksLikeConll(head)) return "conll";
  if (looksLikeLabelledText(head)) return "text";
  return looksLikeTable(head) ? "csv" : "text";
}

void skipLines(TextInput& input, int64_t count) {
  while (input.lineNumber() <= count && !(input.isAllRead() && input.lines().empty())) {
    input.readMore();
    std::string_view rest = input.lines();
    for (int64_t line = input.lineNumber(); line <= count && !rest.empty(); ++line) {
      takeUntil(rest, '\n');
    }
    input.take(input.lines().size() - rest.size());
  }
}

/// False if the file is blank.
bool readHead(TextInput& input) {
  const auto isEnough = [&] {
    const size_t lines = firstLines(input.lines(), kLeastHeadLines).size();
    if (lines == 0) input.take(input.lines().size());
    return input.lines().size() >= (lines == kLeastHeadLines ? kHeadBytes : kMostHeadBytes);
  };
  do {
    input.readMore();
  } while (!isEnough() && !input.isAllRead());
  return !input.lines().empty();
}

class TextSource final : public Source {
 public:
  TextSource(const std::string& name, TextInput input, const Settings& settings)
      : input_(std::move(input)) {
    layout->file = name;
    layout->dialect.format = formatOf(name, input_.lines(), settings);
    layout->origin = fmt::format("It was read as '{}'; for another format, set `format`",
                                 layout->dialect.format);
    format_ = kOpeners.at(layout->dialect.format)(input_, settings, *layout);
  }

  std::unique_ptr<Chunk> next() override {
    const size_t bytes = inContext(layout->file, [this] { return readRecords(); });
    if (bytes == 0) return nullptr;
    const int64_t first = input_.lineNumber();
    std::string text = input_.take(bytes);
    const bool isLast = input_.isAllRead() && input_.lines().empty();
    return makeChunk([layout = layout, format = format_, text = std::move(text), bytes, first,
                      count = input_.lineNumber() - first, isLast]() mutable {
      BlockWriter writer(*layout, std::move(text));
      writer.reserve(count);
      format->parse({writer.text().substr(0, bytes), first, isLast}, writer);
      return std::move(writer.block);
    });
  }

  double shareDone() const override { return input_.shareTaken(); }

 private:
  /// Returns their length, which is 0 only at the end.
  size_t readRecords() {
    if (input_.lines().size() < kChunkBytes / 2) input_.readMore();
    for (; !input_.isAllRead(); input_.readMore()) {
      if (const size_t bytes = format_->wholeRecords(input_.lines()); bytes > 0) return bytes;
      require(input_.lines().size() <= kMostRecordBytes,
              "the record that begins on line {} is longer than the limit of {} MiB",
              input_.lineNumber(), kMostRecordBytes >> 20);
    }
    return format_->recordsAtEnd(input_.lines());
  }

  TextInput input_;
  std::shared_ptr<const TextFormat> format_;
};

}  // namespace

std::unique_ptr<Source> openText(const InputFile& file, ByteStream stream,
                                 const Settings& settings) {
  return inContext(file.name, [&]() -> std::unique_ptr<Source> {
    TextInput input(std::move(stream), settings.encoding);
    if (input.seemsMisnamedUtf8()) {
      warnOnce(
          fmt::format("{} is read as {}, but looks like UTF-8; if it is, set `encoding` to utf-8",
                      file.name, settings.encoding));
    }
    skipLines(input, settings.skipLines.value_or(0));
    if (!readHead(input)) return nullptr;
    return std::make_unique<TextSource>(file.name, std::move(input), settings);
  });
}

}  // namespace paddle::formats
