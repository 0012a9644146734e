#include "gserver/dataproviders/array_file.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "utils/error.h"

namespace paddle {
namespace {

struct Axis {
  int64_t length;
  int64_t stride;  ///< in the file, in bytes
};

std::vector<Axis> axesOf(const ArrayHeader& header) {
  const int rank = header.shape.rank();
  std::vector<Axis> axes(rank);
  int64_t stride = header.type->bytes;
  for (int step = 0; step < rank; ++step) {
    const int axis = header.isColumnMajor ? step : rank - 1 - step;
    axes[axis] = {header.shape[axis], stride};
    stride *= header.shape[axis];
  }
  return axes;
}

/// Writes the values that `axes` reach from `source` in row-major order, and returns their end.
std::byte* pack(const std::byte* source, std::span<const Axis> axes, int64_t valueBytes,
                std::byte* packed) {
  if (axes.empty()) return std::copy_n(source, valueBytes, packed);
  for (int64_t i = 0; i < axes[0].length; ++i) {
    packed = pack(source + i * axes[0].stride, axes.subspan(1), valueBytes, packed);
  }
  return packed;
}

}  // namespace

StoredArray::StoredArray(const Shape& shape, const NumberType& type)
    : shape_(shape),
      type_(&type),
      memory_(Tensor::empty(cpu(), {(shape.size() * type.bytes + 3) / 4})) {}

StoredArray::StoredArray(const Shape& shape, const NumberType& type, void* values)
    : shape_(shape),
      type_(&type),
      memory_(Tensor::borrow(values, {(shape.size() * type.bytes + 3) / 4})) {}

std::span<std::byte> StoredArray::bytes() const {
  return std::as_writable_bytes(memory_.host<float>()).first(shape_.size() * type_->bytes);
}

const std::byte* StoredArray::row(int64_t sample) const {
  return static_cast<std::byte*>(memory_.address()) + sample * shape_.cols() * type_->bytes;
}

ArrayFile::ArrayFile(const std::filesystem::path& path)
    : ArrayFile(path.string(), ByteStream(path)) {}

ArrayFile::ArrayFile(std::string name, ByteStream stream, Rank rank)
    : name_(std::move(name)),
      stream_(std::move(stream)),
      header_(inContext(name_, [this] { return readArrayHeader(stream_); })) {
  require(rank == Rank::Any || shape().rank() > 0,
          "{}: it holds a single number; expected an axis of samples", name_);
}

void ArrayFile::readSamples(std::span<std::byte> bytes) {
  if (!header_.isColumnMajor) return readValues(bytes);
  if (!reordered_) reordered_ = readAll(false);
  std::ranges::copy(reordered_->bytes().subspan(bytesCopied_, bytes.size()), bytes.begin());
  bytesCopied_ += std::ssize(bytes);
}

StoredArray ArrayFile::readAll(bool channelsLast) {
  const int64_t bytes = header_.valueBytes();
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  require(bytes <= memory, "{}: its values take {} MiB, and this machine has {} MiB of memory",
          name_, bytes >> 20, memory >> 20);
  if (!channelsLast && !header_.isColumnMajor) {
    StoredArray array(shape(), type());
    readValues(array.bytes());
    return array;
  }

  const auto unordered = std::make_unique_for_overwrite<std::byte[]>(bytes);
  readValues({unordered.get(), size_t(bytes)});
  std::vector<Axis> axes = axesOf(header_);
  if (channelsLast) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  std::vector<int64_t> lengths(axes.size());
  std::ranges::transform(axes, lengths.begin(), &Axis::length);
  StoredArray array(Shape(lengths), type());
  pack(unordered.get(), axes, type().bytes, array.bytes().data());
  return array;
}

void ArrayFile::readValues(std::span<std::byte> bytes) {
  inContext(name_, [&] {
    const size_t count = stream_.read(bytes);
    bytesRead_ += int64_t(count);
    require(count == bytes.size(), "the file is cut short: shape {} takes {} bytes, and it has {}",
            shape().toString(), header_.valueBytes(), bytesRead_);
    if (bytesRead_ < header_.valueBytes()) return;
    // Reaching the end is also what tests a gzip file's checksum.
    std::array<std::byte, 1> extra;
    require(stream_.read(extra) == 0,
            "the file goes on after its array of shape {}; expected one array in a file",
            shape().toString());
  });
  if (header_.isByteSwapped) type().swapByteOrder(bytes);
}

}  // namespace paddle
