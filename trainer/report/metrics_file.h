#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/report/records.h"

namespace paddle {

inline constexpr const char* kMetricsFile = "metrics.jsonl";

/// A line of metrics.jsonl. Every type has the `type` and `moment` of its figures.
struct MetricsRecord {
  std::string line;  ///< valid JSON, without its line end
  Figures figures;

  bool hasFigures() const;
};

/// The records of the file's last run. A line that is no whole record, as a kill or a full disk
/// leaves, is skipped. It is an Error if there is no run, or one of another version.
std::vector<MetricsRecord> readMetrics(const std::filesystem::path& path);

/// A run as JSON for the page: its name, and a bounded number of its records.
std::string runForPage(const std::string& name, const std::vector<MetricsRecord>& records);

}  // namespace paddle
