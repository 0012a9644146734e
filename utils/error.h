#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace paddle {

/// Something a user can put right. The message says where, what was found and what was expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(format, std::forward<Args>(args)...);
}

/// Runs `action`, and puts "<place>: " in front of any Error that it throws.
template <class Action>
decltype(auto) inContext(std::string_view place, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
}

}  // namespace paddle
