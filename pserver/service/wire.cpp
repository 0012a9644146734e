#include "pserver/service/wire.h"

#include <bit>
#include <cmath>

#include "utils/error.h"

namespace paddle::pserver {
namespace {

/// To the nearest, and to the even one of two.
uint16_t narrowed(float value) {
  constexpr uint16_t kNan = 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? kNan : uint16_t((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

void requireBytes(const std::string& bytes, const Shape& shape, size_t bytesPerValue) {
  require(bytes.size() == shape.size() * bytesPerValue,
          "a message has {} bytes of values; expected {} x {} values of {} bytes", bytes.size(),
          shape.rows(), shape.cols(), bytesPerValue);
}

}  // namespace

void checkTimeout(Seconds timeout) {
  constexpr double kLongest = 1e9;
  require(timeout.count() > 0 && timeout.count() <= kLongest,
          "the timeout is {} seconds; expected more than 0, and at most {}", timeout.count(),
          kLongest);
}

RowDeal dealOf(const wire::Share& share, int servers) {
  return {share.rows(), share.block(), share.first(), servers};
}

Tensor idsIn(const std::string& bytes) {
  require(bytes.size() % sizeof(int64_t) == 0, "a message has {} bytes of ids; expected 8 for each",
          bytes.size());
  return Tensor::borrow(const_cast<char*>(bytes.data()), {std::ssize(bytes) / 8}, DType::Int64);
}

Tensor floatsIn(const std::string& bytes, const Shape& shape) {
  requireBytes(bytes, shape, sizeof(float));
  return Tensor::borrow(const_cast<char*>(bytes.data()), shape);
}

Tensor roomForFloats(std::string& bytes, const Shape& shape) {
  bytes.resize(shape.size() * sizeof(float));
  return Tensor::borrow(bytes.data(), shape);
}

void requireValues(const wire::Rows& rows, const Shape& shape) {
  requireBytes(rows.values(), shape, rows.is_bfloat16() ? sizeof(uint16_t) : sizeof(float));
}

Tensor valuesIn(const wire::Rows& rows, const Shape& shape) {
  if (!rows.is_bfloat16()) return floatsIn(rows.values(), shape);
  requireValues(rows, shape);
  Tensor values = Tensor::empty(cpu(), shape);
  const auto* from = reinterpret_cast<const uint16_t*>(rows.values().data());
  float* to = values.host<float>().data();
  const int64_t count = shape.size();
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(uint32_t{from[i]} << 16);
  return values;
}

void putValues(wire::Rows& rows, const Shape& shape, bool asBfloat16,
               const std::function<void(const Tensor&)>& produce) {
  rows.set_is_bfloat16(asBfloat16);
  if (!asBfloat16) return produce(roomForFloats(*rows.mutable_values(), shape));
  const Tensor values = Tensor::empty(cpu(), shape);
  produce(values);
  const int64_t count = shape.size();
  rows.mutable_values()->resize(count * sizeof(uint16_t));
  const float* from = values.host<const float>().data();
  auto* to = reinterpret_cast<uint16_t*>(rows.mutable_values()->data());
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = narrowed(from[i]);
}

void putValues(wire::Rows& rows, const Tensor& values, bool asBfloat16) {
  putValues(rows, values.shape(), asBfloat16, [&](const Tensor& room) { room.copyFrom(values); });
}

void putEntries(const StateEntries& entries, EntryList& list) {
  for (const auto& [name, entry] : entries) {
    wire::Entry& added = *list.Add();
    added.set_name(name);
    if (const auto* integer = std::get_if<int64_t>(&entry)) added.set_integer(*integer);
    if (const auto* number = std::get_if<double>(&entry)) added.set_number(*number);
    if (const auto* text = std::get_if<std::string>(&entry)) added.set_text(*text);
    if (const auto* tensor = std::get_if<Tensor>(&entry)) {
      roomForFloats(*added.mutable_floats(), tensor->shape()).copyFrom(*tensor);
    }
  }
}

StateEntries entriesIn(const EntryList& list) {
  StateEntries entries;
  for (const wire::Entry& entry : list) {
    if (entry.has_integer()) entries[entry.name()] = entry.integer();
    if (entry.has_number()) entries[entry.name()] = entry.number();
    if (entry.has_text()) entries[entry.name()] = entry.text();
    if (entry.has_floats()) {
      entries[entry.name()] = floatsIn(entry.floats(), {std::ssize(entry.floats()) / 4}).clone();
    }
  }
  return entries;
}

}  // namespace paddle::pserver
