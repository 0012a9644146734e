#include "paddle/capi/handles.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <utility>

namespace paddle::capi {
namespace {

/// Of a fixed size, since it must also be able to say that there is no memory.
thread_local std::array<char, 4096> lastError;

struct LiveHandles {
  std::shared_mutex mutex;
  std::unordered_map<void*, std::unique_ptr<Handle>> all;
};

LiveHandles& live() {
  static auto& handles = *new LiveHandles;  // never destroyed: threads may outlive main
  return handles;
}

std::vector<int64_t> widened(const Integers& integers) {
  return {integers.values.begin(), integers.values.end()};
}

std::shared_ptr<Integers> narrowed(std::span<const int64_t> values) {
  demand(std::ranges::all_of(values, [](int64_t value) { return std::in_range<int>(value); }),
         kPD_OUT_OF_RANGE, "the output has numbers that do not fit an int");
  auto integers = std::make_shared<Integers>();
  integers->own.assign(values.begin(), values.end());
  integers->values = integers->own;
  return integers;
}

}  // namespace

paddle_error guarded(const char* function, const std::function<void()>& body) noexcept {
  const auto report = [&](paddle_error status, const char* message) {
    std::snprintf(lastError.data(), lastError.size(), "%s: %s", function, message);
    return status;
  };
  try {
    body();
    return kPD_NO_ERROR;
  } catch (const Refusal& refusal) {
    return report(refusal.status, refusal.what());
  } catch (const std::bad_alloc&) {
    return report(kPD_UNDEFINED_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return report(kPD_UNDEFINED_ERROR, error.what());
  }
}

void* publish(std::unique_ptr<Handle> handle) {
  void* pointer = handle.get();
  const std::unique_lock lock(live().mutex);
  live().all.emplace(pointer, std::move(handle));
  return pointer;
}

Handle* findHandle(void* pointer) {
  const std::shared_lock lock(live().mutex);
  const auto found = live().all.find(pointer);
  return found == live().all.end() ? nullptr : found->second.get();
}

void withdraw(void* pointer) {
  std::unique_lock lock(live().mutex);
  const auto entry = live().all.extract(pointer);
  lock.unlock();  // a machine takes a while to destroy
}

Argument argumentOf(const Slot& slot) {
  require(slot.rows || slot.ids, "it has neither a value nor ids");
  Argument argument;
  if (slot.ids) {
    argument.value = Tensor::empty(cpu(), {std::ssize(slot.ids->values)}, DType::Int64);
    std::ranges::copy(slot.ids->values, argument.value.host<int64_t>().begin());
  } else if (slot.rows->dense) {
    argument.value = slot.rows->dense.clone();
  } else {
    argument.sparse = slot.rows->sparse;
  }
  if (slot.starts[0]) argument.sequences = Ragged(widened(*slot.starts[0]));
  if (slot.starts[1]) argument.subSequences = Ragged(widened(*slot.starts[1]));
  return argument;
}

Slot slotOf(const Argument& argument) {
  Slot slot;
  if (argument.holdsIds()) {
    slot.ids = narrowed(argument.value.toVector<int64_t>());
  } else if (!argument.isEmpty()) {
    slot.rows = std::make_shared<Rows>();
    slot.rows->dense = Tensor::empty(cpu(), {argument.rows(), argument.width()});
    slot.rows->dense.copyFrom(argument.sparse ? toDense(argument.sparse) : argument.value);
  }
  if (argument.sequences) slot.starts[0] = narrowed(argument.sequences.offsets());
  if (argument.subSequences) slot.starts[1] = narrowed(argument.subSequences.offsets());
  return slot;
}

}  // namespace paddle::capi

const char* paddle_last_error() { return paddle::capi::lastError.data(); }

const char* paddle_error_string(paddle_error error) {
  switch (error) {
    case kPD_NO_ERROR:
      return "no error";
    case kPD_NULLPTR:
      return "a pointer is null, or a handle is not valid";
    case kPD_OUT_OF_RANGE:
      return "an index or size is out of range";
    case kPD_PROTOBUF_ERROR:
      return "the config or model cannot be parsed";
    case kPD_NOT_SUPPORTED:
      return "the operation is not supported";
    default:
      return "the call failed; paddle_last_error() says why";
  }
}
