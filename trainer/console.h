#pragma once

#include <memory>
#include <string>

namespace paddle {

/// While one lives, glog's lines go to stderr through it, so that each can start on a fresh line
/// after a row of progress dots, and above a status line.
class Console {
 public:
  Console();
  ~Console();

  /// Also writes the log to files in this folder, which is made if need be.
  void copyTo(const std::string& folder);
  void dot();
  /// Keeps this text, cut to the terminal's width, below the log. An empty one takes it away.
  void showStatus(const std::string& text);

  /// Whether stderr is a terminal that can rewrite a line.
  static bool isTerminal();

 private:
  class Sink;

  std::unique_ptr<Sink> sink_;
  bool startedGlog_;
};

}  // namespace paddle
