#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "gserver/dataproviders/formats/records.h"
#include "utils/error.h"

namespace paddle {

struct Record {
  const RecordBlock* block;
  int64_t index;
};

/// The columns to select from a reader, each once.
class ColumnList {
 public:
  /// Returns their positions in the list.
  std::vector<size_t> add(const auto& names) {
    std::vector<size_t> positions;
    for (const std::string& name : names) {
      positions.push_back(std::ranges::find(names_, name) - names_.begin());
      if (positions.back() == names_.size()) names_.push_back(name);
    }
    return positions;
  }

  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
};

/// The cells of one record that one slot reads. It remembers which was read last, so that an Error
/// need only say what was expected.
class Cells {
 public:
  explicit Cells(const Record& record) : record_(record) {}

  Cells& in(std::span<const size_t> columns) {
    columns_ = columns;
    return *this;
  }

  size_t size() const { return columns_.size(); }
  const Cell& operator[](size_t i) {
    last_ = columns_[i];
    return block().cell(record_.index, last_);
  }
  /// A cell that must hold a single value, without the spaces around it.
  std::string_view text(size_t i);

  const RecordBlock& block() const { return *record_.block; }
  /// The axes of the Array cell that was read last.
  std::span<const int64_t> shape() const { return block().shapes[last_]; }

  BadRow blame(const Error& error) const {
    return {block().file, block().lines[record_.index], block().columns[last_],
            std::string(block().cell(record_.index, last_).text), error.what()};
  }

 private:
  Record record_;
  std::span<const size_t> columns_;
  size_t last_ = 0;
};

inline std::string_view withoutSpaces(std::string_view text) {
  const auto isSpace = [](char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
  };
  while (!text.empty() && isSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && isSpace(text.back())) text.remove_suffix(1);
  return text;
}

inline std::string_view Cells::text(size_t i) {
  const Cell& cell = (*this)[i];
  require(cell.kind == CellKind::Text, "expected a single value");
  return withoutSpaces(cell.text);
}

}  // namespace paddle
