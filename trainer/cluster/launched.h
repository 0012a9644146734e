#pragma once

// What a process knows of the `paddle launch` that started it, and what it tells it.

#include <cstdio>
#include <cstdlib>
#include <string>

namespace paddle {

inline constexpr int kMostTrainers = 1 << 16;

inline constexpr const char* kLaunchedVariable = "PADDLE_LAUNCHED";

/// A note is a line of standard output, which reaches the launcher through mpirun too.
inline constexpr const char* kNoteMark = "\x1Epaddle launch\x1E";
/// From a server, followed by the port that it listens on.
inline constexpr const char* kPortNote = "port ";
/// This job has a checkpoint. One that lies in the folder could be an earlier job's.
inline constexpr const char* kSavedNote = "saved";
/// This job goes on without a trainer that dies.
inline constexpr const char* kCarriesOnNote = "carries on";

inline bool isLaunched() { return std::getenv(kLaunchedVariable) != nullptr; }

inline void tellLauncher(const std::string& note) {
  if (!isLaunched()) return;
  std::fprintf(stdout, "%s%s\n", kNoteMark, note.c_str());
  std::fflush(stdout);
}

}  // namespace paddle
