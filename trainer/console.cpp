#include "trainer/console.h"

#include <glog/logging.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "utils/error.h"
#include "utils/timer.h"

namespace paddle {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

/// A line that wrapped could not be erased, so words that do not fit are left out. No character is
/// wider than its bytes.
std::string fitToTerminal(std::string text) {
  constexpr size_t kUsualWidth = 80;
  winsize size{};
  const bool isKnown = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  const size_t width = (isKnown ? size.ws_col : kUsualWidth) - 1;
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' '; }, '?');
  if (text.size() > width) text.resize(std::min(text.rfind(' ', width), width));
  return text;
}

}  // namespace

class Console::Sink : public google::LogSink {
 public:
  ~Sink() override { flushAfter(rowOfDots_ ? "\n" : ""); }

  using LogSink::send;
  void send(google::LogSeverity severity, const char* /*path*/, const char* file, int line,
            const google::LogMessageTime& time, const char* message, size_t length) override {
    const std::string text = ToString(severity, file, line, time, message, length) + "\n";
    const std::lock_guard lock(mutex_);
    if (!status_.empty()) return flushAfter(kEraseLine + text + status_);
    flushAfter(rowOfDots_ ? "\n" + text : text);
    rowOfDots_ = false;
  }

  void showStatus(std::string text) {
    const std::lock_guard lock(mutex_);
    if (text == status_) return;
    status_ = std::move(text);
    flushAfter(kEraseLine + status_);
  }

  /// A batch can take less time than waking whoever reads stderr, so dots go out in groups.
  void dot() {
    constexpr double kSecondsBetweenWrites = 0.1;
    const std::lock_guard lock(mutex_);
    pending_ += '.';
    rowOfDots_ = true;
    if (sinceWrite_.seconds() >= kSecondsBetweenWrites) flushAfter("");
  }

 private:
  void flushAfter(const std::string& text) {
    pending_ += text;
    std::fwrite(pending_.data(), 1, pending_.size(), stderr);
    pending_.clear();
    sinceWrite_ = {};
  }

  std::mutex mutex_;
  std::string pending_;
  bool rowOfDots_ = false;
  std::string status_;
  Stopwatch sinceWrite_;
};

Console::Console()
    : sink_(std::make_unique<Sink>()), startedGlog_(!google::IsGoogleLoggingInitialized()) {
  if (startedGlog_) google::InitGoogleLogging("paddle");
  FLAGS_logtostderr = false;
  FLAGS_alsologtostderr = false;
  FLAGS_stderrthreshold = google::NUM_SEVERITIES;
  for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
    google::SetLogDestination(severity, "");
  }
  google::AddLogSink(sink_.get());
}

Console::~Console() {
  google::RemoveLogSink(sink_.get());
  if (startedGlog_) google::ShutdownGoogleLogging();
}

void Console::copyTo(const std::string& folder) {
  std::error_code code;
  std::filesystem::create_directories(folder, code);
  if (!code && access(folder.c_str(), W_OK) != 0) code = {errno, std::generic_category()};
  require(!code, "cannot write the log to {}: {}", folder, code.message());
  FLAGS_logbufsecs = 0;
  google::SetLogDestination(google::GLOG_INFO, (folder + "/paddle.log.").c_str());
}

void Console::dot() {
  if (FLAGS_minloglevel <= google::GLOG_INFO) sink_->dot();
}

void Console::showStatus(const std::string& text) {
  if (FLAGS_minloglevel <= google::GLOG_INFO) sink_->showStatus(fitToTerminal(text));
}

bool Console::isTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace paddle
