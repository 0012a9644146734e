#include "convert/torchscript/parser.h"

#include <charconv>
#include <cmath>
#include <utility>

#include "convert/torchscript/lexer.h"
#include "utils/error.h"

namespace paddle::convert::script {
namespace {

constexpr int kDeepestCode = 200;
constexpr size_t kLongestToken = 1 << 16;
constexpr int64_t kMostTokens = 4'000'000;

using Kind = Expression::Kind;

Expression numberOf(const std::string& text) {
  Expression number{text.find_first_of(".e") == std::string::npos ? Kind::Integer : Kind::Float};
  const char* end = text.data() + text.size();
  const auto read = number.kind == Kind::Integer ? std::from_chars(text.data(), end, number.integer)
                                                 : std::from_chars(text.data(), end, number.real);
  require(read.ec == std::errc() && read.ptr == end, "{} is no real number of 64 bits", text);
  return number;
}

Expression wordOf(const std::string& word) {
  if (word == "None") return {Kind::None};
  if (word == "True" || word == "False") return {.kind = Kind::Bool, .integer = word == "True"};
  if (word == "inf") return {.kind = Kind::Float, .real = INFINITY};
  if (word == "nan") return {.kind = Kind::Float, .real = NAN};
  const bool isGlobal =
      word == "torch" || word == "ops" || word == "__torch__" || word == "CONSTANTS";
  return {isGlobal ? Kind::Global : Kind::Variable, word};
}

Expression around(Expression inner, Kind kind, std::string text = "") {
  Expression outer{kind, std::move(text)};
  outer.parts.push_back(std::move(inner));
  return outer;
}

class Parser {
 public:
  Parser(std::string_view code, std::string file) : lexer_(code), file_(std::move(file)) {}

  CodeFile codeFile() {
    CodeFile code;
    advance();
    while (token_.kind != Token::Kind::End) {
      if (accept("class")) {
        Class& defined = code.classes[word()];
        defined = classAfterName();
      } else if (accept("def")) {
        Function& defined = code.functions[word()];
        defined = functionAfterName();
      } else {
        statement();  // old versions write `op_version_set = 1`
      }
    }
    return code;
  }

  int line() const { return lexer_.line(); }

 private:
  Class classAfterName() {
    Class defined;
    if (accept("(")) {
      defined.base = expression().text;
      expect(")");
    }
    openBlock();
    while (!accept(Token::Kind::Dedent)) {
      if (accept("def")) {
        Function& method = defined.methods[word()];
        method = functionAfterName();
        continue;
      }
      const std::string name = expression().text;
      if (accept(":")) {
        expression();
        defined.fields.push_back(name);
      }
      if (accept("=")) defined.constants[name] = expression();
      expect(Token::Kind::Newline, "the end of the line");
    }
    return defined;
  }

  Function functionAfterName() {
    Function function{file_};
    expect("(");
    while (!accept(")")) {
      if (!accept("*")) {
        Parameter& parameter = function.parameters.emplace_back(Parameter{word()});
        if (accept(":")) parameter.type = expression();
        if (accept("=")) parameter.fallback = expression();
      }
      if (!isAt(")")) expect(",");
    }
    if (accept("->")) expression();
    function.body = block();
    return function;
  }

  void openBlock() {
    expect(":");
    expect(Token::Kind::Newline, "the end of the line");
    expect(Token::Kind::Indent, "an indented block");
  }

  Statements block() {
    descend();
    openBlock();
    Statements statements;
    while (!accept(Token::Kind::Dedent)) statements.push_back(statement());
    --depth_;
    return statements;
  }

  Statement statement() {
    using enum Statement::Kind;
    Statement made{.line = token_.line};
    if (accept("def")) {
      made.kind = Closure;
      made.target = {Kind::Variable, word()};
      functionAfterName();
      return made;
    }
    if (accept("for")) {
      made.kind = For;
      made.target = {Kind::Variable, word()};
      for (const char* text : {"in", "range", "("}) expect(text);
      made.value = expression();
      expect(")");
    } else if (isAt("if") || isAt("while") || isAt("with")) {
      const std::string keyword = word();
      made.kind = keyword == "if" ? If : keyword == "while" ? While : With;
      made.value = expression();
      if (made.kind == With && accept("as")) made.target = expression();
    } else {
      simpleStatement(made);
      return made;
    }
    made.body = block();
    if (made.kind == If && accept("else")) made.otherwise = block();
    return made;
  }

  void simpleStatement(Statement& made) {
    if (accept("return")) made.kind = Statement::Kind::Return;
    if (!accept("pass")) made.value = expressions();
    if (accept(":")) expression();
    if (accept("=")) {
      made.kind = Statement::Kind::Assign;
      made.target = std::exchange(made.value, expressions());
    }
    expect(Token::Kind::Newline, "the end of the line");
  }

  /// With a comma, they are a tuple.
  Expression expressions() {
    Expression first = expression();
    if (!isAt(",")) return first;
    Expression tuple = around(std::move(first), Kind::Tuple);
    while (accept(",") && !isAt("=") && !isAt(")") && token_.kind != Token::Kind::Newline) {
      tuple.parts.push_back(expression());
    }
    return tuple;
  }

  Expression expression() {
    const int outerDepth = depth_;
    descend();
    Expression made = atom();
    for (; isAt(".") || isAt("(") || isAt("["); descend()) {
      if (accept("(")) {
        made = around(std::move(made), Kind::Call);
        partsUpTo(")", made);
      } else if (accept("[")) {
        made = around(std::move(made), Kind::Item);
        made.parts.push_back(expressions());
        expect("]");
      } else if (accept(".") && made.kind == Kind::Global && !made.text.starts_with("CONSTANTS.")) {
        made.text += "." + word();
      } else {
        made = around(std::move(made), Kind::Attribute, word());
      }
    }
    depth_ = outerDepth;
    return made;
  }

  Expression atom() {
    if (accept("-")) {
      if (token_.kind == Token::Kind::Number) return numberOf("-" + advance());
      if (accept("nan")) return wordOf("nan");
      expect("inf");
      return {.kind = Kind::Float, .real = -INFINITY};
    }
    if (token_.kind == Token::Kind::Number) return numberOf(advance());
    if (token_.kind == Token::Kind::Text) return {Kind::Text, advance()};
    if (token_.kind == Token::Kind::Word) return wordOf(advance());
    if (isAt("[") || isAt("{")) {
      Expression made{advance() == "[" ? Kind::List : Kind::Dict};
      partsUpTo(made.kind == Kind::List ? "]" : "}", made);
      return made;
    }
    if (!accept("(")) failExpecting("an expression");
    Expression made = isAt(")") ? Expression{Kind::Tuple} : expressions();
    expect(")");
    return made;
  }

  void partsUpTo(std::string_view closer, Expression& whole) {
    while (!accept(closer)) {
      Expression& part = whole.parts.emplace_back(expression());
      if (whole.kind == Kind::Call && part.kind == Kind::Variable && accept("=")) {
        part = around(expression(), Kind::Keyword, part.text);
      } else if (whole.kind == Kind::Dict) {
        expect(":");
        whole.parts.push_back(expression());
      }
      if (!isAt(closer)) expect(",");
    }
  }

  void descend() {
    require(++depth_ <= kDeepestCode, "the code is nested more than {} deep", kDeepestCode);
  }

  /// Returns the text of the token that it leaves.
  std::string advance() {
    require(++tokens_ <= kMostTokens, "the file has more than {} tokens", kMostTokens);
    require(token_.text.size() <= kLongestToken, "a name or string has more than {} bytes",
            kLongestToken);
    return std::exchange(token_, lexer_.next()).text;
  }

  std::string word() {
    if (token_.kind != Token::Kind::Word) failExpecting("a name");
    return advance();
  }

  bool isAt(std::string_view text) const {
    return token_.kind != Token::Kind::Text && token_.text == text;
  }

  bool accept(std::string_view text) {
    if (!isAt(text)) return false;
    advance();
    return true;
  }

  bool accept(Token::Kind kind) {
    if (token_.kind != kind) return false;
    advance();
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) failExpecting(fmt::format("'{}'", text));
  }

  void expect(Token::Kind kind, std::string_view description) {
    if (!accept(kind)) failExpecting(description);
  }

  [[noreturn]] void failExpecting(std::string_view expected) const {
    if (token_.text.empty()) fail("expected {}", expected);
    fail("found '{}'; expected {}", token_.text.substr(0, 40), expected);
  }

  Lexer lexer_;
  std::string file_;
  Token token_{Token::Kind::End};
  int depth_ = 0;
  int64_t tokens_ = 0;
};

}  // namespace

CodeFile parse(std::string_view code, const std::string& file) {
  Parser parser(code, file);
  try {
    return parser.codeFile();
  } catch (const Error& error) {
    fail("{}:{}: {}", file, parser.line(), error.what());
  }
}

}  // namespace paddle::convert::script
