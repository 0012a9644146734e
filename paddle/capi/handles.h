// What the C API's handles point to, and how its failures become status codes.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "gserver/argument.h"
#include "paddle/capi.h"
#include "utils/error.h"

namespace paddle::capi {

/// An Error that has a status of its own. Any other is kPD_UNDEFINED_ERROR.
struct Refusal : Error {
  Refusal(paddle_error status, const std::string& message) : Error(message), status(status) {}

  paddle_error status;
};

template <class... Args>
void demand(bool condition, paddle_error status, fmt::format_string<Args...> format,
            Args&&... args) {
  if (!condition) throw Refusal(status, fmt::format(format, std::forward<Args>(args)...));
}

template <class T>
T* given(T* pointer, const char* what) {
  demand(pointer != nullptr, kPD_NULLPTR, "{} is NULL", what);
  return pointer;
}

/// Runs the body of an API function. What it throws becomes the thread's last error.
paddle_error guarded(const char* function, const std::function<void()>& body) noexcept;

struct Handle {
  virtual ~Handle() = default;
};

/// Live handles are listed, so that a stale or foreign pointer is refused and never followed.
void* publish(std::unique_ptr<Handle> handle);
Handle* findHandle(void* pointer);
void withdraw(void* pointer);

template <class Kind>
Kind& open(void* pointer) {
  auto* handle = dynamic_cast<Kind*>(findHandle(given(pointer, Kind::kName)));
  demand(handle != nullptr, kPD_NULLPTR, "{} is destroyed, or is a handle of another kind",
         Kind::kName);
  return *handle;
}

template <class Kind>
paddle_error destroy(const char* function, void* pointer) {
  return guarded(function, [&] {
    open<Kind>(pointer);
    withdraw(pointer);
  });
}

/// One of the two is set.
struct Rows {
  Tensor dense;
  SparseRows sparse;
  bool isBinary = false;
};

struct Integers {
  std::vector<int> own;
  std::span<int> values;  ///< `own`, or the caller's array
};

struct Slot {
  std::shared_ptr<Rows> rows;
  std::shared_ptr<Integers> ids;
  std::array<std::shared_ptr<Integers>, 2> starts;
  uint64_t frameHeight = 0;
  uint64_t frameWidth = 0;
};

struct Slots : Handle {
  static constexpr const char* kName = "the list of arguments";
  std::vector<Slot> all;
};

/// The argument is a copy, so the caller may fill the slot anew.
Argument argumentOf(const Slot& slot);
Slot slotOf(const Argument& argument);

}  // namespace paddle::capi
