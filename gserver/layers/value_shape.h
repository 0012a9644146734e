#pragma once

#include <cstdint>

namespace paddle {

/// What is known about a layer's output before there is a batch.
struct ValueShape {
  /// Only the data says whether it is dense or ids, so a config's data layers start as Unknown.
  enum class Kind : uint8_t { Unknown, Dense, Ids };

  int64_t size = 0;      ///< the width of a row; for ids, their range
  int64_t channels = 0;  ///< these three are 0 where the producer does not say
  int64_t height = 0;
  int64_t width = 0;
  Kind kind = Kind::Dense;
  int sequenceLevels = 0;  ///< kUnknownLevels until there is data

  static constexpr int kUnknownLevels = -1;

  bool operator==(const ValueShape&) const = default;
};

}  // namespace paddle
