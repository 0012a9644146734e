#pragma once

// Tensors and entries as parts of messages. What is read from a message is checked.

#include <chrono>
#include <functional>

#include "parameter/float_source.h"
#include "parameter/state_file.h"
#include "proto/cluster/parameter_service.pb.h"

namespace paddle::pserver {

using wire::Reply;
using wire::Request;
using RowsList = google::protobuf::RepeatedPtrField<wire::Rows>;
using EntryList = google::protobuf::RepeatedPtrField<wire::Entry>;
using Seconds = std::chrono::duration<double>;

inline constexpr int kWireVersion = 1;
/// Half of what protobuf can hold.
inline constexpr int64_t kLargestMessage = int64_t{1} << 30;
/// A server has a thread for each, twice.
inline constexpr int kMostTrainers = 4096;

void checkTimeout(Seconds timeout);
RowDeal dealOf(const wire::Share& share, int servers);

/// Views of `bytes`.
Tensor idsIn(const std::string& bytes);
Tensor floatsIn(const std::string& bytes, const Shape& shape);
Tensor roomForFloats(std::string& bytes, const Shape& shape);

void requireValues(const wire::Rows& rows, const Shape& shape);
/// A view, unless the values are bfloat16.
Tensor valuesIn(const wire::Rows& rows, const Shape& shape);
/// `produce` fills a tensor on the CPU; for floats that is the message's own memory.
void putValues(wire::Rows& rows, const Shape& shape, bool asBfloat16,
               const std::function<void(const Tensor&)>& produce);
/// From any device.
void putValues(wire::Rows& rows, const Tensor& values, bool asBfloat16);

void putEntries(const StateEntries& entries, EntryList& list);
/// Leaves out the tensors that stayed on a server.
StateEntries entriesIn(const EntryList& list);

}  // namespace paddle::pserver
