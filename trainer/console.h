#pragma once

#include <memory>
#include <string>

namespace paddle {

/// While one lives, glog's lines go to stderr through it, so that each can start on a fresh line
/// after a row of progress dots.
class Console {
 public:
  Console();
  ~Console();

  /// Also writes the log to files in this folder, which is made if need be.
  void copyTo(const std::string& folder);
  void dot();

 private:
  class Sink;

  std::unique_ptr<Sink> sink_;
  bool startedGlog_;
};

}  // namespace paddle
