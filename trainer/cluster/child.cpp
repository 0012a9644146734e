#include "trainer/cluster/child.h"

#include <fcntl.h>
#include <glog/logging.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <system_error>

#include "math/cpu/threads.h"
#include "trainer/cluster/launched.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr int kCannotRun = 127;

void checkCall(bool hasWorked, const std::string& name) {
  if (!hasWorked) fail("cannot start {}: {}", name, std::generic_category().message(errno));
}

std::vector<char*> pointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1, nullptr);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

std::vector<std::string> withOwnEnvironment(const std::vector<std::string>& given) {
  std::vector<std::string> all = given;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    const auto replaces = [&](const std::string& one) { return one.starts_with(name); };
    if (std::ranges::none_of(given, replaces)) all.emplace_back(*entry);
  }
  return all;
}

/// Removes a tag such as "[1,3]<stderr>:", and returns its rank.
std::optional<std::string> takeRank(std::string& line) {
  const size_t comma = line.find(',');
  const size_t close = line.find("]<std");
  const size_t end = line.find(">:");
  if (!line.starts_with('[') || comma >= close || close >= end || end == std::string::npos) {
    return std::nullopt;
  }
  std::string rank = line.substr(comma + 1, close - comma - 1);
  line.erase(0, end + 2);
  return rank;
}

}  // namespace

Child::Child(ChildCommand command, TakeNote takeNote)
    : command_(std::move(command)), takeNote_(std::move(takeNote)) {
  std::array<int, 2> outputs{};
  for (size_t i = 0; i < streams_.size(); ++i) {
    std::array<int, 2> ends{};
    checkCall(pipe2(ends.data(), O_CLOEXEC) == 0, name());
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    streams_[i].descriptor = ends[0];
    outputs[i] = ends[1];
  }
  spawn(outputs);
  for (const int output : outputs) close(output);
  LOG(INFO) << fmt::format("Started {} as process {}", name(), pid_);
}

/// Killed outright, mpirun would leave its processes behind.
Child::~Child() {
  signal(isMpirun() ? SIGTERM : SIGKILL);
  for (const Stream& stream : streams_) close(stream.descriptor);
  streams_ = {};
  reap(0);
}

void Child::spawn(const std::array<int, 2>& outputs) {
  std::vector<std::string> environment = withOwnEnvironment(command_.environment);
  const std::vector<char*> variables = pointersTo(environment);
  const std::vector<char*> words = pointersTo(command_.words);
  const std::string failure = fmt::format("paddle: error: cannot run {}\n", words.front());
  const pid_t parent = getpid();
  pid_ = fork();
  checkCall(pid_ >= 0, name());
  if (pid_ > 0) return;

  setpgid(0, 0);
  untieFromCore();
  prctl(PR_SET_PDEATHSIG, isMpirun() ? SIGTERM : SIGKILL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(outputs[0], STDOUT_FILENO);
  dup2(outputs[1], STDERR_FILENO);
  if (getppid() == parent) execvpe(words.front(), words.data(), variables.data());
  std::ignore = write(STDERR_FILENO, failure.data(), failure.size());
  _exit(kCannotRun);
}

void Child::signal(int number) const {
  if (!status_) kill(pid_, number);
}

bool Child::hasDied() const {
  if (wasKilled_ || !isMpirun()) return wasKilled_;
  const int number = status_.value_or(0) - kEndedBySignal;
  return number > 0 && number < NSIG && number != SIGINT && number != SIGTERM && number != SIGUSR1;
}

void Child::attend(std::span<const std::unique_ptr<Child>> children) {
  constexpr int kMilliseconds = 10;
  std::vector<pollfd> watched;
  for (const auto& child : children) {
    for (const Stream& stream : child->streams_) watched.push_back({stream.descriptor, POLLIN, 0});
  }
  poll(watched.data(), watched.size(), kMilliseconds);
  for (const auto& child : children) {
    child->reap(WNOHANG);  // first, so that all that it has said is read when it is seen to end
    for (size_t stream = 0; stream < child->streams_.size(); ++stream) child->read(stream);
  }
}

void Child::reap(int options) {
  siginfo_t info{};
  if (status_ || waitid(P_PID, pid_, &info, WEXITED | WNOWAIT | options) != 0 || info.si_pid == 0) {
    return;
  }
  kill(-pid_, SIGKILL);  // whatever it has started; until it is waited for, the number is its own
  waitpid(pid_, nullptr, 0);
  wasKilled_ = info.si_code != CLD_EXITED;
  status_ = info.si_status + (wasKilled_ ? kEndedBySignal : 0);
}

void Child::read(size_t stream) {
  constexpr size_t kLongestLine = 1 << 20;
  auto& [descriptor, unfinished] = streams_[stream];
  std::array<char, 1 << 16> buffer;  // all that a pipe holds
  const ssize_t count = descriptor < 0 ? 0 : ::read(descriptor, buffer.data(), buffer.size());
  if (count > 0) unfinished.append(buffer.data(), count);
  if (count == 0 && descriptor >= 0) close(std::exchange(descriptor, -1));
  if (!unfinished.empty() && (count == 0 || unfinished.size() > kLongestLine)) unfinished += '\n';
  size_t start = 0;
  for (size_t end = 0; (end = unfinished.find('\n', start)) != std::string::npos; start = end + 1) {
    passOn(stream, unfinished.substr(start, end - start));
  }
  unfinished.erase(0, start);
}

void Child::passOn(size_t stream, std::string line) const {
  const std::optional<std::string> rank = isMpirun() ? takeRank(line) : std::nullopt;
  if (const size_t mark = line.find(kNoteMark); mark != std::string::npos) {
    takeNote_(line.substr(mark + std::strlen(kNoteMark)));
    if (mark == 0) return;
    line.resize(mark);
  }
  const std::string source =
      rank && !command_.ranksAre.empty() ? command_.ranksAre + " " + *rank : name();
  line = fmt::format("[{}] {}\n", source, line);
  std::FILE* ours = stream == 0 ? stdout : stderr;
  std::fwrite(line.data(), 1, line.size(), ours);
  std::fflush(ours);
}

}  // namespace paddle
