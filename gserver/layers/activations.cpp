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
