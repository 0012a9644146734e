#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace paddle {

inline constexpr const char* kPageFile = "report.html";

/// Writes the page of one run, or the one that compares several, from their metrics files.
void writePage(const std::vector<std::filesystem::path>& metrics,
               const std::filesystem::path& output);

/// Renames the file, with a warning, unless it is a page that `writePage` wrote.
void setAsideForeignPage(const std::filesystem::path& path);

/// `paddle report`, for the words that follow it. Returns what it prints.
std::string reportOnRuns(std::span<const std::string> words);

}  // namespace paddle
