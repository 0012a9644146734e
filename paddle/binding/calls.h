#pragma once

// What a call from Python into the commands' code needs.

#include <gflags/gflags.h>
#include <pybind11/pybind11.h>

#include <mutex>

#include "math/cpu/threads.h"
#include "paddle/binding/message.h"
#include "proto/trainer_config.pb.h"
#include "trainer/command.h"
#include "trainer/console.h"

namespace paddle::binding {

namespace py = pybind11;
using Words = std::vector<std::string>;

inline Words wordsOf(const py::handle& texts) {
  Words words;
  for (const py::handle text : texts) words.push_back(bytesOf(text));
  return words;
}

template <class Texts>
py::list listOf(const Texts& texts) {
  py::list list;
  for (const std::string& text : texts) list.append(textOf(text));
  return list;
}

/// What the config raises passes through the engine unchanged.
inline Host hostOf(const py::function& parse) {
  return {.parseConfig = [&parse](const std::string& path, const std::string& arguments) {
    const py::gil_scoped_acquire lock;
    const py::object config = parse(textOf(path), textOf(arguments));
    return dynamic_cast<const TrainerConfig&>(*config.cast<const MessageView&>().message);
  }};
}

/// While one lives, the thread computes with `count` threads and without the GIL.
class Computing {
 public:
  explicit Computing(int count) { setThreadCount(count); }
  Computing(const Computing&) = delete;
  ~Computing() { setThreadCount(before_); }  // NOLINT(bugprone-exception-escape): it was valid

 private:
  py::gil_scoped_release unlock_;
  int before_ = threadCount();
};

/// The flags and the log belong to the whole process. While one of these lives, this thread has
/// them, with the flags at their defaults. A training's callback may make another.
class FlagTurn {
 public:
  FlagTurn() : console_(running_.lock()) {
    if (!console_) running_ = console_ = std::make_shared<Console>();
    std::vector<gflags::CommandLineFlagInfo> flags;
    gflags::GetAllFlags(&flags);
    for (const auto& flag : flags) {
      if (flag.is_default || flag.filename.find("trainer/") == std::string::npos) continue;
      gflags::SetCommandLineOption(flag.name.c_str(), flag.default_value.c_str());
    }
  }

  bool isNested() const { return console_.use_count() > 1; }
  Console& console() const { return *console_; }

 private:
  static inline std::recursive_mutex mutex_;
  static inline std::weak_ptr<Console> running_;

  Computing computing_{threadCount()};
  std::lock_guard<std::recursive_mutex> lock_{mutex_};
  gflags::FlagSaver flagsAsTheyWere_;
  std::shared_ptr<Console> console_;
};

/// Calls Python from code that an exception must not cross, and keeps the first for later.
class Callbacks {
 public:
  /// False once one has raised; no more are made then.
  template <class Call>
  bool make(const Call& call) {
    if (raised_) return false;
    const py::gil_scoped_acquire lock;
    try {
      call();
    } catch (const py::error_already_set&) {
      raised_ = std::current_exception();
    }
    return !raised_;
  }

  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  std::exception_ptr raised_;
};

}  // namespace paddle::binding
