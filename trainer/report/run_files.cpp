#include "trainer/report/run_files.h"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "trainer/report/events.h"
#include "trainer/report/metrics_file.h"
#include "trainer/report/page.h"
#include "utils/atomic_write.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kEventsPrefix = "events.out.tfevents.";
constexpr std::string_view kEventsSuffix = ".paddlewheel";

thread_local std::function<void(const std::string&)> listener;

/// Does not wait for the disk. A failure leaves no part of the bytes in the way of later ones.
void append(const fs::path& path, const std::string& bytes) {
  std::ofstream file(path, std::ios::binary | std::ios::app | std::ios::ate);
  const std::streamoff size = file.tellp();
  file << bytes;
  file.close();
  if (file) return;
  const std::string reason = std::generic_category().message(errno);
  std::error_code ignored;
  if (size >= 0) fs::resize_file(path, size, ignored);
  fail("cannot write {}: {}", path.string(), reason);
}

void removeEventsAndPage(const fs::path& folder) {
  setAsideForeignPage(folder / kPageFile);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const bool isEvents = name.starts_with(kEventsPrefix) && name.ends_with(kEventsSuffix);
    if (entry.is_regular_file() && (isEvents || name == kPageFile)) fs::remove(entry.path());
  }
}

}  // namespace

void attempt(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    warnOnce(fmt::format("the run goes on, but its report is incomplete: {}", error.what()));
  }
}

std::optional<Moment> RunFiles::open(const Moment& start, bool continues) {
  if (folder_.empty()) return std::nullopt;
  const fs::path metrics = folder_ / kMetricsFile;
  std::vector<MetricsRecord> kept;
  attempt([&] {
    if (continues && fs::exists(metrics)) kept = readMetrics(metrics);
  });
  std::erase_if(kept, [&](const MetricsRecord& record) {
    return record.figures.type == "end" || record.figures.moment.position() > start.position();
  });

  std::string lines;
  std::string events = firstEvent(start.time);
  Moment reached;
  for (const MetricsRecord& record : kept) {
    lines += record.line + "\n";
    reached.seconds = std::max(reached.seconds, record.figures.moment.seconds);
    if (!record.hasFigures()) continue;
    events += eventOf(record.figures);
    reached.step = record.figures.moment.step;
  }
  attempt([&] {
    if (!kept.empty()) {
      writeAtomically(metrics, [&](const fs::path& staging) { writeFile(staging, lines); });
    } else if (fs::is_regular_file(metrics)) {
      fs::rename(metrics, folder_ / "metrics.previous.jsonl");
    }
  });
  attempt([&] { removeEventsAndPage(folder_); });
  attempt([&] { removeAbandonedFiles(folder_); });
  events_ = folder_ / fmt::format("{}{:.0f}{}", kEventsPrefix, start.time, kEventsSuffix);
  attempt([&] { append(events_, events); });
  if (kept.empty()) return std::nullopt;
  return reached;
}

void RunFiles::add(const std::string& line) const {
  if (folder_.empty()) return;
  attempt([&] { append(folder_ / kMetricsFile, line); });
  if (listener) listener(line);
}

void RunFiles::add(const Figures& figures) const {
  if (folder_.empty()) return;
  add(figuresLine(figures));
  attempt([&] { append(events_, eventOf(figures)); });
}

void RunFiles::writePage() const {
  if (folder_.empty()) return;
  attempt([&] {
    setAsideForeignPage(folder_ / kPageFile);
    paddle::writePage({folder_ / kMetricsFile}, folder_ / kPageFile);
  });
}

RecordListener::RecordListener(std::function<void(const std::string&)> listen) {
  listener = std::move(listen);
}

RecordListener::~RecordListener() { listener = nullptr; }

}  // namespace paddle
