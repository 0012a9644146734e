#pragma once

// The Python that torch.jit.save prints. It has no operators, only calls such as `torch.add(a, b)`.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace paddle::convert::script {

struct Expression {
  enum class Kind : uint8_t {
    None,
    Bool,       ///< `integer`
    Integer,    ///< `integer`
    Float,      ///< `real`
    Text,       ///< `text`
    Variable,   ///< `text`
    Global,     ///< `text`, a dotted name below torch, ops, __torch__ or CONSTANTS
    Attribute,  ///< parts[0].text
    Item,       ///< parts[0][parts[1]]
    Call,       ///< parts[0](parts[1], ...)
    Keyword,    ///< text=parts[0], in a call
    List,
    Tuple,
    Dict,  ///< keys and values in turn
  };

  Kind kind = Kind::None;
  std::string text;
  std::vector<Expression> parts;
  int64_t integer = 0;
  double real = 0;
};

struct Statement {
  enum class Kind : uint8_t {
    Evaluate,
    Assign,  ///< target = value
    Return,
    If,
    For,  ///< for target in range(value)
    While,
    With,  ///< with value as target
    Closure,
  };

  Kind kind = Kind::Evaluate;
  int line = 0;
  Expression target, value;
  std::vector<Statement> body, otherwise;
};
using Statements = std::vector<Statement>;

struct Parameter {
  std::string name;
  Expression type;
  std::optional<Expression> fallback;
};

struct Function {
  std::string file;
  std::vector<Parameter> parameters;
  Statements body;
};

struct Class {
  std::string base;
  std::vector<std::string> fields;
  /// Such as `__parameters__`, and the members of an enumeration.
  std::map<std::string, Expression, std::less<>> constants;
  std::map<std::string, Function, std::less<>> methods;
};

struct CodeFile {
  std::map<std::string, Class, std::less<>> classes;
  std::map<std::string, Function, std::less<>> functions;
};

/// Errors name `file` and the line.
CodeFile parse(std::string_view code, const std::string& file);

}  // namespace paddle::convert::script
