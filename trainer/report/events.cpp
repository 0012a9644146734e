#include "trainer/report/events.h"

#include <google/protobuf/unknown_field_set.h>

#include <bit>
#include <boost/crc.hpp>

#include "trainer/report/records.h"

namespace paddle {
namespace {

/// So few fields of TensorFlow's messages are needed that they are written by number.
using Message = google::protobuf::UnknownFieldSet;
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2 };

std::string bytesOf(const Message& message) {
  std::string bytes;
  message.SerializeToString(&bytes);
  return bytes;
}

template <class Integer>
std::string littleEndian(Integer value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

/// The bytes, and then their masked CRC-32C.
std::string checked(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + littleEndian<uint32_t>(std::rotr<uint32_t>(crc.checksum(), 15) + 0xA282EAD8);
}

std::string framedEvent(double time, int64_t step, EventField field, const std::string& content) {
  Message event;
  event.AddFixed64(kWallTime, std::bit_cast<uint64_t>(time));
  event.AddVarint(kStep, step);
  event.AddLengthDelimited(field, content);
  const std::string bytes = bytesOf(event);
  return checked(littleEndian<uint64_t>(bytes.size())) + checked(bytes);
}

}  // namespace

std::string firstEvent(double time) { return framedEvent(time, 0, kFileVersion, "brain.Event:2"); }

std::string eventOf(const Figures& figures) {
  Message summary;
  const auto add = [&](const std::string& name, double number) {
    Message value;
    value.AddLengthDelimited(kTag, name + "/" + figures.type);
    value.AddFixed32(kSimpleValue, std::bit_cast<uint32_t>(static_cast<float>(number)));
    summary.AddLengthDelimited(kValue, bytesOf(value));
  };
  add("cost", figures.cost);
  for (const auto& [key, number] : figures.evaluators) add(key, number);
  return framedEvent(figures.moment.time, figures.moment.step, kSummary, bytesOf(summary));
}

}  // namespace paddle
