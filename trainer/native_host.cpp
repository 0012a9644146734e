// The command as the binary runs it. That has no Python: a job that needs some runs in an
// interpreter instead.

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "math/cpu/threads.h"
#include "trainer/command.h"
#include "utils/error.h"

namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void putOwnPackageOnPythonPath() {
  const auto binary = std::filesystem::canonical("/proc/self/exe");
  std::string path = binary.parent_path().parent_path() / "python";
  if (const std::string others = environment("PYTHONPATH"); !others.empty()) path += ":" + others;
  setenv("PYTHONPATH", path.c_str(), 1);
}

[[noreturn]] void runInPython(std::vector<std::string> words) {
  std::string python = environment("PADDLE_PYTHON");
  if (python.empty()) python = PADDLE_BUILD_PYTHON;
  // Without -P, a folder named "paddle" in the working directory would hide our package.
  words.insert(words.begin(), {python, "-P", "-m", "paddle"});
  std::vector<char*> pointers(words.size() + 1, nullptr);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();

  putOwnPackageOnPythonPath();
  paddle::untieFromCore();
  execvp(python.c_str(), pointers.data());
  paddle::fail("this job needs Python, but cannot run {}: {}; set PADDLE_PYTHON to an interpreter",
               python, std::generic_category().message(errno));
}

}  // namespace

extern "C" int paddleMain(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return paddle::runCommand(arguments, {.handOver = [&] { runInPython(arguments); }});
}
