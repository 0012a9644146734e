// Arithmetic on Python's numbers, and the numbers that a program takes from tensors.

#include <cmath>

#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

enum class Gives : uint8_t { Alike, Float, Integer, Bool };

struct Arithmetic {
  const char* name;
  Gives gives;
  double (*onFloats)(double a, double b);
};

double remainderOf(double a, double b) { return a - b * std::floor(a / b); }

// clang-format off
constexpr Arithmetic kArithmetic[] = {
    {"add", Gives::Alike, [](double a, double b) { return a + b; }},
    {"sub", Gives::Alike, [](double a, double b) { return a - b; }},
    {"mul", Gives::Alike, [](double a, double b) { return a * b; }},
    {"floordiv", Gives::Alike, [](double a, double b) { return std::floor(a / b); }},
    {"remainder", Gives::Alike, remainderOf},
    {"min", Gives::Alike, [](double a, double b) { return std::min(a, b); }},
    {"max", Gives::Alike, [](double a, double b) { return std::max(a, b); }},
    {"neg", Gives::Alike, [](double a, double) { return -a; }},
    {"abs", Gives::Alike, [](double a, double) { return std::abs(a); }},
    {"div", Gives::Float, [](double a, double b) { return a / b; }},
    {"pow", Gives::Float, [](double a, double b) { return std::pow(a, b); }},
    {"fmod", Gives::Float, [](double a, double b) { return std::fmod(a, b); }},
    {"sqrt", Gives::Float, [](double a, double) { return std::sqrt(a); }},
    {"exp", Gives::Float, [](double a, double) { return std::exp(a); }},
    {"log", Gives::Float, [](double a, double) { return std::log(a); }},
    {"log10", Gives::Float, [](double a, double) { return std::log10(a); }},
    {"sin", Gives::Float, [](double a, double) { return std::sin(a); }},
    {"cos", Gives::Float, [](double a, double) { return std::cos(a); }},
    {"tanh", Gives::Float, [](double a, double) { return std::tanh(a); }},
    {"round", Gives::Float, [](double a, double) { return std::nearbyint(a); }},
    {"floor", Gives::Integer, [](double a, double) { return std::floor(a); }},
    {"ceil", Gives::Integer, [](double a, double) { return std::ceil(a); }},
    {"eq", Gives::Bool, [](double a, double b) -> double { return a == b; }},
    {"ne", Gives::Bool, [](double a, double b) -> double { return a != b; }},
    {"lt", Gives::Bool, [](double a, double b) -> double { return a < b; }},
    {"le", Gives::Bool, [](double a, double b) -> double { return a <= b; }},
    {"gt", Gives::Bool, [](double a, double b) -> double { return a > b; }},
    {"ge", Gives::Bool, [](double a, double b) -> double { return a >= b; }},
    {"__and__", Gives::Alike, nullptr},
    {"__or__", Gives::Alike, nullptr},
    {"__xor__", Gives::Alike, nullptr},
    {"logical_and", Gives::Alike, nullptr},
    {"logical_or", Gives::Alike, nullptr},
};
// clang-format on

int64_t wholePart(double value) {
  if (!(std::abs(value) < 0x1p63)) throw Raised{fmt::format("{} is no int of 64 bits", value)};
  return static_cast<int64_t>(value);
}

/// Known floats keep Python's 64 bits. The Builder does the rest, as it does for tensors.
Object calculate(Call& c, const Arithmetic& arithmetic, const Mapper& onTensors) {
  const bool hasFloats = is<double>(c[0]) || is<double>(c[1]) || arithmetic.gives == Gives::Float;
  if (!hasFloats || !arithmetic.onFloats || is<Number>(c[0]) || is<Number>(c[1])) {
    Term result = c.termOf(onTensors(c));
    if (arithmetic.gives == Gives::Float) result = result.floats();
    if (arithmetic.gives == Gives::Integer) result = result.as(DType::Int64);
    return c.memory.number(result);
  }
  const double result = arithmetic.onFloats(c.number(0), c.number(1, 0));
  if (arithmetic.gives == Gives::Integer) return wholePart(result);
  return arithmetic.gives == Gives::Bool ? Object(result != 0) : result;
}

Object onlyValue(Call& c, DType type) { return c.memory.number(c.term(0).reshaped({}).as(type)); }

Object toList(Memory& memory, const Term& x) {
  if (x.rank() == 0) return memory.number(x);
  refuseUnless(x.knownLength(0) != kFreeLength, "on a length that is known only at run time");
  Objects items;
  for (int64_t i = 0; i < x.knownLength(0); ++i) items.push_back(toList(memory, x.gathered(0, i)));
  return memory.heap.list(std::move(items));
}

Object size(Call& c) {
  if (c.has(1)) return c.memory.number(c.term(0).length(c.integer(1)));
  Objects lengths;
  for (const Term& length : c.term(0).lengths()) lengths.push_back(c.memory.number(length));
  return c.memory.heap.list(std::move(lengths));
}

void addQueries(Mappers& m) {
  m["size"] = m["shape"] = size;
  m["dim"] = [](Call& c) { return Object(int64_t{c.term(0).rank()}); };
  m["len"] = [](Call& c) { return c.memory.number(c.term(0).length(0)); };
  m["numel"] = [](Call& c) {
    return c.memory.number(c.term(0).count(axesBetween(0, c.term(0).rank())));
  };
  m["item"] = m["ScalarImplicit"] = [](Call& c) { return onlyValue(c, c.term(0).type()); };
  m["tolist"] = [](Call& c) { return toList(c.memory, c.term(0)); };
  m["dtype"] = [](Call& c) {
    const DType type = c.term(0).type();
    return Object(int64_t{type == DType::Float32 ? kFloat32
                          : type == DType::Int64 ? kInt64
                                                 : kBool});
  };
  m["is_floating_point"] = [](Call& c) { return Object(c.term(0).type() == DType::Float32); };
  m["requires_grad"] = [](Call& c) { return Object(c.view(0)->storage->stored != nullptr); };
  const auto always = [](const Object& answer) {
    return [answer](Call& c) {
      c.view(0);
      return answer;
    };
  };
  m["device"] = always(std::string_view("cpu"));
  m["layout"] = always(int64_t{0});
  m["is_cpu"] = always(true);
  for (const char* name :
       {"is_cuda", "is_nested", "is_sparse", "is_quantized", "is_mkldnn", "is_complex"}) {
    m[name] = always(false);
  }
}

}  // namespace

void addNumberOperators(Operators& table) {
  for (const Arithmetic& arithmetic : kArithmetic) {
    table.numbers[arithmetic.name] = [&arithmetic, onTensors = table.tensors.at(arithmetic.name)](
                                         Call& c) { return calculate(c, arithmetic, onTensors); };
  }
  Mappers& m = table.others;
  m["int"] = [](Call& c) {
    return is<double>(c[0]) ? wholePart(c.number(0)) : onlyValue(c, DType::Int64);
  };
  m["bool"] = [](Call& c) {
    return is<double>(c[0]) ? c.number(0) != 0 : onlyValue(c, DType::Bool);
  };
  m["float"] = [](Call& c) -> Object {
    if (is<std::string_view>(c[0])) return std::strtod(std::string(c.text(0)).c_str(), nullptr);
    return is<int64_t, double>(c[0]) ? c.number(0) : onlyValue(c, DType::Float32);
  };
  m["__range_length"] = [](Call& c) {
    const Term count = -combine("floor_divide", {c.term(0) - c.term(1), c.term(2)});
    return c.memory.number(combine("maximum", {count, 0}));
  };
  m["__derive_index"] = [](Call& c) { return c.memory.number(c.term(1) + c.term(0) * c.term(2)); };
  addQueries(m);
}

}  // namespace paddle::convert::script
