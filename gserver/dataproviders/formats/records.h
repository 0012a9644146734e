// Files of any format, as records with named columns. One thread cuts the files into chunks, in
// order, and any thread parses a chunk, so nothing depends on how many threads there are.
//
//   Format   Columns
//   csv, tsv Text, named by the header or the config, or else "1", "2", ...
//   jsonl    By key, with "a.b" for nested ones: Text; List for an array; Features for an object of
//            numbers. A key that a record lacks, or null, is empty Text.
//   libsvm   "label" and "qid" (Text), "features" (Features)
//   vw       "label", "weight" and "tag" (Text), "features" (Features)
//   conll    A record is a sentence, and each column a List. Unless the config names them, the
//            first is "word", the last "tag", and the second of three or more "pos".
//   text     "label" and "text" (Text)
//   images   "image" (Text: the file's path) and "label" (Text: its folder's name)
//   array    Files given as NAME=PATH lie side by side as columns; one with no name is "values".
//            Array, or Text where a sample is a single number.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace paddle {

class FormatConfig;

struct Feature {
  std::string_view space;  ///< Vowpal Wabbit's namespace
  std::string_view name;   ///< LIBSVM's index, as written
  float value = 1;
};

enum class CellKind : uint8_t { Text, List, Features, Array };

struct Cell {
  /// UTF-8, without quotes or escapes. Of the other kinds, the cell as the file has it, if it is in
  /// one piece there.
  std::string_view text;
  CellKind kind = CellKind::Text;
  /// Its part of the block's `items`, `features` or `values`.
  uint32_t begin = 0;
  uint32_t end = 0;
};

/// What was found out about one file.
struct Dialect {
  std::string format;  ///< as in FormatConfig.type
  char delimiter = 0;
  bool hasHeader = false;
  /// '.' or ','; 0 where the file does not tell, and then "1,234" is ambiguous.
  char decimal = '.';
  /// What 01/02/2024 begins with: 'd' or 'm', or 0 where the file does not tell.
  char dateOrder = 0;
};

/// A row that cannot be used. `column` and `value` are empty if the fault is not in one cell.
struct BadRow {
  std::string file;
  int64_t line = 0;  ///< from 1; an array's sample; 0 for a picture
  std::string column;
  std::string value;
  std::string problem;  ///< such as "expected a number"
};

/// Records of one file, in its order. Blank rows are not among them.
struct RecordBlock {
  std::string file;
  Dialect dialect;
  /// The selected columns' names, as the file spells them.
  std::vector<std::string> columns;
  /// For each record, the line where it begins.
  std::vector<int64_t> lines;
  /// Record by record, one for each selected column.
  std::vector<Cell> cells;
  std::vector<std::string_view> items;
  std::vector<Feature> features;
  std::vector<float> values;
  /// For each column, the axes of one of its Array cells, as stored. Empty if no column has any.
  std::vector<std::vector<int64_t>> shapes;
  /// What could not be parsed, in order. These are not records.
  std::vector<BadRow> badRows;
  /// Keeps alive whatever the views point into.
  std::shared_ptr<const void> storage;
  /// The lines of a table that were skipped because they have delimiters and no values.
  std::vector<int64_t> emptyRows;

  int64_t size() const { return std::ssize(lines); }
  const Cell& cell(int64_t record, size_t column) const {
    return cells[record * columns.size() + column];
  }
  std::span<const std::string_view> itemsOf(const Cell& cell) const { return part(items, cell); }
  std::span<const Feature> featuresOf(const Cell& cell) const { return part(features, cell); }
  std::span<const float> valuesOf(const Cell& cell) const { return part(values, cell); }

 private:
  template <class T>
  static std::span<const T> part(const std::vector<T>& all, const Cell& cell) {
    return std::span(all).subspan(cell.begin, cell.end - cell.begin);
  }
};

/// Whole records of one file, not yet parsed: some hundreds of KiB, or some dozens of images.
class Chunk {
 public:
  virtual ~Chunk() = default;

  /// Called once, on any thread, while the reader goes on. It needs nothing of the reader.
  virtual RecordBlock parse() = 0;
};

struct InputFile {
  std::string name;  ///< for messages, and its extension for the format
  /// Where the bytes are: "/dev/stdin" for standard input. It may be a copy under another name.
  std::filesystem::path path;
  std::string column;     ///< the NAME of an array given as NAME=PATH
  bool isStream = false;  ///< standard input or a pipe, which can be read only once
};

/// The files that `names` stand for, with each pattern's matches sorted; "-" is standard input. A
/// folder of images stays one entry. A name that matches nothing is an Error. Nothing is read.
std::vector<InputFile> findInputFiles(std::span<const std::string> names);

class RecordReader {
 public:
  /// Opens the first file, and reads enough of it to know its dialect and columns.
  RecordReader(std::vector<InputFile> files, const FormatConfig& format);
  ~RecordReader();

  /// These two are of the first file.
  const Dialect& dialect() const;
  const std::vector<std::string>& columns() const;

  /// Before the first chunk: blocks get these columns, in this order, whatever each file's own; a
  /// name may come twice. Otherwise they get `columns()`. A file that lacks one is an Error that
  /// lists those it has.
  void select(std::vector<std::string> columns);

  /// Null at the end of the last file.
  std::unique_ptr<Chunk> next();
  /// The share of all the files' bytes that has been cut into chunks, unless one is a stream.
  std::optional<double> progress() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// An exact match comes first, then one in other letter case, then one with other spaces, hyphens
/// or underscores. Nothing if several match equally well.
std::optional<size_t> findColumn(std::span<const std::string> columns, std::string_view name);

/// Counts the bad rows of one reading of some files.
class BadRows {
 public:
  explicit BadRows(int64_t limit) : limit_(limit) {}

  /// An Error that gives the file, line, column and value, once there are more than the limit.
  void add(const BadRow& row);
  int64_t count() const { return count_; }
  /// At the end: a warning with their number and the first few, if there were any. The same
  /// warning is given only once.
  void warn() const;

 private:
  int64_t limit_;
  int64_t count_ = 0;
  std::vector<BadRow> first_;
};

}  // namespace paddle
