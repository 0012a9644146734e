#include "gserver/dataproviders/formats/records.h"

#include <fmt/format.h>

#include <set>

#include "gserver/dataproviders/formats/column_names.h"
#include "gserver/dataproviders/formats/images.h"
#include "gserver/dataproviders/formats/scan.h"
#include "gserver/dataproviders/formats/source.h"
#include "proto/data_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

using namespace formats;
using namespace std::string_view_literals;

constexpr size_t kMostShownBytes = 80;
constexpr size_t kMostShownColumns = 40;
constexpr size_t kMostShownRows = 5;

/// On one line, and no longer than a message can bear.
std::string shown(std::string_view value) {
  size_t length = std::min(value.size(), kMostShownBytes);
  while (length > 0 && length < value.size() && (value[length] & 0xC0) == 0x80) --length;
  std::string text = "'";
  for (const char letter : value.substr(0, length)) {
    if (uint8_t(letter) >= ' ') {
      text += letter;
    } else {
      text += letter == '\n' ? "\\n" : letter == '\t' ? "\\t" : fmt::format("\\x{:02x}", +letter);
    }
  }
  return text + (length < value.size() ? "...'" : "'");
}

std::string describe(const BadRow& row) {
  std::string text = row.file;
  if (row.line > 0) text += fmt::format(", line {}", row.line);
  if (!row.column.empty()) text += ", column " + shown(row.column);
  text += ": ";
  if (!row.column.empty() || !row.value.empty()) text += "found " + shown(row.value) + "; ";
  return text + row.problem;
}

Training trainingOf(const FoundFormat& found) {
  return {.type = found.type(),
          .decimal = found.decimal() == "." || found.decimal() == "," ? found.decimal()[0] : '\0',
          .width = size_t(std::max(0, found.width())),
          .inputs = {found.input().begin(), found.input().end()},
          .answers = {found.answer().begin(), found.answer().end()}};
}

Settings checked(const FormatConfig& format) {
  static const std::vector<std::string> kTypes = {"csv",   "tsv",  "jsonl",  "libsvm", "vw",
                                                  "conll", "text", "images", "array"};
  Settings settings{.type = format.type(),
                    .encoding = format.encoding(),
                    .names = {format.column().begin(), format.column().end()},
                    .training = trainingOf(format.training())};
  if (!settings.type.empty() && std::ranges::find(kTypes, settings.type) == kTypes.end()) {
    fail("{}", unknownName("format", settings.type, kTypes));
  }
  if (const std::string& delimiter = format.delimiter(); !delimiter.empty()) {
    require(delimiter == "\\t" || (delimiter.size() == 1 && !contains("\"\r\n", delimiter[0])),
            "the delimiter is {}; expected one ASCII character, other than a quote or a line end",
            shown(delimiter));
    settings.delimiter = delimiter.size() == 1 ? delimiter[0] : '\t';
  }
  if (const std::string& decimal = format.decimal(); !decimal.empty()) {
    require(decimal == "." || decimal == ",", "decimal is {}; expected '.' or ','", shown(decimal));
    settings.decimal = decimal[0];
  }
  require(format.skip_lines() >= 0, "skip_lines is {}; expected 0 or more", format.skip_lines());
  if (format.has_skip_lines()) settings.skipLines = format.skip_lines();
  if (format.has_header()) settings.header = format.header();
  std::set<std::string_view> names;
  for (const std::string& name : settings.names) {
    require(names.insert(name).second, "the config names two columns {}", shown(name));
  }
  return settings;
}

void warnOfIdleSettings(const Settings& settings, const std::string& format) {
  const bool isTable = format == "csv" || format == "tsv";
  const bool isText = format != "images" && format != "array";
  const auto warnIf = [&](bool isIdle, const char* setting) {
    if (isIdle) warnOnce(fmt::format("`{}` has no effect on the format '{}'", setting, format));
  };
  warnIf(!isTable && settings.delimiter != 0, "delimiter");
  warnIf(!isTable && settings.decimal != 0, "decimal");
  warnIf(!isTable && settings.header == true, "header");
  warnIf(!isText && settings.skipLines > 0, "skip_lines");
  warnIf(!isText && settings.encoding != "utf-8", "encoding");
  warnIf((!isText || format == "libsvm" || format == "vw") && !settings.names.empty(), "names");
}

void refuseForeignFormats(std::string_view start) {
  static constexpr std::pair<std::string_view, const char*> kForeign[] = {
      {"PK\3\4",
       "a spreadsheet or a zip archive (.xlsx, .ods, .zip, .npz); save it as CSV, or "
       "unzip it"},
      {"\xD0\xCF\x11\xE0", "an Excel workbook; save it as CSV"},
      {"PAR1\x15", "a Parquet file; write it as CSV or JSON Lines"},
      {"ARROW1\0"sv, "an Arrow file; write it as CSV or JSON Lines"},
      {"SQLite format", "an SQLite database; export the table as CSV"},
      {"\x89HDF", "an HDF5 file; save each array in it with numpy.save"},
      {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it, or use gzip"},
      {"\xFD\x37zXZ", "compressed with xz; unpack it, or use gzip"},
      {"BZh91AY", "compressed with bzip2; unpack it, or use gzip"}};
  for (const auto& [magic, what] : kForeign) require(!start.starts_with(magic), "it is {}", what);
}

bool startsArray(std::string_view start) {
  const bool isIdx = start.size() > 3 && start.starts_with("\0\0"sv) && start[2] >= 8 &&
                     start[2] <= 14 && start[3] != 0;
  return isIdx || start.starts_with("\x93NUMPY");
}

/// Null if the file is blank.
std::unique_ptr<Source> openSource(std::span<const InputFile> files, const Settings& settings) {
  const InputFile& file = files.front();
  if (std::filesystem::is_directory(file.path) || isPicture(file.name)) return openPictures(file);
  require(settings.type != "images", "{}: expected a picture, or a folder of pictures", file.name);
  ByteStream stream(file.path);
  const std::string_view start = inContext(file.name, [&] { return stream.peek(16); });
  inContext(file.name, [&] { refuseForeignFormats(start); });
  if (!file.column.empty() || settings.type == "array" || startsArray(start) ||
      extensionOf(file.name) == ".npy") {
    return openArrays(files, std::move(stream));
  }
  return openText(file, std::move(stream), settings);
}

[[noreturn]] void failForColumn(const Layout& layout, const std::string& name) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(layout.columns.size(), kMostShownColumns); ++i) {
    names.push_back(shown(layout.columns[i]));
  }
  if (const size_t more = layout.columns.size() - names.size(); more > 0) {
    names.push_back(fmt::format("and {} more", more));
  }
  const std::vector<std::string> near = nearMatches(name, layout.columns);
  fail("{} has no column {}{}; its columns are {}. {}", layout.file, shown(name),
       near.empty() ? "" : fmt::format(" (did you mean {}?)", shown(near.front())),
       fmt::join(names, ", "), layout.origin);
}

void selectIn(Layout& layout, std::span<const std::string> wanted) {
  ColumnNames names;
  for (const std::string& name : layout.columns) names.add(name);
  for (const std::string& name : layout.otherColumns) names.add(name);
  layout.selected.clear();
  for (const std::string& name : wanted) {
    const std::optional<size_t> column = names.find(name);
    if (!column) failForColumn(layout, name);
    layout.selected.push_back(*column);
  }
}

/// A folder counts as one byte.
double bytesOf(std::span<const InputFile> files) {
  double total = 0;
  for (const InputFile& file : files) {
    std::error_code code;
    const uintmax_t bytes = std::filesystem::file_size(file.path, code);
    total += code ? 1 : double(bytes);
  }
  return total;
}

}  // namespace

struct RecordReader::State {
  /// Leaves `source` null after the last file.
  void openNext() {
    for (source.reset(); !source && opened < files.size();) {
      size_t end = opened + 1;
      while (end < files.size() && !files[opened].column.empty() && !files[end].column.empty()) {
        ++end;
      }
      const auto group = std::span(files).subspan(opened, end - opened);
      opened = end;
      bytesDone += std::exchange(sourceBytes, bytesOf(group));
      source = openSource(group, settings);
      if (!source && files.size() > 1) warnOnce(group.front().name + " is empty");
    }
  }

  std::vector<InputFile> files;
  Settings settings;
  double totalBytes = bytesOf(files);
  bool hasStream = std::ranges::any_of(files, &InputFile::isStream);
  size_t opened = 0;
  double bytesDone = 0;
  double sourceBytes = 0;
  std::unique_ptr<Source> source;
  std::shared_ptr<const Layout> first;
  std::vector<std::string> selected;
};

RecordReader::RecordReader(std::vector<InputFile> files, const FormatConfig& format)
    : state_(std::make_unique<State>(State{std::move(files), checked(format)})) {
  require(!state_->files.empty(), "no files are named; expected at least one");
  state_->openNext();
  require(state_->source != nullptr, "{}: the file is empty", state_->files.front().name);
  state_->first = state_->source->layout;
  warnOfIdleSettings(state_->settings, dialect().format);
  select(columns());
}

RecordReader::~RecordReader() = default;

const Dialect& RecordReader::dialect() const { return state_->first->dialect; }
const std::vector<std::string>& RecordReader::columns() const { return state_->first->columns; }

void RecordReader::select(std::vector<std::string> columns) {
  state_->selected = std::move(columns);
  selectIn(*state_->source->layout, state_->selected);
}

std::unique_ptr<Chunk> RecordReader::next() {
  while (state_->source) {
    if (auto chunk = state_->source->next()) return chunk;
    state_->openNext();
    if (state_->source) selectIn(*state_->source->layout, state_->selected);
  }
  return nullptr;
}

std::optional<double> RecordReader::progress() const {
  if (state_->hasStream) return std::nullopt;
  if (!state_->source) return 1;
  return (state_->bytesDone + state_->source->shareDone() * state_->sourceBytes) /
         std::max(1.0, state_->totalBytes);
}

void BadRows::add(const BadRow& row) {
  if (++count_ > limit_) {
    require(limit_ > 0, "{}. To skip such rows, set --max_bad_rows", describe(row));
    fail("{}. That makes {} bad rows, and --max_bad_rows is {}", describe(row), count_, limit_);
  }
  if (first_.size() < kMostShownRows) first_.push_back(row);
}

void BadRows::warn() const {
  if (count_ == 0) return;
  std::string text = fmt::format("Skipped {} bad row{}:", count_, count_ == 1 ? "" : "s");
  for (const BadRow& row : first_) text += "\n  " + describe(row);
  if (count_ > std::ssize(first_)) text += fmt::format("\n  and {} more", count_ - first_.size());
  warnOnce(text);
}

}  // namespace paddle
