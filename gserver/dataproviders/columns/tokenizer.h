#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gserver/dataproviders/columns/cells.h"

namespace paddle {

class SlotConfig;

/// Strings that lie end to end, so that a list which is used again allocates nothing.
struct TokenList {
  std::string text;
  std::vector<size_t> starts{0};
  /// Of features: one for each token.
  std::vector<float> values;

  size_t size() const { return starts.size() - 1; }
  std::string_view operator[](size_t i) const {
    return std::string_view(text).substr(starts[i], starts[i + 1] - starts[i]);
  }
  /// What was added to `text` since the last call makes one more.
  void endToken() { starts.push_back(text.size()); }
  void truncate(size_t count) {
    starts.resize(count + 1);
    text.resize(starts.back());
    values.clear();
  }
};

/// Cuts a slot's cells into the strings that get ids: values, items, words, features or classes.
class Tokenizer {
 public:
  explicit Tokenizer(const SlotConfig& slot);

  /// Replaces the content of `tokens`.
  void read(Cells& cells, TokenList& tokens) const;
  bool readsNamespace(std::string_view space) const {
    return namespaces_.empty() || std::ranges::count(namespaces_, space) > 0;
  }

 private:
  enum class Unit { Cell, Cross, Item, Tag, Word, Character, Feature };

  static Unit unitOf(const std::string& type);
  void readCell(Cells& cells, size_t column, TokenList& tokens) const;
  void readFeatures(Cells& cells, size_t column, TokenList& tokens) const;
  void add(std::string_view value, size_t column, TokenList& tokens) const;
  void append(std::string_view value, std::string& text) const;
  void addNgrams(TokenList& tokens) const;

  const SlotConfig& slot_;
  Unit unit_;
  bool lowers_;
  /// For each column, what tells its values from those of the others.
  std::vector<std::string> qualifiers_;
  std::vector<std::string> namespaces_;
};

/// An empty cell has none.
std::span<const Feature> featuresIn(Cells& cells, size_t column);

std::string toLowerCase(std::string_view text);

}  // namespace paddle
