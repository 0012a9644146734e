// --job=checkgrad: compares each parameter's gradient with finite differences of the cost.

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "trainer/job_timers.h"
#include "trainer/starting_point.h"
#include "trainer/tally.h"
#include "utils/error.h"

namespace paddle {
namespace {

using Values = std::vector<float>;

constexpr double kTolerance = 0.01;
/// A float32 cost is good to about this share of itself, or of 1 for each sample if that is more.
constexpr double kRounding = 1e-6;
/// The share by which a step first tries to change the cost: well above the rounding.
constexpr double kFirstChange = 1e-3;
/// No step moves a typical value by more than this share of it, however flat the cost is.
constexpr double kFarthestMove = 0.05;
/// Values that are typically smaller, such as a fresh bias, count as this large.
constexpr double kSmallestTypical = 0.1;

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            std::multiplies<double>());
}

double rootMeanSquare(const Values& a) { return std::sqrt(dot(a, a) / std::ssize(a)); }

double farthestMoveOf(const Values& values) {
  return kFarthestMove * std::max(rootMeanSquare(values), kSmallestTypical);
}

Values moved(Values from, double step, const Values& direction) {
  for (size_t i = 0; i < from.size(); ++i) from[i] += step * direction[i];
  return from;
}

Values uniformNoise(const Random& random, size_t count) {
  Values noise(count);
  for (size_t i = 0; i < count; ++i) noise[i] = 2 * random.uniform(i) - 1;
  return noise;
}

/// A line through a parameter's values, with the slope that backward gives the cost along it.
struct Line {
  Values centre;
  Values direction;
  double slope = 0;
};

/// The costs one step to each side of a line's centre.
struct Probe {
  double step = 0;
  double ahead = 0;
  double behind = 0;
  double analyticDelta = 0;

  double trueDelta() const { return (ahead - behind) / 2; }
  double diff() const { return (trueDelta() + 1e-20) / (analyticDelta + 1e-20) - 1; }
  bool agrees() const { return std::abs(diff()) <= kTolerance; }
};

class GradientChecker {
 public:
  GradientChecker(NeuralNetwork& network, Batch batch, const Job& job)
      : network_(network),
        batch_(std::move(batch)),
        random_(Random(job.seed()).fork("checkgrad")),
        givenChange_(job.options.checkgradStep),
        cost_(finiteCost(network_, forward())),
        scale_(std::max<double>(std::abs(cost_), batch_.size)) {
    LOG(INFO) << fmt::format("original cost={:g}", cost_);
  }

  /// Logs the parameter's line, and returns whether its gradient is right.
  bool check(Parameter& parameter) {
    const Values original = parameter.value().toVector<float>();
    const Line line = lineThrough(parameter, original);
    Probe found = probe(parameter, line, firstStep(line));
    const bool isFlat = !givenChange_ && isWithinRounding(found);
    if (!givenChange_ && !isFlat && !found.agrees()) found = search(parameter, original, found);
    set(parameter, original);

    const char* verdict = isFlat ? " (within rounding)" : " ***";
    LOG(INFO) << fmt::format(
        "{} step={:g} cost1={:g} cost2={:g} true_delta={:g} analytic_delta={:g} diff={:g}{}",
        parameter.name(), found.step, found.ahead, found.behind, found.trueDelta(),
        found.analyticDelta, found.diff(), found.agrees() ? "" : verdict);
    return found.agrees() || isFlat;
  }

 private:
  Arguments forward() { return network_.forward(batch_.slots, PassType::GradientCheck); }

  static void set(Parameter& parameter, const Values& values) {
    parameter.value().copyFrom(Tensor::of(values));
  }

  /// Mostly along the gradient, so that the cost changes; partly at random, so that a missing part
  /// of the gradient shows.
  Line lineThrough(Parameter& parameter, const Values& centre) {
    set(parameter, centre);
    forward();
    network_.backward();
    const Values gradient = parameter.gradient().sum().toVector<float>();
    for (const auto& each : network_.getParameters()) each->gradient().clear();

    const Values noise = uniformNoise(random_.fork(parameter.name()), centre.size());
    const double size = rootMeanSquare(gradient);
    Values direction =
        size == 0 ? noise : moved(gradient, 0.5 * size / rootMeanSquare(noise), noise);
    const double slope = dot(gradient, direction);
    return {centre, std::move(direction), slope};
  }

  double firstStep(const Line& line) const {
    if (givenChange_) return line.slope == 0 ? *givenChange_ : *givenChange_ * cost_ / line.slope;
    return std::min(kFirstChange * scale_ / line.slope,
                    farthestMoveOf(line.centre) / rootMeanSquare(line.direction));
  }

  Probe probe(Parameter& parameter, const Line& line, double step) {
    const auto costAt = [&](double distance) {
      set(parameter, moved(line.centre, distance, line.direction));
      return costOf(forward());
    };
    return {step, costAt(step), costAt(-step), step * line.slope};
  }

  bool isWithinRounding(const Probe& found) const {
    return std::abs(found.trueDelta() - found.analyticDelta) <= kRounding * scale_;
  }

  /// A right gradient can fail a probe: the step may span a bend, or the values may sit on a kink,
  /// as a zero bias puts a ReLU on one. So this tries shorter steps, from points nearby. A wrong
  /// gradient is wrong there too.
  Probe search(Parameter& parameter, const Values& original, Probe best) {
    constexpr int kPointsTried = 4;
    constexpr int kStepsTried = 5;
    for (int point = 0; point < kPointsTried && !best.agrees(); ++point) {
      const Values shift =
          uniformNoise(random_.fork(parameter.name()).fork(point), original.size());
      const Line line = lineThrough(parameter, moved(original, farthestMoveOf(original), shift));
      double step = firstStep(line);
      for (int tried = 0; tried < kStepsTried && !best.agrees(); ++tried, step /= 3) {
        const Probe found = probe(parameter, line, step);
        if (std::abs(found.diff()) < std::abs(best.diff()) || std::isnan(best.diff())) best = found;
      }
    }
    return best;
  }

  NeuralNetwork& network_;
  Batch batch_;
  Random random_;
  std::optional<double> givenChange_;
  double cost_;
  double scale_;
};

}  // namespace

void runCheckgradJob(const Job& job) {
  const std::unique_ptr<NeuralNetwork> network = job.makeNetwork(job.seed());
  const std::unique_ptr<DataProvider> data = job.makeTrainingData(job.seed());
  initializeParameters(job, findStartingPoint(job), *network);
  data->startPass(0);
  JobTimers timers;
  std::optional<Batch> batch = timers.nextBatch(*data);
  require(batch.has_value(), "the training data has no samples");

  GradientChecker checker(*network, *std::move(batch), job);
  std::vector<std::string> wrong;
  for (const auto& parameter : network->getParameters()) {
    if (parameter->isStatic() || parameter->size() == 0) continue;
    if (!checker.check(*parameter)) wrong.push_back(parameter->name());
  }
  if (job.options.profile) timers.log(*network);
  require(wrong.empty(),
          "the gradient of '{}' does not match the change in the cost. That is expected with a "
          "coeff other than 1, with error clipping, or if the outputs are not exactly the costs",
          fmt::join(wrong, "', '"));
}

}  // namespace paddle
