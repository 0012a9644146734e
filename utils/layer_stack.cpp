#include "utils/layer_stack.h"

#include <glog/logging.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstring>
#include <utility>

namespace paddle {
namespace {

constexpr int kDeepestShown = 32;

/// One thread's layers. A signal handler reads these, so they are never freed: a thread that ends
/// leaves its stack for the next one.
struct Stack {
  struct Entry {
    const char* stage;
    const char* layer;
    int64_t step;
  };
  std::array<Entry, kDeepestShown> entries{};
  std::atomic<int> depth = 0;
  std::atomic<bool> taken = true;
  Stack* next = nullptr;

  template <class Write>
  void print(Write write) const {
    const int shown = std::min(depth.load(), kDeepestShown);
    if (shown > 0) write("Layer stack trace, innermost first:");
    for (int i = shown - 1; i >= 0; --i) {
      for (const char* part : {"\n  ", entries[i].stage, " of "}) write(part);
      if (entries[i].step >= 0) {
        std::array<char, 24> digits{};
        std::to_chars(digits.data(), &digits.back(), entries[i].step);
        for (const char* part : {"step ", std::as_const(digits).data(), " of "}) write(part);
      }
      write(entries[i].layer);
    }
  }
};

std::atomic<Stack*> allStacks = nullptr;

Stack* takeStack() {
  for (Stack* stack = allStacks; stack != nullptr; stack = stack->next) {
    if (!stack->taken.exchange(true)) return stack;
  }
  auto* stack = new Stack;
  stack->next = allStacks;
  while (!allStacks.compare_exchange_weak(stack->next, stack)) {
  }
  return stack;
}

Stack& ownStack() {
  struct Lease {
    Stack* stack = takeStack();
    ~Lease() { stack->taken = false; }
  };
  thread_local const Lease lease;
  return *lease.stack;
}

constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
std::array<struct sigaction, NSIG> nativeHandlers;

void writeToStderr(const char* text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text, std::strlen(text));
}

// Every stack is shown because the fault may be in an OpenMP worker, which has none of its own.
void onFatalSignal(int signal, siginfo_t* info, void* context) {
  for (const Stack* stack = allStacks; stack != nullptr; stack = stack->next) {
    if (stack->depth == 0) continue;
    writeToStderr("Fatal signal inside a layer. ");
    stack->print(writeToStderr);
    writeToStderr("\n");
  }
  nativeHandlers[signal].sa_sigaction(signal, info, context);
}

}  // namespace

LayerScope::LayerScope(const char* stage, const char* layer, int64_t step) {
  Stack& stack = ownStack();
  const int depth = stack.depth.load(std::memory_order_relaxed);
  if (depth < kDeepestShown) stack.entries[depth] = {stage, layer, step};
  stack.depth.store(depth + 1, std::memory_order_release);
}

LayerScope::~LayerScope() {
  Stack& stack = ownStack();
  stack.depth.store(stack.depth.load(std::memory_order_relaxed) - 1, std::memory_order_release);
}

std::string layerStackTrace() {
  std::string trace;
  ownStack().print([&](const char* text) { trace += text; });
  return trace;
}

const char* innermostLayer() {
  const Stack& stack = ownStack();
  const int shown = std::min(stack.depth.load(), kDeepestShown);
  return shown > 0 ? stack.entries[shown - 1].layer : nullptr;
}

void installCrashHandler() {
  // glog also takes SIGTERM, which is a request to stop and no crash.
  struct sigaction onTerminate {};
  sigaction(SIGTERM, nullptr, &onTerminate);
  google::InstallFailureSignalHandler();
  sigaction(SIGTERM, &onTerminate, nullptr);

  struct sigaction action {};
  action.sa_sigaction = onFatalSignal;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : kFatalSignals) sigaction(signal, &action, &nativeHandlers[signal]);
}

}  // namespace paddle
