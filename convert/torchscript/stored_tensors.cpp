#include "convert/torchscript/stored_tensors.h"

#include <algorithm>
#include <cstring>

#include "convert/short_floats.h"
#include "utils/error.h"

namespace paddle::convert::script {
namespace {

/// Views let a few bytes stand for many values; this many more than the bytes are allowed.
constexpr int64_t kMostExtraValues = int64_t{1} << 24;

template <class T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class From, class To>
void widen(const char* from, void* to) {
  *static_cast<To*>(to) = static_cast<To>(load<From>(from));  // NOLINT(bugprone-signed-char-misuse)
}

template <float (*kWidened)(uint16_t)>
void widenShort(const char* from, void* to) {
  *static_cast<float*>(to) = kWidened(load<uint16_t>(from));
}

struct Encoding {
  std::string_view storage;
  int64_t bytes;
  DType type;
  void (*convert)(const char* from, void* to);
};

constexpr Encoding kEncodings[] = {
    {"torch.FloatStorage", 4, DType::Float32, widen<float, float>},
    {"torch.DoubleStorage", 8, DType::Float32, widen<double, float>},
    {"torch.HalfStorage", 2, DType::Float32, widenShort<widenedHalf>},
    {"torch.BFloat16Storage", 2, DType::Float32, widenShort<widenedBrainFloat>},
    {"torch.LongStorage", 8, DType::Int64, widen<int64_t, int64_t>},
    {"torch.IntStorage", 4, DType::Int64, widen<int32_t, int64_t>},
    {"torch.ShortStorage", 2, DType::Int64, widen<int16_t, int64_t>},
    {"torch.CharStorage", 1, DType::Int64, widen<int8_t, int64_t>},
    {"torch.ByteStorage", 1, DType::Int64, widen<uint8_t, int64_t>},
    {"torch.BoolStorage", 1, DType::Bool, widen<uint8_t, bool>},
};

/// An Error unless all its values are among the first `count`.
void checkReach(const StoredTensors::Layout& layout, int64_t count) {
  int64_t room = layout.offset < 0 ? -1 : count - 1 - layout.offset;
  for (size_t axis = 0; axis < layout.dims.size() && room >= 0; ++axis) {
    const int64_t steps = layout.dims[axis] - 1, stride = layout.strides[axis];
    room = stride < 0 || (steps > 0 && stride > room / steps) ? -1 : room - steps * stride;
  }
  require(room >= 0,
          "a tensor of shape {} at offset {} reaches outside the {} values of storage {}",
          textOfLengths(layout.dims), layout.offset, count, layout.key);
}

bool isPacked(const StoredTensors::Layout& layout) {
  int64_t stride = 1;
  for (size_t axis = layout.dims.size(); axis-- > 0; stride *= layout.dims[axis]) {
    if (layout.dims[axis] > 1 && layout.strides[axis] != stride) return false;
  }
  return true;
}

void copyValues(const StoredTensors::Layout& layout, const Encoding& encoding, const char* bytes,
                const Tensor& data) {
  auto* to = static_cast<char*>(data.address());
  Lengths index(layout.dims.size());
  int64_t place = layout.offset;
  for (int64_t left = data.size(); left > 0; --left, to += bytesOf(encoding.type)) {
    encoding.convert(bytes + place * encoding.bytes, to);
    for (size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < layout.dims[axis]) {
        place += layout.strides[axis];
        break;
      }
      place -= (index[axis] - 1) * layout.strides[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

StoredTensors::StoredTensors(const Members& members, std::string folder, Heap& heap)
    : members_(members), folder_(std::move(folder)), heap_(heap), valuesLeft_(kMostExtraValues) {
  for (const auto& [name, bytes] : members) valuesLeft_ += std::ssize(bytes);
}

const View* StoredTensors::read(const Layout& layout, bool needsGradient) {
  if (const auto found = tensors_.find(layout); found != tensors_.end()) return found->second;
  const auto* encoding = std::ranges::find(kEncodings, layout.storage, &Encoding::storage);
  require(encoding != std::end(kEncodings), "tensors in a {} are not supported", layout.storage);
  const auto member = members_.find(fmt::format("{}/{}", folder_, layout.key));
  require(member != members_.end(), "the archive has no member {}/{}", folder_, layout.key);
  require(layout.dims.size() == layout.strides.size(), "a tensor has {} lengths but {} strides",
          layout.dims.size(), layout.strides.size());
  int64_t count = 1;
  for (const int64_t length : layout.dims) {
    require(length >= 0 && length <= valuesLeft_ / count,
            "a tensor of shape {} has more values than the archive can hold",
            textOfLengths(layout.dims));
    count *= std::max<int64_t>(length, 1);
  }
  valuesLeft_ -= count;
  const Shape shape = shapeOfTensor(layout.dims);
  if (shape.size() > 0) checkReach(layout, std::ssize(member->second) / encoding->bytes);
  const Tensor data = Tensor::empty(cpu(), shape, encoding->type);
  copyValues(layout, *encoding, member->second.data(), data);
  return tensors_[layout] = heap_.tensor({data, layout.dims, needsGradient}, isPacked(layout));
}

}  // namespace paddle::convert::script
