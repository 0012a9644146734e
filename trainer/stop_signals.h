#pragma once

#include <array>
#include <csignal>

namespace paddle {

/// While one lives, SIGINT and SIGTERM only ask the job to stop. A second signal ends the process.
class StopSignals {
 public:
  /// With `takesUser1`, SIGUSR1 does the same: mpirun passes that on, and kills for the others.
  explicit StopSignals(bool takesUser1 = false);
  StopSignals(const StopSignals&) = delete;
  ~StopSignals();

  /// The first signal that came, or 0.
  int received() const;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGUSR1};

  size_t count_;
  std::array<struct sigaction, kSignals.size()> previous_{};
};

/// Asks the running job to stop, as a first SIGINT does.
void requestStop();

}  // namespace paddle
