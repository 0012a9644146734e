// What the reader asks of each format.
#pragma once

#include <memory_resource>
#include <utility>

#include "gserver/dataproviders/byte_stream.h"
#include "gserver/dataproviders/formats/records.h"

namespace paddle::formats {

/// Its text and its features fit a core's own cache together.
constexpr size_t kChunkBytes = 1 << 17;
constexpr size_t kMostColumns = 1 << 20;

/// As FoundFormat. It is empty when the training files themselves are read.
struct Training {
  std::string type;
  char decimal = 0;
  size_t width = 0;
  std::vector<std::string> inputs;
  std::vector<std::string> answers;
};

/// A FormatConfig that has been checked. Empty or 0 is unset.
struct Settings {
  std::string type;
  std::string encoding;
  char delimiter = 0;
  std::optional<bool> header;
  std::vector<std::string> names;
  std::optional<int> skipLines;
  char decimal = 0;
  Training training;
};

/// The columns of one file, and those that are wanted.
struct Layout {
  std::string file;
  Dialect dialect;
  std::vector<std::string> columns;
  /// More that can be selected, numbered after `columns`: other views of the same values.
  std::vector<std::string> otherColumns;
  /// Where the names came from, for a user who expected others.
  std::string origin;
  std::vector<size_t> selected;

  const std::string& name(size_t column) const {
    return column < columns.size() ? columns[column] : otherColumns[column - columns.size()];
  }
};

/// Fills a block, and owns what its cells point into.
class BlockWriter {
 public:
  explicit BlockWriter(const Layout& layout, std::string text = {})
      : layout_(layout), storage_(std::make_shared<Storage>()) {
    storage_->text = std::move(text);
    block.file = layout.file;
    block.dialect = layout.dialect;
    for (const size_t column : layout.selected) block.columns.push_back(layout.name(column));
    block.storage = storage_;
  }

  const Layout& layout() const { return layout_; }
  std::string_view text() const { return storage_->text; }
  std::pmr::memory_resource& memory() { return storage_->memory; }

  void reserve(size_t records) {
    block.lines.reserve(records);
    block.cells.reserve(std::min(records * block.columns.size(), kChunkBytes));
  }

  /// A copy that lives as long as the block.
  std::string_view keep(std::string_view text) {
    auto* copy = static_cast<char*>(memory().allocate(text.size() + 1, 1));
    return {copy, text.copy(copy, text.size())};
  }

  /// `cells` has a Cell or a text for each of the file's columns.
  void addRecord(int64_t line, const auto& cells) {
    block.lines.push_back(line);
    for (const size_t column : layout_.selected) block.cells.push_back(Cell{cells[column]});
  }

  void addBadRow(int64_t line, std::string_view column, std::string_view value,
                 std::string problem) {
    block.badRows.push_back(
        {block.file, line, std::string(column), std::string(value), std::move(problem)});
  }

  RecordBlock block;

 private:
  struct Storage {
    std::string text;
    std::pmr::monotonic_buffer_resource memory;
  };

  const Layout& layout_;
  std::shared_ptr<Storage> storage_;
};

/// `parse` returns the block.
template <class Parse>
std::unique_ptr<Chunk> makeChunk(Parse parse) {
  struct Made final : Chunk {
    explicit Made(Parse action) : action(std::move(action)) {}
    RecordBlock parse() override { return action(); }
    Parse action;
  };
  return std::make_unique<Made>(std::move(parse));
}

/// One open file, a folder of pictures, or arrays side by side. Its Errors name the file.
class Source {
 public:
  virtual ~Source() = default;

  /// Null at the end.
  virtual std::unique_ptr<Chunk> next() = 0;
  virtual double shareDone() const = 0;

  /// Chunks share it, so it is changed only before the first.
  const std::shared_ptr<Layout> layout = std::make_shared<Layout>();
};

/// Null if the file is blank.
std::unique_ptr<Source> openText(const InputFile& file, ByteStream stream,
                                 const Settings& settings);
/// `first` is the content of the first file.
std::unique_ptr<Source> openArrays(std::span<const InputFile> files, ByteStream first);
/// A folder or a single picture.
std::unique_ptr<Source> openPictures(const InputFile& file);

/// All below `folder` that are not hidden, sorted.
std::vector<std::filesystem::path> filesBelow(const std::filesystem::path& folder);
/// In lower case, and without a final ".gz".
std::string extensionOf(const std::filesystem::path& path);

}  // namespace paddle::formats
