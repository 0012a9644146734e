#include "convert/onnx/tensors.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <fstream>
#include <limits>

#include "convert/short_floats.h"
#include "gserver/layers/tensor/shapes.h"
#include "proto/import/onnx.pb.h"
#include "utils/error.h"

namespace paddle::convert::onnx_reader {
namespace fs = std::filesystem;
namespace {

using onnx::TensorProto;

/// Tensors may share bytes of a file, but not to make a small file fill the memory.
constexpr int64_t kMostReadsOfAFile = 4;

struct Encoding {
  DType type;
  int64_t bytes;
};

Encoding encodingOf(int64_t dataType) {
  static const std::map<int64_t, Encoding> kEncodings = {
      {TensorProto::FLOAT, {DType::Float32, 4}},   {TensorProto::DOUBLE, {DType::Float32, 8}},
      {TensorProto::FLOAT16, {DType::Float32, 2}}, {TensorProto::BFLOAT16, {DType::Float32, 2}},
      {TensorProto::INT8, {DType::Int64, 1}},      {TensorProto::UINT8, {DType::Int64, 1}},
      {TensorProto::INT16, {DType::Int64, 2}},     {TensorProto::UINT16, {DType::Int64, 2}},
      {TensorProto::INT32, {DType::Int64, 4}},     {TensorProto::UINT32, {DType::Int64, 4}},
      {TensorProto::INT64, {DType::Int64, 8}},     {TensorProto::UINT64, {DType::Int64, 8}},
      {TensorProto::BOOL, {DType::Bool, 1}}};
  const auto found = kEncodings.find(dataType);
  if (found != kEncodings.end()) return found->second;
  const bool isNamed = dataType >= 0 && dataType <= TensorProto::DataType_MAX;
  fail("the data type is {}; expected floats of 16 to 64 bits, integers of 8 to 64, or bool",
       isNamed ? TensorProto::DataType_Name(static_cast<int>(dataType)) : std::to_string(dataType));
}

int64_t signedOf(uint64_t value) {
  require(value <= std::numeric_limits<int64_t>::max(), "the value {} is past the range of int64",
          value);
  return static_cast<int64_t>(value);
}

/// The values of a tensor, which are either packed bytes or a repeated field.
struct Payload {
  template <class Packed, class Wide, class Field, class Widen = std::identity>
  Tensor as(const Field& field, Widen widen = {}) const {
    require(bytes != nullptr || field.size() == shape.size(), "it has {} values; {} needs {}",
            field.size(), textOfLengths(lengthsOf(shape)), shape.size());
    Tensor tensor = Tensor::empty(cpu(), shape, dtypeOf<Wide>());
    const std::span<Wide> values = tensor.host<Wide>();
    for (size_t i = 0; i < values.size(); ++i) {
      Packed value;
      if (bytes != nullptr) {
        std::memcpy(&value, bytes->data() + i * sizeof(Packed), sizeof(Packed));
      } else {
        value = static_cast<Packed>(field[static_cast<int>(i)]);
      }
      values[i] = static_cast<Wide>(widen(value));  // NOLINT(bugprone-signed-char-misuse)
    }
    return tensor;
  }

  Shape shape;
  const std::string* bytes;
};

int64_t byteCountOf(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  int64_t count = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size() && count >= 0,
          "the {} of its external data is '{}'; expected a number of bytes", entry.key(), text);
  return count;
}

}  // namespace

DType widenedType(int64_t dataType) { return encodingOf(dataType).type; }

const Tensor& Tensors::read(const TensorProto& proto) {
  Tensor& tensor = decoded_[&proto];
  if (!tensor) {
    tensor = inContext(fmt::format("tensor '{}'", proto.name()), [&] { return decode(proto); });
  }
  return tensor;
}

Tensor Tensors::decode(const TensorProto& proto) {
  static_assert(std::endian::native == std::endian::little);
  require(!proto.has_segment(), "it is a segment of a tensor; expected a whole one");
  require(proto.dims_size() <= Shape::kMostAxes, "it has {} axes; the limit is {}",
          proto.dims_size(), Shape::kMostAxes);
  const Lengths dims(proto.dims().begin(), proto.dims().end());
  require(std::ranges::all_of(dims, [](int64_t length) { return length >= 0; }),
          "its shape is {}; expected no negative length", textOfLengths(dims));

  Payload payload{shapeOfTensor(dims), proto.has_raw_data() ? &proto.raw_data() : nullptr};
  const int64_t count = payload.shape.size() * encodingOf(proto.data_type()).bytes;
  std::string external;
  if (proto.data_location() == TensorProto::EXTERNAL) {
    external = externalBytes(proto, count);
    payload.bytes = &external;
  }
  if (payload.bytes != nullptr) {
    require(std::ssize(*payload.bytes) == count, "it has {} bytes; {} needs {}",
            payload.bytes->size(), textOfLengths(dims), count);
  }

  const auto& narrow = proto.int32_data();
  switch (proto.data_type()) {
    case TensorProto::FLOAT:
      return payload.as<float, float>(proto.float_data());
    case TensorProto::DOUBLE:
      return payload.as<double, float>(proto.double_data());
    case TensorProto::FLOAT16:
      return payload.as<uint16_t, float>(narrow, widenedHalf);
    case TensorProto::BFLOAT16:
      return payload.as<uint16_t, float>(narrow, widenedBrainFloat);
    case TensorProto::INT8:
      return payload.as<int8_t, int64_t>(narrow);
    case TensorProto::UINT8:
      return payload.as<uint8_t, int64_t>(narrow);
    case TensorProto::INT16:
      return payload.as<int16_t, int64_t>(narrow);
    case TensorProto::UINT16:
      return payload.as<uint16_t, int64_t>(narrow);
    case TensorProto::INT32:
      return payload.as<int32_t, int64_t>(narrow);
    case TensorProto::UINT32:
      return payload.as<uint32_t, int64_t>(proto.uint64_data());
    case TensorProto::INT64:
      return payload.as<int64_t, int64_t>(proto.int64_data());
    case TensorProto::UINT64:
      return payload.as<uint64_t, int64_t>(proto.uint64_data(), signedOf);
    default:
      return payload.as<uint8_t, bool>(narrow);
  }
}

std::string Tensors::externalBytes(const TensorProto& proto, int64_t count) {
  std::string location;
  int64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byteCountOf(entry);
    if (entry.key() == "length") {
      require(byteCountOf(entry) == count, "its external data has {} bytes; its shape needs {}",
              entry.value(), count);
    }
  }
  const fs::path path = pathOf(location);
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  require(file.good(), "cannot open its external data '{}'", location);
  const int64_t size = file.tellg();
  require(offset <= size && count <= size - offset,
          "it needs {} bytes of '{}' from offset {}, but that file has {}", count, location, offset,
          size);
  require((bytesRead_[path] += count) / kMostReadsOfAFile <= size,
          "the tensors in '{}' overlap, and add up to more than {} times its size", location,
          kMostReadsOfAFile);
  std::string bytes(count, '\0');
  require(file.seekg(offset).read(bytes.data(), count).good(), "cannot read '{}'", location);
  return bytes;
}

fs::path Tensors::pathOf(const std::string& location) const {
  require(!location.empty() && location.find('\0') == std::string::npos,
          "its external data has no valid location");
  const auto requireInside = [&](const fs::path& relative) {
    require(!relative.empty() && relative.is_relative() && *relative.begin() != "..",
            "its external data '{}' lies outside the model's folder", location);
  };
  const fs::path relative = fs::path(location).lexically_normal();
  requireInside(relative);
  std::error_code code;
  const fs::path folder = fs::canonical(folder_, code);
  fs::path path = code ? fs::path() : fs::canonical(folder / relative, code);
  require(!code, "cannot open its external data '{}': {}", location, code.message());
  requireInside(path.lexically_relative(folder));  // now that links are followed
  require(fs::is_regular_file(path, code), "its external data '{}' is no plain file", location);
  return path;
}

}  // namespace paddle::convert::onnx_reader
