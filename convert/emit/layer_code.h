#pragma once

// The pieces of Python that an eager layer is written in.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "convert/graph/graph.h"

namespace paddle::convert::eager_code {

/// How tightly an expression binds, loosest first.
enum class Binds : uint8_t { Choice, Logic, Comparison, Or, And, Sum, Product, Sign, Power, Atom };

/// An expression.
struct Code {
  /// In brackets if it binds more loosely than that.
  std::string within(Binds least) const { return binds < least ? "(" + text + ")" : text; }

  std::string text;
  Binds binds = Binds::Atom;
  bool isNumber = false;  ///< one of Python's own, and no tensor
};

/// The shortest that reads back as the same float32.
Code floatLiteral(double value);
/// Nested lists, or a number.
Code literalOf(const Tensor& values, const Lengths& dims);
/// It stays text, whatever its bytes.
std::string textLiteral(std::string_view text);
std::string listOf(const std::vector<std::string>& items);
std::string listOf(const Lengths& items);
/// Leaves out the empty arguments.
std::string callOf(std::string_view function, std::vector<std::string> arguments);
/// `name=value`; nothing if the value is the default.
std::string option(std::string_view name, const std::string& value, std::string_view usual = "");
std::string floatOption(std::string_view name, double value, double usual);
std::string dtypeOption(DType type);

/// Makes identifiers that are safe and distinct, from any text.
class Identifiers {
 public:
  explicit Identifiers(std::set<std::string> reserved) : taken_(std::move(reserved)) {}
  /// `fallback` stands in for a wish without letters, and in front of one that starts with a digit.
  std::string claim(std::string_view wish, const std::string& fallback);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> suffixes_;
};

/// Indented statements. A long one is broken as a formatter would break it.
class Lines {
 public:
  explicit Lines(int depth) : depth_(depth) {}

  void add(std::string_view statement);
  /// The items get brackets only if they need more than one line.
  void addWithTuple(const std::string& start, const std::vector<std::string>& items);
  void add(const Lines& inner) { text_ += inner.text_; }
  Lines inner() const { return Lines(depth_ + 1); }
  const std::string& text() const { return text_; }

 private:
  bool fits(std::string_view statement) const;

  int depth_;
  std::string text_;
};

}  // namespace paddle::convert::eager_code
