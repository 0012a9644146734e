#include "trainer/console.h"

#include <glog/logging.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <mutex>

#include "utils/error.h"
#include "utils/timer.h"

namespace paddle {

class Console::Sink : public google::LogSink {
 public:
  ~Sink() override { flushAfter(rowOfDots_ ? "\n" : ""); }

  using LogSink::send;
  void send(google::LogSeverity severity, const char* /*path*/, const char* file, int line,
            const google::LogMessageTime& time, const char* message, size_t length) override {
    const std::string text = ToString(severity, file, line, time, message, length) + "\n";
    const std::lock_guard lock(mutex_);
    flushAfter(rowOfDots_ ? "\n" + text : text);
    rowOfDots_ = false;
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

}  // namespace paddle
