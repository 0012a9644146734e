#pragma once

#include <cstdint>

#include "gserver/dataproviders/byte_stream.h"
#include "gserver/dataproviders/numbers.h"
#include "math/shape.h"

namespace paddle {

/// How the values that follow the header of an IDX or .npy file are laid out.
struct ArrayHeader {
  Shape shape;  ///< no axis is empty
  const NumberType* type = nullptr;
  bool isByteSwapped = false;
  bool isColumnMajor = false;

  int64_t valueBytes() const { return shape.size() * type->bytes; }
};

/// Tells the format from the first bytes, and leaves `stream` at the first value.
ArrayHeader readArrayHeader(ByteStream& stream);

}  // namespace paddle
