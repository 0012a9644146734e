#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "gserver/dataproviders/array_header.h"
#include "math/tensor.h"

namespace paddle {

/// Numbers in the type that their file stored them in, row-major, with one row for each sample.
class StoredArray {
 public:
  /// The values are undefined.
  StoredArray(const Shape& shape, const NumberType& type);
  /// A view of values that the caller keeps alive.
  StoredArray(const Shape& shape, const NumberType& type, void* values);

  const Shape& shape() const { return shape_; }
  const NumberType& type() const { return *type_; }
  std::span<std::byte> bytes() const;
  const std::byte* row(int64_t sample) const;
  /// The same memory as a matrix. The type must be float32.
  Tensor asFloats() const { return memory_.reshaped({shape_.rows(), shape_.cols()}); }

 private:
  Shape shape_;
  const NumberType* type_;
  Tensor memory_;
};

/// An IDX or .npy file, plain or gzipped, of which only the header has been read.
class ArrayFile {
 public:
  enum class Rank { OneOrMore, Any };

  explicit ArrayFile(const std::filesystem::path& path);
  ArrayFile(std::string name, ByteStream stream, Rank rank = Rank::OneOrMore);

  const Shape& shape() const { return header_.shape; }
  const NumberType& type() const { return *header_.type; }

  /// Reads the values. `channelsLast` turns [N, H, W, C] into [N, C, H, W].
  StoredArray read(bool channelsLast) && { return readAll(channelsLast); }
  /// In place of `read`: fills `bytes` with the next whole samples. A file in Fortran order is held
  /// in memory meanwhile.
  void readSamples(std::span<std::byte> bytes);

 private:
  StoredArray readAll(bool channelsLast);
  void readValues(std::span<std::byte> bytes);

  std::string name_;
  ByteStream stream_;
  ArrayHeader header_;
  int64_t bytesRead_ = 0;
  std::optional<StoredArray> reordered_;
  int64_t bytesCopied_ = 0;  ///< out of `reordered_`
};

}  // namespace paddle
