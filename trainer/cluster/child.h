#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace paddle {

/// What a shell adds to the number of the signal that ended a process.
inline constexpr int kEndedBySignal = 128;

struct ChildCommand {
  /// For the log, such as "trainer 1".
  std::string name;
  std::vector<std::string> words;
  /// As NAME=VALUE; they replace this process's own.
  std::vector<std::string> environment;
  /// It is mpirun, whose lines begin with a rank. If `ranksAre` is set, that names their source.
  bool isMpirun = false;
  std::string ranksAre;
};

/// A process of a launched job. Its lines go to ours, after its name. It outlives neither this
/// object nor this process, and a terminal's Ctrl-C does not reach it.
class Child {
 public:
  using TakeNote = std::function<void(const std::string& note)>;

  Child(ChildCommand command, TakeNote takeNote);
  Child(const Child&) = delete;
  ~Child();

  const std::string& name() const { return command_.name; }
  bool isMpirun() const { return command_.isMpirun; }
  void signal(int number) const;

  /// As a shell gives it; nothing while the process runs.
  std::optional<int> status() const { return status_; }
  /// A signal ended it or, for mpirun, one of its processes; other than by asking it to stop.
  bool hasDied() const;

  /// Waits a moment for output from any of them, passes that on, and notes which have ended.
  static void attend(std::span<const std::unique_ptr<Child>> children);

 private:
  struct Stream {
    int descriptor = -1;
    std::string unfinished;
  };

  void spawn(const std::array<int, 2>& outputs);
  void read(size_t stream);
  void passOn(size_t stream, std::string line) const;
  void reap(int options);

  ChildCommand command_;
  TakeNote takeNote_;
  pid_t pid_ = -1;
  /// Standard output and error.
  std::array<Stream, 2> streams_;
  std::optional<int> status_;
  bool wasKilled_ = false;
};

}  // namespace paddle
