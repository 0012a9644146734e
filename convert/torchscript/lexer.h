#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace paddle::convert::script {

struct Token {
  enum class Kind : uint8_t { Word, Number, Text, Symbol, Newline, Indent, Dedent, End };

  Kind kind;
  std::string text;  ///< that of a string is without its quotes and escapes
  int line = 0;
};

/// Splits code into tokens as Python does, one at a time.
class Lexer {
 public:
  explicit Lexer(std::string_view code) : rest_(code) {}

  Token next();
  int line() const { return line_; }

 private:
  void startLine();
  std::string take(size_t count);
  std::string number();
  std::string text();
  char escaped();

  std::string_view rest_;
  int line_ = 1;
  int openBrackets_ = 0;
  bool isAtLineStart_ = true;
  bool hasTokensInLine_ = false;
  size_t indent_ = 0;
  std::vector<size_t> openIndents_{0};
};

}  // namespace paddle::convert::script
