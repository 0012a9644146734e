#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "trainer/report/records.h"

namespace paddle {

/// Runs a part of reporting. Its failure must not end a run, and so becomes a warning.
void attempt(const std::function<void()>& action);

/// The metrics file and the event file of a run, which only grow while it lasts.
class RunFiles {
 public:
  /// With no folder, nothing is written.
  explicit RunFiles(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Clears away what an earlier run left. If this one `continues` it, the records up to `start`
  /// stay, and the step and seconds that they reached are returned.
  std::optional<Moment> open(const Moment& start, bool continues);

  void add(const std::string& line) const;
  void add(const Figures& figures) const;
  void writePage() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path events_;
};

/// While one lives, it is shown each line that a run on this thread adds to its metrics file.
class RecordListener {
 public:
  explicit RecordListener(std::function<void(const std::string& line)> listen);
  RecordListener(const RecordListener&) = delete;
  ~RecordListener();
};

}  // namespace paddle
