#include "trainer/predict/writers.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <set>

#include "gserver/dataproviders/formats/cell_values.h"
#include "trainer/quoting.h"
#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle::predict {
namespace {

using FieldKind = Field::Kind;

void appendNumber(float value, std::string& text) {
  char digits[32];
  text.append(digits, fmt::format_to(digits, FMT_COMPILE("{}"), value));
}

void appendJsonNumber(float value, std::string& json) {
  if (std::isfinite(value)) return appendNumber(value, json);
  json += "null";
}

void requireDistinct(const std::vector<std::string>& names) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    require(seen.insert(name).second,
            "the output would have two columns named '{}'; expected --keep and --layers to name "
            "each once, and none that is also a result",
            name);
  }
}

class BufferedWriter : public ResultWriter {
 public:
  BufferedWriter(std::vector<Field> fields, std::FILE* stream)
      : fields_(std::move(fields)), stream_(stream) {}

  void endRow() final {
    constexpr size_t kBufferBytes = 1 << 16;
    while (next_ < fields_.size()) leaveEmpty();
    closeRow();
    next_ = 0;
    if (bytes_.size() >= kBufferBytes) flush();
  }

  void finish() override { flush(); }

 protected:
  virtual void leaveEmpty() = 0;
  virtual void closeRow() = 0;

  static void check(bool isDone) {
    if (!isDone) fail("cannot write the output: {}", std::generic_category().message(errno));
  }

  void flush() {
    check(std::fwrite(bytes_.data(), 1, bytes_.size(), stream_) == bytes_.size() &&
          std::fflush(stream_) == 0);
    bytes_.clear();
  }

  std::vector<Field> fields_;
  std::FILE* stream_;
  size_t next_ = 0;
  std::string bytes_;
};

/// Whether a spreadsheet would compute it. A signed number is only itself.
bool looksLikeFormula(std::string_view text) {
  if (text.starts_with('\t') || text.starts_with('\r')) return true;
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos || text.find_first_of("=+-@", first) != first) return false;
  return !tryNumber(text, {.decimal = '.'}) && !tryNumber(text, {.decimal = ','});
}

class CsvWriter final : public BufferedWriter {
 public:
  CsvWriter(std::vector<Field> fields, std::FILE* stream)
      : BufferedWriter(std::move(fields), stream) {
    std::vector<std::string> names;
    for (const Field& field : fields_) {
      for (int64_t i = 0; i < field.width; ++i) {
        names.push_back(field.kind == FieldKind::Vector ? fmt::format("{}_{}", field.name, i)
                                                        : field.name);
        addCell(names.back());
      }
    }
    requireDistinct(names);
    bytes_.back() = '\n';
  }

  void text(std::string_view value) override {
    addCell(value);
    ++next_;
  }

  void texts(std::span<const std::string_view> items, std::string_view separator) override {
    text(fmt::to_string(fmt::join(items, separator)));
  }

  void numbers(std::span<const float> values) override {
    for (const float value : values) {
      appendNumber(value, bytes_);
      bytes_ += ',';
    }
    ++next_;
  }

  void array(std::string_view json) override { text(json); }

 private:
  void addCell(std::string_view value) {
    // Some spreadsheets also split at semicolons and tabs. A line with nothing on it is no row.
    const bool isQuoted = value.find_first_of(",;\t\"\r\n") != std::string_view::npos ||
                          (value.empty() && fields_.size() == 1);
    if (isQuoted) bytes_ += '"';
    if (looksLikeFormula(value)) bytes_ += '\'';
    for (const char letter : value) bytes_.append(letter == '"' ? 2 : 1, letter);
    bytes_ += isQuoted ? "\"," : ",";
  }

  void leaveEmpty() override {
    for (int64_t left = fields_[next_++].width; left > 0; --left) addCell("");
  }

  void closeRow() override { bytes_.back() = '\n'; }
};

class JsonWriter final : public BufferedWriter {
 public:
  JsonWriter(std::vector<Field> fields, std::FILE* stream)
      : BufferedWriter(std::move(fields), stream) {
    std::ranges::transform(fields_, std::back_inserter(keys_), &Field::name);
    requireDistinct(keys_);
    for (std::string& key : keys_) key = inQuotes(key);
  }

  void text(std::string_view value) override { begin() += inQuotes(value); }

  void texts(std::span<const std::string_view> items, std::string_view /*separator*/) override {
    begin() += '[';
    for (size_t i = 0; i < items.size(); ++i) bytes_ += (i > 0 ? "," : "") + inQuotes(items[i]);
    bytes_ += ']';
  }

  void numbers(std::span<const float> values) override {
    if (fields_[next_].kind == FieldKind::Vector) return appendArray(values, begin());
    appendJsonNumber(values.front(), begin());
  }

  void array(std::string_view json) override { begin() += json; }

 private:
  std::string& begin() {
    bytes_ += next_ == 0 ? '{' : ',';
    return bytes_.append(keys_[next_++]) += ':';
  }

  void leaveEmpty() override { begin() += "null"; }
  void closeRow() override { bytes_ += "}\n"; }

  std::vector<std::string> keys_;
};

/// One matrix of floats, with the numbers of each row side by side.
class NumPyWriter final : public BufferedWriter {
 public:
  NumPyWriter(std::vector<Field> fields, std::FILE* stream)
      : BufferedWriter(std::move(fields), stream) {
    for (const Field& field : fields_) {
      require(field.kind != FieldKind::Sequence,
              "'{}' is a sequence, which a NumPy matrix cannot hold; expected CSV or JSON Lines",
              field.name);
      if (field.kind != FieldKind::Text) width_ += field.width;
    }
    require(width_ > 0, "the results are text, which NumPy is not for; expected CSV or JSON Lines");
    require(std::ftell(stream_) == 0, "NumPy cannot go down a pipe; expected --output=FILE");
    bytes_ = header();
  }

  void text(std::string_view /*value*/) override { ++next_; }
  void texts(std::span<const std::string_view>, std::string_view) override { ++next_; }
  void array(std::string_view /*json*/) override { ++next_; }

  void numbers(std::span<const float> values) override {
    bytes_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    ++next_;
  }

  /// Only now is the number of rows known.
  void finish() override {
    flush();
    check(std::fseek(stream_, 0, SEEK_SET) == 0);
    bytes_ = header();
    flush();
  }

 private:
  std::string header() const {
    constexpr int kDictionaryBytes = 118;  // with the 10 before it, a multiple of 64
    const std::string dictionary =
        fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", rows_, width_);
    return fmt::format("\x93NUMPY\x01{0}{1}{0}{2}{3}\n", '\0', char(kDictionaryBytes), dictionary,
                       std::string(kDictionaryBytes - 1 - dictionary.size(), ' '));
  }

  void leaveEmpty() override {
    const Field& field = fields_[next_];
    numbers(std::vector<float>(field.kind == FieldKind::Text ? 0 : field.width, NAN));
  }

  void closeRow() override { ++rows_; }

  int64_t rows_ = 0;
  int64_t width_ = 0;
};

}  // namespace

std::string chooseFormat(const std::string& flag, const std::string& file) {
  const std::vector<std::string> formats = {"csv", "jsonl", "npy", "npz"};
  if (std::ranges::count(formats, flag) > 0) return flag;
  require(flag.empty(), "--output_format: {}", unknownName("value", flag, formats));
  std::string extension = std::filesystem::path(file).extension();
  for (char& letter : extension) letter = char(std::tolower(static_cast<unsigned char>(letter)));
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return "jsonl";
  if (extension == ".npy" || extension == ".npz") return extension.substr(1);
  require(extension.empty() || extension == ".csv" || extension == ".txt",
          "cannot tell the format of {}; expected .csv, .jsonl or .npy, or --output_format", file);
  return "csv";
}

std::unique_ptr<ResultWriter> makeWriter(const std::string& format, std::vector<Field> fields,
                                         std::FILE* stream) {
  if (format == "npy") return std::make_unique<NumPyWriter>(std::move(fields), stream);
  if (format == "jsonl") return std::make_unique<JsonWriter>(std::move(fields), stream);
  return std::make_unique<CsvWriter>(std::move(fields), stream);
}

void appendArray(std::span<const float> values, std::string& json) {
  json += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) json += ',';
    appendJsonNumber(values[i], json);
  }
  json += ']';
}

}  // namespace paddle::predict
