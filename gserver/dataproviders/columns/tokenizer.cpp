#include "gserver/dataproviders/columns/tokenizer.h"

#include <boost/locale/utf.hpp>
#include <locale>

#include "gserver/dataproviders/columns/classes.h"
#include "proto/data_config.pb.h"

namespace paddle {
namespace {

using Utf8 = boost::locale::utf::utf_traits<char>;
using Letter = boost::locale::utf::code_point;

constexpr Letter kFirstNonAscii = 0x80;
constexpr char kBetweenCrossed = '\x1f';

/// Not the user's locale: a model must read the same words everywhere.
const std::ctype<wchar_t>& unicode() {
  static const std::locale kLocale("C.UTF-8");
  static const auto& facet = std::use_facet<std::ctype<wchar_t>>(kLocale);
  return facet;
}

bool is(std::ctype_base::mask kind, Letter letter) {
  return letter < kFirstNonAscii ? (std::ctype<char>::classic_table()[letter] & kind) != 0
                                 : unicode().is(kind, wchar_t(letter));
}

Letter takeLetter(std::string_view& text) {
  const char* next = text.data();
  const Letter letter = Utf8::decode(next, next + text.size());
  text.remove_prefix(next - text.data());
  return boost::locale::utf::is_valid_codepoint(letter) ? letter : U'\uFFFD';
}

void appendLetter(Letter letter, std::string& text) {
  Utf8::encode(letter, std::back_inserter(text));
}

Letter lowered(Letter letter) {
  if (letter >= kFirstNonAscii) return unicode().tolower(wchar_t(letter));
  return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

Letter shapeOf(Letter letter) {
  if (is(std::ctype_base::upper, letter)) return 'A';
  if (is(std::ctype_base::alpha, letter)) return 'a';
  return is(std::ctype_base::digit, letter) ? '0' : letter;
}

bool isSpace(Letter letter) { return is(std::ctype_base::space, letter) || letter == U'\u00A0'; }

/// The C library also counts the accents and vowel signs of the scripts below U+2000.
bool isPunctuation(Letter letter) {
  return letter != '_' && (letter < 0x100 || letter >= 0x2000) &&
         is(std::ctype_base::punct, letter);
}

size_t bytesOfFirst(int64_t letters, std::string_view text) {
  std::string_view rest = text;
  for (; letters > 0 && !rest.empty(); --letters) takeLetter(rest);
  return text.size() - rest.size();
}

int64_t lettersIn(std::string_view text) { return std::ranges::count_if(text, Utf8::is_lead); }

void splitWords(std::string_view text, bool atPunctuation, const auto& take) {
  const char* start = text.data();
  while (!text.empty()) {
    const char* here = text.data();
    const Letter letter = takeLetter(text);
    const bool isBlank = isSpace(letter);
    if (!isBlank && !(atPunctuation && isPunctuation(letter))) continue;
    if (here != start) take(std::string_view(start, here));
    if (!isBlank) take(std::string_view(here, text.begin()));
    start = text.data();
  }
  if (start != text.data()) take(std::string_view(start, text.begin()));
}

void splitItems(std::string_view text, const std::string& separator, const auto& take) {
  while (!text.empty()) {
    const size_t end = separator.empty() ? text.find_first_of(",;|") : text.find(separator);
    if (const auto item = withoutSpaces(text.substr(0, end)); !item.empty()) take(item);
    if (end == std::string_view::npos) return;
    text.remove_prefix(end + std::max<size_t>(1, separator.size()));
  }
}

/// A table that has gaps is often written with "3.0" for the category "3".
std::string_view plainValue(std::string_view text) {
  const bool mayChange = text.ends_with('0') || text.ends_with('.') || text.starts_with('+');
  return mayChange ? plainClassName(text) : text;
}

/// Makes a token of each letter that was added since the last one ended.
void endLetters(TokenList& tokens) {
  std::string_view rest = std::string_view(tokens.text).substr(tokens.starts.back());
  while (!rest.empty()) {
    takeLetter(rest);
    tokens.starts.push_back(tokens.text.size() - rest.size());
  }
}

}  // namespace

std::string toLowerCase(std::string_view text) {
  std::string lower;
  while (!text.empty()) appendLetter(lowered(takeLetter(text)), lower);
  return lower;
}

std::span<const Feature> featuresIn(Cells& cells, size_t column) {
  const Cell& cell = cells[column];
  if (cell.kind == CellKind::Features) return cells.block().featuresOf(cell);
  require(cell.kind == CellKind::Text && withoutSpaces(cell.text).empty(),
          "expected named numbers; a \"category\" or \"list\" slot reads plain values");
  return {};
}

Tokenizer::Unit Tokenizer::unitOf(const std::string& type) {
  if (type == "cross") return Unit::Cross;
  if (type == "list" || type == "labels") return Unit::Item;
  if (type == "tags") return Unit::Tag;
  if (type == "words") return Unit::Word;
  if (type == "characters") return Unit::Character;
  return type == "features" ? Unit::Feature : Unit::Cell;
}

Tokenizer::Tokenizer(const SlotConfig& slot)
    : slot_(slot),
      unit_(unitOf(slot.type())),
      lowers_(slot.has_lowercase() ? slot.lowercase() : unit_ == Unit::Word && !slot.shape()),
      qualifiers_(slot.column_size()),
      namespaces_(slot.namespaces().begin(), slot.namespaces().end()) {
  const bool keepsColumnsApart =
      slot.type() == "category" || slot.type() == "list" || slot.type() == "features";
  if (!keepsColumnsApart || slot.column_size() == 1) return;
  for (int i = 0; i < slot.column_size(); ++i) {
    qualifiers_[i] = toLowerCase(withoutSpaces(slot.column(i))) + '=';
  }
}

void Tokenizer::read(Cells& cells, TokenList& tokens) const {
  tokens.truncate(0);
  for (size_t i = 0; i < cells.size(); ++i) readCell(cells, i, tokens);
  if (unit_ == Unit::Cross) tokens.endToken();
  if (slot_.has_max_length() && tokens.size() > size_t(slot_.max_length())) {
    tokens.truncate(slot_.max_length());
  }
  addNgrams(tokens);
}

void Tokenizer::readCell(Cells& cells, size_t column, TokenList& tokens) const {
  const auto take = [&](std::string_view value) { add(value, column, tokens); };
  if (unit_ == Unit::Cell) return take(plainValue(cells.text(column)));
  if (unit_ == Unit::Feature) return readFeatures(cells, column, tokens);
  if (unit_ == Unit::Cross) {
    if (column > 0) tokens.text += kBetweenCrossed;
    return append(plainValue(cells.text(column)), tokens.text);
  }
  if (unit_ == Unit::Character) {
    append(cells.text(column), tokens.text);
    return endLetters(tokens);
  }

  const Cell& cell = cells[column];
  if (cell.kind == CellKind::List) {
    for (const std::string_view item : cells.block().itemsOf(cell)) take(item);
    return;
  }
  require(cell.kind == CellKind::Text, "expected text or a list");
  if (unit_ == Unit::Item || slot_.has_separator()) {
    return splitItems(cell.text, slot_.separator(), take);
  }
  splitWords(cell.text, unit_ == Unit::Word, take);
}

void Tokenizer::readFeatures(Cells& cells, size_t column, TokenList& tokens) const {
  for (const Feature& feature : featuresIn(cells, column)) {
    if (!readsNamespace(feature.space)) continue;
    tokens.text += qualifiers_[column];
    if (!feature.space.empty()) tokens.text.append(feature.space) += '^';
    tokens.text += feature.name;
    tokens.endToken();
    tokens.values.push_back(feature.value);
  }
}

void Tokenizer::add(std::string_view value, size_t column, TokenList& tokens) const {
  tokens.text += qualifiers_[column];
  append(value, tokens.text);
  tokens.endToken();
}

void Tokenizer::append(std::string_view value, std::string& text) const {
  const size_t start = text.size();
  if (slot_.has_until()) value = value.substr(0, value.find(slot_.until()));
  if (!lowers_ && !slot_.zero_digits() && !slot_.shape()) text += std::exchange(value, {});
  for (Letter previous = 0; !value.empty();) {
    Letter letter = takeLetter(value);
    if (slot_.zero_digits() && is(std::ctype_base::digit, letter)) letter = '0';
    if (slot_.shape()) {
      letter = shapeOf(letter);
      if (std::exchange(previous, letter) == letter && is(std::ctype_base::alnum, letter)) continue;
    }
    appendLetter(lowers_ ? lowered(letter) : letter, text);
  }

  const auto added = [&] { return std::string_view(text).substr(start); };
  if (slot_.has_prefix()) text.resize(start + bytesOfFirst(slot_.prefix(), added()));
  if (slot_.has_suffix()) {
    text.erase(start, bytesOfFirst(lettersIn(added()) - slot_.suffix(), added()));
  }
}

void Tokenizer::addNgrams(TokenList& tokens) const {
  const size_t units = tokens.size();
  for (size_t length = 2; length <= size_t(slot_.ngrams()); ++length) {
    for (size_t first = 0; first + length <= units; ++first) {
      for (size_t i = first; i < first + length; ++i) {
        if (i > first && unit_ != Unit::Character) tokens.text += ' ';
        tokens.text.append(tokens.text, tokens.starts[i], tokens.starts[i + 1] - tokens.starts[i]);
      }
      tokens.endToken();
    }
  }
}

}  // namespace paddle
