#include "convert/torchscript/lexer.h"

#include <algorithm>

#include "utils/error.h"

namespace paddle::convert::script {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isInWord(char c) {
  return isDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c & 0x80);
}

}  // namespace

Token Lexer::next() {
  using enum Token::Kind;
  if (isAtLineStart_) startLine();
  if (indent_ > openIndents_.back()) {
    openIndents_.push_back(indent_);
    return {Indent, "", line_};
  }
  if (indent_ < openIndents_.back()) {
    openIndents_.pop_back();
    require(indent_ <= openIndents_.back(), "the indentation matches no outer block");
    return {Dedent, "", line_};
  }
  while (rest_.starts_with(' ') || (openBrackets_ > 0 && rest_.starts_with('\n'))) {
    line_ += take(1) == "\n";
  }
  if (rest_.empty() || rest_[0] == '\n') {
    isAtLineStart_ = true;
    return {rest_.empty() && !hasTokensInLine_ ? End : Newline, "", line_};
  }
  hasTokensInLine_ = true;
  const char first = rest_[0];
  if (isDigit(first)) return {Number, number(), line_};
  if (first == '"') return {Text, text(), line_};
  if (isInWord(first)) {
    return {Word, take(std::ranges::find_if_not(rest_, isInWord) - rest_.begin()), line_};
  }
  if (first == '(' || first == '[' || first == '{') ++openBrackets_;
  if (first == ')' || first == ']' || first == '}') openBrackets_ = std::max(openBrackets_ - 1, 0);
  return {Symbol, take(rest_.starts_with("->") ? 2 : 1), line_};
}

void Lexer::startLine() {
  isAtLineStart_ = hasTokensInLine_ = false;
  while (true) {
    indent_ = take(rest_.find_first_not_of(' ')).size();
    if (rest_.starts_with('#')) take(rest_.find('\n'));
    if (!rest_.starts_with('\n')) break;
    take(1);
    ++line_;
  }
  if (rest_.empty()) indent_ = 0;
}

std::string Lexer::take(size_t count) {
  std::string piece(rest_.substr(0, count));
  rest_.remove_prefix(piece.size());
  return piece;
}

std::string Lexer::number() {
  size_t count = 1;
  for (; count < rest_.size(); ++count) {
    const char c = rest_[count];
    const bool isSignOfExponent = (c == '-' || c == '+') && rest_[count - 1] == 'e';
    if (!isInWord(c) && c != '.' && !isSignOfExponent) break;
  }
  return take(count);
}

std::string Lexer::text() {
  std::string content;
  take(1);
  while (true) {
    content += take(rest_.find_first_of("\"\\\n"));
    require(!rest_.empty() && rest_[0] != '\n', "a string does not end");
    if (take(1) == "\"") return content;
    content += escaped();
  }
}

char Lexer::escaped() {
  require(!rest_.empty(), "a string does not end");
  if (isDigit(rest_[0])) {
    int code = 0;
    for (int i = 0; i < 3 && !rest_.empty() && isDigit(rest_[0]); ++i) {
      code = 8 * code + take(1)[0] - '0';
    }
    return static_cast<char>(code);
  }
  const char letter = take(1)[0];
  const size_t control = std::string_view("abtnvfr").find(letter);
  return control == std::string_view::npos ? letter : static_cast<char>('\a' + control);
}

}  // namespace paddle::convert::script
