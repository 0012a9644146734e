#include "trainer/progress_bar.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "proto/model_config.pb.h"
#include "trainer/early_stopping.h"

namespace paddle {
namespace {

std::string abbreviated(double count) {
  if (count >= 1e6) return fmt::format("{:.1f}M", count / 1e6);
  if (count >= 1e4) return fmt::format("{:.1f}k", count / 1e3);
  return fmt::format("{:.{}f}", count, count < 10 && count != std::floor(count) ? 1 : 0);
}

std::string asClock(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string barOf(double share) {
  constexpr int kWidth = 12;
  return fmt::format("[{:<{}}] {:3}%", std::string(static_cast<size_t>(share * kWidth), '#'),
                     kWidth, static_cast<int>(100 * share));
}

/// The names that Python makes up are too long for a line that has several.
std::string metricLabel(const EvaluatorConfig& evaluator) {
  if (evaluator.name().find("_evaluator") == std::string::npos) return evaluator.name();
  if (evaluator.type() == "precision_recall" || evaluator.type() == "chunk") return "F1";
  return evaluator.type().substr(evaluator.type().find_last_of("-_") + 1);
}

}  // namespace

ProgressBar::ProgressBar(const Job& job, const NeuralNetwork& network, const DataProvider& data)
    : console_(job.console),
      data_(data),
      isShown_(job.options.progressBar.value_or(Console::isTerminal())) {
  if (!isShown_) return;
  const std::unique_ptr<Evaluator> all = network.makeEvaluator();
  for (const EvaluatorConfig& evaluator : network.config().evaluators()) {
    if (const auto key = mainKeyOf(evaluator, *all))
      figures_.push_back({metricLabel(evaluator), *key});
  }
}

void ProgressBar::startPass(int pass, int endPass, int64_t samples) {
  pass_ = pass;
  endPass_ = endPass;
  samplesInPass_ = samples;
  sinceDrawn_.reset();
}

bool ProgressBar::isDue() {
  constexpr double kSecondsBetweenDraws = 0.2;
  if (sinceDrawn_ && sinceDrawn_->seconds() < kSecondsBetweenDraws) return false;
  sinceDrawn_ = Stopwatch();
  return true;
}

void ProgressBar::showTraining(int64_t samples, const Tally& figures) {
  if (!isShown_) return;
  if (sinceStart_) samplesSinceStart_ += samples - samplesInPass_;
  if (!sinceStart_) sinceStart_ = Stopwatch();
  samplesInPass_ = samples;
  if (!isDue()) return;

  const auto done = static_cast<double>(samples);
  const std::optional<int64_t> expected =
      lastPassSamples_ ? lastPassSamples_ : data_.estimatedSamples();
  const double whole = std::max(done, static_cast<double>(expected.value_or(0)));
  std::string text = fmt::format("Pass {} ({}/{}) {}", pass_, pass_ + 1, endPass_,
                                 expected ? barOf(done / whole) : abbreviated(done) + " samples");
  if (samplesSinceStart_ > 0) {
    // Scoring and saving count too, so that the time left is that of the whole run.
    const double rate = static_cast<double>(samplesSinceStart_) / sinceStart_->seconds();
    text += fmt::format(" {}/s", abbreviated(rate));
    if (expected)
      text += fmt::format(" {} left", asClock((whole * (endPass_ - pass_) - done) / rate));
  }
  console_.showStatus(text + describe(figures));
}

void ProgressBar::showScoring(const char* title, const Tally& figures) {
  if (!isShown_ || !isDue()) return;
  console_.showStatus(fmt::format("Pass {} ({}/{}) {}: {} samples{}", pass_, pass_ + 1, endPass_,
                                  title, abbreviated(static_cast<double>(figures.samples())),
                                  describe(figures)));
}

std::string ProgressBar::describe(const Tally& figures) const {
  std::string text = fmt::format("  cost={:.4g}", figures.averageCost());
  for (const auto& [label, key] : figures_) {
    text += fmt::format(" {}={:.4g}", label, figures.evaluator().getValue(key));
  }
  return text;
}

void ProgressBar::hide() {
  if (isShown_) console_.showStatus("");
}

}  // namespace paddle
