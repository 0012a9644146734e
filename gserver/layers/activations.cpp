#include "gserver/layers/activations.h"

#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "gserver/layers/softmax.h"

namespace paddle {
namespace {

using E = const Expr&;

constexpr float kStanhScale = 1.7159F;
constexpr float kStanhSlope = 2.F / 3;

/// g / divisor, but 0 where g is 0 even if the divisor is.
Expr dividedUnlessZero(E g, E divisor) { return ifPositive(abs(g), g / divisor, g); }

/// exp(-z^2 / 2), which the normal distribution's density and its integral share.
Expr bell(E z) { return exp(z * z * -0.5F); }

/// The standard normal distribution function, within 1e-7: formula 26.2.17 of Abramowitz and
/// Stegun.
Expr normalBelow(E z) {
  const Expr t = 1 / (abs(z) * 0.2316419F + 1);
  Expr series = 0.5307027145F;
  for (const float next : {-0.7265760135F, 0.7107068705F, -0.142248368F, 0.127414796F}) {
    series = series * t + next;
  }
  const Expr tail = series * t * bell(z);
  return ifPositive(z, 1 - tail, tail);
}

constexpr float kNormalPeak = 0.3989422804F;  // 1 / sqrt(2 pi)
constexpr float kGeluLinear = 4 * kNormalPeak;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;

/// (1 + tanh(u)) / 2 as the sigmoid of 2u, which is cheaper and keeps the small values.
Expr roughlyNormalBelow(E z) { return 1 / (1 + exp(z * (z * z * -kGeluCubic + -kGeluLinear))); }

Expr geluGradient(E z, E /*y*/, E g) { return g * (z * kNormalPeak * bell(z) + normalBelow(z)); }

Expr tanhGeluGradient(E z, E /*y*/, E g) {
  const Expr share = roughlyNormalBelow(z);
  return g * (z * share * (1 - share) * (z * z * (3 * kGeluCubic) + kGeluLinear) + share);
}

/// A formula so long that it counts as four steps, and no joined rule has room for two such.
LayerPtr longActivation(const char* name, Expr (*value)(E z), Expr (*gradient)(E z, E y, E g)) {
  ElementwiseRule rule = ElementwiseRule::unary(name, value, gradient);
  rule.steps = 4;
  return std::make_shared<Elementwise>(std::move(rule));
}

Expr gelu(E z) { return z * normalBelow(z); }
Expr tanhGelu(E z) { return z * roughlyNormalBelow(z); }

/// Near 0 the distribution function would cancel, so there it is the Taylor series.
Expr erf(E z) {
  const Expr square = z * z;
  const Expr series = (square * 0.1128379167F + -0.3761263890F) * square + 1.1283791671F;
  return ifPositive(abs(z) - 0.125F, normalBelow(z * 1.4142135624F) * 2 + -1, z * series);
}

Expr erfGradient(E z, E /*y*/, E g) { return g * 1.1283791671F * exp(-(z * z)); }

Expr logistic(E z) { return 1 / (1 + exp(-z)); }

/// tanh(ln(1 + e^z)), which is a ratio of polynomials in e^z.
Expr tanhOfSoftplus(E z) {
  const Expr e = exp(min(z, 20));
  return e * (e + 2) / (e * (e + 2) + 2);
}

Expr mish(E z) { return z * tanhOfSoftplus(z); }

Expr mishGradient(E z, E /*y*/, E g) {
  return g * (z * logistic(z) * (1 - square(tanhOfSoftplus(z))) + tanhOfSoftplus(z));
}

Expr hardSigmoid(E z) { return clamp(z * (1.F / 6) + 0.5F, 0, 1); }

Registry<LayerPtr> allActivations() {
  Registry<LayerPtr> all("activation");
  const auto add = [&](const char* name, Expr (*value)(E z), Expr (*gradient)(E z, E y, E g)) {
    all.add(name, std::make_shared<Elementwise>(ElementwiseRule::unary(name, value, gradient)));
  };
  // A gradient is written in y where it can be, so that the activation can overwrite z. The clamps
  // keep sigmoid strictly between 0 and 1, which the costs rely on; the gradients ignore them.
  // clang-format off
  add("sigmoid",     [](E z) { return 1 / (1 + exp(-clamp(z, -40, 13))); },
                     [](E, E y, E g) { return g * y * (1 - y); });
  add("tanh",        [](E z) { return tanh(z); },
                     [](E, E y, E g) { return g * (1 - y * y); });
  add("stanh",       [](E z) { return kStanhScale * tanh(kStanhSlope * z); },
                     [](E, E y, E g) {
                       return g * (kStanhSlope / kStanhScale) * (kStanhScale * kStanhScale - y * y);
                     });
  add("softsign",    [](E z) { return z / (1 + abs(z)); },
                     [](E z, E, E g) { return g / square(1 + abs(z)); });
  add("relu",        [](E z) { return max(z, 0); },
                     [](E, E y, E g) { return ifPositive(y, g, 0); });
  add("brelu",       [](E z) { return clamp(z, 0, 24); },
                     [](E, E y, E g) { return ifPositive(min(y, 24 - y), g, 0); });
  add("relu6",       [](E z) { return clamp(z, 0, 6); },
                     [](E, E y, E g) { return ifPositive(min(y, 6 - y), g, 0); });
  add("silu",        [](E z) { return z / (1 + exp(-z)); },
                     [](E z, E y, E g) { return g * (logistic(z) * (1 - y) + y); });
  add("hard_swish",  [](E z) { return z * hardSigmoid(z); },
                     [](E z, E, E g) {
                       return g * (hardSigmoid(z) + ifPositive(3 - abs(z), z * (1.F / 6), 0));
                     });
  add("softrelu",    [](E z) { return log(1 + exp(clamp(z, -40, 40))); },
                     [](E, E y, E g) { return g * (1 - exp(-y)); });
  add("abs",         [](E z) { return abs(z); },
                     [](E z, E, E g) { return g * (greater(z, 0) - greater(0, z)); });
  add("square",      [](E z) { return z * z; },
                     [](E z, E, E g) { return g * 2 * z; });
  add("exponential", [](E z) { return exp(z); },
                     [](E, E y, E g) { return g * y; });
  add("log",         [](E z) { return log(z); },
                     [](E z, E, E g) { return dividedUnlessZero(g, z); });
  add("sqrt",        [](E z) { return sqrt(z); },
                     [](E, E y, E g) { return dividedUnlessZero(g, 2 * y); });
  add("reciprocal",  [](E z) { return 1 / z; },
                     [](E, E y, E g) { return -g * y * y; });
  // clang-format on
  all.add("gelu", longActivation("gelu", gelu, geluGradient));
  all.add("gelu_tanh", longActivation("gelu_tanh", tanhGelu, tanhGeluGradient));
  all.add("erf", longActivation("erf", erf, erfGradient));
  all.add("mish", longActivation("mish", mish, mishGradient));
  all.add("linear", nullptr);
  all.add("softmax", std::make_shared<Softmax>());
  all.add("sequence_softmax", std::make_shared<SequenceSoftmax>());
  for (const std::string name : {"relu", "tanh", "softmax"}) {
    all.add("mkldnn_" + name, all.get(name));
  }
  return all;
}

}  // namespace

const Registry<LayerPtr>& activations() {
  static const Registry<LayerPtr> all = allActivations();
  return all;
}

LayerPtr activationNamed(const std::string& name) {
  return name.empty() ? nullptr : activations().get(name);
}

void checkActivation(const std::string& name, const ValueShape& output) {
  if (activationNamed(name) != activations().get("sequence_softmax")) return;
  require(output.size == 1, "its size is {}; sequence_softmax needs size 1", output.size);
  require(output.sequenceLevels != 0, "its input is no sequence; sequence_softmax needs one");
}

}  // namespace paddle
