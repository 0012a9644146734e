#pragma once

#include <array>
#include <csignal>

namespace paddle {

/// While one lives, SIGINT and SIGTERM only ask the job to stop. A second signal ends the process.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  ~StopSignals();

  /// The first signal that came, or 0.
  int received() const;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM};

  std::array<struct sigaction, kSignals.size()> previous_{};
};

}  // namespace paddle
