#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "convert/graph/constants.h"
#include "convert/graph/operators.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

using N = const double*;
using I = const int64_t*;

enum class Takes : uint8_t { Floats, Numbers, Bools, Any };

struct Function {
  size_t arity;
  Takes takes;
  double (*onFloats)(N x);
  int64_t (*onIntegers)(I x) = nullptr;  ///< also on bools
  bool compares = false;
};

// Integers wrap around, as the engine's do.
int64_t plus(uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }
int64_t minus(uint64_t a, uint64_t b) { return static_cast<int64_t>(a - b); }
int64_t times(uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); }

int64_t truncatedQuotient(I x) {
  require(x[1] != 0, "it divides {} by 0", x[0]);
  return x[1] == -1 ? minus(0, x[0]) : x[0] / x[1];
}

int64_t flooredQuotient(I x) {
  const int64_t quotient = truncatedQuotient(x);
  return times(quotient, x[1]) != x[0] && (x[0] < 0) != (x[1] < 0) ? quotient - 1 : quotient;
}

int64_t integerPower(I x) {
  if (x[1] < 0 && x[0] != 1 && x[0] != -1) return 0;
  int64_t power = 1, base = x[0];
  for (auto rest = static_cast<uint64_t>(x[1]); rest != 0; rest /= 2, base = times(base, base)) {
    if (rest % 2 == 1) power = times(power, base);
  }
  return power;
}

double flooredRemainder(N x) {
  const double rest = std::fmod(x[0], x[1]);
  return rest != 0 && (rest < 0) != (x[1] < 0) ? rest + x[1] : rest;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double geluByTanh(N x) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (*x + 0.044715 * *x * *x * *x);
  return *x / 2 * (1 + std::tanh(inner));
}

template <class Compare>
Function comparison() {
  return {2, Takes::Any, [](N x) -> double { return Compare()(x[0], x[1]); },
          [](I x) -> int64_t { return Compare()(x[0], x[1]); }, true};
}

const std::map<std::string, Function>& functions() {
  using enum Takes;
  constexpr auto kSame = [](I x) { return *x; };
  // clang-format off
  static const std::map<std::string, Function> kAll = {
    {"negative", {1, Numbers, [](N x) { return -*x; }, [](I x) { return minus(0, *x); }}},
    {"abs", {1, Numbers, [](N x) { return std::abs(*x); },
             [](I x) { return *x < 0 ? minus(0, *x) : *x; }}},
    {"sign", {1, Numbers, [](N x) -> double { return (*x > 0) - (*x < 0); },
              [](I x) -> int64_t { return (*x > 0) - (*x < 0); }}},
    {"square", {1, Numbers, [](N x) { return *x * *x; }, [](I x) { return times(*x, *x); }}},
    {"floor", {1, Numbers, [](N x) { return std::floor(*x); }, kSame}},
    {"ceil", {1, Numbers, [](N x) { return std::ceil(*x); }, kSame}},
    {"round", {1, Numbers, [](N x) { return std::nearbyint(*x); }, kSame}},
    {"not", {1, Bools, nullptr, [](I x) { return 1 - *x; }}},
    {"detach", {1, Any, [](N x) { return *x; }, kSame}},

    {"sqrt", {1, Floats, [](N x) { return std::sqrt(*x); }}},
    {"reciprocal", {1, Floats, [](N x) { return 1 / *x; }}},
    {"exp", {1, Floats, [](N x) { return std::exp(*x); }}},
    {"log", {1, Floats, [](N x) { return std::log(*x); }}},
    {"sin", {1, Floats, [](N x) { return std::sin(*x); }}},
    {"cos", {1, Floats, [](N x) { return std::cos(*x); }}},
    {"erf", {1, Floats, [](N x) { return std::erf(*x); }}},
    {"relu", {1, Floats, [](N x) { return std::max(*x, 0.0); }}},
    {"sigmoid", {1, Floats, [](N x) { return sigmoid(*x); }}},
    {"tanh", {1, Floats, [](N x) { return std::tanh(*x); }}},
    {"softplus", {1, Floats, [](N x) { return softplus(*x); }}},
    {"softsign", {1, Floats, [](N x) { return *x / (1 + std::abs(*x)); }}},
    {"gelu", {1, Floats, [](N x) { return *x / 2 * std::erfc(-*x / std::numbers::sqrt2); }}},
    {"gelu_tanh", {1, Floats, geluByTanh}},
    {"silu", {1, Floats, [](N x) { return *x * sigmoid(*x); }}},
    {"mish", {1, Floats, [](N x) { return *x * std::tanh(softplus(*x)); }}},
    {"hard_swish", {1, Floats, [](N x) { return *x * std::clamp(*x + 3, 0.0, 6.0) / 6; }}},

    {"add", {2, Numbers, [](N x) { return x[0] + x[1]; }, [](I x) { return plus(x[0], x[1]); }}},
    {"subtract", {2, Numbers, [](N x) { return x[0] - x[1]; },
                  [](I x) { return minus(x[0], x[1]); }}},
    {"multiply", {2, Numbers, [](N x) { return x[0] * x[1]; },
                  [](I x) { return times(x[0], x[1]); }}},
    {"divide", {2, Floats, [](N x) { return x[0] / x[1]; }}},
    {"floor_divide", {2, Numbers, [](N x) { return std::floor(x[0] / x[1]); }, flooredQuotient}},
    {"truncate_divide", {2, Numbers, [](N x) { return std::trunc(x[0] / x[1]); },
                         truncatedQuotient}},
    {"modulo", {2, Numbers, flooredRemainder,
                [](I x) { return minus(x[0], times(flooredQuotient(x), x[1])); }}},
    {"power", {2, Numbers, [](N x) { return std::pow(x[0], x[1]); }, integerPower}},
    {"maximum", {2, Any, [](N x) { return std::isnan(x[1]) ? x[1] : std::max(x[0], x[1]); },
                 [](I x) { return std::max(x[0], x[1]); }}},
    {"minimum", {2, Any, [](N x) { return std::isnan(x[1]) ? x[1] : std::min(x[0], x[1]); },
                 [](I x) { return std::min(x[0], x[1]); }}},
    {"and", {2, Bools, nullptr, [](I x) { return x[0] & x[1]; }}},
    {"or", {2, Bools, nullptr, [](I x) { return x[0] | x[1]; }}},
    {"leaky_relu", {2, Floats, [](N x) { return x[0] > 0 ? x[0] : x[0] * x[1]; }}},
    {"elu", {2, Floats, [](N x) { return x[0] > 0 ? x[0] : std::expm1(x[0]) * x[1]; }}},

    {"less", comparison<std::less<>>()},
    {"less_equal", comparison<std::less_equal<>>()},
    {"greater", comparison<std::greater<>>()},
    {"greater_equal", comparison<std::greater_equal<>>()},
    {"equal", comparison<std::equal_to<>>()},
    {"not_equal", comparison<std::not_equal_to<>>()},

    {"clip", {3, Numbers, [](N x) { return std::min(std::max(x[0], x[1]), x[2]); },
              [](I x) { return std::min(std::max(x[0], x[1]), x[2]); }}},
    {"where", {3, Any, [](N x) { return x[0] != 0 ? x[1] : x[2]; },
               [](I x) { return x[0] != 0 ? x[1] : x[2]; }}},
  };
  // clang-format on
  return kAll;
}

void functionRule(Call& call) {
  const Function& function = functions().at(call.op);
  DType type = call.type(call.op == "where" ? 1 : 0);
  if (function.takes == Takes::Floats) type = DType::Float32;
  if (function.takes == Takes::Bools) type = DType::Bool;
  require(function.takes != Takes::Numbers || type != DType::Bool,
          "it is given bools; expected numbers");
  Lengths dims;
  for (size_t i = 0; i < function.arity; ++i) {
    dims = broadcastDims(dims, call.typed(i, call.op == "where" && i == 0 ? DType::Bool : type));
  }
  call.gives(function.compares ? DType::Bool : type, dims);
}

template <class T>
std::vector<T> mapped(T (*function)(const T*), std::vector<T> (*read)(const Tensor&),
                      const Tensors& inputs, const Lengths& dims) {
  std::vector<std::vector<T>> operands;
  for (const Tensor& input : inputs) {
    operands.push_back(read(input.size() == 1 ? input : broadcastTo(input, dims)));
  }
  std::vector<T> results(productOf(dims));
  std::array<T, 3> x{};
  for (size_t place = 0; place < results.size(); ++place) {
    for (size_t i = 0; i < operands.size(); ++i) {
      x[i] = operands[i][operands[i].size() == 1 ? 0 : place];
    }
    results[place] = function(x.data());
  }
  return results;
}

Tensor functionValue(const Call& call, const Tensors& inputs) {
  const Function& function = functions().at(call.op);
  const auto& [type, dims] = call.results.front();
  if (inputs.back().type() == DType::Float32) {
    return tensorOfNumbers(mapped(function.onFloats, numbersOf, inputs, dims), dims, type);
  }
  return tensorOfIntegers(mapped(function.onIntegers, integersOf, inputs, dims), dims, type);
}

void castRule(Call& call) {
  const std::string to = call.choice("to", {"float32", "int64", "bool"});
  for (const DType type : {DType::Float32, DType::Int64, DType::Bool}) {
    if (to == nameOfType(type)) call.gives(type, call.dims(0));
  }
}

Tensor castValue(const Call& call, const Tensors& inputs) {
  const auto& [type, dims] = call.results.front();
  return inputs[0].type() == DType::Float32 ? tensorOfNumbers(numbersOf(inputs[0]), dims, type)
                                            : tensorOfIntegers(integersOf(inputs[0]), dims, type);
}

}  // namespace

void addElementwiseOperators(Operators& table) {
  constexpr auto kKind = Operator::Kind::Elementwise;
  for (const auto& [name, function] : functions()) {
    table[name] = {function.arity, function.arity, functionRule, functionValue, kKind};
  }
  table["cast"] = {1, 1, castRule, castValue, kKind};
}

}  // namespace paddle::convert
