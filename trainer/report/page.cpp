#include "trainer/report/page.h"

#include <algorithm>

#include "gserver/dataproviders/columns/tokenizer.h"
#include "trainer/report/metrics_file.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

const std::string_view kTemplate =
#include "trainer/report/page.inc"
    ;
constexpr std::string_view kPlaceOfRuns = "{{runs}}";
constexpr size_t kMostRuns = 100;

/// A run is called after its folder, or after its file if that has been renamed.
fs::path fullName(const fs::path& metrics) {
  const fs::path path = fs::absolute(metrics).lexically_normal();
  return path.filename() == kMetricsFile ? path.parent_path() : path;
}

/// As little of the end of its path as tells it from the others.
std::string nameAmong(const std::vector<fs::path>& all, const fs::path& metrics) {
  const fs::path full = fullName(metrics);
  fs::path name = full.filename();
  const auto isMistakable = [&](const fs::path& other) {
    return fullName(other) != full && fullName(other).string().ends_with("/" + name.string());
  };
  for (fs::path rest = full.parent_path();
       rest.has_filename() && std::ranges::any_of(all, isMistakable); rest = rest.parent_path()) {
    name = rest.filename() / name;
  }
  return name;
}

/// In JSON a "<" is always inside a string, and without any nothing can end a script element.
std::string forScriptElement(const std::string& json) {
  std::string text;
  for (const char letter : json) {
    if (letter == '<') {
      text += "\\u003c";
    } else {
      text += letter;
    }
  }
  return text;
}

fs::path metricsOf(const fs::path& run) {
  fs::path path = fs::is_directory(run) ? run / kMetricsFile : run;
  require(fs::is_regular_file(path),
          "there is no file {}; expected the save folder of a training run, or its {}",
          path.string(), kMetricsFile);
  return path;
}

bool isOwnPage(const fs::path& path) {
  const std::string_view head = kTemplate.substr(0, kTemplate.find("<style>"));
  std::string found(head.size(), ' ');
  File::open(path).read(std::as_writable_bytes(std::span(found)));
  return found == head;
}

bool mayReplace(const fs::path& path) {
  std::error_code absent;
  if (!fs::is_regular_file(path, absent) || fs::is_empty(path, absent)) return true;
  const std::string extension = toLowerCase(path.extension().string());
  return extension == ".html" || extension == ".htm" || isOwnPage(path);
}

}  // namespace

void setAsideForeignPage(const fs::path& path) {
  std::error_code absent;
  if (!fs::is_regular_file(path, absent) || isOwnPage(path)) return;
  fs::path aside = path;
  for (int number = 1; fs::exists(fs::symlink_status(aside, absent)); ++number) {
    aside = fs::path(path).replace_extension(fmt::format("{}.html", number));
  }
  std::error_code failure;
  fs::rename(path, aside, failure);
  require(!failure, "cannot move {} out of the way: {}", path.string(), failure.message());
  warnOnce(
      fmt::format("{} was not a run's report, so it is now {}", path.string(), aside.string()));
}

void writePage(const std::vector<fs::path>& metrics, const fs::path& output) {
  std::string runs;
  for (const fs::path& path : metrics) {
    runs += (runs.empty() ? "" : ",\n") + runForPage(nameAmong(metrics, path), readMetrics(path));
  }
  std::string page(kTemplate);
  page.replace(page.find(kPlaceOfRuns), kPlaceOfRuns.size(), forScriptElement(runs));
  writeAtomically(output, [&](const fs::path& staging) { writeFile(staging, page); });
}

std::string reportOnRuns(std::span<const std::string> words) {
  constexpr std::string_view kUsage = "expected: paddle report RUN... [--output=FILE]";
  constexpr std::string_view kFlag = "--output=";
  std::vector<fs::path> metrics;
  fs::path output;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--output") {
      require(++word != words.end(), "--output needs a value");
      output = *word;
    } else if (word->starts_with(kFlag)) {
      output = word->substr(kFlag.size());
    } else {
      require(!word->starts_with('-'), "unknown flag '{}'; {}", *word, kUsage);
      metrics.push_back(metricsOf(*word));
    }
  }
  require(!metrics.empty(), "{}", kUsage);
  require(metrics.size() <= kMostRuns, "{} runs were given; expected at most {}", metrics.size(),
          kMostRuns);
  if (output.empty()) {
    output = metrics.size() == 1 ? metrics.front().parent_path() / kPageFile : "comparison.html";
    setAsideForeignPage(output);
  }
  require(mayReplace(output), "{} exists and is no HTML page; expected another file for the output",
          output.string());
  writePage(metrics, output);
  return fmt::format("Wrote {}\n", output.string());
}

}  // namespace paddle
