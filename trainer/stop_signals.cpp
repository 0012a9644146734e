#include "trainer/stop_signals.h"

#include <atomic>
#include <chrono>

namespace paddle {
namespace {

using Clock = std::chrono::steady_clock;

/// `timeout` and some launchers signal a process and then its group. That is still one request.
constexpr auto kEcho = std::chrono::milliseconds(100);

std::atomic<int> firstSignal = 0;
std::atomic<Clock::time_point> firstTime;

void onSignal(int signal) {
  const Clock::time_point now = Clock::now();
  if (Clock::time_point first; firstTime.compare_exchange_strong(first, now)) {
    firstSignal = signal;
  } else if (now - first > kEcho) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

}  // namespace

StopSignals::StopSignals(bool takesUser1) : count_(kSignals.size() - (takesUser1 ? 0 : 1)) {
  firstSignal = 0;
  firstTime = Clock::time_point();
  struct sigaction action {};
  action.sa_handler = onSignal;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < count_; ++i) sigaction(kSignals[i], &action, &previous_[i]);
}

StopSignals::~StopSignals() {
  for (size_t i = 0; i < count_; ++i) sigaction(kSignals[i], &previous_[i], nullptr);
}

int StopSignals::received() const { return firstSignal; }

void requestStop() {
  int none = 0;
  firstSignal.compare_exchange_strong(none, SIGINT);
}

}  // namespace paddle
