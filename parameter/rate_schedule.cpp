#include "parameter/rate_schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sstream>

#include "parameter/setting_checks.h"
#include "proto/trainer_config.pb.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr const char* kA = "learning_rate_decay_a";
constexpr const char* kB = "learning_rate_decay_b";
constexpr const char* kArgs = "learning_rate_args";

/// The three numbers of a schedule that is a formula of the sample count.
struct Curve {
  double rate, a, b;
};

using Check = void (*)(std::string_view name, double value);

template <double (*RateAt)(const Curve&, double samples), Check CheckA, Check CheckB>
RateSchedule curve(const OptimizationConfig& config) {
  const Curve c{config.learning_rate(), config.learning_rate_decay_a(),
                config.learning_rate_decay_b()};
  CheckA(kA, c.a);
  CheckB(kB, c.b);
  return [c](int64_t samples, int64_t /*pass*/) { return RateAt(c, static_cast<double>(samples)); };
}

double poly(const Curve& c, double n) { return c.rate * std::pow(1 + c.a * n, -c.b); }
double exponential(const Curve& c, double n) { return c.rate * std::pow(c.a, n / c.b); }
double staircase(const Curve& c, double n) { return c.rate * std::pow(c.a, std::floor(n / c.b)); }
void warnOfEnd(const char* schedule, double samples) {
  warnOnce(fmt::format("schedule '{}' ended after {} samples; the learning rate is now 0", schedule,
                       samples));
}

double linear(const Curve& c, double n) {
  if (c.b == 0 && c.rate < c.a * n) warnOfEnd("linear", std::floor(c.rate / c.a));
  return std::max(c.rate - c.a * n, c.b);
}

double cosine(const Curve& c, double n) {
  if (c.b == 0 && n > c.a) warnOfEnd("cosine", c.a);
  return std::lerp(c.b, c.rate, (1 + std::cos(std::numbers::pi * std::min(n / c.a, 1.0))) / 2);
}

double caffePoly(const Curve& c, double n) {
  if (n <= c.a) return c.rate * std::pow(1 - n / c.a, c.b);
  warnOfEnd("caffe_poly", c.a);
  return 0;
}

RateSchedule constant(const OptimizationConfig& config) {
  return [rate = config.learning_rate()](int64_t /*samples*/, int64_t /*pass*/) { return rate; };
}

struct Segment {
  int64_t last;
  double factor;
};

Segment parseSegment(const std::string& text) {
  std::istringstream stream(text);
  Segment segment{};
  char separator = 0;
  char surplus = 0;
  require(stream >> segment.last >> separator >> segment.factor && separator == ':' &&
              !(stream >> surplus),
          "{} has the piece '{}'; expected BOUND:FACTOR with a whole bound, as in '1000:0.1'",
          kArgs, text);
  requireNonNegative(fmt::format("the factor in '{}' of {}", text, kArgs), segment.factor);
  return segment;
}

std::vector<Segment> parseSegments(const std::string& text) {
  std::vector<Segment> segments;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream >> std::ws, piece, ',');) {
    const Segment segment = parseSegment(piece);
    if (!segments.empty() && segment.last <= segments.back().last) {
      warnOnce(fmt::format("the bound in '{}' of {} has no effect: it is not above the one before",
                           piece, kArgs));
    }
    segments.push_back(segment);
  }
  require(!segments.empty(), "{} is empty; expected a list such as '1000:1,2000:0.1'", kArgs);
  return segments;
}

enum class Unit { Samples, Passes };

template <Unit BoundUnit>
RateSchedule manual(const OptimizationConfig& config) {
  return [rate = config.learning_rate(), segments = parseSegments(config.learning_rate_args())](
             int64_t samples, int64_t pass) {
    const int64_t position = BoundUnit == Unit::Samples ? samples : pass;
    for (const Segment& segment : segments) {
      if (position <= segment.last) return rate * segment.factor;
    }
    return rate * segments.back().factor;
  };
}

}  // namespace

const Registry<ScheduleType>& scheduleTypes() {
  static const auto kTypes = [] {
    Registry<ScheduleType> types("learning_rate_schedule");
    types.add("constant", {constant, {}});
    types.add("poly", {curve<poly, requireNonNegative, requireFinite>, {kA, kB}});
    types.add("caffe_poly", {curve<caffePoly, requirePositive, requireNonNegative>, {kA, kB}});
    types.add("exp", {curve<exponential, requirePositive, requirePositive>, {kA, kB}});
    types.add("discexp", {curve<staircase, requirePositive, requirePositive>, {kA, kB}});
    types.add("linear", {curve<linear, requireFinite, requireNonNegative>, {kA, kB}});
    types.add("cosine", {curve<cosine, requirePositive, requireNonNegative>, {kA, kB}});
    types.add("manual", {manual<Unit::Samples>, {kArgs}});
    types.add("pass_manual", {manual<Unit::Passes>, {kArgs}});
    return types;
  }();
  return kTypes;
}

RateSchedule makeRateSchedule(const OptimizationConfig& config) {
  const std::string& name = config.learning_rate_schedule();
  const ScheduleType& type = scheduleTypes().get(name);
  RateSchedule schedule =
      inContext(fmt::format("schedule '{}'", name), [&] { return type.make(config); });
  if (config.warmup_samples() == 0) return schedule;
  return [schedule, warmup = static_cast<double>(config.warmup_samples())](int64_t samples,
                                                                           int64_t pass) {
    return schedule(samples, pass) * std::min(static_cast<double>(samples) / warmup, 1.0);
  };
}

}  // namespace paddle
